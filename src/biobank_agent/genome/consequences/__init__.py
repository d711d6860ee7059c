"""What a variant does to a gene: its Sequence Ontology terms and its HGVS names."""
