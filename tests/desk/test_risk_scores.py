"""Polygenic scores at the desk: those that rest on an assumption, and those of the other build."""

import pytest
from desks import approve, brief_of

from biobank_agent.genome import api as genomes

SCORE = ("genomi.polygenic.score", {"score_id": "DEMO"})
# Each of the score's three chromosomes moves by 10,000.
LENGTHS = {1: (248956422, 249250621), 3: (198295559, 198022430), 5: (181538259, 180915260)}
CHAIN = "".join(
    f"chain 9 chr{chrom} {old} + 0 3000 chr{chrom} {new} + 10000 13000 {chrom}\n3000\n\n"
    for chrom, (old, new) in LENGTHS.items()
)


@pytest.fixture
def scored(desk, agent, patient, tmp_path):
    """The evidence for the demo's score: 0.2 for each A at 1:1700, 0.1 for G at 3:1300 and -0.05 for G at 5:1100."""

    def score(build, *records):
        lines = ["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT ME"]
        for record in records:
            chrom, pos, ref, alt, genotype = record.split()
            lines.append(f"{chrom} {pos} . {ref} {alt} . PASS . GT:DP {genotype}:30")
        path = tmp_path / "me.vcf"
        path.write_text(f"##fileformat=VCFv4.2\n##reference={build}\n" + "\n".join(lines).replace(" ", "\t") + "\n")
        genomes.import_genome(path)
        patient.post("/setup/reference", data={"kind": "score", "path": str(genomes.DEMO_SCORING_FILE)})
        agent.begin(polygenic_scores=["DEMO"])
        approve(desk)
        return agent.round(SCORE)[0]

    return score


def printed(agent, patient, evidence):
    brief = brief_of({"statement": "A score was looked at.", "evidence_record_ids": [evidence["id"]]})
    return patient.get(f"/briefs/{agent.submit_brief(brief=brief)['investigation_response']['brief_id']}").text


def test_an_assumed_score_is_marked_wherever_it_is_shown(scored, agent, patient):
    evidence = scored("GRCh38", "1 1700 G A 1/1", "5 1100 A G 0/1")
    assert "does not settle" in evidence["statement"] and evidence["unassayed"] == ["1 of the score's sites"]
    row = evidence["items"][-1]
    assert row["text"] == "Raw score between 0.35 and 0.55, with 1 of 3 sites assumed"
    assert row["rating"] == "If unlisted sites are reference"
    assert f"{row['rating']}.</strong> {row['text']}" in printed(agent, patient, evidence)


def test_a_score_of_the_other_build_is_lifted_and_says_so(scored, agent, patient, tmp_path):
    (tmp_path / "38to37.chain").write_text(CHAIN)
    genomes.add_reference("chain", tmp_path / "38to37.chain")
    evidence = scored("GRCh37", "1 11700 G A 1/1", "3 11300 A G 0/1", "5 11100 A G 0/1", "1 1700 G A 0/1")
    assert [each["text"] for each in evidence["items"]] == ["Raw score 0.45, from 3 of 3 sites"]
    assert "lifted over from GRCh38" in printed(agent, patient, evidence)
