"""What a scaffolded job imports: a site's rows, and the model's arithmetic.

A model has three rows (weights, centres, spreads) and a column for each term, then one for the intercept.
"""

import os
from pathlib import Path
from typing import Literal

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.digests import file_digest
from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.study.site.training import TrainingRows, open_training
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
    standardised = np.nan_to_num((features - model[1, :-1]) / model[2, :-1])
    return np.column_stack([standardised, np.ones(len(features))])


def predict(model: Numbers, features: Numbers) -> Numbers:
    """The log odds of an event, the log relative hazard, or the number in its own unit."""
    return np.asarray(design(model, features) @ model[0] * model[2, -1] + model[1, -1])
