"""The real Codex CLI as the MCP host. A script stands in for its model, behind a provider on loopback."""

import json
import os
import subprocess
import sys
from contextlib import closing

import httpx
import pytest
from desks import BOARD, PASSPHRASE, WEAKNESS, brief_of, onboard
from mock_provider import ToolCall, mock_provider

from biobank_agent.desk.store import Store
from biobank_agent.desk.tools import TOOLS

pytestmark = pytest.mark.slow
# Without these, Codex has a shell, or looks for updates and plugins.
OFF = "shell_tool shell_snapshot plugins remote_plugin apps daemon_auto_start daemon_updates".split()
SETTINGS = ["analytics.enabled=false", "feedback.enabled=false", "check_for_update_on_startup=false"]
# Otherwise Codex starts its first turn without a server that is slow to start.
SETTINGS += ["mcp_servers.desk.required=true", "mcp_servers.desk.startup_timeout_sec=120"]


def as_patient(link):
    client = httpx.Client(trust_env=False, follow_redirects=True, timeout=60, headers={"Accept": "text/html"})
    client.get(link)
    client.post(httpx.URL(link).join("/sign-in"), data={"passphrase": PASSPHRASE})
    return closing(client)


def one_round(about, focus, *requests):
    done = yield (
        "genomilab_submit_plan",
        about
        | {
            "focus_question": focus,
            "specialist_assignments": [{"specialist_id": each["specialist_id"], "task": focus} for each in BOARD],
            "requests": [
                {"id": f"r{at}", "capability": name, "parameters": given} for at, (name, given) in enumerate(requests)
            ],
            "execute": True,
        },
    )
    records = [each.get("evidence") or each.get("hypothesis") or each["gap"] for each in done["results"]]
    key = "hypothesis_ids" if records[0]["id"].startswith("hypothesis") else "evidence_record_ids"
    findings = [{"statement": records[0]["statement"], key: [records[0]["id"]]}]
    reports = [{"specialist_id": each["specialist_id"], "findings": findings} for each in BOARD]
    yield "genomilab_record_specialist_report", about | {"round_id": done["round_id"], "reports": reports}
    return records


def investigation(pages):
    """The skill's usual course. It yields each call, and is sent the reply as the model gets it."""
    yield "genomilab_open_workspace", {}
    terms = yield "genomi_find_phenotype_terms", {"phrases": ["weak muscles"]}
    facts = [WEAKNESS | {"hpo_id": terms["terms"][0]["term"]["id"]}]
    opened = yield "genomilab_create_investigation", {"question": "Why?", "observations": facts, "specialists": BOARD}
    about, ids = {"investigation_id": opened["investigation_id"]}, opened["observation_revision_ids"]
    link = httpx.URL((yield "genomilab_prepare_authorization", about)["portal_url"])
    with as_patient(link) as patient:
        pages.append(patient.get(link).text)
        patient.post(link, data={"decision": "approve", "share": ids, "passphrase": PASSPHRASE})
    offered = (yield "genomilab_inspect_investigation", about)["capability_catalog"]["available"]
    ranking, _ = yield from one_round(
        about, "Which genes fit?", ("genomi.phenotype.rank_genes", {}), ("genomi.clinvar.screen", {})
    )
    genes = {"genes": [ranking["items"][0]["name"]]}
    lineage = {
        "candidate_set_lineage": {"specialist_id": BOARD[1]["specialist_id"], "evidence_record_ids": [ranking["id"]]}
    }
    in_genes = "genomi.variant.find_gene_variants"
    variants, _ = yield from one_round(
        about,
        "What does the leader hold?",
        (in_genes, offered[in_genes]["parameters"] | genes | lineage),
        ("investigation.disease_relations", genes),
    )
    claim = {"statement": f"{variants['items'][0]['name']} is heterozygous.", "evidence_record_ids": [variants["id"]]}
    hypothesis, gap = yield from one_round(
        about,
        "What could explain it?",
        ("investigation.register_hypothesis", claim),
        ("investigation.register_gap", {"statement": "No examination is on record.", "profile_revision_ids": ids}),
    )
    assert "brief_schema" in (yield "genomilab_inspect_investigation", about)["brief_authoring"]
    brief = brief_of(
        claim, clinical_stage="needs_clinical_confirmation", hypothesis_ids=[hypothesis["id"]], gap_ids=[gap["id"]]
    )
    link = (yield "genomilab_submit_brief", about | {"brief": brief})["portal_url"]
    with as_patient(link) as patient:
        pages.append(patient.get(link).text)


def test_codex_takes_a_question_to_a_brief_in_13_calls(genome, program, monkeypatch, tmp_path):
    codex, pages, calls, faults = program("codex"), [], [], []
    with closing(Store()) as store:
        onboard(store)
    script = investigation(pages)

    def model(prompt):
        output = seen.requests[-1]["input"][-1].get("output")
        try:
            name, arguments = script.send(json.loads(output[output.index("{") :]) if calls else None)
        except StopIteration:
            return "The brief is ready."
        except Exception as error:
            faults.append((error, output))
            return "It failed."
        calls.append(name)
        return ToolCall("mcp__desk", name, arguments)

    with mock_provider(model, monkeypatch, tmp_path / "codex") as seen:
        passed_on = [
            f"--env={name}={os.environ[name]}" for name in ("BIOBANK_AGENT_HOME", "PYTHONPATH") if name in os.environ
        ]
        server = [sys.executable, "-m", "biobank_agent", "desk", "mcp"]
        subprocess.run([codex, "mcp", "add", "desk", *passed_on, "--", *server], check=True, capture_output=True)
        options = [*(f"--disable={each}" for each in OFF), *(f"--config={each}" for each in SETTINGS)]
        command = [codex, "exec", "--skip-git-repo-check", "--ephemeral", "--model=mock", f"--cd={tmp_path}", *options]
        done = subprocess.run(command, input="Why are my muscles weak?", capture_output=True, text=True, timeout=300)
    assert faults == [] and done.stdout.strip() == "The brief is ready.", done.stderr
    (offered,) = [each["tools"] for each in seen.requests[0]["tools"] if each.get("name") == "mcp__desk"]
    assert {each["name"] for each in offered} == set(TOOLS)
    assert len(calls) == 13
    review, brief = pages
    assert "calls itself “codex" in review and "1:1500:C:T" in brief
    sent = json.dumps(seen.requests)
    assert PASSPHRASE not in sent and "2:1200" not in sent
