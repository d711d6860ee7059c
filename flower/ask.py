"""Send one request to a built AgentApp on a local SuperLink, and print its reply.

python flower/ask.py APP 127.0.0.1:8000 '{"type": "pipeline", "condition": "asthma"}' --config 'http="demo"'
"""

import argparse
import json
from pathlib import Path

from flwr.cli.chat.chat_local_agent import build_local_agent
from flwr.cli.typing import SuperLinkConnection
from flwr.cli.utils import init_http_client_from_connection
from flwr.common.config import parse_config_args
from flwr.common.serde import user_config_to_proto
from flwr.proto.control_pb2 import StartRunRequest, StreamRunEventsRequest
from flwr.proto.fab_pb2 import Fab

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("app", type=Path)
    parser.add_argument("address")
    parser.add_argument("request")
    parser.add_argument("--config", action="append", help="run configuration, as for `flwr run --run-config`")
    options = parser.parse_args()
    app = build_local_agent(options.app)
    control = init_http_client_from_connection(SuperLinkConnection("local", options.address, insecure=True))
    start = StartRunRequest(
        user_prompt=options.request,
        fab=Fab(hash_str=app.fab_hash, content=app.fab_content),
        override_config=user_config_to_proto(parse_config_args(options.config)),
    )
    for reply in control.StreamRunEvents(StreamRunEventsRequest(run_id=control.StartRun(start).run_id)):
        event = json.loads(reply.task_event.data)
        if event.get("type") == "response.output_text.delta":
            print(event["delta"])
        elif event.get("type") == "response.completed":
            break
    else:
        raise SystemExit("The run ended without a reply. See the SuperLink's log.")
