"""A console on a free port, and a researcher who uses its forms over HTTP."""

import time
from html.parser import HTMLParser

import httpx

from biobank_agent.study.console.app import create_app
from biobank_agent.study.console.studies import Studies
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.web.server import LocalServer

QUESTION = "Compare age between TNBC and non-TNBC"


class FormValues(HTMLParser):
    """What a browser would send for the controls in some HTML."""

    def __init__(self, html):
        super().__init__()
        self.values, self._select, self._textarea = {}, None, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "select":
            self._select = given.get("name")
        elif tag == "textarea":
            self._textarea = given["name"]
        elif tag == "option" and self._select and ("selected" in given or self._select not in self.values):
            self.values[self._select] = [given.get("value", "")]
        elif tag == "input" and (given.get("type") not in ("checkbox", "radio") or "checked" in given):
            self.values.setdefault(given.get("name"), []).append(given.get("value", ""))

    def handle_data(self, text):
        if self._textarea:
            self.values[self._textarea] = [text]

    def handle_endtag(self, tag):
        self._textarea = None
        if tag == "select":
            self._select = None


class Console:
    def __init__(self, root, engine, port=0, **options):
        self.root = root
        self.server = LocalServer(create_app(Studies(root, engine, "test sites", **options)), port).__enter__()
        self.link, self.origin = self.server.link, self.server.origin
        self.http = httpx.Client(base_url=self.origin, follow_redirects=True, timeout=60, trust_env=False)
        self.http.get(self.link)

    def close(self):
        self.http.close()
        self.server.__exit__()

    @property
    def state(self):
        return self.http.get("/api/study").json()

    @property
    def run(self):
        return RunFolder.open(self.root / self.state["id"])

    @property
    def url(self):
        return f"/studies/{self.state['id']}"

    def wait_for(self, view, attempt=None):
        deadline = time.monotonic() + 90
        while (state := self.state)["view"] != view or attempt not in (None, state["attempt"]):
            assert time.monotonic() < deadline and state["view"] != "ended", state["detail"]
            time.sleep(0.02)
        return state

    def page(self, path=""):
        response = self.http.get(path if path.startswith("/") else f"{self.url}/{path}".rstrip("/"))
        assert response.status_code == 200, response.text
        return response.text

    def form(self, path=""):
        return FormValues(self.page(path)).values

    def post(self, path, values):
        path = path if path.startswith("/") else f"{self.url}/{path}"
        return self.http.post(path, data=values, headers={"Accept": "application/json"}).json()

    def ask(self, question=QUESTION, **more):
        return self.post("/studies", {"question": question, "by": "Tester", "consent": "yes", **more})

    def review(self, question=QUESTION, **more):
        assert "error" not in (answer := self.ask(question, **more)), answer
        self.wait_for("review")
        return self.run.review()

    def decide(self, decision, **more):
        return self.post("decision", self.form() | {"decision": decision, **more})

    def revise(self, path="decision", **values):
        """The next review, after guidance, answers or, with the path "edit", changes to the form."""
        attempt, form = self.state["attempt"], self.form("" if path == "decision" else path)
        assert "error" not in (answer := self.post(path, form | {"decision": "revise", **values})), answer
        self.wait_for("review", attempt + 1)
        return self.run.review()

    def edit(self, changes):
        return self.revise("edit", **changes)

    def report(self):
        assert "error" not in (answer := self.decide("approve")), answer
        self.wait_for("report")
        return self.page("files/report.md")
