"""Run a job.py up to the point where it would start NVFlare, and keep the job that it built."""

import inspect
import json
import os
import pydoc
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

from nvflare import FedJob
from nvflare.job_config.fed_job_config import FedJobConfig
from nvflare.recipe import PocEnv, ProdEnv

from biobank_agent.autofl.harness.steps import finish, last_reports


def export(job: str, arguments: list[str], target: str) -> NoReturn:
    def instead_of_simulating(
        config: Any, workspace: str, clients: str = "", threads: int | None = None, gpu: str | None = None, **_: Any
    ) -> NoReturn:
        config.generate_job_config(target)
        _spell_out_rounds(Path(target))
        names = [name.strip() for name in (clients or "").split(",") if name.strip()]
        finish(folder=str(Path(target, config.job_name)), clients=names, threads=threads, gpu=gpu)

    def instead_of_deploying(environment: Any, built: Any) -> NoReturn:
        count = getattr(environment, "num_clients", None) or built.job.min_clients
        built._set_all_apps()
        if "@ALL" in built.clients:
            built.simulator_run("", n_clients=count)
        built.simulator_run("")
        raise AssertionError

    exported: list[Any] = []
    FedJobConfig.simulator_run = instead_of_simulating
    PocEnv.deploy = ProdEnv.deploy = instead_of_deploying
    FedJob.export_job = lambda built, job_root: exported.append(built)  # its own folder may be shared with other runs
    try:
        _run(job, arguments)
    except SystemExit as leaving:
        if leaving.code:
            raise
    if exported:
        instead_of_deploying(None, exported[-1])
    finish(error="It ended without running or exporting an NVFlare job.")


def run_plainly(job: str, arguments: list[str], workspace: str) -> NoReturn:
    """`python job.py` in a new interpreter, with nothing of NVFlare changed."""
    environment = os.environ | {"NVFLARE_SIMULATOR_WORKSPACE_ROOT": workspace}
    code = subprocess.call([sys.executable, Path(job).name, *arguments], cwd=Path(job).parent, env=environment)
    if code:
        finish(error=f"It exited with code {code}.")
    finish(**last_reports(Path(workspace)))


def _spell_out_rounds(exported: Path) -> None:
    """An export leaves out whatever is at its default."""
    for path in exported.rglob("config_fed_server.json"):
        config = json.loads(path.read_text())
        for workflow in config["workflows"]:
            for owner in getattr(pydoc.locate(workflow["path"]), "__mro__", ()):
                rounds = inspect.signature(owner.__init__).parameters.get("num_rounds")
                if rounds and isinstance(rounds.default, int):
                    workflow.setdefault("args", {}).setdefault("num_rounds", rounds.default)
        path.write_text(json.dumps(config))


def _run(job: str, arguments: list[str]) -> None:
    os.chdir(Path(job).parent)
    sys.path.insert(0, str(Path(job).parent))
    sys.argv = [job, *arguments]
    runpy.run_path(job, run_name="__main__")
