"""A study as an NVFlare recipe."""

from collections.abc import Callable
from pathlib import Path

from nvflare.job_config.api import FedJob
from nvflare.recipe import SimEnv
from nvflare.recipe.spec import ExecEnv, Recipe

from biobank_agent.core.errors import UserError
from biobank_agent.flare.controller import BiobankAnalysisController
from biobank_agent.flare.definition import JOB_NAME
from biobank_agent.flare.executor import BiobankAnalysisExecutor
from biobank_agent.flare.local import client_names, prepare_simulator
from biobank_agent.flare.wire import CONTROLLER, EXECUTOR, TASKS


class BiobankRecipe(Recipe):  # type: ignore[misc]
    def __init__(self, folders: dict[str, Path], run_folder: Path, open_run: Callable[[], object]) -> None:
        self._folders, self._open_run = folders, open_run
        job = FedJob(name=JOB_NAME, min_clients=len(folders))
        job.set_app_packages(["biobank_agent"])  # installed, so never copied into the job
        job.to_server(BiobankAnalysisController(str(run_folder.resolve()), client_names(folders)))
        job.to_clients(BiobankAnalysisExecutor(), tasks=TASKS)
        super().__init__(job)

    def process_env(self, env: ExecEnv) -> None:
        if not isinstance(env, SimEnv):
            raise UserError("This recipe is for SimEnv. On a federation, use FederationEngine or --admin-kit.")
        clients = list(client_names(self._folders).values())
        if sorted(env.clients or []) != sorted(clients) or env.num_threads != len(clients):
            raise UserError(f"Give SimEnv clients={clients}, and leave num_threads out: every site must stay running.")
        if " " in str(workspace := Path(env.workspace_root, JOB_NAME).resolve()):
            raise UserError(f"SimEnv cannot work in {workspace}, which has a space. run_biobank_simulation can.")
        self._open_run()
        prepare_simulator(workspace, self._folders, [CONTROLLER, EXECUTOR])
