"""The polygenic scoring files that the patient has added. Even their names are private."""

import re
import shutil
from pathlib import Path

from biobank_agent.core.errors import UserError
from biobank_agent.core.home import home
from biobank_agent.genome.api import DEMO_SCORING_FILE, Genome, references_for
from biobank_agent.genome.references.chain import other_build
from biobank_agent.genome.scores import read_scoring_file


def folder(*build: str) -> Path:
    return home("desk", "scores", *build)


def add(path: Path, genome: Genome) -> str:
    scoring, build = read_scoring_file(path), genome.info.build
    if scoring.build not in _readable_builds(genome):
        raise UserError(
            f"This score is for the build {scoring.build}, and your genome is on {build}, so it was not added. "
            f"The PGS Catalog has each score for both: choose the file with {build} in its name."
        )
    name = re.sub(r"[^\w-]", "_", scoring.header.get("pgs_id") or path.name.partition(".")[0])[:64]
    draft = folder(scoring.build) / f".{name}"
    shutil.copyfile(path, draft)
    draft.replace(draft.with_name(name))
    return name


def usable_with(genome: Genome) -> dict[str, Path]:
    if genome.info.synthetic:
        return {"demo": DEMO_SCORING_FILE}
    usable: dict[str, Path] = {}
    for build in _readable_builds(genome):
        for path in sorted(folder(build).glob("[!.]*")):
            usable.setdefault(path.name, path)
    return usable


def _readable_builds(genome: Genome) -> list[str]:
    """Its own first."""
    if "chain" in references_for(genome):
        return [genome.info.build, other_build(genome.info.build)]
    return [genome.info.build]


def stored() -> dict[str, Path]:
    """Of every build, each named as "PGS000001 (GRCh38)"."""
    return {f"{path.name} ({path.parent.name})": path for path in sorted(folder().glob("*/[!.]*"))}
