"""Everything about one source tree that a fair comparison with another rests on."""

import ast
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from biobank_agent.autofl.reading import names
from biobank_agent.autofl.reading.evaluation import Evaluation, read_evaluation
from biobank_agent.autofl.reading.job import Job, read_job
from biobank_agent.autofl.reading.seeds import seedings
from biobank_agent.autofl.reading.settings import Option, script_options, settings_in
from biobank_agent.autofl.reading.sources import Sources
from biobank_agent.autofl.reading.work import counted_loops

LOOPS = "training_loops"


class Reading:
    def __init__(self, sources: Sources, job: Job, metrics: Sequence[str] = ()) -> None:
        """`job` is as NVFlare exported it or, where nothing may run, a preview."""
        self.sources, self.job, self.metrics = sources, job, list(metrics)

    @cached_property
    def site_files(self) -> list[str]:
        return self.sources.reachable(*([self.job.script] if self.job.script else self.job.site_modules))

    @cached_property
    def seeded_files(self) -> list[str]:
        """Modules that only job.py imports are left out: they prepare data, often at a path that runs share."""
        return list(dict.fromkeys([self.job.file, *self.site_files, *self.job.models.values()]))

    @cached_property
    def libraries(self) -> set[str]:
        files = self.sources.reachable(*self.seeded_files)
        return {module for file in files for _, own, module, _ in self.sources.imports(file) if module and not own}

    @cached_property
    def options(self) -> dict[str, Option]:
        return script_options(self.sources, self.site_files, self.job.script_arguments)

    @cached_property
    def evaluation(self) -> Evaluation:
        return read_evaluation(self.sources, self.job, self.metrics) if self.job.script else Evaluation()

    @cached_property
    def budget(self) -> dict[str, Any]:
        # A zero is a counter's start, not an allowance.
        budget = {name: value for name, value in self._named(names.is_budget, self.site_files).items() if value}
        loops = counted_loops(self.sources, self.job.script) if self.job.script else []
        return budget | self.job.budget | ({LOOPS: loops} if loops else {})

    @cached_property
    def frozen(self) -> dict[str, str]:
        used = sorted(self.evaluation.options & self.options.keys())
        return self.evaluation.code | {f"option {name}": repr(self.options[name].value) for name in used}

    @cached_property
    def model_building(self) -> set[str]:
        """Weights from one tree load in another's script only if this is the same in both."""
        used = self.evaluation.model_options & self.options.keys()
        return self.evaluation.building | {f"option {name} {self.options[name].value!r}" for name in used}

    def evaluation_changes(self, baseline: "Reading", unfrozen: list[str]) -> list[str]:
        """The frozen parts that differ from the baseline's."""
        changed = [name for name, code in baseline.frozen.items() if self.frozen.get(name) != code]
        if not {*changed} & {*unfrozen}:  # what replaces an unfrozen part comes under new names
            changed += [name for name in self.frozen if name not in baseline.frozen]
        return [name for name in changed if name not in unfrozen]

    @cached_property
    def seeds(self) -> dict[str, Any]:
        written = [ast.unparse(seed) for _, _, seed in seedings(self.sources, self.seeded_files) if seed]
        return self._named(names.is_seed, self.seeded_files) | {"calls": sorted(written)}

    def _named(self, wanted: Callable[[str], bool], files: list[str]) -> dict[str, Any]:
        settings = (setting for file in files for setting in settings_in(self.sources, file))
        constants = {it.name: it.value for it in settings if it.kind in ("constant", "keyword") and wanted(it.name)}
        return constants | {name: option.value for name, option in self.options.items() if wanted(name)}


class Preview(Reading):
    """Read without running anything. `exported` fills in what an earlier export showed and the source does not."""

    def __init__(
        self, sources: Sources, file: str, arguments: Sequence[str], metrics: Sequence[str], exported: Job | None
    ) -> None:
        job = read_job(sources, file, arguments)
        if exported and not job.script:
            job.site_modules = [it for it in exported.site_modules if (sources.folder / it).is_file()]
            if exported.script and (sources.folder / exported.script).is_file():
                job.script, job.script_arguments = exported.script, exported.script_arguments
        if exported and not job.models:
            job.models = {name: it for name, it in exported.models.items() if (sources.folder / it).is_file()}
        super().__init__(sources, job, metrics)
        self._arguments, self._exported = arguments, exported

    def of(self, sources: Sources) -> "Preview":
        return Preview(sources, self.job.file, self._arguments, self.metrics, self._exported)
