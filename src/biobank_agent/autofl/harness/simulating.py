"""NVFlare's simulator, with forked workers, short polls, and a note of the final model and of what sites reported."""

import copy
import os
import pickle
import sys
import time
from collections import defaultdict
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from nvflare.apis.fl_constant import FLContextKey, ReturnCode
from nvflare.app_common.abstract.model_persistor import ModelPersistor
from nvflare.app_common.app_constant import AppConstants
from nvflare.app_common.executors.task_script_runner import TaskScriptRunner
from nvflare.app_common.utils.fl_model_utils import FLModelUtils
from nvflare.app_common.workflows.fedavg import FedAvg
from nvflare.private.fed.app.simulator import simulator_runner, simulator_worker
from nvflare.private.fed.client.client_runner import ClientRunner
from nvflare.private.fed.server.server_runner import ServerRunner
from nvflare.recipe import SimEnv

from biobank_agent.autofl.harness.pace import is_hopeless
from biobank_agent.autofl.harness.steps import after, fail_with, finish, numbers
from biobank_agent.autofl.harness.watching import watch
from biobank_agent.flare.forking import fork_workers

# These sleep between looks at a condition, and measure their time limits by the clock.
_POLLERS = (
    "nvflare.private.fed.app.simulator.",
    "nvflare.app_common.executors.client_api.in_process_backend",
    "nvflare.client.in_process.api",
    "nvflare.app_common.workflows.",
    "nvflare.apis.impl.wf_comm_server",
    "nvflare.private.fed.client.client_runner",
)


def simulate(
    folder: str,
    source: str,
    workspace: str,
    clients: list[str],
    threads: int | None,
    gpu: str | None,
    keep: dict[str, str],
    orders: dict[str, Any],
    pace: dict[str, Any] | None,
) -> NoReturn:
    """`keep` names files for the `final` model, the last `task` and, if wanted, the model that was `sent` with it."""
    os.environ.setdefault("NVFLARE_STREAMING_CHUNK_SIZE", str(2**17))  # a buffer of this size is filled per message
    _import_last_from(source)
    _shorten_polls()
    _fail_with(TaskScriptRunner, "run")
    _watch_sites(orders)
    fork_workers()
    _Server(clients, keep, pace).observe()
    _fail_with(simulator_runner.SimulatorRunner, "start_server_app")
    SimEnv._ensure_default_component_policy(workspace)
    runner = simulator_runner.SimulatorRunner(
        folder, workspace, ",".join(clients), None, threads, gpu, "concise", max(100, len(clients))
    )
    runner.simulator_run_main()
    finish(error="NVFlare's simulator could not run the job.")


def _import_last_from(source: str) -> None:
    """Not by sys.path, to which NVFlare appends each party's own folder only later."""

    def find_spec(name: str, package_path: Any = None, target: Any = None) -> Any:
        return None if package_path else PathFinder.find_spec(name, [source])

    sys.meta_path.append(SimpleNamespace(find_spec=find_spec))


def _shorten_polls() -> None:
    sleep, started = time.sleep, time.monotonic()

    def brief(seconds: float) -> None:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller == "nvflare.fuel.f3.cellnet.connector_manager":
            seconds = min(seconds, 0.05)  # a pause for a listener to come up; whoever is too early tries again
        elif caller.startswith(_POLLERS):
            # In step with the run's age, so that a long job spends next to nothing on polling.
            seconds = min(seconds, 0.01 + (time.monotonic() - started) / 200)
        sleep(seconds)

    time.sleep = brief  # type: ignore[assignment]


def _watch_sites(orders: dict[str, Any]) -> None:
    run, process_task = simulator_worker.ClientTaskWorker.run, ClientRunner._process_task

    def watched_run(worker: Any, options: Any, connection: Any) -> None:
        notes = watch(options.client, orders)

        def noted_task(runner: Any, task: Any, fl_ctx: Any) -> Any:
            this, total = (task.data.get_header(it) for it in (AppConstants.CURRENT_ROUND, AppConstants.NUM_ROUNDS))
            reply = process_task(runner, task, fl_ctx)
            if model := _as_model(reply):
                notes.end_round(task.name, model.metrics, is_last=None in (this, total) or this + 1 >= total)
            return reply

        ClientRunner._process_task = noted_task
        run(worker, options, connection)

    simulator_worker.ClientTaskWorker.run = watched_run


def _as_model(shareable: Any) -> Any:
    with suppress(ValueError, TypeError):
        return FLModelUtils.from_shareable(shareable)
    return None


