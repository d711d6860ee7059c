"""`autofl.yaml`: what was read from the job, and the terms that every candidate is held to."""

import math
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import yaml
from pydantic import Field

from biobank_agent import __version__
from biobank_agent.autofl import environment
from biobank_agent.autofl.reading import names
from biobank_agent.autofl.reading.job import Job, Unresolved
from biobank_agent.autofl.reading.reading import Preview, Reading
from biobank_agent.autofl.reading.sources import Sources
from biobank_agent.autofl.reading.tunables import Tunable, suggested, tunable_settings
from biobank_agent.autofl.reading.values import HOLE
from biobank_agent.autofl.shape import Shape
from biobank_agent.core.digests import file_digest
from biobank_agent.core.documents import M, Model
from biobank_agent.core.errors import UserError

Direction = Literal["max", "min"]
Pooling = Literal["mean", "weighted", "worst"]
Place = Literal["sim", "poc", "prod"]
EXAMPLES = "examples"
"""What `--allow` calls the training that a run is seen to do."""
_DEFAULT = "NVFlare's default"
_HEADER = """# Read from the job and from NVFlare's export of it. Edits to search_space and algorithms apply at once.
# After editing budget, environment or trust_contract, run `biobank-agent autofl init` again to accept them.
"""


class Wishes(Model):
    """What the user asked of `init`. None leaves it to the job, or as it was."""

    metric: str | None = None
    direction: Direction | None = None
    pooling: Pooling | None = None
    env: Place | None = None
    python: str | None = None
    startup_kit: Path | None = None
    study: str | None = None
    job_args: list[str] | None = None
    candidates: int | None = None
    timeout: float | None = None
    parallel: int | None = None
    allow: list[str] = []
    pass_env: list[str] = []


class Provenance(Model):
    importer: str
    sources: dict[str, str]


class JobFacts(Model):
    file: str
    arguments: list[str]
    kind: str | None
    train_script: str | None
    train_args: list[str]
    model_files: list[str]
    models: dict[str, str] = {}
    site_modules: list[str] = []
    sites_restart: bool = False
    picks_gpus: bool = False


class Objective(Model):
    metric: str
    source: str
    direction: Direction
    pooling: Pooling
    held_out_metric: str | None

    @property
    def metrics(self) -> list[str]:
        return [self.metric, *filter(None, [self.held_out_metric])]

    def gain(self, score: float, over: float) -> float:
        return score - over if self.direction == "max" else over - score

    def pool(self, scores: Sequence[float], weights: Sequence[float]) -> float | None:
        """The sites' scores as one. None if any is not a number."""
        if not all(map(math.isfinite, scores)):
            return None
        if self.pooling == "worst":
            return min(scores) if self.direction == "max" else max(scores)
        return fmean(scores, weights if self.pooling == "weighted" else None)

    @property
    def is_a_guess(self) -> bool:
        return self.source == _DEFAULT


class Budget(Model):
    candidates: int | None = Field(None, ge=0)
    fixed: dict[str, Any]
    may_change: list[str] = []
    run_seconds: float | None = Field(None, gt=0)


class Environment(Model):
    kind: Place = "sim"
    python: str
    startup_kit: Path | None = None
    study: str = "default"
    parallel: int | None = Field(None, ge=1)
    variables: list[str] = []
    """The environment variables that runs get, besides those that every run does."""


class TrustContract(Model):
    allowed_edit_paths: list[str]
    allowed_create_patterns: list[str] = ["*.py"]
    frozen: list[str]
    unfrozen: list[str] = []


class Config(Model):
    schema_version: Literal[1, 2] = 2
    provenance: Provenance = Field(alias="import")
    job: JobFacts
    objective: Objective
    budget: Budget
    environment: Environment
    search_space: dict[str, Tunable]
    algorithms: list[Literal["fedopt", "scaffold", "fedprox"]] = ["fedopt", "scaffold", "fedprox"]
    """Those that `run` may try, where the job allows them."""
    trust_contract: TrustContract
    unresolved: list[Unresolved]

    @property
    def blockers(self) -> list[Unresolved]:
        return [each for each in self.unresolved if each.blocks]

    def preview(self, tree: Path) -> Preview:
        job = self.job
        known = Job(job.file, script=job.train_script, script_arguments=job.train_args, models=job.models)
        known.site_modules = job.site_modules
        return Preview(Sources(tree), job.file, job.arguments, self.objective.metrics, known)

    def as_yaml(self) -> str:
        plain = self.model_dump(mode="json")
        plain["search_space"] = {name: it.model_dump(exclude_defaults=True) for name, it in self.search_space.items()}
        return _HEADER + yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, width=120)

    def findings(self) -> dict[str, Any]:
        return {
            "train_script": self.job.train_script,
            **self.objective.model_dump(include={"metric", "direction", "held_out_metric"}),
            "tunables": self.search_space,
            "budget": self.budget.fixed,
            "frozen": self.trust_contract.frozen,
            "unresolved": self.unresolved,
            "blocked": bool(self.blockers),
        }

    def as_text(self) -> str:
        fixed = ", ".join(f"{name} {value}" for name, value in self.budget.fixed.items())
        lines = [
            f"Train script: {self.job.train_script or 'none'}",
            f"Metric: {self.objective.metric} ({self.objective.source}), {self.objective.direction}",
            f"Fixed budget: {fixed or 'none'}",
            *(f"Tunable: {name} = {each.value} ({each.place})" for name, each in self.search_space.items()),
            *(f"Frozen: {name}" for name in self.trust_contract.frozen),
            *(f"{'BLOCKED' if each.blocks else 'Unresolved'}: {each}" for each in self.unresolved),
        ]
        return "\n".join(lines)

    def check_allowed(self, wishes: Wishes) -> None:
        budget = [*self.budget.fixed, EXAMPLES]
        if strange := [name for name in wishes.allow if name not in (*budget, *self.trust_contract.frozen)]:
            raise UserError(f"--allow {strange[0]}: the job's fixed budget has only {', '.join(budget)}.")

    def with_wishes(self, wishes: Wishes) -> "Config":
        """With those that may change in the course of a campaign."""
        budget = [*self.budget.fixed, EXAMPLES]
        may_change = [name for name in budget if name in (*self.budget.may_change, *wishes.allow)]
        contract = self.trust_contract
        unfrozen = [name for name in contract.frozen if name in (*contract.unfrozen, *wishes.allow)]
        kit = wishes.startup_kit.resolve() if wishes.startup_kit else None
        python = _interpreter(wishes.python) if wishes.python else None
        return _updated(
            self,
            budget=_updated(
                self.budget, candidates=wishes.candidates, run_seconds=wishes.timeout, may_change=may_change
            ),
            environment=_updated(
                self.environment,
                python=python,
                startup_kit=kit,
                study=wishes.study,
                parallel=wishes.parallel,
                variables=sorted({*self.environment.variables, *wishes.pass_env}),
            ),
            trust_contract=_updated(contract, unfrozen=unfrozen),
        )


