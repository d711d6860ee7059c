import re
import socket

import httpx
import pytest
from starlette.requests import Request

from biobank_agent.core.errors import UserError
from biobank_agent.web.downloads import download
from biobank_agent.web.forms import Submitted
from biobank_agent.web.guard import MAX_BODY_BYTES, POLICY
from biobank_agent.web.pages import Pages, go_to
from biobank_agent.web.server import LocalServer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    outside = tmp_path_factory.mktemp("files")
    (offered := outside / "offered").mkdir()
    (offered / "a.svg").write_text("<svg/>")
    (outside / "other.txt").write_text("private")
    (offered / "link.txt").symlink_to(outside / "other.txt")
    app, written = Pages("biobank_agent.web").app(), []

    @app.get("/")
    def read():
        return "private"

    @app.post("/")
    def write(request: Request, form: Submitted):
        written.append(form.text("note", "The note", 20))
        return go_to(request, "/")

    @app.get("/file")
    def file(name: str):
        return download(offered, name)

    @app.get("/refuse")
    def refuse(words: str):
        raise UserError(words)

    with LocalServer(app) as started:
        started.written, started.outside = written, outside
        yield started


@pytest.fixture
def client(server):
    server.written.clear()
    with httpx.Client(base_url=server.origin, trust_env=False) as client:
        client.get(server.link)
        yield client


@pytest.mark.parametrize(("path", "onward"), [("/review/a1", "/review/a1"), ("//a.invalid", "/"), ("/%5Ca", "/")])
def test_a_link_leads_to_its_own_page_and_never_to_another_host(server, client, path, onward):
    assert client.get(server.link_to(path)).headers["location"] == onward


def test_the_link_sets_a_private_cookie_and_leaves_the_address_bar(server, client):
    response = client.get(server.link)
    assert (response.status_code, response.headers["location"]) == (303, "/")
    assert {"httponly", "samesite=strict"} <= set(response.headers["set-cookie"].lower().split("; "))
    assert client.get("/").json() == "private"
    assert client.post("/", data={"note": "é"}, headers={"Origin": server.origin}).status_code == 303
    assert server.written == ["é"]


@pytest.mark.parametrize("path", ["/", "/?token=wrong", "/?token=é", "/static/forms.js", "/file?name=a.svg"])
@pytest.mark.parametrize("cookie", [None, "", "wrong"])
def test_without_the_token_nothing_is_read_or_written(server, client, path, cookie):
    client.cookies.clear()
    headers = {} if cookie is None else {"Cookie": f"biobank_agent_{server.port}={cookie}"}
    for method in ("GET", "HEAD", "POST", "OPTIONS"):
        response = client.request(method, path, data={"note": "x"}, headers=headers)
        assert response.status_code == 401 and "set-cookie" not in response.headers
    assert not server.written


@pytest.mark.parametrize(
    "header",
    [
        ("Host", "other.test"),
        ("Host", "other.test:{port}"),
        ("Host", "127.0.0.1.other.test:{port}"),
        ("Host", "127.0.0.1"),
        ("Origin", "http://other.test"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
    ],
)
def test_another_origin_or_host_name_is_refused_even_with_the_cookie(server, client, header):
    headers = {header[0]: header[1].format(port=server.port)}
    assert client.get("/", headers=headers).status_code == 403
    assert client.post("/", data={"note": "x"}, headers=headers).status_code == 403
    assert not server.written


@pytest.mark.parametrize(("headers", "status"), [({}, 401), ({"Host": "other.test"}, 403)])
def test_a_refusal_can_load_its_look_and_nothing_else(server, client, headers, status):
    client.cookies.clear()
    page = client.get("/", headers=headers | {"Accept": "text/html"})
    needed = set(re.findall(r'(?:href|src)="([^"]+)"', page.text))
    assert page.status_code == status and "/static/base.css" in needed
    for path in needed:
        assert client.get(path, headers=headers).status_code == 200
        assert client.post(path, headers=headers).status_code == status
        assert client.get(f"{path}/%2e%2e/forms.js", headers=headers).status_code == status


def test_each_server_has_its_own_token_and_a_taken_port_is_named(server):
    with LocalServer(Pages("biobank_agent.web").app()) as second:
        assert httpx.get(server.link.replace(server.origin, second.origin), trust_env=False).status_code == 401
    with pytest.raises(UserError, match=f"Port {server.port} is in use"):
        LocalServer(Pages("biobank_agent.web").app(), server.port)


def test_it_listens_on_loopback_only(server):
    assert server._socket.family == socket.AF_INET and server._socket.getsockname()[0] == "127.0.0.1"


def test_every_answer_has_the_policy(server, client):
    answers = [client.get(path) for path in ("/", "/static/base.css", "/nowhere", "/docs")]
    answers.append(httpx.get(server.origin, trust_env=False))
    assert [answer.status_code for answer in answers] == [200, 200, 404, 404, 401]
    assert {answer.headers["content-security-policy"] for answer in answers} == {POLICY}
    assert "sandbox" in client.get("/file?name=a.svg").headers["content-security-policy"]


def test_oversized_and_garbled_forms_are_refused(server, client):
    large = b"note=" + b"x" * MAX_BODY_BYTES
    assert client.post("/", content=large).status_code == 413
    assert client.post("/", content=iter([large])).status_code == 413  # no length is stated
    assert "limit is 20" in client.post("/", data={"note": "x" * 21}).json()["error"]
    assert client.post("/", content=b"a=1&" * 60_000).status_code == 400
    assert client.post("/", content=b"note=\xff").status_code == 400
    assert not server.written


@pytest.mark.parametrize("name", ["../other.txt", "{outside}/other.txt", "link.txt", ".", "", "a\0", "x" * 5000])
def test_a_download_stays_in_its_folder(server, client, name):
    assert client.get("/file", params={"name": name.format(outside=server.outside)}).status_code == 404


def test_markup_in_a_message_stays_text(client):
    page = client.get("/refuse", params={"words": "<b>bold</b>"}, headers={"Accept": "text/html"})
    assert page.status_code == 400 and "&lt;b&gt;bold" in page.text and "<b>" not in page.text
