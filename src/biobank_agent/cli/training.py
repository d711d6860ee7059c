"""`biobank-agent autofl scaffold` and `predict`: from an approved study to a training job, and its model's use."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from biobank_agent.cli.output import JsonOption, YesOption, emit, say
from biobank_agent.core.errors import UserError


def scaffold(
    study: Annotated[Path, typer.Argument(help="A study's run folder, or an approved contract.")],
    sites_root: Annotated[Path, typer.Option(help="The folder that holds one folder per site.")],
    output: Annotated[Path, typer.Option(help="A new folder for the job.")],
    outcome: Annotated[str | None, typer.Option(help="The analysis whose outcome is predicted.")] = None,
    cohort: Annotated[list[str] | None, typer.Option(help="By default, that analysis's cohorts.")] = None,
    feature: Annotated[list[str] | None, typer.Option(help="By default, each field that all sites hold.")] = None,
    site: Annotated[list[str] | None, typer.Option(help="By default, each site that holds the outcome.")] = None,
    by: Annotated[str, typer.Option(help="Your name, for the approval.")] = "researcher",
    days: Annotated[float, typer.Option(min=0, max=3650, help="How long the approval lasts.")] = 30,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Approve training on a study's cohort, and write the NVFlare job that does it."""
    from biobank_agent.autofl import scaffold as scaffolding
    from biobank_agent.cli.dialogue import confirm
    from biobank_agent.study.contract import read_contract
    from biobank_agent.study.training import propose_training

    if output.exists():
        raise UserError(f"{output} already exists and will not be overwritten. Choose another name.")
    contract = read_contract(study / "contract.json" if study.is_dir() else study)
    plan = propose_training(contract, outcome, cohort or (), feature or (), site or ())
    folders = scaffolding.willing_sites(plan, sites_root)
    say(plan.as_text())
    confirm(yes)
    waiting, job = scaffolding.scaffold(plan, folders, output, by, days), output / "job.py"
    text = f"Wrote {job}. Train and tune it with: biobank-agent autofl run {shlex.quote(str(job))} --candidates 10"
    text += f"\nFirst the stewards of {', '.join(waiting)} must approve {plan.digest[:12]}." * bool(waiting)
    emit(as_json, {"job": job, "digest": plan.digest, "features": plan.features, "waiting": waiting}, text)


def predict(
    model: Annotated[Path, typer.Argument(help="A scaffolded job that has been run, or its autofl_model.json.")],
    data: Annotated[Path, typer.Argument(help="A CSV file with a row for each person, and the model's columns.")],
    at: Annotated[list[float] | None, typer.Option(help="A time by which to give the risk, for survival.")] = None,
    site: Annotated[str | None, typer.Option(help="Whose baseline hazard. By default, the mean of all.")] = None,
    keep: Annotated[list[str] | None, typer.Option(help="A column to copy into the result, such as an id.")] = None,
    output: Annotated[Path | None, typer.Option(help="A new CSV file. By default, standard output.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Apply a study's trained model to a table of people."""
    from biobank_agent.autofl import predicting
    from biobank_agent.core.files import write_atomic

    if output and output.exists():
        raise UserError(f"{output} already exists and will not be overwritten. Choose another name.")
    rows = predicting.predict(predicting.open_card(model), data, at or [], site, keep or [])
    if incomplete := sum(bool(row["missing"]) for row in rows):
        say(f"{incomplete} of {len(rows)} rows lack a value, which counts as the term's centre, as in training.")
    text = predicting.as_csv(rows)
    if output:
        write_atomic(output, text)
    emit(as_json, {"predictions": rows}, f"Wrote {output}." if output else text.rstrip("\n"))
