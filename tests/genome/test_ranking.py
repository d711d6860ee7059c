import gzip
import json
import random
import re
import shutil

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.genome import api
from biobank_agent.genome.references.hpo import open_hpo
from biobank_agent.genome.references.store import Sources

PFEIFFER = ["HP:0001159", "HP:0000486", "HP:0000327", "HP:0000520", "HP:0000316", "HP:0000244"]
CSQ = '##reference=GRCh38\n##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: Allele|Consequence|SYMBOL|MAX_AF">'


@pytest.fixture(autouse=True)
def _hpo(add):
    add("hpo")


def test_terms():
    merged, obsolete, unknown, words, typo = api.find_terms(
        ["HP:0200135", "HP:0009885", "HP:1002858", "Seizures", "siezure"]
    )
    assert (merged.term.id, words.term.id) == ("HP:0000256", "HP:0001250")
    assert (obsolete.term, obsolete.suggestions[0].id) == (None, "HP:0001511")
    assert unknown.term is None and "unknown" in unknown.note
    assert typo.term is None and "HP:0001250" in [term.id for term in typo.suggestions]
    assert api.find_terms(["no seizures"])[0].term is None
    with pytest.raises(UserError, match="HP:1002858"):
        api.rank_genes(["HP:1002858"])


def test_matches_exclusions_and_unranked_genes():
    options = {"genes": ["cftr", "FGFR2", "OR4F5"]}
    result = api.rank_genes(PFEIFFER, **options)
    assert ([gene.gene for gene in result.genes], result.unranked) == (["FGFR2", "CFTR"], ["OR4F5"])
    assert len(result.genes[0].matched) >= 5
    with_exclusion = api.rank_genes(PFEIFFER, ["Midface retrusion"], **options).genes[0]
    assert with_exclusion.score < result.genes[0].score and with_exclusion.contradicted


def test_solved_cases(data):
    genes, draw, ranks = sorted(open_hpo(Sources(None).folder("hpo")).gene_diseases), random.Random(0), []
    for case in map(json.loads, (data / "phenopackets/solved_cases.jsonl").read_text().splitlines()):
        if not case["pmid_in_hpoa"] and case["gene"] in genes:
            rivals = draw.sample([gene for gene in genes if gene != case["gene"]], 99)
            ranked = api.rank_genes(case["observed"], case["excluded"], genes=[*rivals, case["gene"]]).genes
            own = next(gene.score for gene in ranked if gene.gene == case["gene"])
            ranks.append(sum(gene.score >= own for gene in ranked))
    assert len(ranks) == 110
    assert ranks.count(1) >= 0.65 * 110
    assert sum(rank <= 10 for rank in ranks) > 0.84 * 110  # Resnik similarity. The aim of 90% is not yet met.


def test_pfeiffer_exome(data, add, load):
    add("genes-GRCh37")
    result = api.rank_genes(PFEIFFER, genome=load(data / "genomes/exome_pfeiffer.vcf.gz"))
    assert result.genes[0].gene == "FGFR2"
    assert "10:123256215:T:G" in [variant.label for variant in result.genes[0].variants]
    assert all(word in " ".join(result.gaps) for word in ("consequence", "frequency", "De novo"))


def test_variants_are_weighed(vcf, load):
    def score(gene, *variants):
        records = [
            f"1 {100 + 9 * n} A G {calls} INFO=CSQ=G|{kind}|{gene}|{af}" for n, (calls, kind, af) in enumerate(variants)
        ]
        genome = load(vcf(*records, header=CSQ, samples="C M F"), sample="C", mother="M", father="F")
        return api.rank_genes(["Pancreatitis"], genes=[gene], genome=genome).genes[0].score

    maternal, paternal = (("0/1 0/1 0/0", "stop_gained", ""), ("0/1 0/0 0/1", "stop_gained", ""))
    assert score("DHCR7", maternal, paternal) > score("DHCR7", maternal) >= score("DHCR7", maternal, maternal)
    assert score("NSD1", ("0/1 0/0 0/0", "stop_gained", "")) > score("NSD1", maternal)
    assert score("NSD1", maternal) > score("NSD1", ("0/1 0/1 0/0", "synonymous_variant", ""))
    assert score("NSD1", maternal) > score("NSD1", ("0/1 0/1 0/0", "stop_gained", "0.2"))


