"""Store one of every format, with invented data, as this version writes it. Run it once for each release."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from studies import Sites, analysis, people, where

from biobank_agent import __version__
from biobank_agent.desk.demo import play
from biobank_agent.desk.desk import Desk
from biobank_agent.study import api
from biobank_agent.study.site.store import Store
from biobank_agent.trials import api as trials
from biobank_agent.trials.demo import demo_session

LEFT_OUT = ("*bundle*", "*.lock", "*.png", "log.txt", "*.pyc", "researcher.json", "identity.json", "*-shm")


def write_study(root):
    sites = Sites(root / "sites", people(90), sites=2)
    sites.policy("s0", schema_version=1, min_cell_count=6)
    mean = analysis("numeric_sufficient_statistics", fields=["marker"])
    contract = sites.contract(mean, {"all": where("years", "ge", 40)})
    api.run(api.approve(contract, by="tester", days=36_500), api.connect(sites.root), root / "run")
    for site in sites.names:
        shutil.move(Store(sites.root / site).folder, root / "ledgers" / site)


def write_campaign(root):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "autofl", root / "job")
    subprocess.run([sys.executable, "-m", "biobank_agent", "autofl", "init", "job/job.py"], cwd=root, check=True)
    for path in (path for path in (root / "job").rglob("*") if path.suffix in (".json", ".yaml", ".tsv", ".md")):
        path.write_text(path.read_text().replace(sys.executable, "python").replace(str(root), "."))


with tempfile.TemporaryDirectory() as name:
    root = Path(name)
    os.environ["BIOBANK_AGENT_HOME"] = str(root / "home")
    (root / "ledgers").mkdir()
    write_study(root)
    with closing(Desk(patience=60)) as desk:
        play(desk, print)
    trials.save_criteria("NCT99900005", session=trials.Session("record", root / "cache", demo_session().fetcher))
    write_campaign(root)
    with zipfile.ZipFile(Path(__file__).with_name(f"{__version__}.zip"), "x", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(root.rglob("*")):
            parts = [Path(part) for part in path.relative_to(root).parts]
            if path.is_file() and not any(part.match(pattern) for part in parts for pattern in LEFT_OUT):
                archive.write(path, path.relative_to(root))
