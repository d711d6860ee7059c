"""What every regression does at a site."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from typing import ClassVar

import numpy as np

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.methods.shared.cross_site import OwnFit
from biobank_agent.study.methods.shared.design import Design, Main
from biobank_agent.study.methods.shared.newton import Fit, inverse, maximise_here
from biobank_agent.study.methods.shared.regression import Regression
from biobank_agent.study.privacy.moments import DOMINANT_SHARE, two_values
from biobank_agent.study.rows import Sample


class SiteRegression:
    """The site half: its rows as a model's columns. A step is the method of the same name."""

    STEPS: ClassVar[tuple[str, ...]] = (
        "cells",
        "column_sums",
        "centre",
        "fit",
        "own_fits",
        "agreement",
        "own_estimates",
    )
    intercepts: ClassVar[int] = 0

    def __init__(self, method: Regression, design: Design, sample: Sample) -> None:
        self.method, self.design, self.sample = method, design, sample
        self.rows, (self.people, *self.classes) = sample.rows, sample.members
        self.columns = design.columns(self.rows, self.people)
        self._last = np.zeros(0)
        self._own: OwnFit | None = None

    def __call__(self, step: str, at: Numbers) -> Numbers:
        if step not in self.STEPS:
            raise UserError("The model has no such step.")
        return np.asarray(getattr(self, step)(at), float).ravel()

    def likelihood(self, kept: Mask | None = None) -> Callable[[Numbers], Numbers]:
        """Over all terms, or those that are `kept`."""
        raise NotImplementedError

    def dispersion(self, fit: Fit) -> float:
        return 1

    def cells(self, _: Numbers) -> list[int]:
        counts = [
            int(np.count_nonzero(np.logical_and.reduce([members, *sides])))
            for crossing in self.method.crossings(self.design)
            for sides in product(*map(self._sides, crossing))
            for members in self.classes
        ]
        for spline in self.design.splines:
            counts += np.histogram(self.design.values(spline, self.rows, self.people), spline.knots)[0].tolist()
        return counts

    def column_sums(self, _: Numbers) -> Numbers:
        return np.asarray(self.columns.sum(axis=1))

    def centre(self, means: Numbers) -> list[float]:
        self.columns -= means[:, None]
        return []

    def fit(self, coefficients: Numbers) -> Numbers:
        self._last = coefficients
        return self.likelihood()(coefficients)

    def own_fits(self, _: Numbers) -> list[bool]:
        size, least = len(self.columns), self.sample.min_cell
        effects, precision = np.zeros(size), np.zeros((size, size))
        enough = self.people.sum() >= least * (size + 1) and all(members.sum() >= least for members in self.classes)
        if enough and (kept := np.ptp(self.columns, axis=1) > 0).any():
            start = self._last[np.concatenate([np.ones(self.intercepts, bool), kept])]
            if fit := maximise_here(self.likelihood(kept), start, getattr(self.method, "family", "") == "gaussian"):
                covariance = inverse(fit.information)[self.intercepts :, self.intercepts :] * self.dispersion(fit)
                if (np.diag(covariance) > 0).all():
                    effects[kept], precision[np.ix_(kept, kept)] = (
                        fit.coefficients[self.intercepts :],
                        inverse(covariance),
                    )
        self._own = OwnFit(effects, precision)
        return [bool(precision.any())]

    def agreement(self, _: Numbers) -> Numbers:
        assert self._own
        return self._own.agreement_sums(self._last[self.intercepts :])

    def own_estimates(self, _: Numbers) -> Numbers:
        """These leave unmasked, so the site's own rows must pass the checks that the pooled ones did."""
        assert self._own
        design = self.design
        by_level = [
            side & members
            for one in design.categories
            if one in design.fields
            for side in self._sides(one)
            for members in self.classes
        ]
        sizes = [np.abs(design.values(one, self.rows, self.people)) for one in self.method.summed(design)]
        safe = min([*self.cells(_), *(int(cell.sum()) for cell in by_level)], default=0) >= self.sample.min_cell
        safe = safe and not any((size > DOMINANT_SHARE * size.sum()).any() for size in sizes)
        return self._own.estimates_and_errors() * (1 if safe else np.nan)

    def _sides(self, covariate: Main) -> list[Mask]:
        """A category's levels. For a number, who differs from zero and from each of its values if it has only two."""
        if isinstance(covariate, str) and covariate in self.design.categories:
            level = self.design.folded(covariate, self.rows, slice(None))
            return [level == at for at in range(len(self.design.folded_levels(covariate)))]
        values = self.design.values(covariate, self.rows)
        return [values != common for common in (0, *two_values(values))]
