"""An agent only proposes, and what the patient keeps back, corrects or erases stays so."""

import json
import re

import httpx
import pytest
from desks import BOARD, PASSPHRASE, WEAKNESS, approve, brief_of, decline

from biobank_agent.core.errors import UserError
from biobank_agent.desk import profile
from biobank_agent.desk.arguments import NewObservation
from biobank_agent.desk.records import Investigation, Observation, Record
from biobank_agent.genome import api as genomes

NO_SEIZURES = {"modality": "phenotype", "label": "Seizures", "assertion": "absent"}
SEIZURES = {"modality": "phenotype", "label": "Seizures", "original_wording": "I black out. It happens at night."}
PROFILE = "investigation.project_profile"


def titles(desk):
    with desk.store.transaction():
        return [each.title for each in profile.current(desk.store)]


def path_of(reply):
    return httpx.URL(reply["portal_url"]).path


def ticks(page):
    """Whether each fact of a review is ticked, by its title."""
    found = re.findall(r'name="share" value="[^"]*"( checked)?>\s*<span><strong>(.*?)</strong>', page)
    return {title: bool(ticked) for ticked, title in found}


def renew(desk, agent, **choices):
    desk.leave()
    agent.prepare_authorization()
    approve(desk, **choices)


def all_it_can_read(desk, agent):
    replies = [agent.inspect_investigation()]
    for record in desk.store.all(Record):
        try:
            replies.append(agent.inspect_investigation(record_id=record.id))
        except UserError:
            continue
    return json.dumps(replies)


@pytest.mark.parametrize("answer", ["decline", "untick", "wrong", "approve"])
def test_a_correction_waits_for_the_patient(desk, agent, patient, answer):
    agent.begin(WEAKNESS, NO_SEIZURES)
    assert titles(desk) == []
    approve(desk)
    patient.post("/revoke")
    asked = agent.observe(SEIZURES | {"supersedes_observation_revision_id": agent.facts[1]})
    (correction,) = asked["observation_revision_ids"]
    assert titles(desk) == ["Weak muscles", "Seizures: not present"]
    assert "Before: Seizures: not present" in patient.get(path_of(asked)).text
    form = {"decision": "approve", "passphrase": PASSPHRASE, "share": [agent.facts[0], correction]}
    changes = {"decline": {"decision": "decline"}, "untick": {"share": agent.facts[:1]}, "wrong": {"wrong": correction}}
    patient.post(path_of(asked), data=form | changes.get(answer, {}))
    assert titles(desk)[1] == ("Seizures" if answer == "approve" else "Seizures: not present")
    activity = patient.get("/activity").text
    assert activity.count("suggested facts or corrections") == 2
    assert ("You turned down" in activity) == (answer != "approve")
    if answer == "wrong":
        assert [each["id"] for each in agent.inspect_investigation()["profile"]["items"]] == agent.facts


def test_a_suggestion_can_be_answered_among_the_facts(desk, agent, patient):
    agent.begin(WEAKNESS, SEIZURES)
    assert "Suggested by your agent" in patient.get("/profile").text
    patient.post("/profile/suggestion", data={"revision": agent.facts[0], "answer": "accept"})
    patient.post("/profile/suggestion", data={"revision": agent.facts[1], "answer": "reject"})
    assert titles(desk) == ["Weak muscles"] and agent.status == "not_authorized"
    assert ticks(patient.get(path_of(agent.prepare_authorization())).text) == {"Weak muscles": True}


def test_the_patient_is_asked_before_a_genome_is_added_or_chosen(desk, agent, patient, other_genome):
    demo, arguments = genomes.selected_id(), {"path": str(other_genome)}
    missing = agent.send("genomi_import_genome", {"path": "/no/such.vcf"})
    yes = {"decision": "approve", "passphrase": PASSPHRASE}
    assert missing["status"] == "approval_required" and patient.post(path_of(missing), data=yes).status_code == 400
    asked = agent.send("genomi_import_genome", arguments)
    assert str(other_genome) in patient.get(path_of(asked)).text and len(genomes.list_genomes()) == 1
    assert "other.vcf is now in use" in patient.post(path_of(asked), data=yes).text
    assert agent.send("genomi_import_genome", arguments)["genome"]["agi_id"] == genomes.selected_id() != demo
    assert agent.send("genomi_select_genome", {"genome_id": demo})["status"] == "approval_required"
    decline(desk)
    assert agent.send("genomi_select_genome", {"genome_id": demo})["status"] == "declined"
    assert genomes.selected_id() != demo
    activity = patient.get("/activity").text
    assert all(each in activity for each in ("A genome was added", "to use another genome", "You declined"))


