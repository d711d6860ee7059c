"""The genome layer's public functions and types. Every result is an `Answer`, with its citations and gaps."""

from biobank_agent.genome.acmg import AcmgEvidence
from biobank_agent.genome.alleles import Variant
from biobank_agent.genome.calls import Call, call_variant
from biobank_agent.genome.clinvar import ClinVarResult, Finding, screen_clinvar
from biobank_agent.genome.consequences.export import Annotated, annotate_genome
from biobank_agent.genome.demo import DEMO_SCORING_FILE, install_demo
from biobank_agent.genome.gene_lookup import current_symbol, genes_at
from biobank_agent.genome.importer import import_genome
from biobank_agent.genome.index import (
    Genome,
    GenomeInfo,
    delete_all_genomes,
    delete_genome,
    list_genomes,
    open_genome,
    select_genome,
    selected_genome,
    selected_id,
)
from biobank_agent.genome.medicines import Guidance
from biobank_agent.genome.pgx import IfReference, PgxGene, PgxResult, call_pgx
from biobank_agent.genome.query import QueryResult, Region, query
from biobank_agent.genome.ranking import RankedGene, RankedVariant, RankResult, find_terms, rank_genes
from biobank_agent.genome.references.fetch import FETCHED_KINDS, fetch_reference, fetch_references
from biobank_agent.genome.references.install import add_reference, wrong_build
from biobank_agent.genome.references.store import Answer, Citation, Reference, list_references, references_for
from biobank_agent.genome.report import render_report
from biobank_agent.genome.scores import AssumedScore, ScoreResult, score_genome
from biobank_agent.genome.structural import StructuralFinding

__all__ = [
    "DEMO_SCORING_FILE",
    "FETCHED_KINDS",
    "AcmgEvidence",
    "Annotated",
    "Answer",
    "AssumedScore",
    "Call",
    "Citation",
    "ClinVarResult",
    "Finding",
    "Genome",
    "GenomeInfo",
    "Guidance",
    "IfReference",
    "PgxGene",
    "PgxResult",
    "QueryResult",
    "RankResult",
    "RankedGene",
    "RankedVariant",
    "Reference",
    "Region",
    "ScoreResult",
    "StructuralFinding",
    "Variant",
    "add_reference",
    "annotate_genome",
    "call_pgx",
    "call_variant",
    "current_symbol",
    "delete_all_genomes",
    "delete_genome",
    "fetch_reference",
    "fetch_references",
    "find_terms",
    "genes_at",
    "import_genome",
    "install_demo",
    "list_genomes",
    "list_references",
    "open_genome",
    "query",
    "rank_genes",
    "references_for",
    "render_report",
    "score_genome",
    "screen_clinvar",
    "select_genome",
    "selected_genome",
    "selected_id",
    "wrong_build",
]
