"""The console in Chromium. Set $SCREENSHOTS to a folder to keep a picture of every state, wide and narrow."""

import json
import re
import shutil
import subprocess
import sys
from datetime import timedelta

import httpx
import pytest
from browsing import inspect
from consoles import QUESTION
from playwright.sync_api import expect
from studies import people

from biobank_agent.core.documents import now
from biobank_agent.core.files import write_json
from biobank_agent.study import api
from biobank_agent.study.coordinator.events import Participants
from biobank_agent.study.coordinator.run_folder import RunFolder, State

pytestmark = pytest.mark.slow
SCRIPT = """question: Does chemotherapy affect survival?
where: age >= 40
analyses:
  curve: survfit(Surv(survival_time, vital_status == "dead") ~ chemotherapy, subset = grade == 1)
  main: coxph(Surv(survival_time, vital_status == "dead") ~ chemotherapy + age)
  ages: mean(age, by = list(positive = er == "positive" | pr == "positive", large = tumor_size > 20))"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def fill_in(page, question=QUESTION):
    page.get_by_label("Your question").fill(question)
    page.get_by_label("Your name").fill("Tester")
    page.get_by_label("I consent").check()


def ask(page, question=QUESTION, until="review-1"):
    fill_in(page, question)
    button(page, "Plan the study").dblclick()
    reach(page, until)


def revise(page, guidance, until):
    page.get_by_text("Revise with guidance").click()
    page.get_by_label("What should change?").fill(guidance)
    button(page, "Revise").click()
    reach(page, until)


def reach(page, stage):
    page.wait_for_selector(f"[data-stage={stage}]")
    page.wait_for_load_state()


def test_from_question_to_bundle_on_metabric(consoles, visitor, shared_data, tmp_path):
    console = consoles(shared_data / "sites" / "metabric")
    page = visitor.open(console.link)
    page.locator("[data-example]").first.click()
    assert "triple-negative" in page.get_by_label("Your question").input_value()
    page.get_by_label("Search variables").fill("chemo")
    expect(page.locator("#entries .name")).to_have_text(["Chemotherapy"])
    inspect(page, "question")

    ask(page)
    revise(page, "also describe overall survival in TNBC", "review-2")
    expect(page.locator("#changes")).to_contain_text("Kaplan-Meier")
    inspect(page, "review")

    page.get_by_role("link", name="Edit the plan").click()
    page.locator("#included").get_by_label("Add a condition on").select_option(label="Age")
    button(page.locator("#included"), "Add").click()
    page.get_by_role("group", name="Age", exact=True).get_by_label("Value").fill("18")
    inspect(page, "edit-metabric")
    button(page, "Review the changes").click()
    reach(page, "review-3")
    expect(page.locator("#changes")).to_contain_text("Added condition: age is at least 18 years.")

    page.get_by_label("Your name").press("Enter")  # must not approve
    page.keyboard.press("Tab")
    expect(button(page, "Approve and run")).to_be_focused()
    assert console.run.decision() is None
    page.keyboard.press("Enter")
    reach(page, "report-3")
    for cohort, size in ("age_from_18_tnbc", "320"), ("age_from_18_non_tnbc", "1,979"):  # as R counts them
        expect(page.locator(".report tr", has=page.get_by_text(cohort, exact=True)).first).to_contain_text(size)
    widths = page.locator(".report img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 3 and all(widths)
    inspect(page, "report")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download implementation benchmark bundle").click()
    download.value.save_as(tmp_path / "bundle.zip")
    assert api.verify(tmp_path / "bundle.zip").contract_digest == console.run.contract().digest

    page.clock.install()
    page.get_by_role("link", name="Replay").click()
    page.wait_for_load_state()
    seen = []
    while page.locator("[data-next]").count():
        step = page.locator(".replay").inner_text()
        assert "Recorded replay" in step and not page.locator("main form").count()
        seen += page.locator("blockquote").all_inner_texts()
        page.clock.fast_forward(5000)
        expect(page.locator(".replay")).not_to_have_text(step, use_inner_text=True)
    assert seen == [QUESTION, "also describe overall survival in TNBC"]
    page.get_by_role("link", name="Leave the replay").click()

    button(page, "Start New").click()
    expect(page.get_by_label("Your question")).to_be_empty()
    page.get_by_role("link", name="Studies").click()
    expect(page.locator(".studies li")).to_contain_text(["Completed"])
    inspect(page, "studies")
    assert visitor.faults == []


def test_the_form_and_the_script_edit_one_plan(console, visitor):
    page = visitor.open(console.link)
    fill_in(page, typed := SCRIPT.replace("+ age", "+ agee"))
    button(page, "Plan the study").click()
    line, marks = page.locator(".pointer").inner_text().split("\n")
    assert line[marks.index("^") :].startswith("agee") and marks.strip() == "^^^^"
    expect(page.locator(".pointer")).to_have_css("white-space", "pre")
    expect(page.get_by_label("Your question")).to_have_value(typed)
    inspect(page, "fault")
    ask(page, SCRIPT)
    inspect(page, "script-review")

    page.get_by_role("link", name="Edit the plan").click()
    page.locator("[name=site][value=site_b]").uncheck()
    grade = page.locator("#groups .condition").filter(has_text="rade")
    grade.get_by_label("1").uncheck()
    grade.get_by_label("2").check()
    page.get_by_label("Add to covariates").select_option(label="Tumour size")
    button(page.get_by_role("group", name="main", exact=True), "Add").click()
    expect(page.get_by_role("checkbox", name="Tumour size")).to_be_checked()
    page.locator("#included").get_by_label("Add a condition on").select_option(label="Tumour size")
    button(page.locator("#included"), "Add").click()
    expect(page.locator("#included").get_by_label("Value").last).to_be_focused()
    page.keyboard.type("10")
    page.reload()
    page.locator("#mappings summary", has_text="Chemotherapy").click()
    inspect(page, "edit-form")
    button(page, "Remove ages").click()
    expect(page.locator(".analysis")).to_have_count(2)

    button(page, "Script").click()
    box = page.get_by_label("The study script")
    expect(box).to_be_visible()
    assert 'subset = grade == "2"' in box.input_value() and "tumor_size >= 10" in box.input_value()
    box.focus()
    box.evaluate("box => box.setSelectionRange(...Array(2).fill(box.value.indexOf('\\nsites:')))")
    page.keyboard.type("\n  share: preva")
    page.keyboard.press("Tab")
    page.keyboard.type("surg")
    inspect(page, "edit-script")
    page.keyboard.press("Enter")
    page.keyboard.type(" == ")
    expect(page.get_by_role("option")).to_have_count(2)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Tab")
    button(page, "Review the changes").click()
    expect(page.locator(".pointer")).to_contain_text('prevalence(surgery_type == "mastectomy"')
    inspect(page, "edit-fault")
    box.focus()
    page.keyboard.type(")")
    page.keyboard.press("Tab")
    expect(box).not_to_be_focused()
    button(page, "Form").click()
    expect(page.locator(".analysis")).to_have_count(3)
    button(page, "Review the changes").click()
    reach(page, "review-2")
    expect(page.locator("#changes")).to_contain_text("Added covariate in main: tumour size")
    expect(page.locator("#recommendation")).to_contain_text("This change takes")
    inspect(page, "edited")
    assert list(console.run.proposal().analyses) == ["curve", "main", "share"]
    assert all("status of 400" in fault for fault in visitor.faults)


def test_open_questions_are_settled_with_keys(console, visitor):
    script = "analyses:\n  ages: mean(age)\nnot_understood: [on Mars, at dusk]"
    ask(page := visitor.open(console.link), script)
    inspect(page, "leave-out")
    page.keyboard.press("1")
    page.keyboard.press("2")
    reach(page, "review-2")
    assert console.run.review().not_understood == ["at dusk"] and not console.run.review().approvable
    page.get_by_role("link", name="Edit the plan").click()
    page.get_by_label("Tick this once").check()
    button(page, "Review the changes").click()
    reach(page, "review-3")
    button(page, "Approve and run").click()
    page.get_by_role("link", name="Start from this").click()
    expect(page.get_by_label("Your question")).to_have_value(re.compile("ages: mean"))
    inspect(page, "start-from")
    assert visitor.faults == []


def test_a_reload_a_second_tab_and_a_rejection(console, visitor):
    page = visitor.open(console.link)
    fill_in(page)
    page.reload()
    button(page, "Plan the study").click()
    reach(page, "review-1")
    stale = visitor.open(console.origin)
    revise(page, "minimum cell 10", "review-2")
    expect(stale.locator("#moved-on")).to_be_visible()
    button(stale, "Approve and run").click()
    expect(stale.get_by_role("alert")).to_contain_text("The minimum cell is now 10. It was 5.")
    inspect(stale, "stale", axe=False)

    page.get_by_text("Reject the proposal").click()
    page.get_by_label("Reason").fill("Wrong comparator.")
    page.reload()
    button(page, "Reject").dblclick()
    reach(page, "ended-2")
    expect(page.locator("main")).to_contain_text("Rejected by Tester. Wrong comparator.")
    inspect(page, "rejected", axe=False)
    assert not (console.run.path / "contract.json").exists()


def test_a_restarted_server_goes_on_with_the_study_and_the_draft(visitor, demo_root, tmp_path):
    servers = []

    def serve(port):
        options = ["--sites-root", demo_root, "--output-root", tmp_path, "--port", str(port)]
        command = [sys.executable, "-m", "biobank_agent", "serve-ui", *options]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return servers[-1].stdout.readline().strip()

    try:
        page = visitor.open(link := serve(0))
        ask(page)
        page.get_by_text("Revise with guidance").click()
        page.get_by_label("What should change?").fill("drop site B")
        servers[0].kill()
        expect(page.locator("#offline")).to_be_visible()
        fresh = serve(httpx.URL(link).port)
        button(page, "Revise").click()
        expect(page.get_by_role("alert")).to_contain_text("The link is new each time")
        page = visitor.open(fresh)
        button(page, "Revise").click()
        reach(page, "review-2")
        expect(page.locator("#changes")).to_contain_text("Removed site: ")
    finally:
        for server in servers:
            server.kill()
            server.communicate()


def test_an_expired_and_a_failed_study_keep_their_question(consoles, visitor, demo_root, tmp_path):
    console = consoles(root := shutil.copytree(demo_root, tmp_path / "sites"))
    ask(page := visitor.open(console.link))
    console.run.update(since=now() - timedelta(days=8))
    console.wait_for("ended")
    button(page, "Approve and run").click()
    expect(page.get_by_role("alert")).to_contain_text("The study is expired")
    page.get_by_role("link", name="Show it").click()
    inspect(page, "expired", axe=False)

    (root / "site_b" / "data.csv").unlink()
    page.get_by_role("link", name="Ask again").click()
    expect(page.get_by_label("Your question")).to_have_value(QUESTION)
    page.get_by_label("I consent").check()
    button(page, "Plan the study").click()
    expect(page.locator(".notice.bad")).to_contain_text("site_b")
    expect(page.locator("h1")).to_have_text(QUESTION)
    inspect(page, "failed")


def test_an_open_coding_is_settled_by_choosing(consoles, visitor, shared_data, tmp_path):
    root = shutil.copytree(shared_data / "sites/metabric", tmp_path / "sites", ignore=shutil.ignore_patterns("*.json"))
    console = consoles(root)
    ask(page := visitor.open(console.link), "Describe overall survival")
    expect(button(page, "Approve and run")).to_have_count(0)
    inspect(page, "asked")
    questions = console.run.review().questions
    for choices in page.locator(".choices").all():
        choices.locator("label").last.click()
    reach(page, "review-2")
    assert console.run.proposal().answers == {question.id: question.choices[-1].id for question in questions}
    assert visitor.faults == []


def test_a_page_from_elsewhere_can_link_here_but_cannot_submit(consoles, visitor, tmp_path):
    console = consoles(sites=None, attached=(run := RunFolder.create(tmp_path / "runs" / "waiting")))
    (elsewhere := tmp_path / "elsewhere.html").write_text(
        f"""<a href="{console.link}">Open</a><form method="post" action="{console.origin}/studies/waiting/question">
        <input name="question" value="Age"><input name="by" value="B"><input name="consent" value="yes">
        <button>Send</button></form>"""
    )
    page = visitor.open(elsewhere.as_uri())
    page.get_by_role("link").click()
    reach(page, "question-1")
    inspect(page, "attached", axe=False)
    page.goto(elsewhere.as_uri())
    button(page, "Send").click()
    expect(page.locator("h1")).to_have_text("Refused")
    assert run.brief() is None


def test_markup_stays_text_on_every_page(consoles, visitor, sites):
    def marked(name):
        return f'"><u>{name}</u>{{{{ 7 * 7 }}}}'

    table = people(300).rename(columns={"years": "age", "marker": marked("column")})
    made = sites(table.replace({"arm": {"treated": marked("level")}}))
    (made.root / "s0").rename(site := made.root / '"><u>site')
    (site / "catalog.json").write_text(json.dumps({"display_name": marked("name")}))
    page = visitor.open(consoles(made.root).link)

    def shows(*names):
        for name in names:
            expect(page.locator("main")).to_contain_text(marked(name))
        assert page.locator("u").count() == 0

    shows("name", "column", "level")
    ask(page, f"question: '{marked('question')}'\nanalyses:\n  ages: mean(age, by = treatment)")
    shows("name", "level", "question")
    page.get_by_role("link", name="Edit the plan").click()
    page.locator("#mappings summary", has_text="Treatment").click()
    shows("name", "column", "level")
    button(page, "Script").click()
    page.locator("#script").press("Control+End")
    page.keyboard.type("where: arm == ")
    expect(page.get_by_role("listbox")).to_contain_text("<u>level</u>")
    page.reload()
    shows("question")
    page.get_by_role("link", name="Discard").click()
    button(page, "Approve and run").click()
    reach(page, "report-1")
    shows("name", "level", "question")
    page.get_by_role("link", name="Studies").click()
    shows("question")
    assert visitor.faults == []


@pytest.mark.parametrize("count", [3, 50])
def test_the_graph_follows_the_progress_codes(consoles, visitor, tmp_path, count):
    run, names = RunFolder.create(tmp_path / "runs" / "followed"), [f"hospital_{at}" for at in range(count)]
    write_json(run.server / "participants.json", Participants(clients=names))
    run.update(state=State.DISCOVERING, question=QUESTION)
    with run.driver_lock:
        page = visitor.open(consoles(sites=None, attached=run).link)
        site, server = page.locator("[data-site=hospital_1]"), page.locator(".server.lit")
        for name in names[1:]:
            run.add_event("connected", name)
        run.add_event("catalog_started", "hospital_1")
        expect(site.locator(".dispatch, .lit")).to_have_count(2)
        expect(page.locator("main")).to_contain_text(f"{count - 1} of {count} sites connected")
        expect(server).to_have_count(0)
        run.add_event("catalog_finished", "hospital_1")
        run.add_event("waiting_for_steward", "hospital_2")
        run.update(state=State.PLANNING)
        expect(server).to_have_count(1)
        expect(site.locator(".return, .lit")).to_have_class(["arrows return"])
        inspect(page, f"working-{count}", axe=count == 3)
        page.on("dialog", lambda dialog: dialog.accept())
        with page.expect_response("**/stop"):
            button(page, "Stop the study").click()
        assert run.abort_requested() and visitor.faults == []
