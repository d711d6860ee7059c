"""Any change of meaning in an approved contract, a result or the log is caught."""

import copy
import json
import random

import pytest
from every_method import EXAMPLE, every_method_contract

from biobank_agent.core.errors import UserError
from biobank_agent.core.seals import write_manifest
from biobank_agent.study import api


def edits(value, path=()):
    """Each leaf's place with another value for it, and each key or entry with None, for its removal."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key), None
            yield from edits(value[key], (*path, key))
    else:
        yield path, (not value) if isinstance(value, bool) else value + (1 if isinstance(value, int | float) else "x")


def test_no_edit_of_an_approved_contract_runs():
    contract = every_method_contract()
    contract["adapters"].pop("site_b")
    approved = api.approve(contract, by="tester").as_document()
    original = api.load(approved)
    original.check_approved()
    for path, value in edits({key: part for key, part in approved.items() if key != "order"}):
        place = edited = copy.deepcopy(approved)
        for key in path[:-1]:
            place = place[key]
        if value is None:
            del place[path[-1]]
        else:
            place[path[-1]] = value
        try:
            api.load(edited).check_approved()
        except UserError:
            continue
        # Leaving out what is the default anyway changes no meaning.
        assert (value, api.load(edited).stamped()) == (None, original), path


def test_spelling_is_not_meaning():
    approved = api.approve(EXAMPLE, by="tester").as_document()
    respelled = json.loads(json.dumps(approved, sort_keys=True))
    respelled["adapters"]["site_b"]["follow_up"]["multiplier"] = 12
    assert api.load(respelled).check_approved().by == "tester"
    assert list(api.load(respelled).analyses) == list(approved["analyses"])
    approved["order"]["cohorts"].reverse()
    with pytest.raises(UserError, match="since been changed"):
        api.load(approved).check_approved()


def test_commands_refuse_what_is_not_approved(cli, demo_root, tmp_path):
    approved = api.approve(EXAMPLE, by="tester").as_document()
    documents = {
        "only proposed": json.loads(EXAMPLE.read_text()),
        "rejected": approved | {"status": "rejected"},
        "since been changed": approved | {"question": "Another"},
        "expired": api.approve(EXAMPLE, by="tester", days=0).as_document(),
    }
    for reason, document in documents.items():
        (path := tmp_path / "contract.json").write_text(json.dumps(document))
        done = cli("run", "--contract", path, "--sites-root", demo_root, "--output", tmp_path / "run", code=1)
        assert reason in done.stderr
        assert not (tmp_path / "run").exists()


def test_verify_notices_any_changed_removed_or_added_file(cli, demo_root, tmp_path):
    approved, run, draw = api.approve(EXAMPLE, by="tester"), tmp_path / "run", random.Random(0)
    api.run(approved, demo_root, run)
    assert cli("verify", run, "--json").json["ok"]
    with pytest.raises(UserError, match="will not be overwritten"):
        api.run(approved, demo_root, run)
    sealed = [run / name for name in json.loads((run / "manifest.json").read_text())["files"]]
    assert {"results.json", "audit.jsonl", "contract.json", "report.html"} < {path.name for path in sealed}
    for path in [*sealed, run / "manifest.json"]:
        whole = path.read_bytes()
        at = draw.choice([at for at, byte in enumerate(whole) if chr(byte).isalnum()])
        for damaged in (
            whole[:at] + (b"7" if whole[at] != ord("7") else b"8") + whole[at + 1 :],
            whole[: whole.rfind(b"\n", 0, -2)],
        ):
            path.write_bytes(damaged)
            with pytest.raises(UserError):
                api.verify(run)
        path.write_bytes(whole)
    (run / "tables" / "extra.csv").write_text("n\n1\n")
    assert "added afterwards" in cli("verify", run, code=1).stderr


def test_a_researcher_who_changes_a_number_and_seals_the_run_again_is_found_out(demo_root, tmp_path):
    api.run(api.approve(EXAMPLE, by="tester"), demo_root, run := tmp_path / "run")
    assert set(api.verify(run).site_keys) == {"site_a", "site_b", "site_c"}
    results, manifest = (json.loads((run / name).read_text()) for name in ("results.json", "manifest.json"))
    next(iter(results["cohorts"].values()))["n"] += 1
    (run / "results.json").write_text(json.dumps(results))
    files = {name: run / name for name in manifest["files"]}
    write_manifest(run / "manifest.json", manifest["kind"], files, manifest["facts"])
    with pytest.raises(UserError, match="site_a"):
        api.verify(run)
