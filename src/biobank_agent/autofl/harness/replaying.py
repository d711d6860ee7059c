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


class _Examiner(InProcessClientAPI):  # type: ignore[misc]
    def send(self, model: Any, clear_cache: bool = True) -> NoReturn:
        finish(metrics=numbers(model.metrics), weights=numbers(model.meta).get("NUM_STEPS_CURRENT_ROUND", 1))


def replay(
    site: str, task: str, folder: str, custom: str, command: list[str], formats: list[str], model_file: str, rounds: int
) -> NoReturn:
    server_format, script_format = formats
    exchange = {"exchange_format": script_format, "server_expected_format": server_format, "transfer_type": "FULL"}
    exchange |= {"train_task_name": "train", "eval_task_name": "validate", "submit_model_task_name": "submit_model"}
    meta = {"site_name": site, "job_id": "simulate_job", "TASK_NAME": task}
    api = _Examiner(meta | {"TASK_EXCHANGE": exchange | {"train_with_eval": True}})
    api.init()
    params = convert_params(_load(Path(model_file), server_format), server_format, script_format, {})
    api.fl_model = FLModel(ParamsType.FULL, params, current_round=max(rounds - 1, 0), total_rounds=rounds, meta=meta)
    DataBus().put_data(CLIENT_API_KEY, api)
    Path(folder).mkdir(parents=True)
    os.chdir(folder)
    sys.argv = [str(Path(custom, command[0])), *command[1:]]
    sys.path[:0] = [custom, str(Path(sys.argv[0]).parent)]
    runpy.run_path(sys.argv[0], run_name="__main__")
    finish(error="The script ended without sending a result.")


def _load(path: Path, server_format: str) -> Any:
    if path.suffix == ".npy":
        return {"numpy_key": np.load(path)}
    if path.suffix == ".pt":
        weights = __import__("torch").load(path, map_location="cpu", weights_only=True)["model"]
        return convert_params(dict(weights), "pytorch", server_format, {})
    return pickle.loads(path.read_bytes())
