"""`biobank-agent autofl`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from biobank_agent.cli import training
from biobank_agent.cli.output import JsonOption, command_group, emit, say, working
from biobank_agent.core.errors import BusyError, UserError, require_extra

if TYPE_CHECKING:
    from biobank_agent.autofl.campaign import Campaign
    from biobank_agent.autofl.config import Wishes
    from biobank_agent.autofl.records import State
    from biobank_agent.autofl.workspace import Workspace

app = command_group("Improve an NVFlare training job, keeping only gains that are real.")
Job = Annotated[Path, typer.Argument(help="The path of a job.py.")]
Name = Annotated[str, typer.Option(help="The candidate's name.")]
Metric = Annotated[str | None, typer.Option(help="The metric to improve. By default, the job's key_metric.")]
Direction = Annotated[Literal["max", "min"] | None, typer.Option(help="Whether higher or lower is better.")]
JobArgs = Annotated[str | None, typer.Option(help='The arguments that job.py is run with, as in "--num_rounds 5".')]
Python = Annotated[str | None, typer.Option(help="The interpreter that runs the job. By default, this one.")]
PassEnv = Annotated[list[str] | None, typer.Option(help="An environment variable that runs may see.")]
Parallel = Annotated[int | None, typer.Option(min=1, help="Runs at once. By default, what the machine has room for.")]


def _workspace(job: Path) -> "Workspace":
    require_extra("psutil", "autofl", "Auto-FL")
    from biobank_agent.autofl.workspace import Workspace

    return Workspace(job)


def _wishes(job_args: str | None, pass_env: list[str] | None = None, **given: Any) -> "Wishes":
    from biobank_agent.autofl.config import Wishes
    from biobank_agent.core.documents import parse_document

    try:
        words = None if job_args is None else shlex.split(job_args)
    except ValueError as error:
        raise UserError(f"--job-args cannot be read: {error}.") from None
    return parse_document({"job_args": words, "pass_env": pass_env or [], **given}, Wishes, source="The options")


@contextmanager
def _campaign(job: Path, wishes: "Wishes | None" = None, fresh: bool = False) -> Iterator["Campaign"]:
    """With wishes, a campaign is started or taken up again."""
    workspace = _workspace(job)
    from biobank_agent.autofl.campaign import open_campaign
    from biobank_agent.autofl.starting import start

    if wishes is None:
        workspace.record()
    with workspace.held():
        if wishes is not None:
            with working("Scoring the baseline"):
                start(workspace, wishes, fresh)
        with open_campaign(workspace) as campaign:
            if wishes is not None:
                _say_how_it_is_judged(campaign)
            if files := campaign.overtaken():
                say(f"The campaign does not see your changes to {', '.join(files)}. `init --fresh` starts from them.")
            yield campaign


def _say_how_it_is_judged(campaign: "Campaign") -> None:
    from biobank_agent.autofl.report import way_of_scoring

    if way := way_of_scoring(campaign.record.first_run):
        say(way)
    if lacking := [check.name.lower() for check in campaign.checks.listed() if not check.in_force]:
        say(f"These checks are not in force, and the report says why: {'; '.join(lacking)}.")
    for each in campaign.config.unresolved:
        say(str(each))


def _emit_state(as_json: bool, state: "State", text: str, **more: Any) -> None:
    emit(as_json, state.model_dump() | more, text)


@app.command()
def inspect(
    job: Job, metric: Metric = None, direction: Direction = None, job_args: JobArgs = None, as_json: JsonOption = False
) -> None:
    """Read a job without running it, and write nothing."""
    path = _workspace(job).job
    from biobank_agent.autofl.algorithms import available
    from biobank_agent.autofl.config import import_job

    config = import_job(path, _wishes(job_args, metric=metric, direction=direction))
    algorithms = available(config, config.preview(path.parent))
    text = f"{config.as_text()}\nReady-made algorithms: {', '.join(algorithms) or 'none'}"
    emit(as_json, config.findings() | {"algorithms": algorithms}, text)


@app.command()
def init(
    job: Job,
    metric: Metric = None,
    direction: Direction = None,
    pooling: Annotated[
        Literal["mean", "weighted", "worst"] | None,
        typer.Option(help="How sites' scores become one. By default, mean."),
    ] = None,
    env: Annotated[Literal["sim", "poc", "prod"] | None, typer.Option(help="Where jobs run. By default, sim.")] = None,
    python: Python = None,
    job_args: JobArgs = None,
    startup_kit: Annotated[Path | None, typer.Option(help="Your admin kit, for poc and prod.")] = None,
    study: Annotated[str | None, typer.Option(help="The NVFlare study to submit to.")] = None,
    candidates: Annotated[int | None, typer.Option(min=0, help="The campaign's budget. By default, none.")] = None,
    allow: Annotated[list[str] | None, typer.Option(help="A fixed or frozen part that candidates may change.")] = None,
    timeout: Annotated[float | None, typer.Option(min=1, help="Seconds after which a run is killed.")] = None,
    parallel: Parallel = None,
    pass_env: PassEnv = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Archive the campaign here, and start another.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write autofl.yaml and score the baseline, or take a campaign up again."""
    scoring = {"metric": metric, "direction": direction, "pooling": pooling}
    running = {"env": env, "python": python, "startup_kit": startup_kit, "study": study, "parallel": parallel}
    wishes = _wishes(
        job_args, pass_env, candidates=candidates, allow=allow or [], timeout=timeout, **scoring, **running
    )
    with _campaign(job, wishes, fresh) as campaign:
        from biobank_agent.autofl.report import way_of_scoring, write_report

        write_report(campaign)
        state, file = campaign.state, campaign.workspace.config_file
        more = {"score": state.baseline_score, "config": file, "scoring": way_of_scoring(campaign.record.first_run)}
        _emit_state(as_json, state, f"Review {file}. {state}", checks=campaign.checks.listed(), **more)


