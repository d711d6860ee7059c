import json

import pytest

from biobank_agent.genome import api, text

POOR_CYP2C19 = ["10 94781859 G A 1/1", "10 94842866 A G 1/1", "10 94775367 A G 1/1"]


@pytest.fixture(autouse=True)
def _definitions(add):
    add("pgx")


def by_drug(guidance):
    return {each.drug: each for each in guidance}


def test_a_list_of_variants_keeps_the_certain_and_the_assumed_apart(data, vcf, load):
    api.add_reference("guidance", data / "pypgx/recommendation-table.csv")
    genome = load(vcf(*POOR_CYP2C19, "1 97450058 C T 0/1", "10 94981296 A C 0/1", "4 88131171 G T 0/1:2"))
    result = api.call_pgx(genome)
    certain, assumed = by_drug(result.guidance), by_drug(result.if_reference.guidance)
    assert certain["clopidogrel"].recommendation.startswith("Avoid") and "cpicpgx.org" in certain["clopidogrel"].url
    assert certain["amitriptyline"].basis == "CYP2C19 Poor Metabolizer, CYP2D6 not known"
    assert "fluorouracil" not in certain and "clopidogrel" not in assumed
    assert "50%" in assumed["fluorouracil"].recommendation
    assert "See the guideline" in assumed["celecoxib"].recommendation  # The table has the advice for another score.
    (dpyd,) = (gene for gene in result.genes if gene.gene == "DPYD")
    assert (dpyd.phenotype, dpyd.possible_phenotypes) == (None, ["Intermediate Metabolizer", "Poor Metabolizer"])
    assert "ABCG2" not in [gene.gene for gene in result.if_reference.genes]  # A doubtful call is not an unlisted site.
    shown, _, apart = text.diplotypes(result).partition("ASSUMED")
    assert "Normal" not in shown and "Normal" in apart
    assert "Assumed, not shown" in api.render_report(genome)


def test_nothing_is_assumed_of_an_array_or_a_gvcf(vcf, array, load):
    for path in (array("rs4244285 10 94781859 AA", build=38), vcf(*POOR_CYP2C19, "1 5 A <*> 0/0:30:99 INFO=END=9")):
        assert api.call_pgx(load(path)).if_reference is None


def test_pharmcat_guidance_goes_by_activity_score(tmp_path, vcf, load):
    def package(source, *keys):
        recommendations = [
            {
                "relatedChemicals": [{"name": "invented"}],
                "lookupKey": [key],
                "classification": {"term": "Moderate"},
                "text": {"html": f"<p>{source} &amp; {' '.join(map(str, key.values()))}</p>"},
            }
            for key in keys
        ]
        return {
            "guideline": {"name": source, "source": source},
            "recommendations": recommendations,
            "url": "javascript:1",
        }

    keys = [{"CYP2C9": score, "HLA-B": other} for score in ("1.0", "1.5") for other in ("*15:02 negative", "No Result")]
    packages = [package("CPIC", *keys, {"CYP2C9": {"*3": 1}}), package("DPWG", {"CYP2C9": "1.0"})]
    (tmp_path / "guidance.json").write_text(json.dumps({"version": "1", "guidelines": packages}))
    api.add_reference("guidance", tmp_path / "guidance.json")
    (advice,) = api.call_pgx(load(vcf("10 94981296 A C 0/1")), ["CYP2C9"]).if_reference.guidance
    assert (advice.recommendation, advice.strength, advice.unknown_genes) == (
        "CPIC & 1.0 No Result",
        "Moderate",
        ["HLA-B"],
    )
    assert advice.url.startswith("https://")
