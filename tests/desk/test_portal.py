import re
import shutil
import threading
import time
import uuid
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
from desks import PASSPHRASE, Agent, browser

from biobank_agent.desk.desk import Desk
from biobank_agent.desk.portal import approvals, context, data, investigations, profile, setup, words
from biobank_agent.genome import api as genomes
from biobank_agent.genome.references.fetch import addresses


def test_the_link_alone_opens_no_page_and_approves_nothing(desk, agent):
    path = httpx.URL(agent.begin()["portal_url"]).path
    with browser(desk) as holder:
        for route in (
            route for pages in (approvals, data, investigations, profile, setup) for route in pages.router.routes
        ):
            place = path if "review" in route.path else re.sub("{.*}", agent.id, route.path)
            if "GET" in route.methods:
                assert "<h1>Sign in</h1>" in holder.get(place).text, place
            else:
                assert holder.post(place, data={"decision": "approve", "share": agent.facts}).status_code == 401, place
        again = {"name": "Agent", "passphrase": "another phrase", "again": "another phrase"}
        assert "already been chosen" in holder.post("/welcome", data=again).text
    assert agent.status == "awaiting_approval"


def test_approving_needs_the_passphrase_each_time_and_guessing_is_slowed(patient, agent, monkeypatch):
    monkeypatch.setattr(context, "FREE_GUESSES", 1)
    path, form = httpx.URL(agent.begin()["portal_url"]).path, {"decision": "approve", "share": agent.facts}
    assert "not your passphrase" in patient.post(path, data=form).text
    assert "Too many wrong" in patient.post(path, data=form | {"passphrase": PASSPHRASE}).text
    assert "wrong passphrase" in patient.get("/activity").text
    assert "not one that the desk gave out" in patient.get("/review/abc").text
    patient.post(path, data={"decision": "decline"})
    assert agent.status == "declined"


def test_the_patient_corrects_and_withdraws_facts(patient, approved):
    approved.round("investigation.project_profile")
    correction = {
        "modality": "phenotype",
        "label": "Tiredness",
        "supersedes_observation_revision_id": approved.facts[0],
    }
    assert "Earlier" in patient.post("/profile", data=correction).text
    seen = approved.inspect_investigation()
    assert seen["evidence"]["items"][0]["stale"] and "Tiredness" not in str(seen)
    patient.post("/profile/withdraw", data={"revision": seen["unshared_observation_revision_ids"][0]})
    assert approved.status == "revoked" and "Nothing yet" in patient.get("/profile").text


def test_the_log_names_what_was_read_and_holds_no_words_of_the_patient(desk, patient, approved):
    approved.round("genomi.clinvar.screen")
    approved.inspect_investigation()
    shown = patient.get("/activity").text
    assert "Your fact: Weak muscles" in shown and "ClinVar has classified" in shown
    assert not re.search("(?i)muscle|1:1500", desk.store.log.path.read_text())


def test_export_then_delete(desk, patient, approved):
    approved.round("genomi.clinvar.screen")
    exported = patient.get("/data/export")
    assert "1:1500:C:T" in exported.text and "on the stairs" in exported.text and "salt" not in exported.text

    def on_disk():
        return b"".join(path.read_bytes() for path in desk.store.folder.glob("*.*"))

    assert patient.post("/data/delete", data={"what": approved.id}).status_code == 400 and b"1:1500" in on_disk()
    patient.post("/data/delete", data={"what": approved.id, "passphrase": PASSPHRASE})
    assert b"1:1500" not in on_disk() and b"muscles weak" not in on_disk() and b"on the stairs" in on_disk()
    assert "Welcome" in patient.post("/data/delete", data={"what": "everything", "passphrase": PASSPHRASE}).text
    assert b"on the stairs" not in on_disk()
    assert approved.send("genomilab_open_workspace", {})["status"] == "setup_required"


