"""The desk through a real MCP client over stdio: start-up, then calls on a large genome with much evidence.

python benchmarks/desk_speed.py [GENOME_RECORDS] [EVIDENCE_RECORDS]
"""

import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import polars as pl
from genome_speed import write
from mcp import StdioServerParameters

from biobank_agent.desk.authority import Authority
from biobank_agent.desk.store import Store
from biobank_agent.genome import api

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from desks import brief_of, onboard, patient_and_key
from stdio_desk import connected

BARE = "from mcp.server import MCPServer; MCPServer('bare').run()"


def until_listed(server):
    start = time.perf_counter()
    with connected(server) as agent:
        agent.run(agent.client.list_tools)
        return time.perf_counter() - start


def start_up():
    bare = StdioServerParameters(command=sys.executable, args=["-c", BARE], env=dict(os.environ))
    desk, sdk = zip(*((until_listed(None), until_listed(bare)) for _ in range(5)), strict=True)
    for name, times in ("desk mcp", desk), ("the SDK's server with no tools", sdk):
        print(f"tools listed, {name}: median {statistics.median(times):.2f} s, best {min(times):.2f} s")


def add_genome(folder, count):
    n = pl.col("n")
    write(
        folder / "genome.vcf.gz",
        count,
        1,
        pl.format("{}\trs{}\t{}\t{}\t50\tPASS\t.\tGT:DP\t0/1:{}", "pos", n, "ref", "alt", "dp"),
    )
    spans = [f"G{i}\t{i % 22 + 1}\t{i * 2000 + 1}\t{i * 2000 + 30000}" for i in range(20_000)]
    (folder / "genes.tsv").write_text("\n".join(["symbol\tchr\tstart\tend", *spans, ""]))
    api.add_reference("genes", folder / "genes.tsv", "GRCh38")
    return api.open_genome(api.import_genome(folder / "genome.vcf.gz").id)


def calls(genome, evidence):
    rows = genome.table.scan().select("chrom", "pos", "ref", "alt").gather_every(genome.info.records // 2000)
    alleles = (":".join(map(str, row)) for row in rows.collect().sample(fraction=1, shuffle=True, seed=1).rows())
    genes = (f"G{n * 7919 % 20_000}" for n in range(20_000))
    times, sizes, store = defaultdict(list), defaultdict(int), Store()
    onboard(store)
    with connected() as agent:
        send = agent.send

        def timed(name, arguments):
            start = time.perf_counter()
            reply = send(name, arguments)
            label = name + (
                f" ({reply['evidence']['capability'].split('.')[-1]})"
                if "execute" in name and "evidence" in reply
                else ""
            )
            times[label].append(1000 * (time.perf_counter() - start))
            sizes[label] = max(sizes[label], len(json.dumps(reply).encode()))
            return reply

        def one_round():
            name, asked = agent.gene_request("G0")
            by_gene = [(name, asked | {"genes": [next(genes)]}) for _ in range(10)]
            return agent.round(*by_gene, *(("genomi.variant.resolve", {"variant": next(alleles)}) for _ in range(10)))

        agent.begin()
        with store.transaction():
            authority = Authority(store)
            authority.approve(authority.waiting()[0], patient_and_key()[1], unrelated_findings=True)
        while agent.inspect_investigation()["evidence"]["total"] < evidence:
            one_round()
        agent.send = timed
        for _ in range(7):
            claim = {"statement": "A variant is carried.", "evidence_record_ids": [one_round()[-1]["id"]]}
            agent.submit_brief(brief=brief_of(claim, change_summary="Another variant."))
            agent.send("genomilab_open_workspace", {})
    print(f"{genome.info.records:,} genome records and over {evidence:,} evidence records; plans hold 20 requests")
    for label, taken in times.items():
        print(f"  {label:<52} median {statistics.median(taken):6.1f} ms, largest reply {sizes[label]:>6,} bytes")


if __name__ == "__main__":
    records, evidence = [*map(int, sys.argv[1:]), *(5_000_000, 1000)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BIOBANK_AGENT_HOME"] = scratch
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        start_up()
        calls(add_genome(Path(scratch), records), evidence)
