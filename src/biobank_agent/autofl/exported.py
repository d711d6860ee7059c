"""A job as NVFlare exports it: each site's command, and the edit that turns it into one round of scoring."""

import json
import shlex
import shutil
from pathlib import Path
from typing import Any

from biobank_agent.autofl.failures import StepFailed
from biobank_agent.core.documents import Model

_MODEL_FILES = ("FL_global_model.pt", "server.npy", "model_param.joblib", "xgboost_model.json", "model.json")


class Exported(Model):
    folder: Path
    source: Path
    """Where job.py ran. A simulation finds modules there that the export leaves out, such as a model named by path."""
    clients: list[str]
    threads: int | None
    gpu: str | None

    def add_module(self, module: Path) -> None:
        for app in self.folder.glob("*/config"):
            (app.parent / "custom").mkdir(exist_ok=True)
            shutil.copy(module, app.parent / "custom")

    def script_call(self, site: str) -> dict[str, Any] | None:
        """None if the site runs no Client API script."""
        path, config = self.config(site)
        for given in (each["executor"].get("args", {}) for each in config["executors"]):
            if script := given.get("task_script_path"):
                command = [script, *given.get("task_script_args", "").split()]
            elif scripts := [at for at, word in enumerate(_words(given)) if word.endswith(".py")]:
                script, *arguments = _words(given)[scripts[0] :]
                command = [script.removeprefix("custom/"), *arguments]
            else:
                continue
            custom = path.parents[1] / "custom"
            command[0] = next(map(str, custom.rglob(Path(script).name)), command[0])
            formats = [given.get("server_expected_format", "numpy"), given.get("params_exchange_format", "raw")]
            return {"custom": custom, "source": self.source, "command": command, "formats": formats}
        return None

    def start_from(self, model: Path) -> None:
        """One round, from this model: the metrics that sites report on receiving it are its score."""
        path, config = self.config("server")
        persistors = [each for each in config["components"] if each["path"].endswith("ModelPersistor")]
        if not persistors:
            raise StepFailed("The job has no persistor that could load a model.")
        (custom := path.parents[1] / "custom").mkdir(exist_ok=True)
        persistors[0].setdefault("args", {})["source_ckpt_file_full_name"] = Path(shutil.copy(model, custom)).name
        config["workflows"] = config["workflows"][:1]
        path.write_text(json.dumps(config))
        self.set_rounds(1)

    def set_rounds(self, rounds: int) -> None:
        path, config = self.config("server")
        config["workflows"][0].setdefault("args", {})["num_rounds"] = rounds
        path.write_text(json.dumps(config))

    def poll_often(self) -> None:
        for party in ["server", *self.clients]:
            path, config = self.config(party)
            if party == "server":
                config["server"] = {"task_request_interval": 0.2, **config.get("server", {})}
            else:
                config.setdefault("default_task_fetch_interval", 0.2)
            path.write_text(json.dumps(config))

    def config(self, party: str) -> tuple[Path, dict[str, Any]]:
        apps = json.loads((self.folder / "meta.json").read_text())["deploy_map"]
        app = next(app for app, parties in apps.items() if party in parties or "@ALL" in parties)
        path = self.folder / app / "config" / f"config_fed_{'server' if party == 'server' else 'client'}.json"
        return path, json.loads(path.read_text())


def _words(executor: dict[str, Any]) -> list[str]:
    command = executor.get("command", [])
    return shlex.split(command) if isinstance(command, str) else list(command)


def saved_model(folder: Path) -> Path | None:
    """The final global model in a workspace."""
    found = (
        path for name in _MODEL_FILES for path in folder.rglob(name) if "custom" not in path.relative_to(folder).parts
    )
    return next(found, None)
