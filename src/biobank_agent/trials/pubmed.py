"""The client for PubMed's E-utilities."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import urlencode
from xml.etree import ElementTree

from biobank_agent.core.documents import Model, parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.trials.fetching import Request, Unavailable
from biobank_agent.trials.registry import mirror
from biobank_agent.trials.session import Fact, Session, Transient

SOURCE = "PubMed"
IDS_PER_REQUEST = 200
TRIALS_PER_SEARCH = 100
MOST_HITS = 600
T = TypeVar("T")
_RETRACTED_TYPES = {"Retracted Publication", "Retraction of Publication", "Retraction Notice"}
_RETRACTION_LINKS = {"RetractionIn", "RetractionOf", "RetractedandRepublishedIn"}


class Paper(Model):
    pmid: str
    title: str
    journal: str
    year: int | None
    trials: list[str]
    """The trial ids that its record or abstract gives."""
    retracted: bool
    corrected: bool
    concern: bool
    """The journal has published an expression of concern."""
    as_of: datetime

    @property
    def url(self) -> str:
        return f"https://pubmed.ncbi.nlm.nih.gov/{self.pmid}/"


def pmid(written: str | int) -> str:
    found = re.fullmatch(r"(?:PMID:?\s*)?([1-9][0-9]{0,8})", str(written).strip().upper())
    if not found:
        raise UserError(f"{str(written)[:40]!r} is not a PMID, which is a number of up to 9 digits.")
    return found[1]


class PubMed:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._url = mirror("BIOBANK_AGENT_EUTILS_URL", "https://eutils.ncbi.nlm.nih.gov/entrez/eutils")

    def papers(self, pmids: Iterable[str]) -> dict[str, Paper | Unavailable | None]:
        """None is PubMed's own "no such paper"."""
        facts = self._session.facts("paper", pmids, self._fetch, IDS_PER_REQUEST)
        return {key: _paper_in(fact) for key, fact in facts.items()}

    def search(self, term: str, most: int = MOST_HITS) -> list[str]:
        """PMIDs, most relevant first. `term` is in PubMed's query language."""
        return list(
            self._session.fact("literature", f"'{term}' (first {most})", lambda: self._search(term, most)).value
        )

    def naming(self, trials: Iterable[str]) -> tuple[list[str], list[Unavailable]]:
        """Papers indexed under any of the trial ids, and any failures. Only a paper's own record says under which."""

        def get(ids: Sequence[str]) -> dict[str, list[str]]:
            return dict.fromkeys(ids, self._search(" OR ".join(f"{name}[si]" for name in ids), MOST_HITS))

        facts = self._session.facts("literature", trials, get, TRIALS_PER_SEARCH).values()
        hits = dict.fromkeys(hit for fact in facts if isinstance(fact, Fact) for hit in fact.value)
        return list(hits), [fact for fact in facts if isinstance(fact, Unavailable)]

    def _search(self, term: str, most: int) -> list[str]:
        form = {"term": term, "retmax": str(min(most, 9999)), "retmode": "json", "sort": "relevance"}
        return self._post("esearch", form, _hits)

    def _fetch(self, pmids: Sequence[str]) -> dict[str, Any]:
        papers, faulty = self._post("efetch", {"id": ",".join(pmids), "retmode": "xml"}, read_papers)
        absent = Unavailable(f"{SOURCE} reported an error in place of this paper.") if faulty else None
        return {key: papers.get(key, absent) for key in pmids}

    def _post(self, utility: str, form: dict[str, str], read: Callable[[bytes], T]) -> T:
        """Always a POST: it takes any number of ids, and keeps the key out of addresses."""
        key, email = os.environ.get("NCBI_API_KEY"), os.environ.get("NCBI_EMAIL")
        caller = {name: value for name, value in (("api_key", key), ("email", email)) if value}
        body = urlencode({"db": "pubmed", "tool": "biobank-agent", **form, **caller}).encode()
        return self._session.ask(SOURCE, Request(f"{self._url}/{utility}.fcgi", body), read, 10 if key else 3)


def _paper_in(fact: Fact[Any] | Unavailable) -> Paper | Unavailable | None:
    if isinstance(fact, Unavailable):
        return fact
    if fact.value is None:
        return None
    return parse_document({**fact.value, "as_of": fact.as_of}, Paper, source="A recorded paper")


def _xml(body: bytes) -> ElementTree.Element:
    if body.lstrip().startswith(b"{"):
        raise Transient(f"{SOURCE} reported an error, such as its rate limit, in place of an answer.")
    try:
        return ElementTree.fromstring(body)
    except (ElementTree.ParseError, ValueError, LookupError):
        raise Unavailable(f"{SOURCE} sent a reply that is not valid XML.") from None


def _hits(body: bytes) -> list[str]:
    try:
        result = json.loads(body).get("esearchresult", {})
        hits = None if "ERROR" in result else result.get("idlist")
    except (ValueError, RecursionError, AttributeError, TypeError):
        raise Unavailable(f"{SOURCE} sent a reply that is not valid JSON.") from None
    if not isinstance(hits, list):
        raise Transient(f"{SOURCE} reported an error, such as its rate limit, in place of an answer.")
    return [str(hit) for hit in hits if str(hit).isdecimal()]


def read_papers(body: bytes) -> tuple[dict[str, dict[str, Any]], bool]:
    """The papers by PMID, and whether the reply also reports an error."""
    root = _xml(body)
    if root.tag != "PubmedArticleSet":
        raise Transient(f"{SOURCE} reported an error in place of the papers.")
    entries = [*root.iterfind("PubmedArticle/MedlineCitation"), *root.iterfind("PubmedBookArticle/BookDocument")]
    papers = {paper["pmid"]: paper for paper in map(_paper, entries)}
    return papers, "" in papers or any(child.tag.upper() == "ERROR" for child in root)


def _paper(entry: ElementTree.Element) -> dict[str, Any]:
    def text(*paths: str) -> str:
        found = (" ".join("".join(element.itertext()).split()) for path in paths for element in entry.iterfind(path))
        return next(filter(None, found), "")

    types = {element.text for element in entry.iter("PublicationType")}
    links = {element.get("RefType") for element in entry.iter("CommentsCorrections")}
    naming = (element for tag in ("AccessionNumber", "AbstractText", "ArticleTitle") for element in entry.iter(tag))
    named = re.findall(r"\bNCT ?([0-9]{8})\b", " ".join(part for element in naming for part in element.itertext()))
    date = "Article/Journal/JournalIssue/PubDate"
    year = re.search(r"[0-9]{4}", text(f"{date}/Year", f"{date}/MedlineDate", "Book/PubDate/Year"))
    return {
        "pmid": text("PMID"),
        "title": text("Article/ArticleTitle", "ArticleTitle", "Article/VernacularTitle", "Book/BookTitle"),
        "journal": text("Article/Journal/ISOAbbreviation", "Article/Journal/Title", "Book/BookTitle"),
        "year": int(year[0]) if year else None,
        "trials": [f"NCT{digits}" for digits in dict.fromkeys(named)],
        "retracted": bool(types & _RETRACTED_TYPES or links & _RETRACTION_LINKS),
        "corrected": bool(links & {"ErratumIn", "CorrectedandRepublishedIn"}),
        "concern": "ExpressionOfConcernIn" in links,
    }
