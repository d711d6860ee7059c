"""A model provider on loopback, speaking OpenAI's Responses and Chat Completions APIs."""

import json
import secrets
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def _prompt(request):
    content = [item for item in request.get("input") or request["messages"] if item.get("role") == "user"][-1][
        "content"
    ]
    return content if isinstance(content, str) else content[-1]["text"]


@dataclass
class ToolCall:
    """An answer that calls a tool of the host's, by the Responses API."""

    namespace: str
    name: str
    arguments: dict


def _responses_stream(text):
    message = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": text}]}
    if isinstance(text, ToolCall):
        call = vars(text) | {"arguments": json.dumps(text.arguments), "call_id": secrets.token_hex(6)}
        message = {"type": "function_call", **call}
    events = [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": message},
        {"type": "response.completed", "response": {"id": "r"}},
    ]
    return "text/event-stream", "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _chat_completion(text):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    reply = {"id": "c", "object": "chat.completion", "created": 1, "model": "mock", "choices": [choice]}
    return "application/json", json.dumps(reply)


@contextmanager
def mock_provider(answer, monkeypatch, codex_home):
    """`answer(prompt)` gives text, an object, a ToolCall or an HTTP status. Codex and ollama:mock are pointed here."""
    seen = SimpleNamespace(requests=[], prompts=[], released=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.requests.append(request)
            seen.prompts.append(_prompt(request))
            reply = answer(seen.prompts[-1])
            if reply is None:
                return seen.released.wait()
            if isinstance(reply, int):
                return self.send_error(reply)
            text = reply if isinstance(reply, str | ToolCall) else json.dumps(reply)
            kind, body = (_responses_stream if self.path.endswith("/responses") else _chat_completion)(text)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        codex_home.mkdir(exist_ok=True)
        (codex_home / "config.toml").write_text(
            f'model_provider = "mock"\n[model_providers.mock]\nname = "mock"\nbase_url = "{url}"\n'
            'wire_api = "responses"\nrequest_max_retries = 0\nstream_max_retries = 0\n'
        )
        monkeypatch.setenv("CODEX_HOME", str(codex_home))
        monkeypatch.setenv("OLLAMA_BASE_URL", url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        try:
            yield seen
        finally:
            seen.released.set()
            server.shutdown()
