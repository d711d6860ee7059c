"""The polygenic scoring files that the patient has added. Even their names are private."""

import re
import shutil
from pathlib import Path

from biobank_agent.core.errors import UserError
from biobank_agent.core.home import home
from biobank_agent.genome.demo import DEMO_SCORING_FILE
from biobank_agent.genome.index import GenomeInfo
from biobank_agent.genome.scores import read_scoring_file


def folder(*build: str) -> Path:
    return home("desk", "scores", *build)


def add(path: Path, genome: GenomeInfo) -> str:
    scoring = read_scoring_file(path)
    if scoring.build != genome.build:
        raise UserError(
            f"This score is for the build {scoring.build}, and your genome is on {genome.build}, so it was not "
            f"added. The PGS Catalog has each score for both: choose the file with {genome.build} in its name."
        )
    name = re.sub(r"[^\w-]", "_", scoring.header.get("pgs_id") or path.name.partition(".")[0])[:64]
    draft = folder(scoring.build) / f".{name}"
    shutil.copyfile(path, draft)
    draft.replace(draft.with_name(name))
    return name


def usable_with(genome: GenomeInfo) -> dict[str, Path]:
    if genome.synthetic:
        return {"demo": DEMO_SCORING_FILE}
    return {path.name: path for path in sorted(folder(genome.build).glob("[!.]*"))}


def stored() -> dict[str, Path]:
    """Of every build, each named as "PGS000001 (GRCh38)"."""
    return {f"{path.name} ({path.parent.name})": path for path in sorted(folder().glob("*/[!.]*"))}
