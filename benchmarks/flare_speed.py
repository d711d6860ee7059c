"""Counts, means, SDs and histograms of 3 sites x 1M rows x 10 columns, beside NVFlare's own federated statistics.

Each is a whole command, from an empty ledger; ours also writes its report and figures. Memory is the peak, summed
over the command's processes, of PSS (shared pages counted once) and of RSS. Then, on a running mTLS federation:
the time from a decision to the report, and the whole of `run --admin-kit`, which includes starting a job.
Usage: flare_speed.py [ROWS] [engines|federation]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from biobank_agent.flare import parties
from biobank_agent.flare.engine import FederationEngine
from biobank_agent.flare.provisioning import provision
from biobank_agent.study import api
from biobank_agent.study.coordinator.run_folder import Decision, State
from biobank_agent.study.demo import write_demo_sites

SITES, COLUMNS = ["site_a", "site_b", "site_c"], [f"x{number}" for number in range(10)]
COMMAND = [sys.executable, "-m", "biobank_agent"]
EXAMPLE = json.loads((Path(__file__).parents[1] / "examples" / "tnbc_contract.proposed.json").read_text())
DEAD = {"field": "vital_status", "op": "eq", "value": "dead"}
COX = {"tool": "cox", "cohorts": ["non-TNBC"], "time": "follow_up", "event": DEAD, "covariates": ["age", "menopause"]}


def write_sites(root: Path, rows: int) -> None:
    random = np.random.default_rng(1)
    for site in SITES:
        (root / site).mkdir(parents=True)
        table = pl.DataFrame({name: random.normal(50, 10, rows).round(3) for name in COLUMNS})
        table.write_csv(root / site / "data.csv")


def statistics_contract() -> dict:
    histogram = {"tool": "federated_histogram", "cohorts": ["all"], "edges": list(range(0, 101, 5))}
    return {
        "schema_version": 2,
        "question": "Describe ten columns",
        "fields": {name: {"type": "number"} for name in COLUMNS},
        "adapters": {site: {name: {"column": name} for name in COLUMNS} for site in SITES},
        "cohorts": {"all": {"all": []}},
        "analyses": {"means": {"tool": "numeric_sufficient_statistics", "cohorts": ["all"], "fields": COLUMNS}}
        | {name: histogram | {"field": name} for name in COLUMNS},
    }


def measure(command: list, home: Path) -> tuple[float, float, float]:
    began, peaks = time.perf_counter(), np.zeros(2)
    environment = os.environ | {"BIOBANK_AGENT_HOME": str(home)}
    process = psutil.Popen([*map(str, command)], env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            used = [each.memory_full_info() for each in [process, *process.children(recursive=True)]]
            peaks = np.maximum(peaks, np.sum([(each.pss, each.rss) for each in used], axis=0))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.2)
    return time.perf_counter() - began, *(peaks / 2**20)


def compare_engines(folder: Path) -> None:
    api.save(api.approve(statistics_contract(), by="benchmark"), contract := folder / "contract.json")
    run = [*COMMAND, "run", "--contract", contract, "--sites-root", folder / "large", "--output"]
    commands = {
        "NVFlare statistics": [sys.executable, Path(__file__).with_name("flare_peer.py"), folder / "large", folder],
        "embedded": [*run, folder / "embedded"],
        "simulator": [*run, folder / "simulator", "--engine", "nvflare"],
    }
    for name, command in commands.items():
        seconds, pss, rss = measure(command, folder / f"home of {name}")
        print(
            f"{name:<20}{seconds:6.1f} s{pss:7.0f} MB PSS{rss:7.0f} MB RSS   load {os.getloadavg()[0]:.1f}", flush=True
        )
    theirs = json.loads(next(folder.glob("statistics/server/**/statistics.json")).read_text())["x0"]
    for name in ("embedded", "simulator"):
        ours = json.loads((folder / name / "results.json").read_text())["analyses"]["means"]["rows"][0]
        assert ours["n"] == theirs["count"]["Global"]["all"], "the two disagree"
        assert abs(ours["sd"] - theirs["stddev"]["Global"]["all"]) < 1e-3, "the two disagree"


def approval_to_report(engine: FederationEngine, contract: dict, path: Path) -> float:
    run = engine.create(path)
    run.submit_proposal(api.load(contract))
    engine.start(run)
    while (status := run.status()).state is not State.WAITING_FOR_APPROVAL:
        assert not status.state.is_final, status.detail
        time.sleep(0.1)
    time.sleep(3)  # nobody reads a review faster
    began = time.perf_counter()
    run.submit_decision(Decision.approving(run.review(), "benchmark"))
    while not run.status().state.is_final:
        time.sleep(0.02)
    api.require_completed(run.status())
    return time.perf_counter() - began


def time_federation(folder: Path) -> None:
    write_demo_sites(folder / "demo")
    provision(folder / "federation", SITES, ["benchmark@example.org"])
    studies = [
        ("the statistics above", "large", statistics_contract()),
        ("example contract", "demo", EXAMPLE),
        ("example, and a Cox model", "demo", EXAMPLE | {"analyses": EXAMPLE["analyses"] | {"cox": COX}}),
    ]
    try:
        for name, root, contract in studies:
            kit = parties.up(folder / "federation", folder / root).admin_kit
            times = []
            for attempt in range(3):
                times.append(approval_to_report(FederationEngine(kit), contract, folder / f"{name} {attempt}"))
                time.sleep(1)
            api.save(api.approve(contract, by="benchmark"), file := folder / f"{name}.json")
            command = [*COMMAND, "run", "--contract", file, "--admin-kit", kit, "--output", folder / name]
            whole, _, _ = measure(command, folder / "home")
            api.verify(folder / name)
            shown = ", ".join(f"{seconds:.1f}" for seconds in times)
            print(f"{name:<26}approval to report {shown} s; `run` {whole:.1f} s   load {os.getloadavg()[0]:.1f}")
    finally:
        parties.down(folder / "federation")


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BIOBANK_AGENT_HOME"] = f"{scratch}/home"
        write_sites(Path(scratch, "large"), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
        if sys.argv[2:] != ["federation"]:
            compare_engines(Path(scratch))
        if sys.argv[2:] != ["engines"]:
            time_federation(Path(scratch))