def test_a_portal_of_its_own_sees_the_agent_come_and_go(desk, patient):
    with closing(Desk()) as elsewhere:
        agent = Agent.at(elsewhere)
        agent.begin()
        path = re.search(r"/review/\w+", patient.get("/").text)[0]
        patient.post(path, data={"decision": "approve", "share": agent.facts, "passphrase": PASSPHRASE})
        assert agent.status == "approved_for_session" and "can read this now" in patient.get("/").text
    assert "No agent has access" in patient.get("/").text


def test_a_new_passphrase_ends_access_and_retires_the_old(patient, approved):
    patient.post(
        "/data/passphrase", data={"passphrase": PASSPHRASE, "new": "four other words", "again": "four other words"}
    )
    assert approved.status == "revoked"
    assert "not your passphrase" in patient.post("/sign-in", data={"passphrase": PASSPHRASE}).text


def test_set_up(patient, agent, other_genome):
    assert "Nothing was found there" in patient.post("/setup/genome", data={"path": "missing.vcf"}).text
    assert "sample OTHER" in patient.post("/setup/genome", data={"path": f'"{other_genome}"'}).text
    patient.post("/setup/reference", data={"kind": "score", "path": str(genomes.DEMO_SCORING_FILE)})
    patient.post("/setup/reference", data={"kind": "hpo", "path": str(genomes.DEMO_SCORING_FILE.with_name("hpo"))})
    opened = agent.send("genomilab_open_workspace", {})
    assert "DEMO" in patient.get("/setup").text and "hpo" not in opened["missing_references"]
    assert 'value="PubMed" checked' not in patient.post("/setup/sources", data={"source": "ClinicalTrials.gov"}).text


def test_picked_files_arrive_in_pieces_and_leave_no_copy(patient, other_genome, home):
    content, batch = other_genome.read_bytes(), str(uuid.uuid4())

    def send(name, offset, piece):
        return patient.post(f"/setup/upload/{batch}", params={"name": name, "offset": offset}, content=piece)

    assert "cannot be added" in send("../me.vcf", 0, content).text
    assert send("me.vcf", 0, content[:50]).is_success
    assert "did not arrive whole" in send("me.vcf", 60, content[60:]).text
    assert send("me.vcf", 50, content[50:]).is_success
    assert "The genome me.vcf is now in use" in patient.post("/setup/genome", data={"upload": batch}).text
    send("notes.txt", 0, b"Dear patient")
    refused = patient.post("/setup/genome", data={"upload": batch}).text
    assert "notes.txt" in refused and batch not in refused
    assert list((home / "desk/uploads").iterdir()) == []


def test_a_refusal_has_no_command_line_words(patient, other_genome):
    text = other_genome.read_text()
    other_genome.write_text(text.replace("OTHER", "ANNA\tBEN").replace("1/1", "1/1\t0/1"))
    refused = patient.post("/setup/genome", data={"path": str(other_genome)}).text
    assert "ANNA, BEN" in refused and "More details" in refused and "--sample" not in refused
    other_genome.write_text(text.replace("##reference=GRCh38\n", ""))
    refused = patient.post("/setup/genome", data={"path": str(other_genome)}).text
    assert "build" in refused and "--build" not in refused


def test_references_download_in_the_background_and_a_failure_keeps_the_rest(
    patient, other_genome, tmp_path, monkeypatch
):
    genomes.import_genome(other_genome)
    for name, address in addresses("hpo", None).items():
        (tmp_path / address).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(genomes.DEMO_SCORING_FILE.with_name("hpo") / name, tmp_path / address)

    def outcome(**form):
        assert "The download has started" in patient.post("/setup/download", data=form).text
        while "Downloading:" in (page := patient.get("/setup").text):
            time.sleep(0.02)
        return page

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("BIOBANK_AGENT_REFERENCE_MIRROR", f"http://127.0.0.1:{mirror.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        try:
            broken_off, whole = outcome(), outcome(kind="hpo")
        finally:
            mirror.shutdown()
    assert "Could not download" in broken_off and "`" not in broken_off and broken_off.count('badge good">Added') == 1
    assert "The download has finished" in whole
    assert set(genomes.FETCHED_KINDS) <= set(words.REFERENCES)
