"""The desk that release 0.1.0 stored: the demo, with a corrected fact and two briefs."""

import json
import re
import sqlite3
import zipfile
from contextlib import closing
from html import unescape
from pathlib import Path

import pytest
from desks import Agent, brief_of, browser

from biobank_agent.core.errors import UserError
from biobank_agent.desk.demo import PASSPHRASE
from biobank_agent.desk.desk import Desk
from biobank_agent.desk.passphrase import unlock
from biobank_agent.desk.records import Brief, Evidence, Investigation, Patient, Record


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The old database, and its records as they were written."""
    with zipfile.ZipFile(Path(__file__).parents[1] / "formats/0.1.0.zip") as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if name.startswith("home/")])
    monkeypatch.setenv("BIOBANK_AGENT_HOME", str(tmp_path / "home"))
    with closing(sqlite3.connect(tmp_path / "home/desk/desk.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        yield db, [json.loads(body) for (body,) in db.execute("SELECT body FROM records ORDER BY place")]


def is_within(old, new):
    if isinstance(old, dict):
        return all(is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_it_opens_whole_and_its_work_goes_on(stored):
    db, before = stored
    with closing(Desk()) as desk, browser(desk) as patient:
        assert is_within(before, [each.model_dump(mode="json") for each in desk.store.all(Record)])
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
        patient.post("/sign-in", data={"passphrase": PASSPHRASE})
        for brief in desk.store.all(Brief):
            page = unescape(patient.get(f"/briefs/{brief.id}").text)
            assert brief.text.summary in page and "Demo patient" in page
        assert "weak at school" in patient.get("/profile").text and patient.get("/activity").is_success
        agent = Agent.at(desk, desk.store.last(Investigation).id)
        agent.prepare_authorization()
        with desk.store.transaction():
            desk.authority.approve(desk.authority.waiting()[0], unlock(desk.store.last(Patient), PASSPHRASE))
        assert agent.inspect_investigation()["briefs"]["total"] == 2
        cited = {"evidence_record_ids": [desk.store.last(Evidence).id]}
        with pytest.raises(UserError, match="it gives heterozygous"):
            agent.submit_brief(brief=brief_of({"statement": "1:1500:C:T is homozygous.", **cited}, change_summary="-"))
        right = {"statement": "1:1500:C:T is heterozygous, pathogenic and dominant.", **cited}
        assert agent.submit_brief(brief=brief_of(right, change_summary="-"))["investigation_response"]["version"] == 3


def test_a_fact_that_it_had_withdrawn_is_erased(stored):
    db, before = stored
    tired = next(each for each in before if each.get("label") == "Tiredness")
    marks = {"supersedes_observation_revision_id": tired["id"], "first_revision_id": tired["id"], "withdrawn": True}
    withdrawal = tired | marks | {"id": "observation-000000000000", "session_id": None}
    with db:
        db.execute("INSERT INTO records (id, body) VALUES (?, ?)", (withdrawal["id"], json.dumps(withdrawal)))
    with closing(Desk()) as desk, browser(desk) as patient:
        patient.post("/sign-in", data={"passphrase": PASSPHRASE})
        exported = patient.get("/data/export")
        assert len(exported.json()["records"]) == len(before)  # with the withdrawal, and without the passphrase
        assert not re.search("(?i)tired|fatigue", exported.text) and "weak at school" in exported.text
        assert "1:1500:C:T" in patient.get(f"/briefs/{desk.store.last(Brief).id}").text
