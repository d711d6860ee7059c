import json
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
from desks import WEAKNESS, approve
from stdio_desk import Refused, connected

from biobank_agent.core.errors import UserError
from biobank_agent.desk.capabilities.catalog import CAPABILITIES
from biobank_agent.desk.records import Observation
from biobank_agent.desk.server import DeskServer
from biobank_agent.desk.store import Store
from biobank_agent.desk.tools import TOOLS

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "biobank_agent", "desk", "mcp"]
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "Test host", "version": "1"}}


def test_tools_are_typed_and_errors_say_what_to_call(desk):
    with connected(DeskServer(desk)) as agent:
        listed = agent.run(agent.client.list_tools).tools
        for tool in listed:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert re.fullmatch(r"[a-z_]{1,40}", tool.name)
            assert tool.input_schema["additionalProperties"] is False
        assert [tool.name for tool in listed] == list(TOOLS)
        with pytest.raises(Refused, match="at question: .*call genomilab_create_investigation again"):
            agent.send("genomilab_create_investigation", {"question": " "})
        with pytest.raises(Refused, match="over the limit"):
            agent.send("genomilab_create_investigation", {"question": "x" * 300_000})


def test_each_initialize_ends_the_session(desk):
    server = DeskServer(desk)
    with connected(server, mode="legacy") as agent:
        agent.begin()
        approve(desk)
        assert agent.inspect_investigation()["private_context_status"] == "approved_for_session"
    with connected(server, agent.id, mode="legacy") as agent:
        assert agent.inspect_investigation()["private_context_status"] == "not_authorized"


@pytest.mark.slow
def test_http_serves_public_tools_only(home):
    with subprocess.Popen([*COMMAND, "--http"], stderr=subprocess.PIPE, text=True) as process:
        try:
            with connected(re.search(r"http://\S+", process.stderr.readline())[0]) as agent:
                assert {tool.name[:6] for tool in agent.run(agent.client.list_tools).tools} == {"trials"}
                with pytest.raises(Refused):
                    agent.send("genomilab_open_workspace", {})
        finally:
            process.terminate()
    assert not (home / "desk").exists()


@pytest.mark.slow
def test_a_kill_loses_nothing_that_was_acknowledged(genome):
    acknowledged = []
    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:

        def ask(method, params):
            process.stdin.write(
                json.dumps({"jsonrpc": "2.0", "id": len(acknowledged), "method": method, "params": params}).encode()
                + b"\n"
            )
            return json.loads(process.stdout.readline())["result"]

        def call(tool, **arguments):
            return ask("tools/call", {"name": f"genomilab_{tool}", "arguments": arguments})["structuredContent"]

        ask("initialize", HELLO)
        investigation = call("create_investigation", question="Why?")["investigation_id"]
        with pytest.raises((ValueError, BrokenPipeError)):
            while True:
                batch = [WEAKNESS | {"value": f"{len(acknowledged)}.{n}"} for n in range(5)]
                acknowledged += call("record_patient_observations", investigation_id=investigation, observations=batch)[
                    "observation_revision_ids"
                ]
                if len(acknowledged) == 15:
                    threading.Timer(0.05, process.kill).start()
    with closing(Store()) as store, store.transaction():
        kept = [each.id for each in store.all(Observation)]
    assert kept[: len(acknowledged)] == acknowledged and len(kept) % 5 == 0 and len(kept) >= 15


def test_a_newer_or_damaged_store_is_refused(home):
    Store().close()
    with closing(sqlite3.connect(home / "desk/desk.sqlite")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(UserError, match="format version 3"):
        Store()
    (home / "desk/desk.sqlite").write_text("not a database" * 100)
    with pytest.raises(UserError, match="cannot be used.*backup"):
        Store()


@pytest.mark.slow
def test_the_demo_is_labelled_and_leaves_the_users_records_alone(cli, home, tmp_path):
    done = cli("desk", "demo", cwd=tmp_path)
    assert done.stdout.startswith("SCRIPTED DEMO") and "Brief, version 2" in done.stdout
    assert "Scripted demo, not a model" in (tmp_path / "demo-brief.html").read_text()
    assert list(home.iterdir()) == []


@pytest.mark.slow
def test_reset_needs_the_word(cli, desk, approved):
    cli("desk", "reset", code=1)
    assert approved.inspect_investigation()["question"]
    cli("desk", "reset", input="DELETE\n")
    opened = approved.send("genomilab_open_workspace", {})
    assert opened["onboarding_needed"] and opened["genomes"] == []


def test_the_skill_and_the_manual_name_only_what_exists_and_the_manual_all_of_it():
    def named(path):
        return set(
            re.findall(r"`((?:genomi(?:lab)?[._]|investigation\.|public\.)[a-z_.]+)`", (ROOT / path).read_text())
        )

    assert named("skills/genome-desk/SKILL.md") <= named("docs/desk.md") == {*TOOLS, *CAPABILITIES}
