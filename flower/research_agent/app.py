"""The AgentApp: one JSON request in the prompt, one JSON reply as the response's text."""

import json
import logging
import os
import tempfile
import urllib.request
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from flwr.agentapp import AgentApp, AgentSession
from flwr.app import Context

from research_agent.bundle import unpack

MODEL_TIMEOUT_SECONDS = 300
app = AgentApp()


@app.main()
def main(agent: AgentSession, context: Context) -> None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            unpack(Path(folder))
            reply = _answer(agent.prompt, context.run_config, Path(folder))
        except Exception as error:  # whatever happens, the caller gets JSON
            logging.exception("The request failed")
            reply = {"type": "error", "error": "internal", "detail": f"{type(error).__name__}; see the run's log."}
    agent.events.emit({"type": "response.output_text.delta", "delta": json.dumps(reply)})
    agent.events.emit({"type": "response.completed"})


def _answer(prompt: str, config: Mapping[str, Any], bundled: Path) -> dict[str, Any]:
    from biobank_agent.trials import demo
    from biobank_agent.trials.addresses import resolve
    from biobank_agent.trials.agent import Agent, failure
    from biobank_agent.trials.session import Session

    invented = config["http"] == "demo"
    if config["http"] not in ("live", "record", "replay", "demo"):
        return failure("bad_config", "http must be live, record, replay or demo.")
    if config["http"] == "record" and not config["cache"]:
        return failure("bad_config", "To record, set cache to a folder that outlasts the run.")
    return Agent(
        demo.demo_session() if invented else Session(config["http"], Path(config["cache"] or bundled / "cache")),
        model=partial(_complete, config["model"]) if config["model"] else None,
        demo_seed_fake=config["demo_seed_fake"],
        with_mechanism=config["with_mechanism"],
        allow_hosts=[demo.HOST] if invented else config["allow_hosts"].replace(",", " ").split(),
        resolver=demo.demo_resolver if invented else resolve,
    ).answer(prompt)


def _complete(model: str, prompt: str) -> str:
    from biobank_agent.llm import ModelError

    request = urllib.request.Request(
        f"{os.environ['FLWR_RUNTIME_BASE_URL']}/responses",
        json.dumps({"model": model, "input": [{"role": "user", "content": prompt}]}).encode(),
        {"Authorization": f"Bearer {os.environ['FLWR_RUNTIME_API_KEY']}", "Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(request, timeout=MODEL_TIMEOUT_SECONDS) as reply:
            messages = [item for item in json.load(reply)["output"] if item["type"] == "message"]
        return "".join(part.get("text", "") for message in messages for part in message["content"])
    except (OSError, ValueError, LookupError) as error:
        raise ModelError(f"The Flower runtime's model gave no answer ({error}).") from None
