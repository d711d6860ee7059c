"""The real server process, the SDK's client and Chromium, from set-up to a second brief."""

import json
import os
import re
from pathlib import Path

import pytest
from browsing import Visitor, chromium, inspect
from desks import PASSPHRASE, WEAKNESS, brief_of
from mock_registry import mock_registry
from playwright.sync_api import expect
from stdio_desk import Refused, connected

from biobank_agent.genome import api as genomes

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
HYPOTHESIS = "investigation.register_hypothesis"
pytestmark = pytest.mark.slow


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def sign(page, button):
    page.get_by_label("Your passphrase").fill(PASSPHRASE)
    press(page, button)


def look(page, name):
    assert page.locator("main b, main img").count() == 0, "markup was rendered"
    assert not re.search(
        r"(?i)biobank-agent (desk|genome)|terminal|(?<!\S)--\w|`", page.locator("body").inner_text()
    ), name
    inspect(
        page, f"desk-{name}", axe=name in ("review", "investigation", "brief", "profile") or "SCREENSHOTS" in os.environ
    )


def conclude(agent, onset, earlier=None, more=()):
    gene, unread = agent.round(
        agent.gene_request("DEMO1"), ("genomi.variant.resolve", {"variant": "3:1900:A:G"}), focus="Which variants fit?"
    )
    cited = {"evidence_record_ids": [gene["id"]], "profile_revision_ids": agent.facts[:1]}
    idea = {
        "statement": f"1:1500:C:T may explain weakness since {onset}.",
        "supersedes_hypothesis_id": earlier,
        **cited,
    }
    (hypothesis,) = agent.round((HYPOTHESIS, idea), focus="What could explain it?")
    brief = brief_of(
        {"statement": f"DEMO1 has the variant 1:1500:C:T. {MARKUP}", **cited},
        *more,
        clinical_stage="needs_clinical_confirmation",
        timeline=[{"when": onset, "event": "The weakness began.", "profile_revision_ids": agent.facts[:1]}],
        hypothesis_ids=[hypothesis["id"]],
        gap_ids=[unread["id"]],
        change_summary=earlier and "The onset is earlier. The variant is the same.",
    )
    return hypothesis["id"], agent.submit_brief(brief=brief)


@pytest.fixture
def visitor(program):
    with chromium(program("chromium")) as browser:
        yield Visitor(browser)