@app.command()
def prepare(
    job: Job,
    name: Name,
    hypothesis: Annotated[str, typer.Option(help="What the candidate tests, and why it should help.")],
    values: Annotated[list[str] | None, typer.Option("--set", help="A tunable's value, as in lr=0.05.")] = None,
    like: Annotated[str | None, typer.Option(help="Start from this earlier candidate's edits.")] = None,
    algorithm: Annotated[
        list[str] | None, typer.Option(help="Add a ready-made one: fedprox, fedopt, scaffold.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a candidate's own source tree, from the best so far."""
    with _campaign(job) as campaign:
        from biobank_agent.autofl.reading.settings import typed

        given = {key: typed(value) for key, _, value in (pair.partition("=") for pair in values or [])}
        candidate = campaign.prepare(name, hypothesis, given, like, [it.lower() for it in algorithm or []])
        tree = campaign.workspace.draft(name)
        emit(as_json, {"dir": tree, "name": name, "base": candidate.base}, str(tree))


@app.command()
def evaluate(job: Job, name: Name, as_json: JsonOption = False) -> None:
    """Check a candidate, run it, and keep it if its gain stands clear of noise."""
    with _campaign(job) as campaign, working(f"Evaluating {name}"):
        from biobank_agent.autofl.report import load_chart_library_meanwhile, write_report

        load_chart_library_meanwhile()
        candidate = campaign.evaluate(name)
        write_report(campaign)
    found = candidate.model_dump(include={"name", "status", "score", "reason", "gain", "changed_files"})
    emit(as_json, found | {"campaign": campaign.state}, f"{candidate}\n{campaign.state}")


@app.command()
def abandon(
    job: Job,
    name: Annotated[str | None, typer.Option(help="By default, every pending candidate.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Drop a pending candidate without running it."""
    with _campaign(job) as campaign:
        dropped = campaign.abandon(name)
        _emit_state(as_json, campaign.state, f"Abandoned: {', '.join(dropped) or 'nothing'}.", abandoned=dropped)


@app.command()
def status(job: Job, as_json: JsonOption = False) -> None:
    """Show the best so far and the next action. It also answers while another action runs."""
    workspace = _workspace(job)
    state, busy = workspace.state(workspace.record(), workspace.candidates()), workspace.is_busy()
    _emit_state(as_json, state, f"{state}{' An action is running.' * busy}", busy=busy)


@app.command()
def stop(job: Job, as_json: JsonOption = False) -> None:
    """Stop the campaign, with whatever is running or pending."""
    workspace = _workspace(job)
    with suppress(BusyError):
        workspace.record()
    workspace.stop_file.touch()
    with suppress(BusyError), workspace.held():  # if it is busy, the running action does this
        if workspace.record_file.exists():
            from biobank_agent.autofl.campaign import Campaign

            Campaign(workspace).abandon(reason="The campaign was stopped.")
    emit(as_json, {"stopped": True, "next_action": "report"}, "Stopped. `biobank-agent autofl report` sums it up.")


def _conclude(campaign: "Campaign", as_json: bool, seeds: int, plainly: bool = False) -> None:
    from biobank_agent.autofl import report, verdicts

    if campaign.stopped():
        campaign.abandon(reason="The campaign was stopped.")
        campaign.heeds_stop = False
    try:
        with working("Measuring the best on fresh seeds"):
            verdict = verdicts.measure(campaign, seeds)
            plain = verdicts.reproduce(campaign) if plainly else None
    finally:
        report.write_report(campaign)
    path, model = campaign.workspace.folder / "autofl_report.md", report.best_model(campaign)
    text = f"{report.conclusion(campaign)}\nReport: {path}" + (f"\nModel: {model}" if model else "")
    text += f"\n{campaign.record.plain_run.finding}" if plainly and campaign.record.plain_run else ""
    more = {"report": path, "model": model, "fresh_seeds": verdict, "plain_score": plain}
    _emit_state(as_json, campaign.state, text, checks=campaign.checks.listed(), **more)


Seeds = Annotated[int, typer.Option(min=2, max=999, help="Fresh seeds for the final measurement.")]


@app.command()
def report(
    job: Job,
    seeds: Seeds = 6,
    reproduce: Annotated[bool, typer.Option("--reproduce", help="Also run the best as plain `python job.py`.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure the best against the baseline on fresh seeds, and write the report."""
    with _campaign(job) as campaign:
        _conclude(campaign, as_json, seeds, reproduce)


@app.command()
def run(
    job: Job,
    candidates: Annotated[int | None, typer.Option(min=1, help="How many to try. By default, until stopped.")] = None,
    hours: Annotated[float | None, typer.Option(min=0, help="Start no candidate after this long.")] = None,
    metric: Metric = None,
    direction: Direction = None,
    python: Python = None,
    job_args: JobArgs = None,
    parallel: Parallel = None,
    pass_env: PassEnv = None,
    seeds: Seeds = 6,
    conclude: Annotated[bool, typer.Option("--report/--no-report", help="End with the final measurement.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Search the job's tunables and ready-made algorithms, with no coding agent."""
    require_extra("optuna", "autofl", "A search")
    workspace = _workspace(job)
    wishes = _wishes(job_args, pass_env, metric=metric, direction=direction, python=python, parallel=parallel)
    # Only `init` lifts a stop or accepts new terms, so a campaign that exists is taken as it is unless asked.
    as_it_is = workspace.record_file.exists() and (workspace.stop_file.exists() or wishes == _wishes(None))
    with _campaign(job, None if as_it_is else wishes) as campaign:
        from biobank_agent.autofl.report import write_report
        from biobank_agent.autofl.search import search

        say(str(campaign.state))
        try:
            search(campaign, candidates, hours, lambda candidate: say(str(candidate)))
        finally:
            write_report(campaign)
        if conclude:
            campaign.runner.closing.clear()
            return _conclude(campaign, as_json, seeds)
        emit(as_json, campaign.state, str(campaign.state))


@app.command()
def restore(
    job: Job,
    best: Annotated[bool, typer.Option("--best", help="Put the best there instead.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Put the original source back in the job's folder."""
    with _campaign(job) as campaign:
        name = campaign.best.name if best else "baseline"
        if edits := campaign.offer(name):
            tree = campaign.workspace.sealed(name)
            raise UserError(f"You edited {', '.join(edits)}, so nothing was changed. Merge by hand from {tree}.")
        campaign.note(withheld=[])
        emit(as_json, {"restored": name}, f"The folder now holds the source of {name}.")


app.command()(training.scaffold)
app.command()(training.predict)
