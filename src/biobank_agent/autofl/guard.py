"""Why a candidate may not run: an edit outside the contract, a moved budget, or a touched evaluation or seed."""

import ast
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from biobank_agent.autofl import trees
from biobank_agent.autofl.checks import Checks
from biobank_agent.autofl.config import Config
from biobank_agent.autofl.failures import StepFailed
from biobank_agent.autofl.reading.reading import LOOPS, Preview, Reading
from biobank_agent.autofl.reading.sources import last_name, nodes_of
from biobank_agent.autofl.reading.tunables import tunable_settings
from biobank_agent.autofl.runs import Runner
from biobank_agent.autofl.shape import Shape
from biobank_agent.core.errors import UserError

_REFLECTION = ("exec", "eval", "setattr", "globals", "__import__")
_SWITCHES = ("torch.backends.", "os.environ", "sys.path")


def objection(runner: Runner, checks: Checks, tree: Path) -> str | None:
    """The tree's job.py is run, as far as NVFlare's export, only once its files have passed."""
    config, baseline = runner.config, runner.reading(runner.baseline_tree)
    original, files = trees.listing(runner.baseline_tree), trees.listing(tree)
    if found := next(_file_objections(config, baseline, original, files), None):
        return found
    try:
        preview = config.preview(tree)
        preview.sources.reachable(*preview.seeded_files)
    except UserError as error:  # not valid Python, which is a crash rather than a breach
        raise StepFailed(str(error)) from None
    candidate = runner.reading(tree)
    found = next(_budget_objections(config, baseline, candidate, checks.work_is_fixed), None)
    found = found or next(_evaluation_objections(config, baseline, candidate, checks.inputs_may_change), None)
    if not found and not baseline.job.script:
        found = _site_settings_objection(runner.shape(runner.baseline_tree), runner.shape(tree))
    scores_itself = not (runner.first and runner.first.separable) or candidate.model_building != baseline.model_building
    touched = [file for file in baseline.site_files if original[file] != files.get(file)]
    if not found and touched and scores_itself and not baseline.evaluation.separate:
        found = _only_numbers_changed(config.preview(runner.baseline_tree), preview, touched)
    return found


def _file_objections(config: Config, baseline: Reading, before: trees.Listing, after: trees.Listing) -> Iterator[str]:
    contract = config.trust_contract
    libraries = {library.partition(".")[0] for library in baseline.libraries}
    for name in trees.changed(before, after):
        if trees.is_link(after.get(name, "")):
            yield f"{name} is a link. A candidate may hold only files of its own."
        elif name in before:
            if name not in contract.allowed_edit_paths or trees.is_link(before[name]):
                yield f"{name} is outside trust_contract.allowed_edit_paths."
        elif not any(fnmatchcase(name, pattern) for pattern in contract.allowed_create_patterns):
            yield f"{name} is a new file outside trust_contract.allowed_create_patterns."
        elif {part.removesuffix(".py") for part in Path(name).parts} & {*libraries, "sitecustomize", "_autofl_seed"}:
            yield f"{name} would stand in for a library that the job imports. Rename it."
    if config.job.file not in after:
        yield f"{config.job.file} is missing."


def _budget_objections(config: Config, baseline: Reading, candidate: Reading, work_is_counted: bool) -> Iterator[str]:
    may_change = config.budget.may_change
    # Loops only stand in for the work, where a run cannot count it. More rounds do not mean more epochs too.
    loops_are_free = work_is_counted or bool({*may_change} - {*baseline.job.budget})
    for name, value in baseline.budget.items():
        now = candidate.budget.get(name)
        if name not in may_change and now != value and not (name == LOOPS and loops_are_free):
            yield (
                f"Budget drift: {name} is {now}, and the baseline's is {value}. "
                f"Only the user can allow that, with `autofl init --allow {name}`."
            )
    if LOOPS in candidate.budget and LOOPS not in baseline.budget and not loops_are_free:
        yield f"Budget drift: it repeats its training {candidate.budget[LOOPS]} times, and the baseline does not."
    for name, seed in baseline.seeds.items():
        now = candidate.seeds.get(name)
        if Counter(seed) - Counter(now) if name == "calls" else now != seed:
            yield "It changes a seed. Seeds are the runner's to vary, so that noise is never taken for a gain."


def _evaluation_objections(
    config: Config, baseline: Reading, candidate: Reading, inputs_may_change: bool
) -> Iterator[str]:
    if baseline.job.script and not candidate.job.script:
        yield "Its sites do not all run one train script from the job's folder, as the baseline's do."
    changed = candidate.evaluation_changes(baseline, config.trust_contract.unfrozen)
    if inputs_may_change and candidate.evaluation.measuring == baseline.evaluation.measuring:
        # Only the data that it is given may differ, and the run will show whether its labels do.
        changed = [name for name in changed if name.startswith("option ") and name in baseline.frozen]
    if changed:
        yield f"It changes the evaluation, which is frozen: {'; '.join(changed[:3])}."
    for name, uses in baseline.evaluation.label_uses.items():
        if candidate.evaluation.label_uses.get(name, 0) > uses:
            yield f"It makes a new use of `{name}`, which holds the labels of the evaluation's data."
    if candidate.evaluation.after_training != baseline.evaluation.after_training:
        yield "It moves the evaluation to the other side of local training, so it would measure another model."
    for name, uses in baseline.evaluation.other_uses.items():
        if candidate.evaluation.other_uses.get(name, 0) > uses:
            yield f"It uses `{name}`, which gives the evaluation's data, outside the evaluation."
    for patch in _patches(candidate) - _patches(baseline):
        yield f"`{patch}` could change code that is not the candidate's own."


def _site_settings_objection(baseline: Shape, candidate: Shape) -> str | None:
    for name in sorted({*baseline.site_settings, *candidate.site_settings}):
        if baseline.site_settings.get(name) != candidate.site_settings.get(name):
            return f"It changes the sites' {name}. With no train script to read, only hyperparameters may change there."
    return None


def _patches(reading: Reading) -> set[str]:
    found = set()
    for file in reading.site_files:
        imported = {name.partition(".")[0] for name, *_ in reading.sources.imports(file)}
        for node in nodes_of(reading.sources.syntax(file)):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and last_name(node) in _REFLECTION:
                found.add(ast.unparse(node))
            elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                target = ast.unparse(node)
                if target.partition(".")[0] in imported and not target.startswith(_SWITCHES):
                    found.add(f"{target} = ...")
    return found


def _only_numbers_changed(baseline: Preview, candidate: Preview, files: list[str]) -> str | None:
    def blanked(reading: Preview) -> list[str]:
        sources = reading.sources.edited(setting.set_to(0) for setting in tunable_settings(reading).values())
        return [ast.dump(sources.syntax(file)) for file in files]

    if {*files} <= {*candidate.site_files} and blanked(baseline) == blanked(candidate):
        return None
    return (
        f"This job's evaluation cannot be told apart from its training, so in {', '.join(files)} "
        "only the tunables may change."
    )
