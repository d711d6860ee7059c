"""The Codex CLI, with no tools at all. A read-only sandbox would still let a model read a site's files."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from biobank_agent.core.home import home
from biobank_agent.llm.errors import ModelError, quoted, too_slow

_FEATURES_OFF = (
    *("shell_tool", "view_image", "goals", "sleep_tool", "tool_suggest", "image_generation", "hooks", "shell_snapshot"),
    *("plugins", "remote_plugin", "apps", "daemon_auto_start", "daemon_updates", "unbounded_connection_retries"),
)
_SETTINGS = {
    "features": dict.fromkeys(_FEATURES_OFF, False),
    "web_search": "disabled",
    "project_doc_max_bytes": 0,
    "tools": {"experimental_request_user_input": {"enabled": False}},
    "agents": {"enabled": False},
    "skills": {"include_instructions": False, "bundled": {"enabled": False}},
    "include_environment_context": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "check_for_update_on_startup": False,
}
# Turning features off leaves the tools that a model's catalog entry grants.
_WITHOUT_TOOLS: dict[str, Any] = {
    **dict.fromkeys(("apply_patch_tool_type", "tool_mode", "multi_agent_version")),
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
# Of the user's settings, only those that say which model answers, and where. Others could add tools.
_CARRIED_OVER = ("model", "model_provider", "model_providers", "openai_base_url", "model_reasoning_effort")
_INSTRUCTIONS = "You have no tools. Answer the user's message with the JSON object that it asks for."
_START_UP_SECONDS = 60
_checking = threading.Lock()


def complete(model: str, prompt: str, schema: dict[str, Any] | None, timeout: float) -> str:
    program = shutil.which("codex")
    if program is None:
        raise ModelError("The Codex CLI is not installed. Run: npm install -g @openai/codex, and then: codex login")
    users_home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    settings = _users_settings(users_home) | ({"model": model.partition(":")[2]} if ":" in model else {})
    login = users_home / "auth.json"
    if not (login.exists() or os.environ.get("CODEX_API_KEY") or settings.get("model_provider", "openai") != "openai"):
        raise ModelError(f"Codex is not logged in: there is no {login}. Run: codex login, or set CODEX_API_KEY.")
    with _checking:
        _check_offers_no_tool(program, settings.get("model"))
    return _run(program, settings, prompt, schema, timeout, login)


def _users_settings(users_home: Path) -> dict[str, Any]:
    path = users_home / "config.toml"
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path}: {quoted(str(error))}") from None
    return {key: settings[key] for key in _CARRIED_OVER if key in settings}


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _catalog(program: str, model: str | None) -> dict[str, Any]:
    models = [entry | _WITHOUT_TOOLS for entry in _bundled_models(program)]
    if model and model not in (entry["slug"] for entry in models):
        models.append(min(models, key=lambda entry: entry.get("use_responses_lite", False)) | {"slug": model})
    return {"models": models}


@cache
def _bundled_models(program: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory(dir=home("codex")) as folder:
        command, environment = [program, "debug", "models", "--bundled"], os.environ | {"CODEX_HOME": folder}
        try:
            listing = subprocess.run(command, capture_output=True, env=environment, timeout=_START_UP_SECONDS)
            return list(json.loads(listing.stdout)["models"])
        except (OSError, subprocess.TimeoutExpired, ValueError, KeyError, TypeError):
            raise _unsafe("it does not list its models") from None


def _unsafe(reason: str) -> ModelError:
    return ModelError(
        f"The installed Codex CLI cannot be made to run without tools ({reason}), so nothing was sent to it. "
        "Install a version that can: npm install -g @openai/codex@0.177"
    )


def _run(
    program: str,
    settings: dict[str, Any],
    prompt: str,
    schema: dict[str, Any] | None,
    timeout: float,
    login: Path | None,
) -> str:
    """In a home of its own, so that the user's servers, hooks and AGENTS.md stay out of it."""
    with tempfile.TemporaryDirectory(dir=home("codex"), ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "empty").mkdir()
        if login and login.exists():
            (folder / "auth.json").symlink_to(login.resolve())
        files = {"model_catalog_json": folder / "catalog.json", "model_instructions_file": folder / "instructions.md"}
        everything = settings | _SETTINGS | {key: str(path) for key, path in files.items()}
        for path, text in {
            files["model_catalog_json"]: json.dumps(_catalog(program, settings.get("model"))),
            files["model_instructions_file"]: _INSTRUCTIONS,
            folder / "schema.json": json.dumps(schema),
            folder / "config.toml": "".join(f"{key} = {_toml(value)}\n" for key, value in everything.items()),
        }.items():
            path.write_text(text, encoding="utf-8")
        command = [
            program,
            "exec",
            "--skip-git-repo-check",
            "--ephemeral",
            "--ignore-rules",
            "--strict-config",
            "--json",
        ]
        command += ["-s", "read-only", "-C", str(folder / "empty"), "-o", str(folder / "answer")]
        command += ["--output-schema", str(folder / "schema.json")] * bool(schema)
        status, report = _wait_for([*command, "-"], prompt, folder, timeout)
        if status or not (folder / "answer").exists():
            advice = " Run: codex login" if "401" in report else ""
            raise ModelError(f"Codex failed: {quoted(report)}{advice}")
        return (folder / "answer").read_text(encoding="utf-8", errors="replace")


def _wait_for(command: list[str], prompt: str, folder: Path, timeout: float) -> tuple[int, str]:
    """The exit status, and the last thing that the program reported."""
    environment = os.environ | {"CODEX_HOME": str(folder), "NO_PROXY": f"127.0.0.1,{os.environ.get('NO_PROXY', '')}"}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
    ) as codex:
        try:
            events, errors = codex.communicate(prompt.encode(errors="replace"), timeout)
        except subprocess.TimeoutExpired:
            raise too_slow("Codex", timeout) from None
        finally:
            # The command is a launcher; ending it alone would leave the real program running.
            if codex.poll() is None and hasattr(os, "killpg"):
                with suppress(ProcessLookupError):
                    os.killpg(codex.pid, signal.SIGKILL)
            codex.kill()
    report = ((events or errors).decode(errors="replace").strip().splitlines() or ["it gave no reason"])[-1]
    with suppress(ValueError, KeyError, TypeError):
        report = json.loads(report)["error"]["message"]
    return codex.returncode, report


@cache
def _check_offers_no_tool(program: str, model: str | None) -> None:
    """Versions differ, so look: have it send an empty prompt to a listener here, and read what it offers."""
    requests: list[bytes] = []

    class Listener(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            requests.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_error(400)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        provider = {"name": "check", "base_url": f"http://127.0.0.1:{server.server_port}/v1", "wire_api": "responses"}
        settings = {"model_provider": "check", "model_providers": {"check": provider}} | (
            {"model": model} if model else {}
        )
        failure = "it sent no request"
        try:
            _run(program, settings, "{}", None, _START_UP_SECONDS, login=None)
        except ModelError as error:
            failure = str(error)
        finally:
            server.shutdown()
    try:
        offered = [tool for request in requests for tool in offered_tools(json.loads(request))]
    except ValueError:
        raise _unsafe("its request could not be read") from None
    if offered or not requests:
        raise _unsafe("it still offers the model a tool" if offered else failure)


def offered_tools(request: object) -> list[object]:
    """Newer models get theirs inside an input item, while the request's own list is empty."""
    if isinstance(request, dict):
        return [*(request.get("tools") or []), *offered_tools([v for key, v in request.items() if key != "tools"])]
    return [tool for item in request for tool in offered_tools(item)] if isinstance(request, list) else []