def test_added_exons_and_frequencies(vcf, load, tmp_path):
    (tmp_path / "genes.gtf").write_text(
        '#!genome-build GRCh38.p14\n1\tx\tCDS\t100\t200\t.\t+\t0\tgene_id "x"; gene_name "NSD1";\n'
    )
    api.add_reference("exons", tmp_path / "genes.gtf")
    api.add_reference("frequencies", vcf("1 150 AT A 0/0 INFO=AF=0.3"))
    genome = load(vcf("1 150 AT A 0/1", "1 160 C CG 0/1", "1 500 CA C 0/1"))
    (variant,) = api.rank_genes(["Macrocephaly"], genes=["NSD1"], genome=genome).variants
    assert (variant.pos, variant.consequence) == (160, "frameshift_variant")


def test_annotated_trio(data, load):
    genome = load(
        data / "genomes/trio_vep_annotated.vcf.gz", sample="ADM1059A2", father="ADM1059A1", mother="ADM1059A3"
    )
    result = api.rank_genes(["Seizure"], genome=genome)
    assert all(variant.consequence for variant in result.variants)
    assert any(variant.frequency for variant in result.variants)
    assert not any(word in " ".join(result.gaps) for word in ("consequence", "frequency", "De novo"))


def ranks(genome, features=PFEIFFER):
    return [(gene.gene, gene.score) for gene in api.rank_genes(features, genome=genome, limit=200).genes]


def test_rsids_change_no_rank(data, add, load, tmp_path):
    add("genes-GRCh37", "transcripts-GRCh37", "frequencies-GRCh37", "constraint")
    path = data / "genomes/exome_pfeiffer.vcf.gz"
    genome = load(path)
    (variant,) = api.rank_genes(PFEIFFER, genome=genome).genes[0].variants
    assert variant.name == "FGFR2 c.1694A>C (p.Glu565Ala)"
    bare = re.sub(r"\trs\d+\t", "\t.\t", gzip.decompress(path.read_bytes()).decode())
    (tmp_path / "swapped.vcf").write_text(bare.replace("123256215\t.", "123256215\trs121918506"))
    assert ranks(load(tmp_path / "swapped.vcf")) == ranks(genome)


@pytest.mark.parametrize(
    "references", [["genes-GRCh37"], ["transcripts-GRCh37", "genes-GRCh37"], ["transcripts-GRCh37", "hgnc"]]
)
def test_a_renamed_gene_is_found(references, add, vcf, load):
    add(*references)
    genome = load(vcf("1 155205634 T C 1/1", header="##reference=GRCh37"))
    first = api.rank_genes(["Splenomegaly", "Thrombocytopenia"], genome=genome).genes[0]
    assert (first.gene, len(first.variants), api.current_symbol(genome, "GBA")) == ("GBA1", 1, "GBA1")
    calls = api.query(genome, ["GBA1", "GBA"]).calls
    assert [api.genes_at(genome, call) for call in calls] == [["GBA1"]] * 2


def test_an_old_symbol_in_the_file_s_annotation(add, vcf, load):
    add("hgnc")
    genome = load(
        vcf("12 100 C T 0/1 INFO=CSQ=T|stop_gained|MLL2|", "1 100 C T 1/1 INFO=CSQ=T|stop_gained|GBA|", header=CSQ)
    )
    assert [variant.gene for variant in api.rank_genes(["Seizure"], genome=genome).variants] == ["GBA1", "KMT2D"]


def test_an_abbreviation():
    assert api.find_terms(["ITP"])[0].term.id == "HP:0001973"


def test_a_pathogenic_variant_deep_in_an_intron_is_ranked(add, vcf, load, tmp_path):
    add("clinvar-GRCh38")
    (tmp_path / "exons.tsv").write_text("symbol\tchr\tstart\tend\nAPC\t5\t112775629\t112775737\n")
    api.add_reference("exons", tmp_path / "exons.tsv", "GRCh38")
    first = api.rank_genes(["Colon cancer"], genome=load(vcf("5 112777219 A G 0/1"))).genes[0]
    assert (first.gene, first.variants[0].clinvar) == ("APC", "pathogenic")


