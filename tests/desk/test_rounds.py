import json
import threading

import pytest
from desks import BOARD, WEAKNESS, approve

from biobank_agent.core.errors import UserError
from biobank_agent.desk.capabilities.phenotypes import RankGenes
from biobank_agent.desk.capabilities.synthesis import ProjectProfile
from biobank_agent.desk.records import Evidence, Observation
from biobank_agent.genome import api as genomes

PROFILE, HYPOTHESIS = "investigation.project_profile", "investigation.register_hypothesis"


def variant(name):
    return "genomi.variant.resolve", {"variant": name}


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        (BOARD[:1], "at least 2"),
        (BOARD * 3, "at most 5"),
        ([BOARD[0]] * 2, "specialist_id of their own"),
        ([BOARD[0], BOARD[0] | {"specialist_id": "other"}], "same role"),
        (BOARD[::-1], "board already"),
    ],
)
def test_boards_that_are_refused(approved, members, reason):
    with pytest.raises(UserError, match=reason):
        approved.form_specialist_board(specialists=members)


def test_a_round_waits_for_the_reports_of_the_last(approved):
    first = approved.plan(PROFILE)
    assert approved.plan(PROFILE) == first
    who = {"round_id": first["round_id"], "specialist_id": BOARD[0]["specialist_id"]}
    approved.report_specialist_progress(**who, status="blocked", current_work="Needs dates")
    board = approved.inspect_investigation()["specialist_board"]["items"]
    assert [each["status"] for each in board] == ["blocked", "assigned"]
    said = {"findings": [{"statement": "Weak legs.", "profile_revision_ids": approved.facts}]}
    assert approved.record_specialist_report(**who, **said) == approved.record_specialist_report(**who, **said)
    with pytest.raises(UserError, match="has reported"):
        approved.record_specialist_report(**who, gaps=[{"statement": "Second thoughts."}])
    with pytest.raises(UserError, match="lacks the report of specialist-variants"):
        approved.plan(PROFILE, focus="Next")


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        ("genomi.read_everything", "no capability"),
        ((PROFILE, {"approved": True}), "approved: this key is not known"),
        (HYPOTHESIS, "needs evidence"),
        ("genomi.pharmacogenomics.call", "pharmacogenomics to be approved"),
        (("genomi.polygenic.score", {"score_id": "demo"}), "ticked when they approved"),
        (variant("chr1:1-9999"), "Write the variant as"),
        (
            ("investigation.register_gap", {"statement": "?", "profile_revision_ids": ["observation-1"]}),
            "no observation",
        ),
    ],
)
def test_requests_that_are_refused(approved, request_, reason):
    with pytest.raises(UserError, match=reason):
        approved.plan(PROFILE, request_)
    assert approved.inspect_investigation()["current_round"] is None


def test_every_specialist_gets_one_assignment(approved):
    twice = [{"specialist_id": BOARD[0]["specialist_id"], "task": "Look"}] * 2
    with pytest.raises(UserError, match="exactly one assignment"):
        approved.submit_plan(
            focus_question="?", specialist_assignments=twice, requests=[{"id": "a", "capability": PROFILE}]
        )


def test_execution_takes_ids_only_and_commits_once(desk, approved):
    approved.plan(PROFILE)
    with pytest.raises(UserError, match="parameters: this key is not known"):
        approved.execute_request(request_id="r0", parameters={})
    with pytest.raises(UserError, match="No accepted plan"):
        approved.execute("r9")
    callers = [threading.Thread(target=approved.execute) for _ in range(4)]
    [each.start() for each in callers], [each.join() for each in callers]
    assert [approved.execute()["evidence"]["id"]] == [each.id for each in desk.store.all(Evidence)]


