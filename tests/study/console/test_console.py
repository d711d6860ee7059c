"""The console over HTTP: what is submitted twice, late or wrongly, and what a script can read."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from html import unescape

import httpx
import pytest
from consoles import QUESTION

from biobank_agent.core.documents import now
from biobank_agent.core.files import write_json
from biobank_agent.study.console.progress import Progress
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.events import Event, Participants
from biobank_agent.study.coordinator.run_folder import RunFolder, State, Status
from biobank_agent.study.engines import EmbeddedEngine


def logged(run, event):
    return [entry for entry in run.audit.entries() if entry.event == event]


def test_a_form_sent_many_times_starts_one_study_and_approves_it_once(console):
    with ThreadPoolExecutor(4) as pool:
        assert len({answer["location"] for answer in pool.map(console.ask, [QUESTION] * 4)}) == 1
        console.wait_for("review")
        approval = console.form() | {"decision": "approve"}
        assert all("location" in answer for answer in pool.map(console.post, ["decision"] * 4, [approval] * 4))
    console.wait_for("report")
    assert "location" in console.post("decision", approval)
    assert "Tester has already approved" in console.post("decision", approval | {"decision": "reject"})["error"]
    assert len(list(console.root.iterdir())) == len(logged(console.run, "approved")) == 1

    assert console.http.get(f"{console.url}/files/tables/cohorts.csv").text.startswith("cohort,")
    for name in ("server/state.json", "..%2F..%2Fkeys", "figures/..%2Fserver/state.json", "%2Fetc", "%00", "figures"):
        assert console.http.get(f"{console.url}/files/{name}").status_code == 404
    for id in ("..", "%2E%2E", f"..%2Fruns%2F{console.state['id']}", "x" * 300, "%00"):
        assert console.http.get("/api/study?id=" + id).status_code == 404

    (console.run.path / "report.html").write_text("</h1>Made up</main>")
    assert "was changed or removed" in (page := console.page()) and "Made up" not in page


def test_a_stale_approval_says_what_changed_since_that_page(console):
    console.review()
    stale = console.form() | {"decision": "approve"}
    for attempt, guidance in enumerate(["minimum cell 10", "drop site B"], 2):
        console.decide("revise", guidance=guidance)
        console.wait_for("review", attempt)
    said = console.post("decision", stale)["error"]
    assert "The minimum cell is now 10. It was 5." in said and "Removed site: " in said
    assert "does not match" in console.post("decision", stale | {"attempt": "3"})["error"]
    assert console.state["view"] == "review" and not logged(console.run, "approved")


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"question": " "}, "Write your question"),
        ({"question": "x" * 4001}, "limit is 4,000"),
        ({"by": ""}, "Give your name"),
        ({"consent": ""}, "consent"),
        ({"planner": "codex"}, "plans with builtin"),
        ({"min_cell": "2"}, "from 3 to 1000"),
    ],
)
def test_a_bad_question_starts_nothing(consoles, wrong, said):
    console = consoles(sites=None)
    assert said in console.ask(**wrong)["error"]
    assert console.state["id"] is None


def test_a_decision_must_make_sense(console):
    console.review()
    assert "Say what to change" in console.decide("revise")["error"]
    assert "You wrote guidance" in console.decide("approve", guidance="only women")["error"]
    assert "Give your name" in console.decide("approve", by=" ")["error"]
    assert "error" in console.decide("run") and console.run.decision() is None
    console.review("What is the weather on Mars?")
    assert "Approve and run" not in console.page() and "cannot be approved" in console.decide("approve")["error"]
    assert "Reword the question" in console.page()
    assert "on Mars?</textarea>" in console.page(console.post("archive", {"reword": "yes"})["location"])


def test_a_past_study_is_a_starting_point_as_it_was_revised_and_is_approved_afresh(console):
    console.review("lm(age ~ grade)", purpose="Audit", min_cell="6")
    revised = console.edit({"analysis.0.add": "tumor_size", "site": ["site_a", "site_c"], "min_cell": "8"})
    console.report()
    earlier = console.state["id"]
    assert "tumor_size" in console.page("files/study.yaml") and "files/study.yaml" in console.page()
    assert console.post("archive", {}) == {"location": "/new"} and console.state["id"] is None
    form = {name: value for name, value in console.form(f"/new?start={earlier}").items() if name}
    assert (form["purpose"], form["min_cell"]) == (["Audit"], ["8"])
    assert console.review(**form).contract_digest == revised.contract_digest
    assert console.state["id"] != earlier and console.run.proposal().approval is None


def test_a_question_may_be_a_long_script_and_its_fault_starts_nothing(console):
    script = "# a remark\r\n" * 500 + "where: age > 50\r\nanalyses:\r\n  size: mean(tumor_sz)\r\n"
    assert console.ask(script)["error"].endswith("\n    mean(tumor_sz)\n         ^^^^^^^^")
    assert "^" in console.ask("lm(age ~ ~)")["error"] and console.state["id"] is None
    review = console.review(script.replace("_sz", "_size"))
    page = unescape(console.page())
    assert [line.section for line in review.script] == ["where", "analyses"] and console.state[
        "question"
    ] == "mean(tumor_size)"
    for line in review.script:
        assert page.index(line.text) < page.index(line.words) < page.index('id="recommendation"')


def test_start_new_stops_a_study_that_is_still_waiting(console, consoles):
    console.review()
    run = console.run
    console.post("archive", {})
    run.driver_lock.acquire(timeout=60)
    assert run.status().state is State.ABORTED and QUESTION in console.page("/studies")
    assert consoles().state["id"] is None


def test_attached_to_a_run_that_waits_for_its_question(consoles, demo_root, tmp_path):
    elsewhere = EmbeddedEngine(demo_root)
    elsewhere.start(run := elsewhere.create(tmp_path / "runs" / "study 001"))
    console = consoles(sites=None, attached=run)
    assert "Your question" in console.page("/") and "cannot list its data" in console.page("/holdings")
    for _ in range(2):
        assert "location" in console.post("question", {"question": QUESTION, "by": "Tester", "consent": "yes"})
    state = console.wait_for("review")
    assert (state["connected"], state["participants"]) == (3, ["site_a", "site_b", "site_c"])
    assert [event["code"] for event in state["events"]] == [event.code for event in run.events()][
        : len(state["events"])
    ]
    assert "only follows a study" in console.ask()["error"]


def test_sites_that_vanish_are_reported_and_leave_no_study(consoles, tmp_path):
    console = consoles(tmp_path / "gone")
    assert "is not a folder" in console.page("/holdings") and "is not a folder" in console.ask()["error"]
    assert not list(console.root.iterdir())


def test_the_search_finds_labels_columns_and_levels(console):
    def found(words):
        return re.findall(r'class="name">([^<]+)', console.page(f"/holdings/search?q={words}"))

    assert found("ENDOCRINE_TX") == ["Hormone therapy"] and found("mastectomy") == ["Type of surgery"]
    assert found("esr1") and not found("no such thing")


def test_past_studies_are_paged_and_searched_and_a_damaged_one_does_no_harm(consoles, tmp_path):
    for number in range(30):
        status = Status(state=State.REJECTED, since=now() + timedelta(minutes=number), question=f"Question {number}.")
        write_json(tmp_path / f"runs/{number}/server/state.json", status)
    (tmp_path / "runs/7/server/state.json").write_text(json.dumps({"schema_version": 2}))
    (tmp_path / "runs/notes.txt").write_text("")
    console = consoles(sites=None)

    def listed(query):
        return [int(number) for number in re.findall(r"Question (\d+)\.", console.page(f"/studies?{query}"))]

    assert listed("") == [*range(29, 7, -1), 6, 5, 4] and listed("page=9") == [3, 2, 1, 0]
    assert listed("q=QUESTION+12") == [12]
    assert "Upgrade" in console.http.get("/studies/7").json()["error"]


@pytest.mark.parametrize(
    ("state", "codes", "planning", "site"),
    [
        ("DISCOVERING", ["connected"], False, (True, False, None)),
        ("DISCOVERING", ["catalog_started"], False, (True, True, "dispatch")),
        ("PLANNING", ["catalog_started", "catalog_finished"], True, (True, False, "return")),
        ("APPROVED", ["adapters_finished", "WAITING_FOR_APPROVAL"], False, (True, False, None)),
        ("DISPATCHING_ANALYSIS", ["analysis_started", "disconnected"], False, (False, False, None)),
        ("FAILED", ["analysis_started"], False, (True, False, None)),
        ("STARTING", [], False, (False, False, None)),
    ],
)
def test_what_the_graph_lights(state, codes, planning, site):
    events = [Event.of(code, None if code.isupper() else "a") for code in codes]
    progress = Progress.at("id", Status(state=state, since=now()), ["a"], events, awaits_person=False)
    (shown,) = progress.sites
    assert (progress.server.planning, (shown.connected, shown.working, shown.arrow)) == (planning, site)


def test_the_command_takes_up_a_run_whose_process_has_gone(demo_root, tmp_path, cli):
    assert "--sites-root" in cli("serve-ui", code=1).stderr
    run = RunFolder.create(tmp_path / "run", demo_root)
    command = [sys.executable, "-m", "biobank_agent", "serve-ui", str(run.path), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            link = httpx.URL(server.stdout.readline().strip())
            with httpx.Client(base_url=link.copy_with(query=None), trust_env=False, timeout=60) as http:
                assert http.get("/api/study").status_code == 401
                http.get(link)
                http.post("/studies/run/question", data={"question": QUESTION, "by": "Tester", "consent": "yes"})
                with http.stream("GET", "/studies/run/events") as stream:
                    lines = stream.iter_lines()
                    assert any('"review-1"' in line for line in lines)
                    server.send_signal(signal.SIGINT)
                    list(lines)  # an open page does not hold the server up
            assert server.wait(30) == 0 and "Traceback" not in server.stderr.read()
        finally:
            server.kill()
    assert run.status().state is State.WAITING_FOR_APPROVAL
    assert run.brief() == Brief(question=QUESTION, researcher="Tester", consent=True)


def test_events_from_many_sites_at_once_are_all_kept_in_order(tmp_path):
    run, sites = RunFolder.create(tmp_path / "run"), [f"site_{at}" for at in range(30)]
    write_json(run.server / "participants.json", Participants(clients=sites))

    def report(site):
        for code in ("catalog_started", "a made-up code", "catalog_finished"):
            run.add_event(code, site)
        return [event.code for event in run.events() if event.site == site]

    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(report, sites)) == [["catalog_started", "catalog_finished"]] * 30
    assert report("stranger") == []
