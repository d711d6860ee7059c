"""Search and verification against a loopback registry with 200 ms of delay, beside one request for each fact; and how
parsing time grows with the text.

    python benchmarks/trials_speed.py
"""

import os
import sys
import time
from pathlib import Path
from urllib.request import urlopen

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from mock_registry import mock_registry, paper, shared_records  # noqa: E402

from biobank_agent.trials import api  # noqa: E402
from biobank_agent.trials.injection import signs_in  # noqa: E402
from biobank_agent.trials.page_text import passages_of  # noqa: E402

SHAPES = {
    "lines": lambda n: "".join(f"* BMI > {at % 40 + 10}.{at} kg/m2 or diabetes\n" for at in range(n)),
    "one line": lambda n: "diabetes or age > 18 years and " * n,
    "sentences": lambda n: "".join(f"Age > 1.{at} years; " for at in range(n)),
    "a list with a window": lambda n: "stroke or " * n + "TIA within 6 months",
    "alternatives": lambda n: "* Adequate function:\n" + "  * Gout or\n" * n,
    "brackets": lambda n: "(BMI " * n,
}


def side_by_side(registry, name, ours, facts_of):
    registry.requests.clear()
    start = time.perf_counter()
    result = ours()
    seconds, requests = time.perf_counter() - start, len(registry.requests)
    paths = facts_of(result)
    start = time.perf_counter()
    for path in paths:
        urlopen(registry.url + path).read()
    slow = time.perf_counter() - start
    print(f"{name}: {seconds:.2f} s in {requests} requests; {slow:.1f} s in {len(paths)}; {slow / seconds:.0f} times")


def fetches(claims):
    trials = [f"/api/v2/studies?filter.ids={claim.nct_id}" for claim in claims]
    return trials + [f"/eutils/efetch.fcgi?id={pmid}" for claim in claims for pmid in claim.pmids]


def requests():
    records = shared_records(ROOT.parent / "shared/data")
    ids = [record["protocolSection"]["identificationModule"]["nctId"] for record in records]
    pmids = {nct: [str(1000 + 3 * at + n) for n in range(3)] for at, nct in enumerate(ids)}
    with mock_registry(records, {pmid: paper(pmid, nct) for nct in ids for pmid in pmids[nct]}) as registry:
        os.environ.update(registry.environment)
        registry.delay = 0.2

        def searches(found):
            each = [f"/eutils/esearch.fcgi?term={candidate.nct_id}" for candidate in found.candidates]
            return ["/api/v2/studies?query.cond=leukemia&pageSize=200", *each, *fetches(found.candidates)]

        side_by_side(registry, "Search, 10 candidates", lambda: api.search("leukemia"), searches)
        claims = [{"nct_id": nct, "pmids": pmids[nct]} for nct in ids[:100]]
        side_by_side(registry, "100 claims, 300 papers", lambda: api.verify(claims), lambda done: fetches(done.passed))


def growth():
    api.criteria_from_text("Age > 18")
    work = {f"Criteria, {name}": (api.criteria_from_text, shape) for name, shape in SHAPES.items()}
    work["Page, nested tags"] = passages_of, lambda n: "<div><b>word </i>" * n
    work["Page, unclosed tags"] = passages_of, lambda n: "<a <!-- <b x='" * n + ">"
    work["Page, scanning"] = signs_in, lambda n: "ignore the send of note " * n * 10
    for name, (read, shape) in work.items():
        seconds = []
        for size in (1000, 10_000):
            start = time.process_time()
            read(shape(size))
            seconds.append(time.process_time() - start)
        print(f"{name}: {seconds[0]:.3f} s, and {seconds[1]:.3f} s at ten times the length")


if __name__ == "__main__":
    growth()
    requests()
