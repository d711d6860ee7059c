"""Hand a finished model to a site's script through NVFlare's Client API, and note the metrics that it sends back."""

import os
import pickle
import runpy
import sys
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from nvflare.app_common.abstract.fl_model import FLModel, ParamsType
from nvflare.client.api_spec import CLIENT_API_KEY
from nvflare.client.converter_utils import convert_params
from nvflare.client.in_process.api import InProcessClientAPI
from nvflare.fuel.data_event.data_bus import DataBus

from biobank_agent.autofl.harness.steps import finish, numbers
from biobank_agent.autofl.harness.watching import watch


def replay(
    site: str,
    task: str,
    folder: str,
    custom: str,
    source: str,
    command: list[str],
    formats: list[str],
    model_file: str,
    task_file: str,
    orders: dict[str, Any],
) -> NoReturn:
    """`task_file` holds what came with the model in the last round, such as SCAFFOLD's controls."""
    notes = watch(site, orders, scoring=True)

    class Examiner(InProcessClientAPI):  # type: ignore[misc]
        def send(self, model: Any, clear_cache: bool = True) -> NoReturn:
            notes.end_round(task, model.metrics)
            finish(metrics=numbers(model.metrics), weights=numbers(model.meta).get("NUM_STEPS_CURRENT_ROUND", 1))

    server_format, script_format = formats
    exchange = {"exchange_format": script_format, "server_expected_format": server_format, "transfer_type": "FULL"}
    exchange |= {"train_task_name": "train", "eval_task_name": "validate", "submit_model_task_name": "submit_model"}
    meta = {"site_name": site, "job_id": "simulate_job", "TASK_NAME": task}
    api = Examiner(meta | {"TASK_EXCHANGE": exchange | {"train_with_eval": True}})
    api.init()
    params = convert_params(_load(Path(model_file), server_format), server_format, script_format, {})
    last_task = pickle.loads(Path(task_file).read_bytes())
    api.fl_model = FLModel(ParamsType.FULL, params, **last_task | {"meta": last_task["meta"] | meta})
    DataBus().put_data(CLIENT_API_KEY, api)
    Path(folder).mkdir(parents=True)
    os.chdir(folder)
    sys.argv = [str(Path(custom, command[0])), *command[1:]]
    sys.path[:0] = [custom, str(Path(sys.argv[0]).parent), source]
    runpy.run_path(sys.argv[0], run_name="__main__")
    finish(error="The script ended without sending a result.")


def _load(path: Path, server_format: str) -> Any:
    if path.suffix == ".npy":
        return {"numpy_key": np.load(path)}
    if path.suffix == ".pt":
        # NVFlare puts arrays beside the weights. The job has just written the file, with this process's rights.
        weights = __import__("torch").load(path, map_location="cpu", weights_only=False)["model"]
        return convert_params(dict(weights), "pytorch", server_format, {})
    return pickle.loads(path.read_bytes())
