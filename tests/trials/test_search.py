import json

import pytest
from mock_provider import mock_provider
from mock_registry import paper

from biobank_agent.core.errors import UserError
from biobank_agent.trials import api
from biobank_agent.trials.sheet import render_sheet


def test_ranking_shows_its_reasons(add_trial, registry, session):
    endpoint = {"primaryOutcomes": [{"measure": "30-day hospital readmissions"}]}
    best = add_trial(1, outcomes=endpoint, references={"references": [{"pmid": "35649368", "type": "RESULT"}]})
    waiting = add_trial(2, status="NOT_YET_RECRUITING")
    elsewhere = add_trial(3, condition="Gout", phase="PHASE4")
    registry.papers["77"] = paper("77", best)
    found = api.search("Zorbitis", ["readmission"], session=session()).candidates
    assert [(each.nct_id, each.score, each.on_condition) for each in found] == [
        *((best, 4 + 2 + 3 + 2, True), (waiting, 4, True), (elsewhere, 8 + 2 - 4, False))
    ]
    assert found[0].pmids == ["35649368", "77"]
    assert found[0].reasons[2] == "Primary endpoint: 30-day hospital readmissions (+3)"
    assert found[1].status == "NOT_YET_RECRUITING"


def test_filters_are_sent_and_checked_again(add_trial, registry, session):
    lyon = {"locations": [{"city": "Lyon", "country": "France"}]}
    wanted = add_trial(1, contactsLocations=lyon)
    add_trial(2, contactsLocations=lyon, status="NOT_YET_RECRUITING")
    add_trial(3, contactsLocations=lyon, phase="PHASE1")
    add_trial(4)
    found = api.search("zorbitis", statuses=["recruiting"], phases=["II"], place="france", session=session())
    assert [each.nct_id for each in found.candidates] == [wanted]
    assert registry.requests[0][1]["filter.overallStatus"] == "RECRUITING"


def test_placebo_comparator_and_background_are_not_the_candidate(add_trial, session):
    drugs = [
        ("Placebo", "DRUG", "EXPERIMENTAL", "PLACEBO_COMPARATOR"),
        ("Metformin", "DRUG", "ACTIVE_COMPARATOR"),
        ("Cisplatin", "DRUG", "EXPERIMENTAL", "ACTIVE_COMPARATOR"),
    ]
    add_trial(1, drugs=[*drugs, ("Zorbumab", "BIOLOGICAL", "EXPERIMENTAL")])
    add_trial(2, drugs=[*drugs, ("An app", "DEVICE", "EXPERIMENTAL")])
    (found,) = api.search("zorbitis", session=session()).candidates
    assert (found.intervention, found.also_tested) == ("Zorbumab", [])
    everything = api.search("zorbitis", drugs_only=False, session=session()).candidates
    assert [each.intervention for each in everything] == ["Zorbumab", "An app"]


def test_pages_are_followed_and_a_short_list_is_the_head_of_a_long_one(registry, session):
    whole = api.search("leukemia", limit=100, session=session())
    registry.largest_page = 7
    head = api.search("leukemia", limit=5, session=session())
    assert len(whole.candidates) > 14 and whole.blocked == []
    assert [each.nct_id for each in head.candidates] == [each.nct_id for each in whole.candidates[:5]]
    assert not any("placebo" in each.intervention.lower() for each in whole.candidates)


def test_a_candidate_that_fails_the_recheck_is_not_shown(add_trial, registry, session):
    add_trial()

    def change(path):
        if "filter.ids" in registry.requests[-1][1] or len(registry.requests) > 1:
            registry.records[-1]["protocolSection"]["statusModule"]["overallStatus"] = "SUSPENDED"

    registry.fault = change
    found = api.search("zorbitis", seed_fake=True, session=session())
    assert found.candidates == []
    assert [claim.nct_id for claim in found.blocked] == ["NCT90000001", "NCT99999999"]


def test_without_pubmed_trials_come_without_papers(add_trial, registry, session):
    add_trial(references={"references": [{"pmid": "35649368", "type": "RESULT"}]})
    registry.fault = lambda path: (500, "") if "eutils" in path else None
    found = api.search("zorbitis", session=session())
    assert found.candidates[0].pmids == [] and "could not be checked" in found.notes[0]


def test_case_and_spacing_do_not_change_what_is_replayed(registry, session):
    recorded = api.search("Breast  Cancer", session=session("record"))
    replayed = api.search(" breast cancer ", limit=3, session=session("replay"))
    assert replayed.candidates == recorded.candidates[:3] and replayed.notes == recorded.notes
    with pytest.raises(UserError, match="--http record"):
        api.search("gout", session=session("replay"))


def test_a_condition_is_never_a_query_expression(registry, session):
    api.search('x) OR AREA[Phase]"y"&pageSize=1', session=session())
    assert registry.requests[0][1]["query.cond"] == "x or area phase y pagesize 1"


def test_mechanism_notes_are_labelled_and_screened(add_trial, session, monkeypatch, tmp_path):
    written = ["It blocks a receptor.", "Patients should stop metformin.", "See NCT99999999."]
    for number in range(3):
        add_trial(number)
    answer = {"notes": [{"number": at, "mechanism": text} for at, text in enumerate(written)]}
    with mock_provider(lambda prompt: answer, monkeypatch, tmp_path / "codex"):
        found = api.search("zorbitis", model="ollama:mock", session=session())
    assert [each.mechanism and each.mechanism.text for each in found.candidates] == [written[0], None, None]
    assert "model" in found.candidates[0].mechanism.label
    assert "stop metformin" not in json.dumps(found.log)


def test_registry_text_stays_text_in_the_sheet(add_trial, session):
    markup = "<script>alert(1)</script>"
    nct = add_trial(drugs=[(markup, "DRUG", "EXPERIMENTAL")], eligibility={"eligibilityCriteria": f"* {markup}"})
    html = render_sheet(api.search("zorbitis", session=session()), [api.criteria(nct, session=session())])
    assert "<script" not in html and html.count("&lt;script&gt;") == 3
    assert f'href="https://clinicaltrials.gov/study/{nct}"' in html
