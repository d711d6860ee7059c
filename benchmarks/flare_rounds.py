"""Messages and bytes per site at 3, 10 and 50 sites, for the example contract with a Cox model.

Every transport carries the same bytes, so they are counted on the embedded one. The simulator, at about 100 MB a
site, runs the smaller sizes too. Usage: flare_rounds.py
"""

import os
import tempfile
import time
from pathlib import Path

from flare_speed import COX, EXAMPLE

from biobank_agent.flare.engine import SimulatorEngine
from biobank_agent.study import api
from biobank_agent.study.coordinator.dispatch import dispatch
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.demo import write_demo_sites
from biobank_agent.study.messages import Check, Transport


class Counting:
    def __init__(self, inner: Transport) -> None:
        self.inner, self.sites = inner, inner.sites
        self.messages = self.to_site = self.from_site = 0

    def exchange(self, message, sites, progress):
        replies = self.inner.exchange(message, sites, progress)
        self.messages += 1
        self.to_site += len(message)
        self.from_site += sum(map(len, replies.values())) / len(replies)
        return replies


def deal(folder: Path, sites: int) -> Path:
    """The same 15,000 patients at every size."""
    header, *rows = (folder / "demo" / "site_a" / "data.csv").read_text().splitlines(keepends=True)
    root = Path(tempfile.mkdtemp(dir=folder))
    for number in range(sites):
        (site := root / f"site_{number:02}").mkdir()
        (site / "data.csv").write_text(header + "".join(rows[number::sites]))
        (site / "catalog.json").write_bytes((folder / "demo" / "site_a" / "catalog.json").read_bytes())
    return root


def count(name: str, transport: Transport) -> None:
    adapters = dict.fromkeys(transport.sites, EXAMPLE["adapters"]["site_a"])
    proposal = EXAMPLE | {"adapters": adapters, "analyses": EXAMPLE["analyses"] | {"cox": COX}}
    link = Link(counting := Counting(transport))
    link.send(Check(contract=api.load(proposal)), link.sites)  # the sites start and read their tables, untimed
    began = time.perf_counter()
    dispatch(link, api.approve(proposal, by="benchmark"))
    print(
        f"{name:<10}{len(adapters):3} sites{counting.messages:4} rounds{counting.to_site / 1000:6.0f} kB to"
        f"{counting.from_site / 1000:6.0f} kB from each site{time.perf_counter() - began:6.1f} s"
        f"   load {os.getloadavg()[0]:.1f}",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BIOBANK_AGENT_HOME"] = f"{scratch}/home"
        write_demo_sites(Path(scratch, "demo"), people=12_000)
        for size in (3, 10, 50):
            count("embedded", api.connect(deal(Path(scratch), size)))
        for size in (3, 10):
            with SimulatorEngine(Path(scratch, "workspace"), deal(Path(scratch), size)).connect() as simulated:
                count("simulator", simulated)