def import_job(job: Path, wishes: Wishes, shape: Shape | None = None) -> Config:
    """Without the shape that an export gave, this is a preview, for which nothing is run."""
    sources, arguments = Sources(job.parent), wishes.job_args or []
    exported = shape.as_job(job.name) if shape else None
    first = Preview(sources, job.name, arguments, (), exported)
    found = exported or first.job
    if exported:
        exported.kind, exported.line = first.job.kind, first.job.line
        if first.job.key_metric:  # an export cannot tell a metric that was chosen from NVFlare's default
            exported.key_metric, exported.key_metric_mode = first.job.key_metric, first.job.key_metric_mode
    objective = _objective(Reading(sources, found), wishes)
    reading = Reading(sources, found, objective.metrics)
    tunables = tunable_settings(Preview(sources, job.name, arguments, objective.metrics, exported))
    files = sources.reachable(*reading.seeded_files)
    variables = []
    for name in environment.read_by(sources, files):
        if not environment.looks_secret(name):
            variables.append(name)
        elif name not in wishes.pass_env:
            reason = f"It reads ${name}, which may be a secret, so runs do not get it. `--pass-env {name}` gives it."
            found.note("environment", found.line, reason, blocks=False)
    config = Config(
        provenance=Provenance(
            importer=f"biobank-agent {__version__}", sources={file: file_digest(job.parent / file) for file in files}
        ),
        job=JobFacts(
            file=job.name,
            arguments=arguments,
            kind=found.kind,
            train_script=found.script,
            train_args=[text.replace(HOLE, "<unknown>") for text in found.script_arguments],
            model_files=sorted({*found.models.values()} - {found.script, job.name}),
            **(shape or Shape()).model_dump(include={"models", "site_modules", "sites_restart", "picks_gpus"}),
        ),
        objective=objective,
        budget=Budget(fixed=reading.budget),
        environment=Environment(kind=wishes.env or "sim", python=sys.executable, variables=variables),
        search_space={name: suggested(setting) for name, setting in tunables.items()},
        trust_contract=TrustContract(allowed_edit_paths=files, frozen=list(reading.frozen)),
        unresolved=found.unresolved,
    )
    return config.with_wishes(wishes)


def _objective(reading: Reading, wishes: Wishes) -> Objective:
    job, sent = reading.job, reading.evaluation.metrics
    choices = [name for name in sent if not names.is_held_out(name)] or sent
    if wishes.metric:
        metric, source = wishes.metric, "asked for"
        if metric not in sent and len(alike := [it for it in sent if it.lower() == metric.lower()]) == 1:
            metric = alike[0]
    elif job.key_metric:
        metric, source = job.key_metric, "key_metric"
    elif len(choices) == 1 and (wishes.direction or names.direction(choices[0])):
        metric, source = choices[0], "the script's only metric"
    else:
        metric, source = "accuracy", _DEFAULT
    stated = job.key_metric_mode if metric == job.key_metric else None
    direction = wishes.direction or stated or names.direction(metric)
    if sent and metric not in sent:
        never = "never sends" if reading.evaluation.all_seen else "is not seen to send"
        reason = f"{job.script} {never} '{metric}'. It is seen to report {', '.join(sent)}. Choose with --metric"
        reason += "." if all(map(names.direction, choices)) else ", and say with --direction which way is better."
        job.note("metric", job.line, reason, blocks=reading.evaluation.all_seen)
    elif not direction and metric != job.key_metric:
        job.note("direction", job.line, f"Is a higher '{metric}' better? Say so with --direction max, or min.")
    return Objective.model_validate(
        {
            "metric": metric,
            "source": source,
            "direction": direction or "max",  # as NVFlare reads a key_metric
            "pooling": wishes.pooling or "mean",
            "held_out_metric": names.held_out_twin(metric, sent),
        }
    )


def _interpreter(name: str) -> str:
    if not (found := shutil.which(name)):
        raise UserError(f"--python {name} is not a program. Give the Python that runs the job.")
    return os.path.abspath(found)  # noqa: PTH100 (following the link would leave its virtual environment)


def _updated(model: M, **changes: Any) -> M:
    return model.model_copy(update={name: value for name, value in changes.items() if value is not None})
