import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from desks import BOARD, WEAKNESS, Agent, approve, decline, patient_and_key

from biobank_agent.core import approvals
from biobank_agent.core.approvals import own_key
from biobank_agent.core.documents import now
from biobank_agent.core.errors import UserError
from biobank_agent.desk import authority
from biobank_agent.desk.desk import Desk
from biobank_agent.genome import api as genomes

HEARING = {"modality": "phenotype", "label": "Hearing loss"}


def follow(desk, reply):
    with desk.store.transaction():
        return desk.authority.by_link(reply["portal_url"].split("/")[-1].partition("?")[0])


def test_set_up_comes_first(other_genome):
    with closing(Desk()) as desk:
        send = Agent.at(desk).send
        assert send("genomilab_open_workspace", {})["status"] == "setup_required"
        assert send("genomilab_create_investigation", {"question": "Why?"})["status"] == "setup_required"
        genomes.import_genome(other_genome)
        opened = send("genomilab_open_workspace", {})
        assert (opened["status"], opened["onboarding_needed"], opened["investigations"]) == ("ready", True, [])
        assert "hpo" in opened["missing_references"]


def test_an_approval_needs_an_observation(agent):
    agent.id = agent.send("genomilab_create_investigation", {"question": "Why?"})["investigation_id"]
    with pytest.raises(UserError, match="at least one observation"):
        agent.prepare_authorization()


def test_only_structure_shows_before_approval(agent):
    asked = agent.begin()
    seen = agent.inspect_investigation()
    assert seen["specialist_board"] == {"status": "formed", "member_count": 2}
    assert seen["portal_url"] == asked["portal_url"] == agent.prepare_authorization()["portal_url"]
    assert not any(word in json.dumps([asked, seen]) for word in ("muscles", "stairs", "timeline"))
    with pytest.raises(UserError, match="awaiting_approval"):
        agent.plan("investigation.project_profile")


@pytest.mark.parametrize("tool", ["prepare_authorization", "inspect_investigation", "revoke_authorization"])
def test_extra_arguments_and_invented_ids_are_refused(agent, tool):
    agent.begin()
    with pytest.raises(UserError, match="at approved: this key is not known"):
        getattr(agent, tool)(approved=True)
    with pytest.raises(UserError, match="no investigation 'investigation-1'"):
        getattr(agent, tool)(investigation_id="investigation-1")
    with pytest.raises(UserError, match="unrelated_findings"):
        agent.prepare_authorization(genomic_scope={"unrelated_findings": True})


def test_a_link_works_once_and_expires(desk, agent, monkeypatch):
    first = agent.begin()
    second = agent.prepare_authorization(purpose="Another purpose")
    with pytest.raises(UserError, match="newer request has replaced"):
        follow(desk, first)
    with monkeypatch.context() as later, pytest.raises(UserError, match="expired"):
        later.setattr(authority, "now", lambda: now() + timedelta(minutes=31))
        follow(desk, second)
    approve(desk)
    with pytest.raises(UserError, match="already been used"):
        follow(desk, second)
    monkeypatch.setattr(approvals, "now", lambda: now() + timedelta(hours=13))
    assert agent.status == "not_authorized"


def test_no_other_key_approves(desk, agent):
    candidate = follow(desk, agent.begin())
    with pytest.raises(UserError, match="passphrase"), desk.store.transaction():
        desk.authority.approve(candidate, own_key())


def test_an_approval_that_was_edited_on_disk_grants_nothing(desk, approved):
    with closing(sqlite3.connect(desk.store.folder / "desk.sqlite")) as db, db:
        db.execute(
            """UPDATE records SET body = replace(body, '"unrelated_findings":false', '"unrelated_findings":true')"""
        )
        db.execute("INSERT INTO erasures DEFAULT VALUES")
    assert approved.status == "not_authorized"


def test_a_new_session_closes_the_last_and_renewal_does_not_widen(desk, approved):
    approved.round("investigation.project_profile")
    with closing(Desk()) as second:
        returning = Agent.at(second, approved.id)
        assert returning.status == "not_authorized"
        with pytest.raises(UserError, match="board already"):
            returning.form_specialist_board(specialists=BOARD)
        other = Agent.at(second)
        other.begin(HEARING, question="Something else")
        returning.prepare_authorization()
        approve(second)
        seen = returning.inspect_investigation()
        assert [each["label"] for each in seen["profile"]["items"]] == ["Weak muscles"]
        assert seen["evidence"]["total"] == 1 and seen["specialist_board"]["items"][0]["role"] == "Clinical timeline"
        assert other.status == "awaiting_approval"
        assert approved.status == "not_authorized"


def test_guessing_a_fact_does_not_confirm_it(desk, approved):
    assert approved.observe(WEAKNESS)["observation_revision_ids"] == approved.facts
    desk.leave()
    assert approved.observe(WEAKNESS)["observation_revision_ids"] != approved.facts


def test_an_agent_cannot_correct_a_fact_that_it_was_never_shown(desk, agent):
    agent.begin()
    desk.leave()
    with pytest.raises(UserError, match="only the patient can correct it"):
        agent.observe(HEARING | {"supersedes_observation_revision_id": agent.facts[0]})


def test_a_declined_change_leaves_the_earlier_approval(desk, approved):
    delta = approved.observe(HEARING)
    assert (delta["status"], approved.status) == ("approval_required", "awaiting_approval")
    decline(desk)
    seen = approved.inspect_investigation()
    assert "did not approve" in seen["next"] and "Hearing" not in json.dumps(seen)


def test_a_fact_held_back_takes_the_work_that_used_it_along(desk, agent):
    agent.begin(WEAKNESS, HEARING)
    approve(desk)
    (evidence,) = agent.round("investigation.project_profile", focus="Is the hearing loss related?")
    desk.leave()
    agent.prepare_authorization()
    approve(desk, withheld=[agent.facts[1]])
    assert "earing" not in json.dumps(agent.inspect_investigation())
    for record_id in (evidence["id"], agent.facts[1]):
        with pytest.raises(UserError, match="no record within this approval"):
            agent.inspect_investigation(record_id=record_id)
    assert agent.plan("investigation.project_profile")["round_number"] == 2


def test_revoking_ends_access_and_open_links(desk, approved):
    delta = approved.observe(HEARING)
    approved.revoke_authorization()
    assert approved.status == "revoked"
    with pytest.raises(UserError, match="cancelled"):
        follow(desk, delta)


def test_a_changed_genome_is_refused(desk, approved, other_genome):
    approved.round("genomi.clinvar.screen")
    approved.plan("genomi.phenotype.rank_genes")
    genomes.import_genome(other_genome)
    with pytest.raises(UserError, match="genome_changed"):
        approved.execute()
    with pytest.raises(UserError, match="use_selected_genome"):
        approved.prepare_authorization()
    approved.prepare_authorization(use_selected_genome=True)
    approve(desk)
    seen = approved.inspect_investigation()
    assert seen["evidence"]["total"] == 0 and "genomi.clinvar.screen" in seen["capability_catalog"]["unavailable"]


def test_the_patient_must_share_something(desk, agent):
    candidate = follow(desk, agent.begin())
    with pytest.raises(UserError, match="at least one fact"), desk.store.transaction():
        desk.authority.approve(candidate, patient_and_key()[1], withheld=agent.facts)