def test_what_was_kept_back_is_unticked_however_it_is_asked_for(desk, agent, patient):
    agent.begin(WEAKNESS, SEIZURES)
    facts = agent.facts
    approve(desk, withheld=facts[1:])
    again = agent.prepare_authorization(observation_revision_ids=facts)
    pages = [patient.get(path_of(again)).text]
    agent.id = agent.send("genomilab_create_investigation", {"question": "And this?"})["investigation_id"]
    pages.append(patient.get(path_of(agent.prepare_authorization())).text)
    desk.leave()
    pages.append(patient.get(path_of(agent.begin(WEAKNESS, SEIZURES | {"original_wording": "Anew"}))).text)
    for investigation in desk.store.all(Investigation):
        patient.post("/data/delete", data={"what": investigation.id, "passphrase": PASSPHRASE}).raise_for_status()
    agent.id = agent.send("genomilab_create_investigation", {"question": "Afresh?"})["investigation_id"]
    pages.append(patient.get(path_of(agent.prepare_authorization())).text)
    for page in pages:
        assert ticks(page) == {"Weak muscles": True, "Seizures": False} and page.count("You kept this back") == 1


def test_a_new_fact_that_mentions_what_was_kept_back_is_unticked(desk, agent, patient):
    agent.begin(WEAKNESS, {"modality": "medication", "label": "Keppra"})
    approve(desk, withheld=agent.facts[1:])
    asked = agent.observe(*({"modality": "medication", "label": each} for each in ("keppra 500 mg", "Aspirin")))
    assert ticks(patient.get(path_of(asked)).text) == {"Weak muscles": True, "keppra 500 mg": False, "Aspirin": True}


@pytest.mark.parametrize("kept_back_at_once", [True, False])
def test_a_board_is_hidden_with_the_fact_that_it_may_mention(desk, agent, kept_back_at_once):
    board = [BOARD[0], {"specialist_id": "epileptologist", "role": "Epilepsy", "task": "Explain the convulsions"}]
    opened = agent.send(
        "genomilab_create_investigation",
        {"question": "Why?", "observations": [WEAKNESS, SEIZURES], "specialists": board},
    )
    agent.id, facts = opened["investigation_id"], opened["observation_revision_ids"]

    def work(ids, focus):
        tasks = [{"specialist_id": each, "task": "Read the facts"} for each in ids]
        request = {"id": "epilepsy-review" if "seizure" in focus else "review", "capability": PROFILE}
        done = agent.submit_plan(focus_question=focus, specialist_assignments=tasks, requests=[request], execute=True)
        reports = [{"specialist_id": each, "gaps": [{"statement": focus}]} for each in ids]
        agent.record_specialist_report(round_id=done["round_id"], reports=reports)

    agent.prepare_authorization()
    approve(desk, withheld=facts[1:] if kept_back_at_once else [])
    work([each["specialist_id"] for each in board], "Is it epilepsy? Do the seizures matter?")
    renew(desk, agent, withheld=facts[1:])
    seen = all_it_can_read(desk, agent)
    assert not re.search("(?i)epilep|convuls|seizure|black out", seen)
    assert ("The facts that the patient shared" in seen) == kept_back_at_once
    work([each["specialist_id"] for each in agent.inspect_investigation()["specialist_board"]["items"]], "Onward")
    agent.prepare_authorization(observation_revision_ids=facts)
    approve(desk)
    members = agent.inspect_investigation()["specialist_board"]["items"]
    assert [(each["role"], each["status"]) for each in members] == [(each["role"], "reported") for each in board]


def test_written_guesses_do_not_find_out_a_fact(desk, agent):
    with desk.store.transaction():
        secret = profile.save(desk.store, NewObservation(**SEIZURES))
    agent.begin()
    approve(desk, withheld=[secret.id])
    agent.round(PROFILE, focus="Seizures? Deafness?")
    renew(desk, agent)
    assert agent.inspect_investigation()["current_round"]["focus_question"] == "Seizures? Deafness?"


def test_the_desks_own_words_are_not_cut_since_a_rerun_would_show_why(desk, agent, patient):
    agent.begin(WEAKNESS, SEIZURES | {"label": "Seizure"})
    approve(desk, withheld=agent.facts[1:])
    (diseases,) = agent.round(("investigation.disease_relations", {"genes": ["DEMO4"]}))
    patient.post("/profile", data=WEAKNESS | {"value": "mild", "supersedes_observation_revision_id": agent.facts[0]})
    renew(desk, agent)
    seen = agent.inspect_investigation(record_id=diseases["id"])["record"]
    assert seen["stale"] and seen["items"] == diseases["items"] and "seizure" in str(seen["items"])


