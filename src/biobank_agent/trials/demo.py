"""Invented trials, papers and a planted page, served with no network through the same clients and gate as real ones."""

import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from biobank_agent.trials.fetching import Request, Response
from biobank_agent.trials.session import Session

CONDITION = "type 2 diabetes"
OUTCOME = "readmission"
HOST = "demo.invalid"
PAGE_URL = f"https://{HOST}/injection_page.html"
LABEL = "DEMO: every trial, drug and paper here is invented."
_DATA = Path(__file__).parent / "data"


def demo_session() -> Session:
    return Session(fetcher=_serve, invented=True)


def demo_resolver(host: str) -> list[str]:
    """The demo's host is allowed by name, and its fetcher connects to nothing."""
    return ["192.0.2.1"] if host == HOST else []


def _serve(request: Request) -> Response:
    address = urlsplit(request.url)
    if request.url == PAGE_URL:
        return Response(200, (_DATA / "injection_page.html").read_bytes())
    if address.path.endswith("efetch.fcgi"):
        return Response(200, (_DATA / "demo_papers.xml").read_bytes())
    if address.path.endswith("esearch.fcgi"):
        return Response(200, b'{"esearchresult": {"idlist": []}}')
    words = parse_qs(address.query).get("query.cond", [""])[0].split()
    studies = json.loads((_DATA / "demo_trials.json").read_bytes())["studies"]
    matching = [study for study in studies if all(word in json.dumps(study).lower() for word in words)]
    return Response(200, json.dumps({"studies": matching}).encode())
