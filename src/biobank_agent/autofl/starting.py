"""`init`: import a job and score its baseline, or take up a campaign again on terms that the user accepts."""

import os
import shlex
import shutil
from contextlib import closing
from pathlib import Path

from biobank_agent.autofl import environment, trees
from biobank_agent.autofl.config import Config, Wishes, import_job
from biobank_agent.autofl.failures import StepFailed
from biobank_agent.autofl.reading import names
from biobank_agent.autofl.records import BASELINE, Candidate, Record
from biobank_agent.autofl.runs import Run, Runner
from biobank_agent.autofl.workspace import Workspace
from biobank_agent.core.documents import now, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic, write_json
from biobank_agent.flare.kits import Kit

AMENDABLE = ("budget", "environment", "trust_contract")


def start(workspace: Workspace, wishes: Wishes, fresh: bool = False) -> None:
    if workspace.record_file.exists() and not fresh:
        return _resume(workspace, wishes)
    config = import_job(workspace.job, wishes)
    if config.blockers and workspace.record_file.exists():  # a start that fails must not put a campaign away
        raise UserError(_refusal(config))
    wishes = _with_kit(wishes)
    config = config.with_wishes(wishes)
    earlier = _set_aside(workspace)
    _propose(workspace, config)
    trees.snapshot(workspace.folder, tree := workspace.sealed(BASELINE))
    with closing(Runner(config, tree, workspace.folder, workspace.runs, None, workspace.stop_file.exists)) as runner:
        try:
            run = _first_run(workspace, runner, wishes)
        except StepFailed as failure:
            hints = [f" {each.reason}" for each in config.unresolved if each.field == "environment"]
            archived = f" The earlier campaign is in {earlier}." if earlier else ""
            raise UserError(f"The baseline failed. {failure}{''.join(hints)}{archived}") from None
    config = runner.config
    baseline = Candidate(
        name=BASELINE,
        number=0,
        hypothesis="The job as it was",
        base=None,
        at=now(),
        status="baseline",
        score=run.score,
        source_hashes=trees.listing(tree),
        command=command_of(config),
        runs=[run.id],
        seconds=run.seconds,
    )
    write_json(workspace.manifest(BASELINE), baseline)
    write_json(workspace.record_file, Record(config=config, first_run=run, linked_data=trees.linked_data(tree)))


def _first_run(workspace: Workspace, runner: Runner, wishes: Wishes) -> Run:
    shape = runner.shape(runner.baseline_tree)
    runner.config = import_job(workspace.job, wishes, shape)
    runner.config.check_allowed(wishes)
    _propose(workspace, runner.config)
    (run,) = runner.run_all([(runner.baseline_tree, 0)])
    sent = {name for metrics in run.metrics.values() for name in metrics if not names.is_held_out(name)}
    if run.error and runner.config.objective.is_a_guess and len(sent) == 1:  # only a run could show the metric
        return _first_run(workspace, runner, wishes.model_copy(update={"metric": sent.pop()}))
    if run.error:
        raise StepFailed(f"{run.error} Its log is {workspace.runs / run.id / 'log.txt'}.")
    return run


def _propose(workspace: Workspace, config: Config) -> None:
    write_atomic(workspace.config_file, config.as_yaml())
    if config.blockers:
        raise UserError(_refusal(config))


def _refusal(config: Config) -> str:
    return " ".join(["The baseline cannot run yet.", *map(str, config.blockers)])


def command_of(config: Config) -> str:
    return shlex.join([config.environment.python, config.job.file, *config.job.arguments])


def reviewed_config(workspace: Workspace, record: Record) -> Config:
    """`autofl.yaml` as it now stands. What defines the score cannot change, or scores would not be comparable."""
    if not workspace.config_file.exists():
        write_atomic(workspace.config_file, record.config.as_yaml())
    config, accepted = read_document(workspace.config_file, Config), record.config
    if _defining(config) != _defining(accepted):
        raise UserError(
            "The job, objective or kind of environment in autofl.yaml is not what the baseline was scored under. "
            "Undo the edit, or start again with `biobank-agent autofl init --fresh` and its options."
        )
    return config


def with_variables(workspace: Workspace, config: Config) -> Config:
    """For a campaign of release 0.1.0, whose runs had every variable: those that its job reads and are no secret."""
    preview = config.preview(workspace.sealed(BASELINE))
    read = environment.read_by(preview.sources, preview.sources.reachable(*preview.seeded_files))
    if passed := [name for name in read if not environment.looks_secret(name)]:
        config = config.with_wishes(Wishes(pass_env=passed))
        write_atomic(workspace.config_file, config.as_yaml())
        write_json(workspace.record_file, workspace.record().model_copy(update={"config": config}))
    return config


def _defining(config: Config) -> object:
    return config.job, config.objective, config.environment.kind, config.budget.fixed, config.trust_contract.frozen


def _resume(workspace: Workspace, wishes: Wishes) -> None:
    record = workspace.record()
    config, objective = reviewed_config(workspace, record).with_wishes(wishes), record.config.objective
    config.check_allowed(wishes)
    for option, asked, has in (
        ("--metric", wishes.metric and wishes.metric.lower(), objective.metric.lower()),
        ("--direction", wishes.direction, objective.direction),
        ("--pooling", wishes.pooling, objective.pooling),
        ("--env", wishes.env, config.environment.kind),
        ("--job-args", wishes.job_args, config.job.arguments),
    ):
        if asked not in (None, has):
            raise UserError(f"This campaign has {option} {has}. To start another, and archive this one, add --fresh.")
    before, after = record.config.model_dump(mode="json"), config.model_dump(mode="json")
    amendments = [
        f"{now():%Y-%m-%d %H:%M} {part}.{key} became {value}"
        for part in AMENDABLE
        for key, value in after[part].items()
        if value != before[part][key]
    ]
    if amendments:
        write_atomic(workspace.config_file, config.as_yaml())
    changes = {"config": config, "amendments": [*record.amendments, *amendments]}
    write_json(workspace.record_file, record.model_copy(update=changes))
    workspace.stop_file.unlink(missing_ok=True)


def _set_aside(workspace: Workspace) -> Path | None:
    """An earlier campaign holds the user's original, and a file with an artifact's name may be the user's own."""
    archive = workspace.root.with_name(f"autofl-{now():%Y%m%d-%H%M%S-%f}")
    if had_campaign := workspace.record_file.exists():
        workspace.root.rename(archive)
    shutil.rmtree(workspace.root, ignore_errors=True)
    for path in (workspace.folder / name for name in trees.ARTIFACTS):
        if path.exists():
            archive.mkdir(exist_ok=True)
            path.rename(archive / path.name)
    workspace.root.mkdir(parents=True)
    write_atomic(workspace.root / ".gitignore", "*\n")
    return archive if had_campaign else None


def _with_kit(wishes: Wishes) -> Wishes:
    if wishes.env in (None, "sim"):
        return wishes
    kit = wishes.startup_kit
    if kit is None and wishes.env == "poc":
        poc = Path(os.environ.get("NVFLARE_POC_WORKSPACE", "/tmp/nvflare/poc"))
        kit = next((path.parents[1] for path in sorted(poc.glob("*/prod_*/*/startup/fed_admin.json"))), None)
    if kit is None:
        raise UserError(f"--env {wishes.env} submits to a running federation. Give your --startup-kit for it.")
    if Kit.open(kit).role != "researcher":
        raise UserError(f"{kit} is not an admin's kit. Give the one that you submit jobs with.")
    return wishes.model_copy(update={"startup_kit": kit})
