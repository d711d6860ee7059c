"""ClinicalTrials.gov and PubMed on loopback, as strict as their specifications."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

PARAMETERS = {"query.cond", "query.locn", "filter.ids", "filter.overallStatus", "filter.advanced"}
PARAMETERS |= {"fields", "sort", "countTotal", "pageSize", "pageToken"}


def shared_records(shared_data):
    return [json.loads(path.read_bytes()) for path in sorted(shared_data.glob("trials/ctgov/*.json"))]


def shared_papers(shared_data):
    """Each article's XML by its PMID."""
    folder = shared_data / "trials/pubmed"
    paths = [*folder.glob("efetch/*.xml"), *folder.glob("efetch_*.xml"), *folder.glob("biopython/pubmed*.xml")]
    articles = (article for path in paths for article in ElementTree.parse(path).getroot())
    return {article.findtext("*/PMID"): ElementTree.tostring(article, "unicode") for article in articles}


def paper(pmid, trial=None):
    bank = f"<DataBankList><DataBank><AccessionNumberList><AccessionNumber>{trial}</AccessionNumber>"
    bank += "</AccessionNumberList></DataBank></DataBankList>"
    article = f"<Article><ArticleTitle>Paper {pmid}</ArticleTitle>{bank if trial else ''}</Article>"
    return f"<PubmedArticle><MedlineCitation><PMID>{pmid}</PMID>{article}</MedlineCitation></PubmedArticle>"


def _studies(state, query):
    ids = query["filter.ids"].split(",") if "filter.ids" in query else None
    if set(query) - PARAMETERS or not all(re.fullmatch(r"NCT0*[1-9]\d{0,7}", each) for each in ids or ()):
        return 400, "bad parameter"

    def wanted(record):
        identity = record["protocolSection"]["identificationModule"]
        if ids is not None:
            return {identity["nctId"], *identity.get("nctIdAliases", ())} & set(ids)
        # As loose as the real search, and blind to filters, so that the client's own checks are what is tested.
        about = json.dumps([identity, record["protocolSection"].get("conditionsModule")]).lower()
        return query["query.cond"].split()[-1] in about

    found = list(filter(wanted, state.records))
    start, size = int(query.get("pageToken", 0)), min(int(query.get("pageSize", 10)), state.largest_page)
    studies = [{part: record.get(part, {}) for part in ("protocolSection", "derivedSection")} for record in found]
    page = {"studies": studies[start : start + size]}
    page |= {"totalCount": len(found)} if "countTotal" in query and not start else {}
    page |= {"nextPageToken": str(start + size)} if start + size < len(found) else {}
    return 200, json.dumps(page)


def _answer(state, path, query, form):
    if path == "/api/v2/studies":
        return _studies(state, query)
    if path == "/eutils/efetch.fcgi":
        articles = "".join(state.papers.get(each, "") for each in query["id"].split(","))
        return 200, f"<PubmedArticleSet>{articles}</PubmedArticleSet>"
    if path == "/eutils/esearch.fcgi":
        ids = set(re.findall(r"NCT\d{8}", query["term"]))
        hits = [key for key, xml in state.papers.items() if ids & set(re.findall(r"NCT\d{8}", xml))]
        return 200, json.dumps({"esearchresult": {"idlist": hits[: int(query.get("retmax", 20))]}})
    page = state.pages.get(path, (404, "not found"))
    return page(form) if callable(page) else page


@contextmanager
def mock_registry(records, papers):
    """`fault(path)` may give a (status, body[, headers]) to send instead. `environment` points a client here."""
    state = SimpleNamespace(records=list(records), papers=dict(papers), pages={}, requests=[], largest_page=1000)
    state.delay, state.fault = 0, lambda path: None

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            query = dict(parse_qsl(address.query or form))
            state.requests.append((address.path, query))
            time.sleep(state.delay)
            status, body, *headers = state.fault(address.path) or _answer(state, address.path, query, form)
            self.send_response(status)
            for name, value in {"Content-Length": len(body.encode()), **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        state.environment = {
            "BIOBANK_AGENT_CTGOV_URL": f"{state.url}/api/v2",
            "BIOBANK_AGENT_EUTILS_URL": f"{state.url}/eutils",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        try:
            yield state
        finally:
            server.shutdown()