@pytest.fixture
def registry(monkeypatch):
    invented = Path(genomes.__file__).parents[1] / "trials/data/demo_trials.json"
    with mock_registry(json.loads(invented.read_text())["studies"], {}) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_whole_story(genome, visitor, registry, tmp_path, home, other_genome):
    genome_id = genomes.selected_id()
    (home / "genome/genomes/selected").unlink()
    with connected() as agent:
        opened = agent.send("genomilab_open_workspace", {})
        assert (opened["status"], agent.client.protocol_version) == ("setup_required", "2026-07-28")
        page = visitor.open(opened["portal_url"])
        look(page, "welcome")
        page.get_by_label("Your name").fill("Sam")
        page.get_by_label("Passphrase, at least").fill(PASSPHRASE)
        page.get_by_label("The same again").fill(PASSPHRASE)
        press(page, "Set up my desk")
        look(page, "start-empty")
        page.get_by_role("link", name="Set-up").click()
        page.get_by_text("Add a genome file").click()
        page.get_by_label("Your genome file or files").set_input_files(other_genome)
        press(page, "Add the genome")
        expect(page.get_by_role("status")).to_have_text("The genome other.vcf is now in use.")
        page.goto(agent.send("genomi_select_genome", {"genome_id": genome_id})["portal_url"])
        look(page, "genome-change")
        sign(page, "Use this genome")
        look(page, "setup")

        others = [
            {"modality": "phenotype", "label": "Tiredness", "original_wording": f"Always tired {MARKUP}"},
            {"modality": "condition", "label": "Type 2 diabetes"},
            {"modality": "demographic", "label": "Age", "value": "58"},
            {"modality": "other", "label": "A private matter"},
        ]
        link = agent.begin(WEAKNESS, *others)["portal_url"]
        page.goto(link)
        look(page, "review")
        page.get_by_label("A private matter").uncheck()
        sign(page, "Approve")
        seen = agent.inspect_investigation()
        assert (seen["private_context_status"], seen["profile"]["total"]) == ("approved_for_session", 4)

        agent.plan(("public.match_trials", {"condition": "diabetes"}), focus="Is there a trial?")
        agent.report_specialist_progress(
            round_id=agent.round_id,
            specialist_id="specialist-timeline",
            status="working",
            current_work="Reading the dates",
        )
        expect(page.get_by_text("Reading the dates")).to_be_visible()  # with no reload by the patient
        page.goto(agent.execute()["portal_url"])
        look(page, "disclosure")
        assert page.locator(".exact").inner_text() == "diabetes" and registry.requests == []
        sign(page, "Send these words")
        trials = agent.execute()["evidence"]
        agent.report()
        page.goto(page.url.partition("/investigations")[0] + f"/evidence/{trials['id']}")
        look(page, "evidence")
        hypothesis, published = conclude(agent, "last year")
        assert published["investigation_response"]["version"] == 1
        page.goto(link)
        expect(page.get_by_text("already been used")).to_be_visible()
        assert len(visitor.faults) == 1 and "400" in visitor.faults.pop()
        page.goto("about:blank")
        facts = agent.facts

    with connected(investigation_id=agent.id, mode="legacy") as agent:
        assert agent.client.protocol_version < "2026"
        assert agent.inspect_investigation()["specialist_board"] == {"status": "formed", "member_count": 2}
        with pytest.raises(Refused, match="genomilab_prepare_authorization"):
            agent.plan("investigation.project_profile")
        page.goto(agent.prepare_authorization()["portal_url"])
        look(page, "sign-in")
        sign(page, "Sign in")
        expect(page.get_by_text("exactly what you approved last time")).to_be_visible()
        assert "A private matter" not in page.content() and "Test host 1" in page.content()
        sign(page, "Approve")

        delta = agent.observe(
            WEAKNESS | {"original_wording": "Weak since school", "supersedes_observation_revision_id": facts[0]}
        )
        agent.facts = delta["observation_revision_ids"]
        page.goto(delta["portal_url"])
        assert page.locator(".badge.info").all_inner_texts() == ["Corrected"]
        look(page, "delta")
        sign(page, "Approve")
        look(page, "investigation")
        page.get_by_role("link", name="Read and print the brief").click()
        expect(page.get_by_text("A fact was corrected after this was written")).to_be_visible()
        _, published = conclude(agent, "childhood", hypothesis)
        page.goto(published["portal_url"])
        page.get_by_text("Compare with the version before").click()
        assert "childhood: The weakness began." in page.locator("ins").all_inner_texts()
        assert "last year: The weakness began." in page.locator("del").all_inner_texts()
        for citation in page.locator("a.cite").all():
            assert page.locator(citation.get_attribute("href")).inner_text().startswith(citation.inner_text())
        look(page, "brief")
        page.pdf(path=Path(os.environ.get("SCREENSHOTS", tmp_path), "desk-brief.pdf"))
        with page.expect_download() as download:
            page.get_by_role("link", name="Download a copy").click()
        copy = download.value.path().read_text()
        assert (
            "Version 2" in copy
            and "&lt;img src=x" in copy
            and not any(each in copy for each in ("<link", "<script", "<img"))
        )

        for name, tab in [
            ("profile", "Your facts"),
            ("activity", "Activity"),
            ("data", "Your data"),
            ("start", "Questions"),
        ]:
            page.get_by_role("link", name=tab, exact=True).click()
            look(page, name)
        press(page, "End all access now")
        assert agent.inspect_investigation()["private_context_status"] == "revoked"
        page.goto("about:blank")
    assert visitor.faults == []
