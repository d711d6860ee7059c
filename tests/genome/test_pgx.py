import csv
import gzip
import json

import pytest

from biobank_agent.genome import api
from biobank_agent.genome.pgx import GRCH37_BASES, GRCH37_OFFSETS


@pytest.fixture
def call(add, load):
    add("pgx")
    return lambda path, gene: api.call_pgx(load(path, build=None), [gene]).genes[0]


def table(path, skip=0, delimiter="\t"):
    return list(csv.DictReader(path.read_text().splitlines()[skip:], delimiter=delimiter))


def sites(data, gene):
    return json.loads(gzip.decompress((data / f"pharmcat/alleles/{gene}_translation.json.gz").read_bytes()))["variants"]


def test_pharmcat_test_files(data, call):
    """PharmCAT drops the alleles whose sites are missing. We keep them, so only then may we list more."""
    for case in table(data / "pharmcat/tests/expected.tsv"):
        ours = call(data / "pharmcat/tests" / case["vcf"], case["vcf"].split("/")[0])
        expected = set(case["expected_diplotypes"].split(";"))
        if "TopCandidateOnly" in case["test"]:  # PharmCAT keeps the best scorer of two that fit equally well.
            expected.add("*28/*80")
        assert set(ours.among_tested) == expected, case["test"]
        assert set(ours.diplotypes) >= expected if ours.missing_sites else set(ours.diplotypes) == expected


def test_pharmcat_genotype_cases(data, call, vcf):
    for case in map(json.loads, (data / "pharmcat/tests/genotype_cases.jsonl").read_text().splitlines()):
        records = []
        for site in sites(data, case["gene"]):
            alleles = [site["ref"], *site["alts"]]
            named = [site["cpicToVcfAlleleMap"][each] for each in case["genotypes"].get(site["rsid"], [])]
            gt = "/".join(str(alleles.index(each)) for each in named) or "0/0"
            records.append(f"{site['chromosome']} {site['position']} {site['ref']} {','.join(site['alts'])} {gt}")
        assert call(vcf(*records), case["gene"]).diplotypes == case["expected"], case["test"]


@pytest.mark.parametrize("name", ["example", "example2"])
def test_pharmcat_reports(data, add, load, name):
    add("pgx")
    result = api.call_pgx(load(data / f"pharmcat/pharmcat.{name}.vcf"))
    ours = {gene.gene: gene for gene in result.genes}
    for row in table(data / f"pharmcat/pharmcat.{name}.report.tsv", skip=1):
        gene = ours[row["Gene"]]
        if gene.gene == "CYP2D6":  # PharmCAT's example takes it from an outside caller.
            continue
        if gene.gene == "CYP2B6" and name == "example2":  # Unphased, two fit. PharmCAT reports the first.
            assert gene.diplotypes == [row["Source Diplotype"], "*4/*9"]
        else:
            assert gene.diplotypes == [row["Source Diplotype"]]
        if gene.gene not in ("RYR1", "G6PD"):  # The test data has no phenotype table for these.
            assert gene.phenotype == (row["Phenotype"].strip() or None)
    assert "CYP2D6" in result.unsettled
    assert ours["CYP2C19"].phenotype == {"example": "Normal Metabolizer", "example2": "Poor Metabolizer"}[name]


def test_silence_is_never_normal(call, vcf):
    silent = call(vcf("1 100 A G 0/1"), "CYP2C19")
    assert (silent.status, silent.phenotype, silent.diplotypes) == ("no_call", None, [])
    partial = call(vcf("10 94842866 A G 1/1"), "CYP2C19")
    assert partial.status != "called" and partial.phenotype is None


def test_an_undefined_allele_is_not_the_reference(call, vcf):
    assert call(vcf("16 31096368 C G 0/1"), "VKORC1").status == "no_call"


def test_grch37_arrays(call, array):
    poor = call(array("rs4244285 10 96541616 AA"), "CYP2C19")
    assert (poor.diplotypes, poor.phenotype) == (["*2/*2"], "Poor Metabolizer")
    assert call(array("rs776746 7 99270539 CC"), "CYP3A5").certain_alleles == ["*3", "*3"]


def test_bases_that_fit_no_allele_name_none(call, array):
    assert call(array("rs776746 7 99270539 AG", "rs10264272 7 99262835 CC"), "CYP3A5").certain_alleles == []


def test_two_harmless_dpyd_alleles_do_not_settle_unread_sites(call, vcf):
    assert call(vcf("1 97883329 A G 1/1"), "DPYD").phenotype is None
    assert call(vcf("1 97450058 C T 1/1"), "DPYD").phenotype == "Poor Metabolizer"


def test_grch37_blocks_hold_that_builds_reference(call, vcf):
    path = vcf("7 99200000 A <NON_REF> 0/0:30:99 INFO=END=99300000", header="##reference=GRCh37")
    assert call(path, "CYP3A5").diplotypes == ["*3/*3"]


def test_dpyd_with_three_variants(call, vcf):
    hits = {97450058: "C T", 97883329: "A G", 97515839: "T C"}
    records, start = [], 97000000
    for pos, alleles in sorted(hits.items()):
        records += [f"1 {start} N <NON_REF> 0/0:30:99 INFO=END={pos - 1}", f"1 {pos} {alleles} 0/1"]
        start = pos + 1
    path = vcf(*records, f"1 {start} N <NON_REF> 0/0:30:99 INFO=END=98000000")
    assert call(path, "DPYD").phenotype == "Intermediate Metabolizer"


def test_grch37_positions_agree_with_pypgx(data):
    rows = [row for row in table(data / "pypgx/variant-table.csv", delimiter=",") if row["Gene"] in GRCH37_OFFSETS]
    rows = [row for row in rows if row["GRCh37Position"].isdigit() and row["GRCh38Position"].isdigit()]
    offsets = {(row["Gene"], int(row["GRCh37Position"]) - int(row["GRCh38Position"])) for row in rows}
    assert offsets == set(GRCH37_OFFSETS.items())
    assert {r["rsID"]: r["GRCh37Allele"] for r in rows if r["GRCh37Allele"] != r["GRCh38Allele"]} == GRCH37_BASES
