"""Run every benchmark in turn. Use an idle machine; it takes about half an hour."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
NAMES = [
    "site_reading",
    "study_records",
    "association_scan",
    "desk_matching",
    "flare_rounds",
    "planner_accuracy",
    "trials_criteria",
    "genome_ranking",
]

failed = []
for script in [*sorted(HERE.glob("*_speed.py")), *(HERE / f"{name}.py" for name in NAMES)]:
    print(f"\n=== {script.name}", flush=True)
    if subprocess.run([sys.executable, script], cwd=HERE.parent).returncode:
        failed.append(script.name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
