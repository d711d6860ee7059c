"""A site's patients in the contract's terms. These objects never leave the site."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Categories, Column, Intervals, Mask, Numbers, Truth, evaluate
from biobank_agent.cohorts.predicates import Predicate


@dataclass(frozen=True)
class Rows:
    """One row per person."""

    size: int
    columns: dict[str, Column]
    panels: dict[str, Numbers] = field(default_factory=dict)
    """People by members."""
    site: str = ""
    ploidy: dict[str, NDArray[np.int8]] = field(default_factory=dict)
    """For a panel read from a VCF: how many copies of each place each person has."""
    limits: dict[str, Intervals] = field(default_factory=dict)
    """For a number with results such as "<5". Its column holds their stand-ins."""
    unusable: dict[str, Mask] = field(default_factory=dict)
    """Who had a value that could not be read, or worked out from usable ones. It is missing in `columns`."""

    def column(self, name: str) -> Column:
        return self.columns[name]

    def numbers(self, name: str) -> Numbers:
        column = self.columns[name]
        assert not isinstance(column, Categories)
        return column

    def categories(self, name: str) -> Categories:
        column = self.columns[name]
        assert isinstance(column, Categories)
        return column

    def truth(self, predicate: Predicate) -> Truth:
        return evaluate(predicate, self.columns, self.size, self.limits)
