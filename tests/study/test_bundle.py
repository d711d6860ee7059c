import json
import shutil
import subprocess
from zipfile import ZipFile

import pytest
from studies import Sites, analysis, people

from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.coordinator import bundle
from biobank_agent.study.coordinator.machine import Coordinator
from biobank_agent.study.coordinator.run_folder import RunFolder


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Two studies side by side. The second has a job, as a study on NVFlare does."""
    root = tmp_path_factory.mktemp("bundles")
    sites = Sites(root / "sites", people().assign(unused_column=1.5))
    catalog = {"columns": {"unused_column": {"description": "A line from the catalog"}}}
    (root / "sites/s0/catalog.json").write_text(json.dumps(catalog))
    for name, field in ("first", "years"), ("second", "marker"):
        contract = sites.contract(analysis("federated_histogram", field=field), question=f"The {name} question")
        run = RunFolder.create(root / name)
        run.submit_proposal(api.approve(contract, by=f"{name} researcher"))
        if name == "second":
            (run.server / "job/app").mkdir(parents=True)
            (run.server / "job/app/meta.json").write_text("{}")
            (run.server / "job/linked.csv").symlink_to(root / "sites/s0/data.csv")
        api.require_completed(Coordinator(run, api.connect(sites.root)).drive())
    return root, sites.table


@pytest.fixture
def run(made, tmp_path):
    return shutil.copytree(made[0] / "second", tmp_path / "run", symlinks=True)


def contents(run):
    with ZipFile(run / bundle.ARCHIVE) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezip(run, files):
    with ZipFile(run / bundle.ARCHIVE, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def test_the_folder_and_the_zip_hold_the_whole_implementation(run, program):
    files, folder = contents(run), run / bundle.FOLDER
    assert files == {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
    for name in ("contract.json", "results.json", "report.md", "figures/it.svg", "tables/it.csv", "audit.jsonl"):
        assert files[name] == (run / name).read_bytes()
    assert {"feasibility.json", "job/app/meta.json", "code/biobank_agent/study/methods/histogram.py"} <= set(files)
    assert json.loads(files["decision.json"])["by"] == "second researcher"
    assert json.loads(files["tool_registry.json"])["tools"]["cox"]["version"] >= 1
    for site in ("s0", "s1", "s2"):
        record = json.loads(files[f"adapters/{site}.json"])
        assert record["proposed_adapter"]["marker"]["column"] == record["authorised_mapping"]["marker"]["column"]
    checked = subprocess.run([program("sha256sum"), "-c", "SHA256SUMS"], cwd=folder, capture_output=True, check=True)
    assert checked.stdout.count(b": OK") == len(files) - 2


def test_each_file_named_as_analysis_code_exists():
    assert [pattern for pattern in bundle._ANALYSIS_CODE if not any(bundle._PACKAGE.glob(pattern))] == []


def test_it_holds_no_row_identifier_catalog_or_other_session(made, run):
    table, files = made[1], contents(run)
    everything = b"\n".join(files.values()).decode()
    other = RunFolder(made[0] / "first").contract()
    for private in (
        "P-000",
        "unused_column",
        "A line from the catalog",
        other.question,
        other.digest,
        other.approval.by,
    ):
        assert private not in everything
    assert not any(f"{row.years},{row.marker}" in everything for row in table.itertuples())
    assert not [name for name in files if name.endswith(("data.csv", "linked.csv", "catalog.json"))]


def test_verify_accepts_the_run_the_folder_and_the_zip(run, cli, tmp_path):
    moved = (run / bundle.ARCHIVE).rename(tmp_path / "downloaded.zip")
    assert cli("verify", moved, "--json").json["approved_by"] == "second researcher"
    assert api.verify(run / bundle.FOLDER).contract_digest == api.verify(run).contract_digest
    assert api.verify(shutil.make_archive(tmp_path / "again", "zip", run / "server", "benchmark_bundle")).ok


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda files: files.update({"adapters/s0.json": b"{}"}), r"zip/adapters/s0.json was changed"),
        (lambda files: files.update({"code/extra.py": b""}), "added afterwards"),
        (lambda files: files.pop("feasibility.json"), "missing"),
        (lambda files: files.pop("manifest.json"), "no bundle"),
    ],
)
def test_verify_names_a_change_in_the_zip(run, change, said):
    change(files := contents(run))
    rezip(run, files)
    with pytest.raises(UserError, match=said):
        api.verify(run)


def test_verify_refuses_a_swapped_damaged_or_oversized_bundle(made, run, monkeypatch):
    archive = run / bundle.ARCHIVE
    shutil.copy(made[0] / "first" / bundle.ARCHIVE, archive)
    with pytest.raises(UserError, match="another study"):
        api.verify(run)
    monkeypatch.setattr(bundle, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to more"):
        api.verify(archive)
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(UserError, match="damaged"):
        api.verify(archive)


def test_a_study_that_fails_at_its_last_step_leaves_no_bundle(made, tmp_path, monkeypatch):
    def full_disk(*_):
        raise UserError("The disk is full.")

    monkeypatch.setattr("biobank_agent.study.coordinator.outputs.write_manifest", full_disk)
    with pytest.raises(UserError, match="disk is full"):
        api.run(RunFolder(made[0] / "first").contract(), made[0] / "sites", tmp_path / "run")
    assert not list(tmp_path.glob("run/server/*bundle*"))
