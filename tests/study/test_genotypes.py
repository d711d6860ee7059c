"""Studies of genotypes, on 1000 Genomes samples dealt out to three sites."""

import gzip
import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from studies import analysis, column, release, where

from biobank_agent.core.errors import UserError
from biobank_agent.genome.api import add_reference
from biobank_agent.study import api
from biobank_agent.study.planning.genetics import references as genetic_references

FIXED = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
LAYOUT = "%CHROM:%POS:%REF:%ALT %AC %AN\n"
CHR1 = {"GRCh37": 249250621, "GRCh38": 248956422}


@pytest.fixture(scope="module")
def calls(shared_data):
    with gzip.open(shared_data / "genome" / "genomes" / "tiny1000G.vcf.gz", "rt") as file:
        header = next(line for line in file if line.startswith("#CHROM")).split()
        return pd.read_csv(file, sep="\t", names=header, dtype=str)


def write_vcf(path, records, build):
    contigs = [
        f"##contig=<ID={name}{f',length={CHR1[build]}' * (name == '1')}>" for name in sorted({"1", *records["#CHROM"]})
    ]
    header = ["##fileformat=VCFv4.2", *contigs, '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
    path.write_text("\n".join([*header, records.to_csv(sep="\t", index=False)]))


def federation_of(sites, records, build="GRCh38", **columns):
    samples, random = records.columns[9:], np.random.default_rng(0)
    table = pd.DataFrame({"patient_id": samples, "age": random.normal(60, 9, len(samples)).round(1), **columns})
    federation = sites(table.assign(chemotherapy=random.choice(["no", "yes"], len(samples))))
    for site, rows in federation.table.groupby("site"):
        write_vcf(federation.root / site / "calls.vcf", records[[*FIXED, *rows.patient_id[::-1]]], build)
    return federation


def names(records):
    return records[["#CHROM", "POS", "REF", "ALT"]].agg(":".join, axis=1).tolist()


def copies(records):
    return records.iloc[:, 9:].map(lambda call: np.nan if "." in call else call.count("1")).to_numpy()


def with_genotype(federation, analyses, **made):
    contract = federation.contract(analyses, fields={"g": made})
    for adapters in contract["adapters"].values():
        adapters["g"] = {"vcf": True}
    return contract


def test_allele_counts_equal_those_of_bcftools(sites, calls, program, tmp_path):
    calls = calls.copy()
    calls.iloc[::7, 9::11] = "./."
    write_vcf(tmp_path / "pooled.vcf", calls, "GRCh38")
    script = f"{program('bcftools')} view -Ou --min-ac 0 pooled.vcf | bcftools query -f '{LAYOUT}'"
    lines = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    truth = {name: (int(ac), int(an)) for name, ac, an in map(str.split, lines.splitlines())}
    federation, panel = (
        federation_of(sites, calls),
        {"type": "panel", "members": list(truth), "genotype": {"build": "GRCh38"}},
    )
    rows = (
        release(with_genotype(federation, analysis("allele_frequencies", panel="g"), **panel), federation.root)
        .analyses["it"]
        .rows
    )
    released = {
        row["member"]: (row["allele_count"], row["allele_number"]) for row in rows if row["frequency"] is not None
    }
    assert len(released) > 0.9 * len(truth)
    assert released == {name: truth[name] for name in released}
    assert min(min(ac, an - ac) for ac, an in released.values()) >= 5


def test_survival_of_brca1_carriers_equals_r(sites, calls, shared_data, r):
    add_reference(
        "clinvar", clinvar := shared_data / "genome" / "clinvar" / "clinvar_20260226_GRCh38_cancer_regions.vcf.gz"
    )
    known = pd.read_csv(clinvar, sep="\t", comment="#", names=FIXED[:8], dtype=str)
    known = known[known.INFO.str.contains("GENEINFO=BRCA1:") & known.INFO.str.contains("expert_panel")]
    planted = pd.concat(
        [known[known.INFO.str.contains(f"CLNSIG={kind};")].iloc[:400:20] for kind in ("Pathogenic", "Benign")]
    )
    random, samples = np.random.default_rng(1), calls.columns[9:]
    genotypes = random.choice(["0/0", "0/1", "./."], (len(planted), len(samples)), p=[0.99, 0.008, 0.002])
    records = pd.concat(
        [planted.assign(INFO=".", FORMAT="GT").reset_index(drop=True), pd.DataFrame(genotypes, columns=samples)], axis=1
    )
    harmful = copies(records)[:20]
    carrier = np.where((harmful > 0).any(axis=0), 1, np.where(np.isnan(harmful).any(axis=0), np.nan, 0))
    death = random.exponential(100 / np.exp(0.6 * (carrier == 1)))
    outcome = {"os_months": np.minimum(death, 120).round(2), "vital_status": np.where(death < 120, "dead", "alive")}
    federation = federation_of(sites, records.sort_values("POS"), **outcome)

    question = "Compare survival between BRCA1 carriers and non-carriers"
    results = release(api.plan(question, federation.root), federation.root)
    assert [size.n for size in results.cohorts.values()] == [(carrier == 1).sum(), (carrier == 0).sum()]
    contract = api.plan(f"{question}, adjusted for age", federation.root)
    assert "ClinVar" in api.review(contract, federation.root).as_text()
    (model,) = [result for name, result in release(contract, federation.root).analyses.items() if "cox" in name]
    formula = 'Surv(os_months, vital_status == "dead") ~ carrier + age + strata(site)'
    truth = r(f"unname(t(coef(summary(coxph({formula}, d)))[, c(1, 3)]))", federation.table.assign(carrier=carrier))
    assert [column(model, "estimate"), column(model, "std_error")] == [approx(each, rel=1e-6) for each in truth]


@pytest.mark.parametrize(("outcome", "family"), [("chemotherapy", "binomial"), ("marker", "gaussian")])
def test_a_scan_of_a_region_equals_a_loop_of_fits_in_r(sites, calls, r, outcome, family):
    records = calls[calls["#CHROM"] == "22"].copy()
    records.iloc[::2, 9::13] = ".|."
    federation = federation_of(
        sites, records, marker=np.random.default_rng(2).normal(50, 5, len(calls.columns) - 9).round(2)
    )
    contract = api.plan(
        f"Which variants in chr22:1-51,000,000 are associated with {outcome}, adjusted for age?", federation.root
    )
    (result,) = release(contract, federation.root).analyses.values()
    table = federation.table.assign(**{f"v{at}": values for at, values in enumerate(copies(records))})
    fit = f"glm({outcome} ~ d[[v]] + age, {family}, d, control = list(epsilon = 1e-14))"
    code = f"""d$chemotherapy <- d$chemotherapy == "yes"
    lapply(grep("^v[0-9]", names(d)), function(v) unname(coef(summary({fit}))[2, -3]))"""
    truth = dict(zip(names(records), r(code, table), strict=True))
    released = [row for row in result.rows if row["p"] is not None]
    assert len(released) >= 10
    for row in released:
        assert [row["estimate"], row["std_error"], row["p"]] == approx(truth[row["member"]], rel=1e-6)


def test_dosage_and_a_polygenic_score_from_plain_words(sites, calls, tmp_path):
    records = calls[(calls["#CHROM"] == "21") & (calls.REF.str.len() + calls.ALT.str.len() == 2)][:6].assign(
        ID=[f"rs{at}" for at in range(6)]
    )
    federation, dosages = federation_of(sites, records), copies(records)
    scoring = pd.DataFrame({"chr_name": "21", "chr_position": records.POS, "effect_weight": np.arange(1, 7) / 10})
    swapped = np.arange(6) % 2 == 1
    scoring["effect_allele"], scoring["other_allele"] = np.where(
        swapped, [records.REF, records.ALT], [records.ALT, records.REF]
    )
    (path := tmp_path / "PGS999999.txt").write_text(
        "#pgs_id=PGS999999\n#genome_build=GRCh38\n" + scoring.to_csv(sep="\t", index=False)
    )
    score = scoring.effect_weight.to_numpy() @ np.where(swapped[:, None], 2 - dosages, dosages)
    for words, values in {
        "rs2": dosages[2],
        names(records)[3]: dosages[3],
        f"polygenic score in {path}": score,
    }.items():
        (result,) = release(api.plan(f"Mean {words}", federation.root), federation.root).analyses.values()
        assert column(result, "mean") == approx([values.mean()]), words


def test_what_cannot_be_joined_or_mixed_is_explained(sites, calls):
    records = calls[calls["#CHROM"] == "22"]
    federation, question = federation_of(sites, records), "Allele frequencies in 22:1-51000000"
    first, own = federation.root / "s0", federation.table.query("site == 's0'").patient_id
    write_vcf(first / "calls.vcf", records[[*FIXED, *own]][:3], "GRCh37")
    assert "never mixed" in api.plan(question, federation.root).questions[0].text
    contract = api.plan(question, federation.root, answers={"build": "GRCh38"})
    assert list(contract.adapters) == ["s1", "s2"]
    forced = contract.model_copy(update={"adapters": contract.adapters | {"s0": contract.adapters["s1"]}})
    assert "on GRCh37 and the field is on GRCh38" in api.review(forced, federation.root).blockers[0]

    write_vcf(
        first / "calls.vcf",
        records[[*FIXED, *own]].rename(columns=lambda name: name.replace("HG", "X").replace("NA", "Y")),
        "GRCh38",
    )
    with pytest.raises(UserError, match="No sample .* matches a row"):
        api.plan(question, federation.root)
    table = pd.read_csv(first / "data.csv")
    table.assign(tube=table.patient_id.str.replace("HG", "X").str.replace("NA", "Y")).to_csv(
        first / "data.csv", index=False
    )
    (first / "catalog.json").write_text(json.dumps({"genotypes": {"sample": "tube"}}))
    assert list(api.plan(question, federation.root).adapters) == ["s0", "s1", "s2"]
    federation.policy("s0", exposed_columns=["age"])
    assert list(api.plan(question, federation.root).adapters) == ["s1", "s2"]
    assert "reference fetch clinvar" in api.plan("How many BRCA2 carriers?", federation.root).unavailable[-1].reason


def test_a_review_cannot_probe_for_a_variant_and_an_absent_one_is_unknown(sites, calls):
    federation = federation_of(sites, records := calls[calls["#CHROM"] == "22"])

    def contract(variant):
        counted = analysis("prevalence", condition=where("g", "eq", 0))
        return with_genotype(federation, counted, type="number", genotype={"build": "GRCh38", "variants": [variant]})

    present, absent = (api.review(contract(variant), federation.root) for variant in (names(records)[0], "22:5:A:C"))
    assert present.fields["g"].sites == absent.fields["g"].sites
    assert column(release(contract("22:5:A:C"), federation.root).analyses["it"], "cases") == [None]


def test_other_wordings_of_genotypes(sites, calls, monkeypatch):
    records = calls.iloc[:3, :309].assign(ID=["rs1", "rs2", "rs3"])
    records.iloc[:, 9:] = np.random.default_rng(0).choice(["0/0", "0/1", "1/1"], records.iloc[:, 9:].shape)
    root, variants = federation_of(sites, records).root, dict(zip(["BRCA1", "BRCA2"], names(records), strict=False))
    monkeypatch.setattr(genetic_references, "pathogenic_variants", lambda gene, build: ([variants[gene]], "a test"))
    first, second = copies(records)[:2]
    neither = (first == 0) & (second == 0)
    for question, groups in {
        "Compare age between BRCA1 and BRCA2 carriers": [first > 0, second > 0],
        "Age of BRCA1 carriers, BRCA2 carriers and non-carriers": [first > 0, second > 0, neither],
        "Age in BRCA1/2 carriers versus non-carriers": [~neither, neither],
        "Compare age between carriers and non-carriers of rs2": [second == 0, second > 0],
        "How many patients do not carry a BRCA1 mutation?": [first == 0],
        "Mean age by rs1 genotype": [first == 0, first == 1, first == 2],
    }.items():
        contract = api.plan(question, root)
        assert not contract.not_understood, question
        assert [size.n for size in release(contract, root).cohorts.values()] == [g.sum() for g in groups], question
    (found,) = release(api.plan("What is the allele frequency of rs1?", root), root).analyses.values()
    assert column(found, "frequency") == approx([first.mean() / 2])