def test_a_round_runs_as_one_batch_and_a_refusal_stops_only_its_own(approved):
    approved.plan(PROFILE, "genomi.clinvar.screen", "genomi.phenotype.rank_genes")
    some = approved.execute_request(request_ids=["r9", "r1"])["results"]
    assert [each["status"] for each in some] == ["refused", "completed"]
    whole = approved.execute_request()
    assert whole["status"] == "completed" and [each["request_id"] for each in whole["results"]] == ["r0", "r1", "r2"]
    assert whole["results"][1]["evidence"]["id"] == some[1]["evidence"]["id"]


def test_a_batch_gives_nothing_if_access_ends_midway(desk, approved, monkeypatch):
    run = RankGenes.run
    monkeypatch.setattr(RankGenes, "run", lambda *given: approved.revoke_authorization() and run(*given))
    approved.plan(PROFILE, "genomi.phenotype.rank_genes")
    with pytest.raises(UserError, match="revoked"):
        approved.execute_request()


def test_a_refused_batch_of_reports_keeps_none(approved):
    round_id = approved.plan(PROFILE)["round_id"]
    sound = {"specialist_id": BOARD[0]["specialist_id"], "gaps": [{"statement": "No dates."}]}
    uncited = {"specialist_id": BOARD[1]["specialist_id"], "findings": [{"statement": "It is so."}]}
    with pytest.raises(UserError, match="reports.1.findings.0: cite at least one"):
        approved.record_specialist_report(round_id=round_id, reports=[sound, uncited])
    assert len(approved.inspect_investigation()["current_round"]["reports_awaited"]) == 2


def test_slow_work_is_in_progress_and_is_dropped_if_access_ends(desk, approved, monkeypatch):
    go, run = threading.Event(), ProjectProfile.run
    monkeypatch.setattr(ProjectProfile, "run", lambda *given: go.wait() and run(*given))
    monkeypatch.setattr(desk, "patience", 0.01)
    approved.plan(PROFILE)
    assert approved.execute_request(request_id="r0")["status"] == "in_progress"
    approved.revoke_authorization()
    go.set()
    with pytest.raises(UserError, match="revoked"):
        approved.check_request(request_id="r0")
    assert desk.store.all(Evidence) == []


def test_a_refused_batch_of_observations_keeps_none(desk, approved):
    wrong = WEAKNESS | {"supersedes_observation_revision_id": "observation-1"}
    with pytest.raises(UserError, match="cannot be corrected"):
        approved.observe({"modality": "other", "label": "Fine"}, wrong)
    with desk.store.transaction():
        assert [each.id for each in desk.store.all(Observation)] == approved.facts


def test_gene_variants_carry_their_lineage(approved):
    name, asked = approved.gene_request("demo1")
    for change, reason in [
        ({"genes": [f"G{n}" for n in range(11)]}, "at most 10"),
        ({"genome_build": "GRCh37"}, "Use exactly those"),
        (
            {"candidate_set_lineage": {"specialist_id": "nobody", "profile_revision_ids": approved.facts}},
            "on the board",
        ),
        ({"candidate_set_lineage": {"specialist_id": BOARD[0]["specialist_id"]}}, "at least one record"),
    ]:
        with pytest.raises(UserError, match=reason):
            approved.plan((name, asked | change))
    other = {"candidate_set_lineage": asked["candidate_set_lineage"] | {"specialist_id": BOARD[0]["specialist_id"]}}
    found, again, differently = approved.round((name, asked), (name, asked), (name, asked | other))
    assert [(each["name"], each["rating"]) for each in found["items"]] == [
        ("1:1500:C:T", "ClinVar: Pathogenic (2 of 4 stars)"),
        ("1:1700:G:A", "ClinVar: Benign (2 of 4 stars)"),
    ]
    assert found["lineage"]["fingerprint"] == again["lineage"]["fingerprint"] != differently["lineage"]["fingerprint"]


