from html import unescape

import pytest
from desks import approve, brief_of

from biobank_agent.core.errors import UserError
from biobank_agent.genome import api as genomes

PLAIN_WORDS = ["webbed fingers or toes", "cross-eyed", "small upper jaw", "bulging eyes", "widely spaced eyes"]


@pytest.mark.slow
def test_from_plain_words_to_a_brief_that_names_the_gene(desk, agent, patient, shared_data):
    genomes.add_reference("hpo", shared_data / "genome/hpo")
    genomes.add_reference("transcripts", shared_data / "genome/transcripts_GRCh37")
    genomes.add_reference("frequencies", shared_data / "genome/frequencies/exac_common_GRCh37.vcf.gz")
    genomes.import_genome(shared_data / "genome/genomes/exome_pfeiffer.vcf.gz")
    agent.begin(*({"modality": "phenotype", "original_wording": words} for words in PLAIN_WORDS))
    approve(desk)
    (ranking,) = agent.round("genomi.phenotype.rank_genes")
    gene, variant = (each["name"] for each in ranking["items"][:2])
    assert (gene, variant) == ("FGFR2", "10:123256215:T:G")
    assert "biobank-agent" not in str(ranking["limits"]) and "--mother" not in str(ranking["limits"])
    with pytest.raises(UserError, match="APOE: not tied to the approved profile"):
        agent.plan(agent.gene_request(gene, "APOE"))
    variants, diseases = agent.round(agent.gene_request(gene), ("investigation.disease_relations", {"genes": [gene]}))
    assert "Pfeiffer syndrome" in [each["name"] for each in diseases["items"][:3]]
    claim = {"statement": f"{gene} has the variant chr10:123256215 T>G.", "evidence_record_ids": [variants["id"]]}
    brief_id = agent.submit_brief(brief=brief_of(claim))["investigation_response"]["brief_id"]
    printed = unescape(patient.get(f"/briefs/{brief_id}/download").text)
    assert "has the variant c.1694A>C (p.Glu565Ala) at chr10:123256215 T>G" in printed
    for fact in ("<dd>Sam</dd>", "exome_pfeiffer.vcf.gz", "probably of an exome", "Proptosis", "<td>Not checked</td>"):
        assert fact in printed
