"""Every request passes here first: host name, origin, token and size. Every response gets the content policy."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from biobank_agent.web.pages import own_path, refusal

MAX_BODY_BYTES = 2 * 2**20
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_LOOK = {"/static/base.css", "/static/icon.svg"}  # the same in every install, and needed by a refusal's own page
_HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser posts our own forms with `Origin: null`
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, port: int, max_body: int = MAX_BODY_BYTES) -> None:
        self.token = secrets.token_urlsafe(32)
        self._app, self._max_body = app, max_body
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self._cookie = f"biobank_agent_{port}"  # a browser shares cookies between a host's ports

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        if answer := self._turn_back(request):
            return await answer(scope, receive, send_with_headers)
        try:
            body = await self._body(request)
        except ClientDisconnect:
            return
        if body is None:
            reason = f"That is more than the limit of {self._max_body // 2**20} MB. Nothing was changed."
            return await refusal(request, 413, reason)(scope, receive, send_with_headers)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_body() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, receive_body, send_with_headers)

    def _turn_back(self, request: Request) -> Response | None:
        if request.method == "GET" and request.scope["path"] in _LOOK:
            return None
        host = request.headers.get("host")
        if host not in self._hosts:
            return refusal(request, 403, "This server answers only at the link that it printed.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return refusal(request, 403, "A request from another site was refused.")
        is_foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if request.method == "GET" and self._is_token(request.query_params.get("token", "")):
            return self._let_in(own_path(request.scope["path"]), is_foreign)
        if is_foreign:
            return refusal(request, 403, "A request from another site was refused.")
        if not self._is_token(request.cookies.get(self._cookie, "")):
            reason = "Open the link that this program or your agent gave you. The link is new each time it starts."
            return refusal(request, 401, reason)
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())

    def _let_in(self, path: str, from_another_site: bool) -> Response:
        # A strict cookie is not sent along a redirect that began on another site, but it is after a refresh.
        onward = {"Refresh": f"0; url={path}"} if from_another_site else {"Location": path}
        response = Response(status_code=200 if from_another_site else 303, headers=onward, media_type="text/html")
        response.set_cookie(self._cookie, self.token, httponly=True, samesite="strict")
        return response

    async def _body(self, request: Request) -> bytes | None:
        """None if it is too large, whether or not it states its length."""
        if int(request.headers.get("content-length", 0)) > self._max_body:
            return None
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._max_body:
                return None
        return bytes(body)