def test_sex_and_heteroplasmy_are_weighed(vcf, load):
    def score(gene, record, **options):
        genome = load(vcf(f"{record} INFO=CSQ=G|missense_variant|{gene}|", header=CSQ), **options)
        return api.rank_genes(["Muscle weakness"], genes=[gene], genome=genome).genes[0].score

    assert score("MTM1", "X 9000000 A G 1/1", sex="male") > score("MTM1", "X 9000000 A G 0/1", sex="female") + 3
    assert (
        score("MT-ND4", "MT 11778 A G 0/1:0.9 FORMAT=GT:AF") > score("MT-ND4", "MT 11778 A G 0/1:0.01 FORMAT=GT:AF") + 3
    )


def test_acmg_codes(tmp_path, vcf, load):
    gtf = (api.DEMO_SCORING_FILE.parent / "transcripts/genes.gtf").read_text()
    folder = shutil.copytree(api.DEMO_SCORING_FILE.parent / "transcripts", tmp_path / "transcripts")
    (folder / "genes.gtf").write_text(
        gtf.replace('name "DEMO1"', 'name "NSD1"').replace('name "DEMO2"', 'name "DHCR7"')
    )
    api.add_reference("transcripts", folder)
    (tmp_path / "constraint.tsv").write_text("gene\tpLI\toe_lof_upper\tmis_z\nNSD1\t1\t0.1\t3.5\nDHCR7\t0\t1.4\tNA\n")
    api.add_reference("constraint", tmp_path / "constraint.tsv")
    known = "0 INFO=CLNSIG=Pathogenic;CLNREVSTAT=reviewed_by_expert_panel;GENEINFO="
    api.add_reference("clinvar", vcf(f"1 1502 G C {known}NSD1:1 ID=11", f"2 1200 GA G {known}DHCR7:2 ID=12"))

    def codes(gene, *records):
        genome = load(vcf(*records, samples="C M F"), sample="C", mother="M", father="F")
        return [each.code for each in api.rank_genes(["Seizure"], genes=[gene], genome=genome).variants[-1].acmg]

    assert codes("NSD1", "1 1500 C T 0/1 0/0 0/0") == ["PVS1", "PM6"]
    assert codes("NSD1", "1 1899 CT C 0/1 0/1 0/0") == []  # A stop in the last exon escapes decay.
    assert codes("NSD1", "1 1502 G T 0/1 0/1 0/0") == ["PS1", "PP2"]  # Gln11His by another base
    assert codes("NSD1", "1 1501 A C 0/1 0/1 0/0") == ["PM5", "PP2"]
    assert codes("NSD1", "1 1499 NCAG N 0/1 0/1 0/0") == ["PM4"]
    assert codes("NSD1", "1 1500 C T 0/1:2 0/0:30 0/0:30") == []
    assert codes("DHCR7", "2 1200 GA G 0/1 0/1 0/0", "2 1202 T G 0/1 0/0 0/1") == ["PM3"]
    api.add_reference("frequencies", vcf("1 1501 A G 0 INFO=AF=0.2"))
    assert codes("NSD1", "1 1501 A G 0/1 0/1 0/0") == ["PM5", "PP2", "BA1"]
    assert "PM2" not in codes("NSD1", "1 1501 A C 0/1 0/1 0/0")  # Absence from common alleles is not rarity.
    api.add_reference("frequencies", vcf("1 1501 A G 0 INFO=AF=0.00001"))
    assert "PM2" in codes("NSD1", "1 1501 A C 0/1 0/1 0/0")


def test_a_gene_with_no_transcript_is_ranked_by_its_span(add, vcf, load):
    add("genes-GRCh37", "transcripts-GRCh37")
    genome = load(vcf("MT 3243 A G 0/1:0.8 FORMAT=GT:AF", header="##reference=GRCh37"))
    (variant,) = api.rank_genes(["Stroke-like episode"], genome=genome).variants
    assert (variant.name, variant.heteroplasmy) == ("MT-TL1 m.3243A>G", 0.8)