class _Server:
    def __init__(self, clients: list[str], keep: dict[str, str], pace: dict[str, Any] | None) -> None:
        self._clients, self._keep, self._pace = clients, keep, pace
        self._kept: dict[str, Any] = {}
        self._rounds: defaultdict[str, list[dict[str, float]]] = defaultdict(list)
        self._reported: dict[str, dict[str, float]] = {}
        self._weights: dict[str, float] = {}

    def observe(self) -> None:
        process_submission, get_task = ServerRunner.process_submission, ServerRunner._try_to_get_task
        do_one_task = simulator_runner.SimulatorClientRunner.do_one_task

        def assigned(*arguments: Any, **options: Any) -> Any:
            task_name, _, task = assignment = get_task(*arguments, **options)
            if task_name == "train" and (model := _as_model(task)):
                self._note_task(model)
            return assignment

        def submitted(runner: Any, client: Any, task_name: str, task_id: str, result: Any, fl_ctx: Any) -> Any:
            self._note_result(client.name, task_name, result)  # before the job's filters and aggregator can touch it
            return process_submission(runner, client, task_name, task_id, result, fl_ctx)

        def served(runner: Any, client: Any, *arguments: Any, **options: Any) -> Any:
            outcome = do_one_task(runner, client, *arguments, **options)
            if outcome[0]:  # the others would wait for this site for ever
                finish(error=f"{client.client_name} stopped before the job had ended.", died=True)
            return outcome

        ServerRunner._try_to_get_task, ServerRunner.process_submission = assigned, submitted
        simulator_runner.SimulatorClientRunner.do_one_task = served
        after(ServerRunner, "_execute_run", self._end)
        after(ModelPersistor, "save", lambda _, learnable, fl_ctx: self._kept.update(final=learnable["weights"]))
        after(FedAvg, "save_model", lambda _, model: self._kept.update(final=model.params))

    def _note_task(self, model: Any) -> None:
        self._kept["task"] = {
            "meta": model.meta,
            "current_round": model.current_round,
            "total_rounds": model.total_rounds,
        }
        if "sent" in self._keep:
            self._kept["sent"] = copy.deepcopy(model.params)  # the server may update it in place

    def _note_result(self, site: str, task_name: str, result: Any) -> None:
        if (code := result.get_return_code(ReturnCode.OK)) != ReturnCode.OK:
            finish(error=f"{site} answered the task '{task_name}' with {code}.")
        model = _as_model(result)
        metrics = numbers(model.metrics) if model else {}
        if metrics and (task_name == "train" or not self._rounds[site]):
            self._reported[site] = metrics
            self._weights[site] = numbers(model.meta).get("NUM_STEPS_CURRENT_ROUND", 1)
        if task_name == "train":
            self._rounds[site].append(metrics)
            if self._pace and is_hopeless(self._curves().get(self._pace["metric"], []), self._pace):
                self._finish(hopeless=True)

    def _curves(self) -> dict[str, list[float]]:
        """Each metric's mean over the sites, for the rounds that all of them have finished."""
        curves = defaultdict(list)
        for reports in zip(*(self._rounds[site] for site in self._clients), strict=False):
            for metric in set.intersection(*map(set, reports)):
                curves[metric].append(sum(report[metric] for report in reports) / len(reports))
        return curves

    def _end(self, runner: Any) -> NoReturn:
        # Only an abort has made the status "done" by now. Its signal says less: XGBoost gives it when all is well.
        with runner.engine.new_context() as context:
            if context.get_prop(FLContextKey.FATAL_SYSTEM_ERROR) or runner.status == "done":
                finish(error="The server's workflow failed.", died=True)
        for name in self._keep.keys() & self._kept.keys():
            with suppress(pickle.PicklingError, TypeError):  # encrypted weights, which no replay could use either
                Path(self._keep[name]).write_bytes(pickle.dumps(self._kept[name]))
        self._finish()

    def _finish(self, hopeless: bool = False) -> NoReturn:
        rounds = max(map(len, self._rounds.values()), default=0)
        finish(metrics=self._reported, weights=self._weights, rounds=rounds, curves=self._curves(), hopeless=hopeless)


def _fail_with(owner: Any, name: str) -> None:
    """The method runs in a thread of its own, where NVFlare would only log what it raises."""
    original = getattr(owner, name)

    def run_or_fail(*arguments: Any, **options: Any) -> None:
        try:
            original(*arguments, **options)
        except Exception as error:
            fail_with(error)

    setattr(owner, name, run_or_fail)
