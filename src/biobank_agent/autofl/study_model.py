"""What a scaffolded job imports: a site's rows, and the model's arithmetic.

A model has three rows (weights, centres, spreads) and a column for each term, then one for the intercept.
"""

import os
from pathlib import Path
from typing import Literal

import numpy as np

from biobank_agent.autofl import study_fitting as fitting
from biobank_agent.autofl.model_card import Card, Group, Term
from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.digests import file_digest
from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.study.site.training import Part, TrainingRows, open_training
from biobank_agent.study.training import Training


class Seat(Model):
    site: str
    folder: Path


class Seats(Model):
    """`sites.json`."""

    schema_version: Literal[1] = 1
    clients: dict[str, Seat]
    terms: list[str]
    """For the reader of a model."""


def open_rows(client: str, script: str) -> TrainingRows:
    """On a federation, a site's operator names its folder in $BIOBANK_AGENT_SITE."""
    job = Path(script).parent
    if not (seat := read_document(job / "sites.json", Seats).clients.get(client)):
        raise UserError(f"The client {client} is not one of this training's sites.")
    folder = Path(os.environ.get("BIOBANK_AGENT_SITE") or seat.folder)
    code = {file.name: file_digest(file)[:16] for file in sorted(job.glob("*.py"))}
    return open_training(folder, seat.site, read_document(job / "training.json", Training), code)


def design(model: Numbers, features: Numbers) -> Numbers:
    """Standardised terms and a column of ones. A missing value counts as the centre."""
    _, centres, spreads = np.asarray(model)
    standardised = np.nan_to_num((features - centres[:-1]) / spreads[:-1])
    return np.column_stack([standardised, np.ones(len(features))])


def predict(model: Numbers, features: Numbers) -> Numbers:
    """The log odds of an event, the log relative hazard, or the number in its own unit."""
    return np.asarray(design(model, features) @ model[0] * model[2, -1] + model[1, -1])


def derivatives(model: Numbers, inputs: Numbers, part: Part) -> tuple[float, Numbers, Numbers]:
    """The part's negative log likelihood, with its gradient and Hessian in the weights. `inputs` is its design."""
    number = (part.number - model[1, -1]) / model[2, -1]
    return fitting.derivatives(fitting.Outcomes(part.kind, np.asarray(number), part.event), inputs, model[0])


def describe(model: Numbers, rows: TrainingRows) -> dict[str, float]:
    """The site's baseline hazard and the model's calibration, as metrics. `card_of` reads them."""
    model = np.asarray(model)
    training, test = (fitting.Outcomes(it.kind, it.number, it.event) for it in (rows.training, rows.test))
    found, expected = {"size": float(rows.size)}, (linear := predict(model, rows.test.features))
    if test.kind == "survival":
        fitted, times = predict(model, rows.training.features), fitting.round_times(training, rows.min_cell)
        for time, hazard in zip(times, fitting.cumulative_hazard(training, fitted, np.array(times)), strict=True):
            found[f"hazard@{time}"] = hazard
        expected = np.exp(linear) * fitting.cumulative_hazard(training, fitted, test.number)
    elif test.kind == "event":
        expected = 0.5 + 0.5 * np.tanh(linear / 2)
    for group, pair in enumerate(fitting.calibration(test, linear, expected, rows.min_cell)):
        found[f"observed@{group}"], found[f"predicted@{group}"] = pair
    if slope := fitting.calibration_slope(test, linear):
        found["slope"], found["slope_error"] = slope
    return {name: float(f"{value:.4g}") for name, value in found.items()}


def card_of(job: Path, model_file: Path, metrics: dict[str, dict[str, float]]) -> Card:
    """`metrics` is what each client sent for this model."""
    plan, seats = read_document(job / "training.json", Training), read_document(job / "sites.json", Seats)
    contract, outcome = plan.contract, plan.outcome
    sent = {seats.clients[client].site: own for client, own in metrics.items() if "size" in own}
    weights, centres, spreads = model = np.load(model_file)
    hazards, groups = {}, []
    for site, own in sent.items():
        if points := [(float(name.partition("@")[2]), own[name]) for name in own if name.startswith("hazard@")]:
            hazards[site] = sorted(points)
        count = sum(name.startswith("observed@") for name in own)
        for group in range(count):
            observed, predicted = own[f"observed@{group}"], own[f"predicted@{group}"]
            groups.append(Group(site=site, group=f"{group + 1} of {count}", observed=observed, predicted=predicted))
    return Card(
        kind=outcome.kind,
        outcome=contract.in_words(outcome.event) if outcome.event else contract.label(str(outcome.number)),
        time=contract.label(outcome.number) if outcome.event and outcome.number else None,
        terms=_terms(plan, model),
        intercept=weights[-1] * spreads[-1] + centres[-1],
        site_sizes={site: own["size"] for site, own in sent.items()},
        baseline_hazard=hazards,
        calibration=groups,
        calibration_slope=_pooled_slope([own for own in sent.values() if own.get("slope_error")]),
    )


def _terms(plan: Training, model: Numbers) -> list[Term]:
    weights, centres, spreads = model
    sources: list[dict[str, str | None]] = []
    for name in plan.features:
        field = plan.contract.fields[name]
        if field.type == "category":
            sources += [{"column": name, "level": level} for level in field.levels]
        else:
            sources += [{"column": member, "unit": field.unit} for member in field.members or [name]]
    terms = []
    for at, (name, source) in enumerate(zip(plan.terms, sources, strict=True)):
        coefficient = weights[at] / spreads[at] * spreads[-1]
        terms.append(Term.model_validate({"name": name, "coefficient": coefficient, "centre": centres[at], **source}))
    return terms


def _pooled_slope(sent: list[dict[str, float]]) -> tuple[float, float] | None:
    """By inverse variance."""
    if not sent:
        return None
    precisions = [own["slope_error"] ** -2 for own in sent]
    return float(np.average([own["slope"] for own in sent], weights=precisions)), sum(precisions) ** -0.5
