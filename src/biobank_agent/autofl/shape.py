"""A job's shape: what NVFlare's export of it shows of its script, arguments, budget, metric and model."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from biobank_agent.autofl.exported import Exported
from biobank_agent.autofl.reading import names
from biobank_agent.autofl.reading.job import Job
from biobank_agent.autofl.reading.settings import flags_in
from biobank_agent.autofl.reading.sources import Sources
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError

# NVFlare's own executors bring these libraries, where no file of the job imports them.
_BROUGHT = {"app_opt.xgboost": "xgboost", "app_opt.pt": "torch", "app_opt.sklearn": "sklearn.base"}


class Shape(Model):
    schema_version: Literal[1] = 1
    script: str | None = None
    """The Client API script, if the sites run one and it is in the job's folder."""
    script_arguments: list[str] = []
    site_modules: list[str] = []
    site_settings: dict[str, list[str]] = {}
    """What the sites' components and script are given, other than hyperparameters and the budget."""
    imports: list[str] = []
    """The dotted names that the sites' code imports."""
    budget: dict[str, Any] = {}
    models: dict[str, str] = {}
    key_metric: str | None = None
    key_metric_mode: str | None = None
    sites_restart: bool = False
    """With fewer threads than sites, the simulator starts each site's script anew in every round."""
    picks_gpus: bool = False

    def as_job(self, file: str) -> Job:
        facts = {"script", "script_arguments", "site_modules", "budget", "models", "key_metric", "key_metric_mode"}
        return Job(file, **self.model_dump(include=facts))


def shape_of(exported: Exported, staged: Path, job_file: str, scratch: Path) -> Shape:
    """`staged` is the folder that the job ran in, within `scratch`."""

    def lasting(text: str) -> str:
        return re.sub(rf"{re.escape(str(scratch))}/\S*", "<temporary>", text.replace(str(staged), "."))

    server = exported.config("server")[1]
    sites = [exported.config(site) for site in exported.clients]
    calls = [call for site in exported.clients if (call := exported.script_call(site))]
    arguments = [lasting(" ".join(call["command"][1:])) for call in calls]
    sent = sorted({file for path, _ in sites for file in (path.parents[1] / "custom").rglob("*.py")})
    scripts = {_own_file(Path(call["command"][0]), staged) for call in calls}
    settings = defaultdict(list)
    for name, value in _leaves([[config for _, config in sites], [flags_in(it.split()) for it in arguments]]):
        if not (names.is_hyperparameter(name) or names.is_budget(name) or name in ("task_script_args", "command")):
            settings[name].append(lasting(str(value)))
    metric, mode = _key_metric([server, [config for _, config in sites]])
    return Shape(
        script=scripts.pop() if len(scripts) == 1 else None,
        script_arguments=list(dict.fromkeys(arguments)),
        site_modules=sorted({_own_file(file, staged) or job_file for file in sent} - {job_file}),
        site_settings=settings,
        imports=sorted(_imports(sent, json.dumps([config for _, config in sites]))),
        budget=_budget(exported, server, [config["executors"] for _, config in sites]),
        models=_models(server, Sources(staged), job_file),
        key_metric=metric,
        key_metric_mode=mode,
        sites_restart=(exported.threads or len(sites)) < len(sites),
        picks_gpus=bool(exported.gpu),
    )


def _leaves(config: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value, with the key that it is under."""
    if isinstance(config, dict):
        for key, part in config.items():
            yield from _leaves(part, str(key))
    elif isinstance(config, list):
        for part in config:
            yield from _leaves(part, name)
    else:
        yield name, config


def _own_file(copy: Path, staged: Path) -> str | None:
    """The file in the job's folder that an exported file is a copy of."""
    for path in sorted(staged.rglob(copy.name)) if copy.is_file() else ():
        if path.read_bytes() == copy.read_bytes():
            return path.relative_to(staged).as_posix()
    return None


def _imports(files: list[Path], configs: str) -> set[str]:
    found = {library for package, library in _BROUGHT.items() if package in configs}
    for file in files:
        with suppress(UserError):  # a file that is never imported need not be valid
            for _, own, module, taken in Sources(file.parent).imports(file.name):
                if not own:
                    found.add(f"{module}.{taken}" if taken else module)
    return found


def _budget(exported: Exported, server: dict[str, Any], executors: list[Any]) -> dict[str, Any]:
    least = json.loads((exported.folder / "meta.json").read_text()).get("min_clients")
    values = defaultdict(list)
    for name, value in _leaves([server, executors]):
        if names.is_budget(name) and type(value) in (int, float):
            if "clients" not in name:
                values[name].append(value)
            elif value != least:
                values["clients_per_round"].append(value)
    budget = {name: found[0] if len({*found}) == 1 else found for name, found in values.items()}
    return budget | {"min_clients": least, "num_clients": len(exported.clients)}


def _key_metric(configs: list[Any]) -> tuple[str | None, str | None]:
    given = dict(_leaves(configs))
    # Every recipe exports "accuracy" unless told otherwise, so that says nothing of the job.
    metric = given.get("eval_metric") or given.get("key_metric")
    if not isinstance(metric, str) or metric in ("", "accuracy"):
        return None, None
    stops_low = str(given.get("stop_cond")).replace(" ", "").startswith(f"{metric}<")
    return metric, "min" if stops_low or given.get("negate_key_metric") else None


def _models(server: dict[str, Any], sources: Sources, job_file: str) -> dict[str, str]:
    models = {}
    for component in [*server["components"], *server["workflows"]]:
        for key, path in _leaves(component.get("args", {}).get("model")):
            if key in ("path", "class_path") and isinstance(path, str):
                module, _, name = path.rpartition(".")
                if file := sources.module_file(module, job_file):
                    models[name] = file
    return models
