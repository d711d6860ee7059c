import gzip
import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.genome import api, demo
from biobank_agent.genome.references.genes import find_gene
from biobank_agent.genome.references.store import Sources, references_folder
from biobank_agent.genome.scores import read_scoring_file

SYNTHETIC = demo.DEMO_SCORING_FILE.parent


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("BIOBANK_AGENT_REFERENCE_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield tmp_path
    server.shutdown()
    server.server_close()


def test_fetch_keeps_version_and_checksum_and_survives_failure(mirror):
    path = mirror / "ftp.ncbi.nlm.nih.gov/pub/clinvar/vcf_GRCh38/clinvar.vcf.gz"
    path.parent.mkdir(parents=True)
    content = gzip.compress((SYNTHETIC / "clinvar.vcf").read_bytes())
    path.write_bytes(content)
    fetched = api.fetch_reference("clinvar", "GRCh38")
    assert (fetched.version, fetched.sha256) == ("invented", hashlib.sha256(content).hexdigest())
    path.write_bytes(content[:-20])
    with pytest.raises(UserError, match="cut short"):
        api.fetch_reference("clinvar", "GRCh38")
    with pytest.raises(UserError, match="Could not download"):
        api.fetch_reference("hpo")
    assert api.list_references() == [fetched]


PHARMCAT = "raw.githubusercontent.com/PharmGKB/PharmCAT/v3.1.0/src/main/resources/org/pharmgkb/pharmcat"
HGNC = "storage.googleapis.com/public-download-files/hgnc/tsv/tsv/hgnc_complete_set.txt"
GNOMAD = "storage.googleapis.com/gcp-public-data--gnomad/release/2.1.1/constraint"
PUBLISHED = {
    "GRCh37": (
        "ftp.ensembl.org/pub/grch37/release-87/gtf/homo_sapiens/Homo_sapiens.GRCh37.87.gtf.gz",
        "ftp.ensembl.org/pub/grch37/release-87/fasta/homo_sapiens/cds/Homo_sapiens.GRCh37.cds.all.fa.gz",
        "ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.wgs.phase3_shapeit2_mvncall_integrated_v5c.20130502.sites.vcf.gz",
    ),
    "GRCh38": (
        "ftp.ensembl.org/pub/release-113/gtf/homo_sapiens/Homo_sapiens.GRCh38.113.gtf.gz",
        "ftp.ensembl.org/pub/release-113/fasta/homo_sapiens/cds/Homo_sapiens.GRCh38.cds.all.fa.gz",
        "storage.googleapis.com/gatk-best-practices/somatic-hg38/af-only-gnomad.hg38.vcf.gz",
    ),
}


@pytest.mark.parametrize("build", PUBLISHED)
def test_a_whole_fetch_gives_all_that_ranking_and_medicines_need(build, mirror, data, vcf, cli):
    def read(path):
        return (SYNTHETIC / path).read_text().replace("GRCh38", build)

    gtf, fasta, frequencies = PUBLISHED[build]
    header = f"##reference={build}"
    files = {
        gtf: read("transcripts/genes.gtf"),
        fasta: read("transcripts/cds.fa"),
        frequencies: vcf("1 1700 G A 0 INFO=AF=0.00001", header=header).read_text(),
        f"ftp.ncbi.nlm.nih.gov/pub/clinvar/vcf_{build}/clinvar.vcf.gz": read("clinvar.vcf"),
        "purl.obolibrary.org/obo/hp.obo": read("hpo/hp.obo"),
        "purl.obolibrary.org/obo/hp/hpoa/genes_to_phenotype.txt": read("hpo/genes_to_phenotype.txt"),
        "purl.obolibrary.org/obo/hp/hpoa/phenotype.hpoa": read("hpo/phenotype.hpoa"),
        HGNC: 'symbol\tprev_symbol\nDEMO1\t"OLD1|OLD2"\n',
        f"{GNOMAD}/gnomad.v2.1.1.lof_metrics.by_gene.txt.bgz": read("constraint.tsv"),
        f"{PHARMCAT}/reporter/prescribing_guidance.json": read("guidance.json")
        .replace("DEMOCYP1", "ABCG2")
        .replace("Normal Metabolizer", "Normal Function"),
    }
    for path in (data / "pharmcat/alleles").glob("*_translation.json.gz"):
        gene = path.name.partition("_")[0]
        table = data / f"pharmcat/phenotype/{gene}.json.gz"
        files[f"{PHARMCAT}/definition/alleles/{path.stem}"] = gzip.decompress(path.read_bytes()).decode()
        phenotypes = gzip.decompress(table.read_bytes()).decode() if table.exists() else json.dumps({"gene": gene})
        files[f"{PHARMCAT}/phenotype/{gene}.json"] = phenotypes
    for address, content in files.items():
        (mirror / address).parent.mkdir(parents=True, exist_ok=True)
        (mirror / address).write_bytes(gzip.compress(content.encode()) if address.endswith("gz") else content.encode())
    genome = api.open_genome(api.import_genome(vcf("1 1500 C T 0/1", header=header)).id)
    fetched = cli("genome", "reference", "fetch", "--json").json["references"]
    assert [each["kind"] for each in fetched] == list(api.FETCHED_KINDS)
    ranking, medicines = api.rank_genes(["weak muscles"], genes=["OLD2"], genome=genome), api.call_pgx(genome)
    (variant,) = ranking.variants
    assert (variant.name, [each.code for each in variant.acmg]) == ("DEMO1 c.31C>T (p.Gln11Ter)", ["PVS1", "PM2"])
    assert medicines.if_reference.guidance[0].drug == "demodrug"
    assert not any("reference fetch" in gap for gap in ranking.gaps + medicines.gaps)
    assert not [
        path for path in references_folder().with_name("downloads").rglob("*") if path.is_file() and path.stat().st_size
    ]


@pytest.mark.parametrize("kind", [*api.FETCHED_KINDS, "exons", "chain", "other"])
def test_the_wrong_file_is_refused(kind):
    with pytest.raises(UserError):
        api.add_reference(kind, SYNTHETIC / "genome.vcf", "GRCh38")


@pytest.mark.parametrize(
    "text",
    [
        'symbol,about,chr,start,end\nDEMO1,"a, b",1,"1,000","2,000"\n',
        "My genes;;;\r\n\r\nGene Name;Chr;Start;End\r\nDEMO1;chr1;1000.0;2000.0\r\n;;;\r\n",
        "symbol\tchr\tstart\tend\rDEMO1\t1\t1000\t2000\r",
        '#!genome-build GRCh38\n1\tx\tgene\t1000\t2000\t.\t+\t.\tgene_id "x"; gene_name "DEMO1";\n',
    ],
)
def test_a_gene_table_however_it_was_saved(tmp_path, text):
    (tmp_path / "genes").write_bytes(text.encode())
    api.add_reference("genes", tmp_path / "genes", "GRCh38")
    assert find_gene(Sources(None, "GRCh38").folder("genes"), "demo1") == [("DEMO1", "1", 1000, 2000)]


@pytest.mark.parametrize("separator", ",;")
def test_a_score_saved_by_a_spreadsheet(tmp_path, separator):
    (tmp_path / "score.csv").write_text(
        "".join(
            line.replace("\t", separator) + separator * 4 * line.startswith("#") + "\n"
            for line in demo.DEMO_SCORING_FILE.read_text().splitlines()
        )
    )
    saved, published = read_scoring_file(tmp_path / "score.csv"), read_scoring_file(demo.DEMO_SCORING_FILE)
    assert saved.header == published.header and saved.weights.equals(published.weights)


def test_a_gene_table_cannot_be_given_the_wrong_build(data):
    with pytest.raises(UserError, match="not on GRCh38"):
        api.add_reference("genes", data / "genes/grch37.tsv.gz", "GRCh38")


def test_demo_references_never_reach_a_real_genome(vcf, load):
    synthetic = api.open_genome(api.install_demo().id)
    assert len(api.screen_clinvar(synthetic).findings) == 3
    assert api.screen_clinvar(load(vcf("1 1500 C T 0/1"))).citations == api.list_references() == []
