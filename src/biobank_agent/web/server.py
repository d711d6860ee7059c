"""Serve an application on loopback, behind the guard."""

import socket
from contextlib import suppress
from threading import Thread
from typing import Self

import uvicorn
from fastapi import FastAPI
from starlette.requests import Request

from biobank_agent.core.errors import UserError
from biobank_agent.web.guard import MAX_BODY_BYTES, Guard


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise UserError(f"Port {port} is in use or not allowed. Choose another with --port.") from None
    # Inherited by each connection. Without it, a body sent after its headers waits 40 ms for their receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class LocalServer:
    """It listens from the moment it is made. `run` serves until Ctrl-C; a `with` block serves in the background."""

    def __init__(self, app: FastAPI, port: int = 0, max_body: int = MAX_BODY_BYTES) -> None:
        self._socket = listen(port)
        self.port: int = self._socket.getsockname()[1]
        guard = Guard(app, self.port, max_body)
        self.origin = f"http://127.0.0.1:{self.port}"
        self._token = guard.token
        self.link = self.link_to("/")
        config = uvicorn.Config(
            guard,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,  # it would hold the token
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        self._server = app.state.server = uvicorn.Server(config)
        self._thread = Thread(target=self.run, daemon=True)

    def link_to(self, path: str) -> str:
        return f"{self.origin}{path}?token={self._token}"

    def run(self) -> None:
        with self._socket, suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()


def is_stopping(request: Request) -> bool:
    """An endless response must end when this is true, or it holds the server up."""
    return bool(request.app.state.server.should_exit)