def test_unrelated_findings_need_the_patients_opt_in(desk, approved):
    related = approved.round("genomi.clinvar.screen", "genomi.phenotype.rank_genes")
    assert "DEMO1" in json.dumps(related) and "DEMO2" not in json.dumps(related)
    for outside in (
        approved.gene_request("DEMO2"),
        variant("2:1200:GA:G"),
        ("genomi.clinvar.screen", {"genes": ["DEMO2"]}),
    ):
        with pytest.raises(UserError, match="tied to the approved profile"):
            approved.plan(outside)
    approved.prepare_authorization(purpose="Everything")
    approve(desk, unrelated_findings=True)
    (screen,) = approved.round("genomi.clinvar.screen")
    assert [each["gene"] for each in screen["items"]] == ["DEMO1", "DEMO2", "DEMO3"]
    assert "Conflicting" in screen["items"][2]["rating"] and "Likely benign (1)" in screen["items"][2]["text"]


def test_a_refusal_does_not_tell_whether_the_file_has_an_rsid(desk, agent, other_genome):
    genomes.import_genome(other_genome)
    agent.begin()
    approve(desk)
    refusals = []
    for rsid in "rs77", "rs78":
        with pytest.raises(UserError) as refused:
            agent.plan(variant(rsid))
        refusals.append(str(refused.value).replace(rsid, ""))
    assert refusals[0] == refusals[1]
    agent.prepare_authorization(genomic_scope={"variants": ["rs77"]})
    approve(desk)
    assert "both copies" in agent.round(variant("rs77"))[0]["items"][0]["text"]


def test_what_the_scope_names_is_open(desk, agent):
    agent.begin(genes=["DEMO4"], pharmacogenomics=True, polygenic_scores=["demo"])
    approve(desk)
    score, relations = (
        ("genomi.polygenic.score", {"score_id": "demo"}),
        ("investigation.disease_relations", {"genes": ["DEMO1"]}),
    )
    unread, medicines, score, relations = agent.round(
        agent.gene_request("DEMO4"), "genomi.pharmacogenomics.call", score, relations
    )
    assert unread["cause"] == "not_assayed"
    assert medicines["items"][0]["name"] == "DEMOCYP1" and "DEMOCYP2" in medicines["unassayed"]
    assert any("Source:" in each["text"] for each in medicines["items"])
    assert score["items"][0]["text"] == "Raw score 0.45, from 3 of 3 sites"  # 2 x 0.2 + 0.1 - 0.05
    assert (
        relations["items"][0]["text"] == "DEMO:1; autosomal dominant; has 1 of the 1 shared features: Muscle weakness"
    )


def test_an_unsettled_medicine_gene_shows_what_is_certain_apart_from_what_is_assumed(desk, agent, other_genome):
    other_genome.write_text(other_genome.read_text() + "chr5\t1100\t.\tG\tA\t.\tPASS\t.\tGT\t./1\n")
    genomes.add_reference("pgx", genomes.DEMO_SCORING_FILE.parent / "pgx")
    genomes.import_genome(other_genome)
    agent.begin(pharmacogenomics=True)
    approve(desk)
    (medicines,) = agent.round("genomi.pharmacogenomics.call")
    assert "includes *2" in medicines["items"][0]["text"] and "DEMOCYP1" in medicines["unassayed"]
    rated = [each for each in medicines["items"] if each["name"] in medicines["unassayed"] and "rating" in each]
    assert rated and all(each["rating"].startswith("If unlisted sites are reference") for each in rated)


def test_what_was_not_read_cannot_count_against(desk, agent):
    agent.begin(genes=["DEMO3"])
    approve(desk)
    absent, unread, doubtful, partial = agent.round(
        variant("1:1900:T:G"), variant("3:1900:A:G"), variant("3:1600:T:C"), agent.gene_request("DEMO3")
    )
    assert absent["shows_absence"] and unread["cause"] == doubtful["cause"] == "not_assayed"

    def against(record):
        return HYPOTHESIS, {
            "statement": "A cause.",
            "status": "weakened",
            "counterevidence_record_ids": [record["id"]],
            "profile_revision_ids": agent.facts,
        }

    with pytest.raises(UserError, match="is a gap, not evidence"):
        agent.plan(against(unread))
    with pytest.raises(UserError, match="did not wholly read DEMO3"):
        agent.plan(against(partial))
    assert agent.round(against(absent))[0]["against"] == [absent["id"]]


