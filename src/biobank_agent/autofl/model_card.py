"""A study's trained model in the study's own words, which is all that is needed to apply it.

A person's *linear predictor* is the intercept plus, for each term, its coefficient times the
person's value less the term's centre.
"""

from typing import Literal

from biobank_agent.core.documents import Model

MODEL_FILE = "autofl_model.json"


class Term(Model):
    name: str
    column: str
    level: str | None = None
    """For a category, the level at which the term is 1."""
    unit: str | None = None
    coefficient: float
    centre: float


class Group(Model):
    """Held-out people of one site, with like predictions."""

    site: str
    group: str
    observed: float
    predicted: float


class Card(Model):
    schema_version: Literal[1] = 1
    kind: Literal["number", "event", "survival"]
    outcome: str
    time: str | None = None
    terms: list[Term]
    intercept: float
    site_sizes: dict[str, float] = {}
    """Of their training parts, rounded."""
    baseline_hazard: dict[str, list[tuple[float, float]]] = {}
    """For each site, times and the cumulative hazard at them of a person whose linear predictor is 0."""
    calibration: list[Group] = []
    calibration_slope: tuple[float, float] | None = None
    """With its standard error."""

    @property
    def coefficients_in_words(self) -> str:
        scale = {"number": "in the outcome's unit", "event": "log odds ratios", "survival": "log hazard ratios"}
        text = f"Coefficients are {scale[self.kind]}, for one unit of each term."
        if any(term.level for term in self.terms):
            text += " A category has a term for every level, so compare two levels by their difference."
        return text
