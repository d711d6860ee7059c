"""One person against 400 real trials, served on loopback: the whole `trials match` command, and the check alone.

python benchmarks/desk_matching.py
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from timing import COMMAND, best_of_each, timed

from biobank_agent.core.documents import now
from biobank_agent.trials.api import Session
from biobank_agent.trials.facts import read_facts_file
from biobank_agent.trials.matching import match_trials
from biobank_agent.trials.records import read_trial

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from mock_registry import mock_registry, shared_records  # noqa: E402

FACTS = {"age": 58, "sex": "female", "breast cancer": "yes", "ECOG": 1, "hemoglobin": "11.2 g/dL", "eGFR": 70}
FACTS |= {"platelets": "210 10^9/L", "pregnancy": "no", "HIV": "no", "LVEF": "55 %", "pathogenic variants": ["BRCA1"]}

if __name__ == "__main__":
    records = shared_records(ROOT.parent / "shared/data")[:400]
    for record in records:  # so that none is dropped as closed
        record["protocolSection"]["statusModule"]["overallStatus"] = "RECRUITING"
    parts = ("protocolSection", "derivedSection")
    page = json.dumps({"studies": [{part: record.get(part, {}) for part in parts} for record in records]})
    with tempfile.TemporaryDirectory() as scratch, mock_registry([], {}) as registry:
        registry.fault = lambda path: (200, page)
        path = Path(scratch, "me.json")
        path.write_text(json.dumps(FACTS))
        trials, start = [read_trial(record, now()) for record in records], time.perf_counter()
        found = match_trials(read_facts_file(path), trials, "breast cancer", 400, Session(cache=Path(scratch)))
        lines = [line for trial in found.trials for line in trial.lines]
        print(f"{found.checked} trials, {len(lines):,} lines, read and checked in {time.perf_counter() - start:.2f} s")
        print(
            f"{sum(line.status != 'unknown' for line in lines):,} lines settled, {found.not_eligible} trials ruled out"
        )
        command, environment = [*COMMAND, "trials", "match", path, "breast cancer"], registry.environment
        best_of_each({"trials match": lambda: timed(*command, BIOBANK_AGENT_HOME=scratch, **environment)}, 5)
