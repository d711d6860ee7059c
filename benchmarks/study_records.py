"""The study of examples/new_users.yaml on three invented OMOP sites, against pandas and DuckDB on the same files.

Usage: study_records.py [PEOPLE ...]. Each person has 50 records, and a million people take 3 GB of disk.
"""

import json
import sys
import tempfile
from itertools import count
from pathlib import Path

from timing import COMMAND, best_of_each, timed

HERE = Path(__file__).parent
SCRIPT, PEERS = HERE.parent / "examples" / "new_users.yaml", HERE / "study_records_peers.py"


def counts_in(output):
    """People and events, as the peers print them."""
    rows = json.loads((output / "results.json").read_text())["analyses"]["events"]["rows"]
    return [row["n"] for row in rows]


def compare(people, scratch):
    root, home, runs = scratch / "sites", {"BIOBANK_AGENT_HOME": scratch / "home"}, count()
    timed(sys.executable, HERE / "study_records_data.py", root, people)  # a child would inherit this process's peak
    planning = timed(*COMMAND, "plan", "--file", SCRIPT, "--sites-root", root, "--output", scratch / "p.json", **home)

    def ours():
        approved, output = (scratch / f"{name}-{next(runs)}" for name in ("approved", "run"))
        timed(*COMMAND, "approve", scratch / "p.json", "--by", "benchmark", "--output", approved, "--yes", **home)
        timing = timed(*COMMAND, "run", "--contract", approved, "--sites-root", root, "--output", output, **home)
        found.append(counts_in(output))
        return timing

    def peer(name):
        timing = timed(sys.executable, PEERS, name, root)
        found.append(json.loads(timing.output))
        return timing

    found = []
    best_of_each(
        {
            "run": ours,
            "pandas": lambda: peer("c"),
            "pandas, reading with pyarrow": lambda: peer("pyarrow"),
            "DuckDB": lambda: peer("duckdb"),
        }
    )
    print(f"  {'plan, once':<44}{planning}")
    assert all(counts == found[0] for counts in found), found
    print(f"  All find {sum(found[0]):,} new users, with {sum(found[0][1::2]):,} events.")


if __name__ == "__main__":
    for people in map(int, sys.argv[1:] or [100_000, 1_000_000]):
        print(f"{people:,} people, {50 * people:,} records", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            compare(people, Path(folder))