def test_only_its_own_session_or_an_approved_one_forms_the_board(desk, agent):
    agent.id = agent.send("genomilab_create_investigation", {"question": "Why?"})["investigation_id"]
    desk.leave()
    with pytest.raises(UserError, match="not_authorized"):
        agent.form_specialist_board(specialists=BOARD)


def test_a_renewal_offers_the_correction_and_not_the_old_wording(desk, approved, patient):
    approved.round(PROFILE)
    desk.leave()
    overtaken = approved.prepare_authorization()
    change = {"original_wording": "Since school", "supersedes_observation_revision_id": approved.facts[0]}
    patient.post("/profile", data=WEAKNESS | change)
    assert "has been changed" in patient.get(path_of(overtaken)).text
    page = patient.get(path_of(approved.prepare_authorization())).text
    assert all(each in page for each in ("Approve a change?", ">Corrected<", "Since school"))
    approve(desk)
    seen = all_it_can_read(desk, approved)
    assert "Since school" in seen and "on the stairs" not in seen


def test_a_withdrawn_fact_is_gone_from_briefs_exports_and_the_disk(desk, agent, patient):
    agent.begin(WEAKNESS, SEIZURES)
    approve(desk)
    facts, ranking, screen = agent.round(
        PROFILE, "genomi.phenotype.rank_genes", "genomi.clinvar.screen", focus="Why the seizures?"
    )
    brief = brief_of(
        {"statement": "DEMO1 has 1:1500:C:T. It may not explain the fits.", "evidence_record_ids": [screen["id"]]},
        {"statement": "There are convulsions.", "profile_revision_ids": agent.facts[1:]},
        {"statement": "Both were weighed.", "evidence_record_ids": [facts["id"], ranking["id"]]},
        summary="Convulsions and weak legs.",
        title="Epilepsy",
        confirmation_needs=["Have an EEG."],
    )
    brief_id = agent.submit_brief(brief=brief)["investigation_response"]["brief_id"]
    gone = re.compile("(?i)seizure(?! condition)|convulsion|the fits|epilep|\\bEEG\\b|black out|at night|HP:0001250")
    assert gone.search(patient.get(f"/briefs/{brief_id}").text)
    assert "withdrawn and erased" in patient.post("/profile/withdraw", data={"revision": agent.facts[1]}).text
    places = [f"/briefs/{brief_id}", f"/briefs/{brief_id}/download", "/data/export", "/activity", "/profile"]
    for place in [*places, f"/investigations/{agent.id}", f"/evidence/{facts['id']}", f"/evidence/{ranking['id']}"]:
        assert not gone.search(patient.get(place).raise_for_status().text), place
    assert not any(gone.search(path.read_text("latin-1")) for path in desk.store.folder.glob("*.*"))
    printed = patient.get(places[1]).text
    assert "withdrew a fact" in printed and "corrected" not in printed
    assert "1:1500:C:T" in printed and "on the stairs" in printed
    renew(desk, agent)
    claim = {"statement": "1:1500:C:T is heterozygous.", "evidence_record_ids": [approved_screen(agent)]}
    assert agent.submit_brief(brief=brief_of(claim, change_summary="Anew."))["investigation_response"]["version"] == 2


def approved_screen(agent):
    tasks = [
        {"specialist_id": each["specialist_id"], "task": "Screen"}
        for each in agent.inspect_investigation()["specialist_board"]["items"]
    ]
    request = {"id": "r0", "capability": "genomi.clinvar.screen"}
    done = agent.submit_plan(focus_question="Again", specialist_assignments=tasks, requests=[request], execute=True)
    assert done["request_ids"] == ["r0"]
    return done["results"][0]["evidence"]["id"]


def test_what_was_written_before_a_fact_was_told_outlives_its_withdrawal(desk, approved, patient):
    (screen,) = approved.round("genomi.clinvar.screen")
    claim = {"statement": "1:1500:C:T may matter.", "evidence_record_ids": [screen["id"]]}
    approved.submit_brief(brief=brief_of(claim))
    (told,) = approved.observe(SEIZURES)["observation_revision_ids"]
    approved.prepare_authorization(purpose="To explain the fits.")
    approve(desk)
    approved.submit_brief(brief=brief_of(claim | {"statement": "It may explain the fits."}, change_summary="Fits."))
    patient.post("/profile/withdraw", data={"revision": told})
    exported = patient.get("/data/export").text
    assert "1:1500:C:T may matter." in exported and not re.search("(?i)the fits|Fits\\.", exported)


def test_a_later_session_reads_no_paraphrase_of_what_was_kept_back(desk, agent):
    agent.begin(WEAKNESS, SEIZURES)
    approve(desk, withheld=agent.facts[1:])
    (screen,) = agent.round("genomi.clinvar.screen", focus="Is it epilepsy?")
    agent.submit_brief(brief=brief_of({"statement": "It may explain the fits.", "evidence_record_ids": [screen["id"]]}))
    renew(desk, agent)
    seen = all_it_can_read(desk, agent)
    assert "1:1500:C:T" in seen and not re.search("epilepsy|the fits", seen)
    assert approved_screen(agent) != screen["id"]


