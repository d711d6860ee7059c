"""A worker and a scratch folder, with the steps that every use of a tree needs: stage, export, submit."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biobank_agent.autofl import trees
from biobank_agent.autofl.config import Config
from biobank_agent.autofl.exported import Exported
from biobank_agent.autofl.reading import seeds
from biobank_agent.autofl.reading.reading import Reading
from biobank_agent.autofl.reading.sources import Sources
from biobank_agent.autofl.workers import Worker
from biobank_agent.flare.kits import Kit

_LOOKS_OUTSIDE = re.compile(r"""["']\.\.[/"']|\.parent\.parent|\.parents\[|dirname\((os\.path\.)?dirname""")


def looks_outside(reading: Reading) -> bool:
    sources = reading.sources
    return any(_LOOKS_OUTSIDE.search(sources.text(file)) for file in sources.reachable(*reading.seeded_files))


@dataclass
class Bench:
    config: Config
    worker: Worker
    scratch: Path
    log: Path
    seconds: float | None
    """For each step."""
    surroundings: Path | None
    """The user's folder, if the job reaches above its own."""

    def ask(self, step: str, **arguments: Any) -> dict[str, Any]:
        return self.worker.ask(step, self.scratch, self.log, self.seconds, **arguments)

    def stage(self, tree: Path, purpose: str) -> Path:
        """A copy to run in. If the job reaches above its folder, it finds there what the user's own would."""
        staged, home = self.scratch / purpose, self.surroundings
        if home is None:
            return trees.copy(tree, staged / "job")
        for level in reversed(range(min(3, len(home.parents)))):
            staged.mkdir()
            inner = home.parents[level - 1] if level else home
            for sibling in (it for it in home.parents[level].iterdir() if it != inner):
                (staged / sibling.name).symlink_to(sibling)
            staged /= inner.name.replace(" ", "_")
        return trees.copy(tree, staged)

    def export(self, staged: Path) -> Exported:
        job, target = self.config.job, self.scratch / "exported" / staged.relative_to(self.scratch).parts[0]
        reply = self.ask("export", job=staged / job.file, arguments=job.arguments, target=target)
        return Exported(source=staged, **{name: reply[name] for name in Exported.model_fields.keys() - {"source"}})

    def export_seeded(self, staged: Path, reading: Reading, seed: int) -> tuple[Exported, Reading]:
        """`reading` is of the tree that was staged. The one returned is of the source as the sites will run it."""
        reading = Reading(Sources(staged), reading.job, reading.metrics)
        reading.sources.write(seeds.reseeding(reading.sources, reading.seeded_files, reading.evaluation.definitions))
        module = staged / f"{seeds.MODULE}.py"
        module.write_text(seeds.seeding_module(seed, {it.partition(".")[0] for it in reading.libraries}))
        job = self.export(staged)
        job.add_module(module)
        return job, Reading(Sources(staged), reading.job, reading.metrics)

    def submit(self, job: Exported, download: Path) -> dict[str, Any]:
        environment = self.config.environment
        assert environment.startup_kit
        kit = Kit.open(environment.startup_kit)
        kit.check_reachable()  # a federation that is down is no fault of the candidate's
        download.mkdir()
        if environment.kind == "poc":  # how often real sites poll is their operators' business
            job.poll_often()
        given = {"kit": kit.folder, "user": kit.name, "study": environment.study}
        return self.ask("federate", folder=job.folder, download=download, **given)
