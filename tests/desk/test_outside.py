import pytest
from desks import BOARD, WEAKNESS, approve, brief_of, decline
from mock_registry import mock_registry, paper

from biobank_agent.core.errors import UserError
from biobank_agent.desk.records import Settings

CRITERIA = """Inclusion Criteria:

* Type 2 diabetes
* HbA1c between 7.0% and 10.5%
* A variant in DEMO1 that a laboratory has confirmed

Exclusion Criteria:

* eGFR \\< 30 mL/min/1.73 m2
* History of stroke
* Prior use of insulin
"""
FACTS = [
    WEAKNESS,
    {"modality": "demographic", "label": "Age", "value": "58"},
    {"modality": "condition", "label": "Type 2 diabetes", "original_wording": "Sugar since my wedding"},
    {"modality": "measurement", "label": "HbA1c", "value": "12 %", "observed_on": "2019-01-01"},
    {"modality": "measurement", "label": "HbA1c", "value": "65 mmol/mol", "observed_on": "2026-05-01"},
    {"modality": "family_history", "label": "Stroke", "original_wording": "My mother had one"},
    {"modality": "medication", "label": "Insulin", "assertion": "absent"},
    {"modality": "measurement", "label": "eGFR", "value": "21"},
]
MATCH = "public.match_trials", {"condition": "Type 2 Diabetes"}


def trial(number, oldest):
    modules = {
        "identification": {"nctId": f"NCT9000000{number}", "briefTitle": "A study"},
        "status": {"overallStatus": "RECRUITING"},
        "conditions": {"conditions": ["Type 2 Diabetes"]},
        "armsInterventions": {"interventions": [{"name": "Zorbumab", "type": "DRUG"}]},
        "eligibility": {"eligibilityCriteria": CRITERIA, "maximumAge": f"{oldest} Years"},
    }
    return {"protocolSection": {f"{name}Module": module for name, module in modules.items()}}


@pytest.fixture
def registry(monkeypatch):
    retracted = paper(12, "NCT90000002").replace(
        "</Article>", "<PublicationType>Retracted Publication</PublicationType></Article>"
    )
    with mock_registry([trial(1, 50), trial(2, 80)], {"11": paper(11, "NCT90000002"), "12": retracted}) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def sent(desk, agent, request):
    agent.plan(request)
    assert agent.execute()["status"] == "approval_required"
    approve(desk)
    reply = agent.execute()
    agent.report()
    return reply


def test_the_registry_sees_nothing_of_the_patient_but_the_approved_words(desk, agent, registry):
    agent.begin(*FACTS)
    approve(desk, withheld=agent.facts[-1:])
    agent.round("genomi.clinvar.screen")
    agent.plan(MATCH)
    assert agent.execute()["portal_url"] == agent.execute()["portal_url"] and registry.requests == []
    with desk.store.transaction():
        words = desk.authority.waiting()[0].asks.words
    approve(desk)
    evidence = agent.execute()["evidence"]
    agent.execute()
    fixed = {"filter.overallStatus": "NOT_YET_RECRUITING,RECRUITING", "sort": "@relevance", "countTotal": "true"}
    fixed |= {"fields": "ProtocolSection,DerivedSection", "pageSize": "400"}
    assert registry.requests == [("/api/v2/studies", {"query.cond": words, **fixed})] and words == "type 2 diabetes"
    assert [(each["name"], each["rating"]) for each in evidence["items"][:2]] == [
        ("NCT90000002", "Possible: some facts are missing"),
        ("NCT90000001", "A line does not fit"),
    ]
    lines = [
        (each["rating"], each["text"].rpartition("[")[2])
        for each in evidence["items"]
        if each.get("under") == "NCT90000002"
    ]
    assert lines == [
        ("Met", "From: Age: 58]"),
        ("Met", "From: Type 2 diabetes]"),
        ("Met", "From: HbA1c: 65 mmol/mol]"),
        ("Unknown", "For a clinician to judge. May bear on it: pathogenic variant in DEMO1 (ClinVar)]"),
        ("Unknown", "Needs: eGFR]"),  # held back
        ("Unknown", "Needs: Stroke]"),  # the mother's
        ("Unknown", "Needs: Insulin]"),  # not taken now
    ]
    brief = brief_of({"statement": "NCT90000002 is possible.", "evidence_record_ids": [evidence["id"]]})
    questions = agent.submit_brief(brief=brief)["investigation_response"]["trial_questions"]
    assert "eGFR; Stroke; Insulin" in questions[0] and "A variant in DEMO1" in questions[1] and len(questions) == 2


def test_each_request_needs_its_own_approval(desk, approved, registry):
    sent(desk, approved, MATCH)
    approved.plan(MATCH)
    assert approved.execute()["status"] == "approval_required"
    decline(desk)
    assert approved.execute()["status"] == "declined" and len(registry.requests) == 1


def test_the_brief_lists_a_declined_search_as_not_known(desk, approved, patient, registry):
    approved.plan(("public.search_papers", {"query": "DEMO1 myopathy"}), "genomi.clinvar.screen")
    batch = approved.execute_request()
    assert [each["status"] for each in batch["results"]] == ["approval_required", "completed"]
    decline(desk)
    claim = {"statement": "A lead.", "evidence_record_ids": [batch["results"][1]["evidence"]["id"]]}
    brief_id = approved.submit_brief(brief=brief_of(claim))["investigation_response"]["brief_id"]
    unknowns = patient.get(f"/briefs/{brief_id}/download").text.partition("What is not known")[2]
    assert "PubMed was not searched for “DEMO1 myopathy”" in unknowns and registry.requests == []


def test_a_plan_itself_sends_nothing_even_once_approved(desk, approved, registry):
    tasks = [{"specialist_id": each["specialist_id"], "task": "Look"} for each in BOARD]
    requests = [{"id": "r0", "capability": MATCH[0], "parameters": MATCH[1]}]
    plan = {"focus_question": "Trials?", "specialist_assignments": tasks, "requests": requests, "execute": True}
    assert approved.submit_plan(**plan)["status"] == "approval_required"
    approve(desk)
    assert approved.submit_plan(**plan)["status"] == "in_progress" and registry.requests == []
    assert approved.check_request()["status"] == "completed" and len(registry.requests) == 1


def test_papers_and_trials_are_verified(desk, approved, registry):
    papers = sent(desk, approved, ("public.search_papers", {"query": "NCT90000002"}))["evidence"]
    assert [each["name"] for each in papers["items"]] == ["PMID 11"] and "retracted: 1" in papers["limits"][1]
    trials = sent(desk, approved, ("public.search_trials", MATCH[1]))["evidence"]
    assert [each["name"] for each in trials["items"]] == ["NCT90000002", "PMID 11", "NCT90000001"]


def test_an_unavailable_source_is_a_gap(desk, approved, registry):
    registry.fault = lambda path: (500, "down")
    reply = sent(desk, approved, MATCH)
    assert reply["status"] == reply["gap"]["cause"] == "source_unavailable"
    assert approved.inspect_investigation()["evidence"]["total"] == 0


def test_a_source_that_is_off_is_not_advertised(desk, approved):
    with desk.store.transaction():
        desk.store.add(Settings(sources_off=["ClinicalTrials.gov"]))
    assert [
        name for name in approved.inspect_investigation()["capability_catalog"]["available"] if "public" in name
    ] == ["public.search_papers"]
    with pytest.raises(UserError, match="turned ClinicalTrials.gov off"):
        approved.plan(MATCH)