@pytest.mark.parametrize("erased_with", ["its question", "the same fact"])
def test_a_turned_down_suggestion_is_never_given_as_a_fact(desk, agent, patient, erased_with):
    agent.begin(WEAKNESS, SEIZURES)
    approve(desk, wrong=agent.facts[1:])
    activity = patient.get("/activity").text
    assert "you turned down: Seizures" in activity and "Your fact: Seizures" not in activity
    assert not re.search("(?i)seizure|black out", patient.get("/data/export").text)
    if erased_with == "its question":
        patient.post("/data/delete", data={"what": agent.id, "passphrase": PASSPHRASE})
    else:
        patient.post("/profile", data={"modality": "phenotype", "label": "Seizures"})
        patient.post("/profile/withdraw", data={"revision": desk.store.last(Observation).id})
    assert "Seizures" not in patient.get("/activity").text and titles(desk) == ["Weak muscles"]
    assert not any(b"black out" in path.read_bytes() for path in desk.store.folder.glob("*.*"))


def test_saving_a_fact_keeps_its_term_unless_another_is_picked(desk, agent, patient):
    said = {"modality": "phenotype", "original_wording": "My legs give way"}
    agent.begin(said | {"hpo_id": "HP:0001324"})
    approve(desk)
    agent.round("genomi.phenotype.rank_genes")

    def save(**changes):
        latest = desk.store.last(Observation)
        page = patient.post("/profile", data=said | changes | {"supersedes_observation_revision_id": latest.id}).text
        return page, desk.store.last(Observation).hpo_name

    assert "Nothing changed" in save()[0] and "Out of date" not in patient.get(f"/investigations/{agent.id}").text
    assert save(original_wording="I cannot climb stairs")[1] == "Muscle weakness"
    assert save(label="Hearing loss")[1] == "Hearing impairment"
    assert 'value="HP:0003394"' in patient.get("/profile/terms", params={"q": "cramps"}).text
    assert save(hpo_id="HP:0003394")[1] == "Muscle spasm"
    assert save(label="Hearing loss", hpo_id="none")[1] is None


def test_scores_are_named_only_once_ticked(desk, agent, patient, other_genome):
    genomes.import_genome(other_genome)
    patient.post("/setup/reference", data={"kind": "score", "path": str(genomes.DEMO_SCORING_FILE)})
    assert "DEMO" not in json.dumps(agent.send("genomilab_open_workspace", {}))
    assert agent.begin(polygenic_scores=["PGS999"])["status"] == "approval_required"  # as for one that is there
    approve(desk, unrelated_findings=True)
    assert "DEMO" not in json.dumps(agent.inspect_investigation())
    form = {"decision": "approve", "passphrase": PASSPHRASE, "share": agent.facts, "score": "DEMO"}
    patient.post(path_of(agent.prepare_authorization(purpose="A score")), data=form)
    offered = agent.inspect_investigation()["capability_catalog"]["available"]["genomi.polygenic.score"]
    assert offered["parameters"] == {"score_id": "DEMO"}


def test_one_choice_deletes_everything(desk, approved, patient, other_genome, home):
    approved.round("genomi.clinvar.screen")
    patient.post("/setup/genome", data={"path": str(other_genome)})
    patient.post("/setup/reference", data={"kind": "score", "path": str(genomes.DEMO_SCORING_FILE)})
    page = patient.post("/data/delete", data={"what": "everything", "passphrase": PASSPHRASE}).text
    assert "Everything is deleted" in page and "Welcome" in page
    left = [
        path for path in home.rglob("*") if path.is_file() and "references" not in str(path) and path.stat().st_size
    ]
    assert {path.name for path in left} <= {"desk.sqlite", "desk.sqlite-shm", "key.json"}
    assert not any(re.search(b"Sam|stairs|1:1500|OTHER", path.read_bytes()) for path in left)


def test_a_reference_or_score_of_the_other_build_gives_a_message(patient, other_genome, tmp_path):
    genomes.import_genome(other_genome)
    for kind, name in ("clinvar", "clinvar.vcf"), ("score", "score.txt"):
        copy = tmp_path / name
        copy.write_text(genomes.DEMO_SCORING_FILE.with_name(name).read_text().replace("GRCh38", "GRCh37"))
        answer = patient.post("/setup/reference", data={"kind": kind, "path": str(copy)})
        assert answer.status_code == 400 and "GRCh37" in answer.text and "GRCh38" in answer.text
