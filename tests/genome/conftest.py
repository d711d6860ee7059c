import shutil

import pytest

from biobank_agent.genome import api
from biobank_agent.genome.references.store import references_folder


@pytest.fixture(scope="session")
def data(shared_data):
    return shared_data / "genome"


@pytest.fixture
def vcf(tmp_path):
    """Write a VCF from records typed with spaces: "chr1 100 A G 0/1:30:99", then any of ID= FILTER= INFO= FORMAT=."""

    def write(*records, header="##reference=GRCh38", samples="S1"):
        columns = f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {samples}"
        lines = ["##fileformat=VCFv4.2", header, columns.replace(" ", "\t")]
        for record in records:
            chrom, pos, ref, alt, *rest = record.split()
            extra = dict(each.split("=", 1) for each in rest if "=" in each)
            calls = [each for each in rest if "=" not in each]
            layout = extra.get("FORMAT", ":".join(["GT", "DP", "GQ"][: calls[0].count(":") + 1]))
            fixed = [extra.get("ID", "."), ref, alt, ".", extra.get("FILTER", "PASS"), extra.get("INFO", ".")]
            lines.append("\t".join([chrom, pos, *fixed, layout, *calls]))
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.vcf"
        path.write_text("\n".join(lines) + "\n")
        return path

    return write


@pytest.fixture
def array(tmp_path):
    def write(*rows, build=37):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.txt"
        lines = [
            "# Each SNP has an rsid, a chromosome position and a genotype",
            f"# on build {build}",
            "# rsid\tchromosome\tposition\tgenotype",
        ]
        path.write_text("\n".join(lines + [row.replace(" ", "\t") for row in rows]) + "\n")
        return path

    return write


@pytest.fixture
def load():
    return lambda path, **options: api.open_genome(api.import_genome(path, **options).id)


@pytest.fixture
def add(data, tmp_path_factory, converted):
    """Add shared references to this test's home, converting each once a session."""
    paths = {
        "hpo": "hpo",
        "pgx": "pharmcat",
        "hgnc": "genes/hgnc.tsv.gz",
        "constraint": "genes/gnomad_v2.1.1_constraint.tsv.gz",
        "transcripts-GRCh37": "transcripts_GRCh37",
        "frequencies-GRCh37": "frequencies/exac_common_GRCh37.vcf.gz",
        "genes-GRCh37": "genes/grch37.tsv.gz",
        "clinvar-GRCh38": "clinvar/clinvar_20260226_GRCh38_cancer_regions.vcf.gz",
    }

    def install(*slots):
        for slot in slots:
            if slot not in converted:
                converted[slot] = tmp_path_factory.mktemp("converted")
                with pytest.MonkeyPatch.context() as patch:
                    patch.setenv("BIOBANK_AGENT_HOME", str(converted[slot]))
                    api.add_reference(slot.split("-")[0], data / paths[slot])
            shutil.copytree(converted[slot] / "genome/references", references_folder(), dirs_exist_ok=True)

    return install


@pytest.fixture(scope="session")
def converted():
    return {}