def test_inspecting_stays_small_and_pages_reach_everything(desk, agent):
    agent.begin(
        *({"modality": "other", "label": f"{n} " + "é" * 150, "original_wording": "語" * 700} for n in range(50))
    )
    approve(desk)
    made = [record["id"] for _ in range(3) for record in agent.round(*[PROFILE] * 20)]

    agent.plan(*[PROFILE] * 25, focus="All at once")
    batch = agent.execute_request()
    made += [each["evidence"]["id"] for each in batch["results"]]
    assert len(json.dumps(batch, ensure_ascii=False, separators=(",", ":")).encode()) < 25_000

    def pages(key, **asked):
        offset = 0
        while offset is not None:
            reply = agent.inspect_investigation(**asked, offset=offset)
            assert len(json.dumps(reply, ensure_ascii=False, separators=(",", ":")).encode()) < 20_000
            yield from reply[key]["items"]
            offset = reply[key].get("next_offset")

    assert len(json.dumps(agent.inspect_investigation(), ensure_ascii=False).encode()) < 20_000
    assert [each["id"] for each in pages("evidence", section="evidence")] == made[::-1]
    assert [each["id"] for each in pages("profile", section="profile")] == agent.facts
    assert len(list(pages("record", record_id=made[0]))) == 50


def test_a_genes_variants_come_in_pages_and_a_deletion_names_only_open_genes(desk, agent, other_genome, tmp_path):
    head = other_genome.read_text().rpartition("chr1")[0]
    lines = [f"chr1 {1000 + 5 * n} . C T . PASS . GT 0/1" for n in range(60)]
    lines.append("chr1 1400 . N <DEL> . PASS SVTYPE=DEL;END=9000 GT 0/1")
    other_genome.write_text(head + "\n".join(lines).replace(" ", "\t") + "\n")
    demo = genomes.DEMO_SCORING_FILE.parent
    closed = "1 8000 77 A G . . CLNSIG=Pathogenic;GENEINFO=CLOSED1:0\n".replace(" ", "\t")
    (tmp_path / "clinvar.vcf").write_text((demo / "clinvar.vcf").read_text().replace("2\t1200", closed + "2\t1200"))
    genomes.add_reference("clinvar", tmp_path / "clinvar.vcf")
    genomes.add_reference("genes", demo / "genes.tsv", "GRCh38")
    genomes.import_genome(other_genome)
    agent.begin(genes=["DEMO1"])
    approve(desk)
    name, asked = agent.gene_request("DEMO1")
    first, second, screen = agent.round((name, asked), (name, asked | {"offset": 50}), "genomi.clinvar.screen")
    assert (first["total"], second["total"]) == (50, 11) and "50 of 61 are listed" in str(first["limits"])
    assert screen["items"][0]["gene"] == "DEMO1" and "deletion" in screen["items"][0]["text"]
    assert "CLOSED1" not in json.dumps([first, second, screen])


def test_an_arrays_heterozygous_marker_is_a_variant_of_its_gene(desk, agent, tmp_path):
    array = tmp_path / "array.txt"
    array.write_text("# rsid\tchromosome\tposition\tgenotype\nrs1\t1\t1500\tCT\nrs2\t1\t1700\tGG\n")
    genomes.add_reference("genes", genomes.DEMO_SCORING_FILE.parent / "genes.tsv", "GRCh38")
    genomes.import_genome(array, build="GRCh38")
    agent.begin(genes=["DEMO1"])
    approve(desk)
    (gene,) = agent.round(agent.gene_request("DEMO1"))
    assert [each["name"] for each in gene["items"]] == ["1:1500"] and gene["unassayed"] == ["DEMO1"]
