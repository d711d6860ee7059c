"""An invented person with invented genes and references, for trying the product without anyone's data."""

from pathlib import Path

from biobank_agent.genome.importer import import_genome
from biobank_agent.genome.index import GenomeInfo
from biobank_agent.genome.references.install import add_reference

_FOLDER = Path(__file__).parent / "synthetic"
_REFERENCES = {
    "clinvar": "clinvar.vcf",
    "genes": "genes.tsv",
    "hpo": "hpo",
    "pgx": "pgx",
    "transcripts": "transcripts",
    "constraint": "constraint.tsv",
    "guidance": "guidance.json",
}
DEMO_SCORING_FILE = _FOLDER / "score.txt"


def install_demo(*, select: bool = True) -> GenomeInfo:
    for kind, name in _REFERENCES.items():
        add_reference(kind, _FOLDER / name, "GRCh38", source="the synthetic demo", synthetic=True)
    return import_genome(_FOLDER / "genome.vcf", sample="SYNTHETIC", select=select)
