"""One HTTP exchange. A fetcher follows no redirect and retries nothing, so any connector can stand in for it."""

import http.client
import socket
import time
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

from biobank_agent import __version__
from biobank_agent.core.errors import UserError

TIMEOUT_SECONDS = 30
DEADLINE_SECONDS = 120


class Unavailable(UserError):
    """No answer could be had. That says nothing about whether the thing asked for exists."""


@dataclass(frozen=True)
class Request:
    url: str
    form: bytes | None = field(default=None, repr=False)
    """The body of a POST. It may hold an API key."""
    max_bytes: int = 200 * 2**20
    """A fetcher may stop reading once it has more than this."""
    addresses: tuple[str, ...] = ()
    """Where the host was checked to be. Connecting only there defeats a name that changes its answer."""


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers.items() if key.lower() == name), "")


Fetcher = Callable[[Request], Response]
"""Raises OSError when there is no answer."""


def fetch(request: Request) -> Response:
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(_Pinned(request))
    opener.addheaders = [("User-Agent", f"biobank-agent/{__version__}")]
    deadline, body = time.monotonic() + DEADLINE_SECONDS, bytearray()
    try:
        with opener.open(request.url, request.form, TIMEOUT_SECONDS) as reply:
            while len(body) <= request.max_bytes and (chunk := reply.read1(2**18)):
                body += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
            if reply.length and len(body) <= request.max_bytes:
                raise ConnectionError("the reply was cut short")
            return Response(reply.status, bytes(body), dict(reply.headers))
    except http.client.HTTPException as error:
        raise ConnectionError(f"not a valid HTTP exchange ({type(error).__name__})") from None


@cache
def _tls() -> Any:
    import ssl

    return ssl.create_default_context()


class _Pinned(urllib.request.AbstractHTTPHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._host, self._addresses = urlsplit(request.url).hostname, request.addresses

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(partial(self._connection, http.client.HTTPConnection), request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(partial(self._connection, http.client.HTTPSConnection, context=_tls()), request)

    def _connection(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        connection = kind(*arguments, **options)
        connection._create_connection = self._connect
        return connection

    def _connect(self, place: tuple[str, int], *arguments: Any) -> socket.socket:
        host, port = place
        *others, last = self._addresses if self._addresses and host.lower() == self._host else (host,)
        for address in others:
            try:
                return socket.create_connection((address, port), *arguments)
            except OSError:
                continue
        return socket.create_connection((last, port), *arguments)
