"""The polygenic scoring files that the patient has added."""

import re
import shutil
from pathlib import Path

from biobank_agent.core.home import home
from biobank_agent.genome.demo import DEMO_SCORING_FILE
from biobank_agent.genome.index import GenomeInfo
from biobank_agent.genome.scores import read_scoring_file


def add(path: Path) -> str:
    scoring = read_scoring_file(path)
    name = re.sub(r"[^\w-]", "_", scoring.header.get("pgs_id") or path.name.partition(".")[0])[:64]
    draft = home("desk", "scores", scoring.build) / f".{name}"
    shutil.copyfile(path, draft)
    draft.replace(draft.with_name(name))
    return name


def usable_with(genome: GenomeInfo) -> dict[str, Path]:
    if genome.synthetic:
        return {"demo": DEMO_SCORING_FILE}
    return {path.name: path for path in sorted(home("desk", "scores", genome.build).glob("[!.]*"))}
