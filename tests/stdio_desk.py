"""The real `desk mcp` process behind the SDK's own client."""

import json
import os
import sys
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from desks import Agent
from mcp import Client, StdioServerParameters
from mcp.types import Implementation


class Refused(Exception):
    pass


@contextmanager
def connected(server=None, investigation_id=None, mode="auto"):
    """An `Agent`, with the SDK's `client` and `run` for its other coroutines."""
    command = ["-m", "biobank_agent", "desk", "mcp"]
    server = server or StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    connection = Client(server, mode=mode, client_info=Implementation(name="Test host", version="1"))
    with start_blocking_portal() as loop, loop.wrap_async_context_manager(connection) as client:

        def send(name, arguments):
            result = loop.call(client.call_tool, name, arguments)
            if result.is_error:
                raise Refused(result.content[0].text)
            return json.loads(result.content[0].text)

        agent = Agent(send, investigation_id)
        agent.client, agent.run = client, loop.call
        yield agent
