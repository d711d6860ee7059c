import json
import random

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
