"""Whether a plan is the expected one, judged by what it does to the rows and not by its names.

What is expected is written in pandas' expressions on the raw columns. Two variables are the same if they
divide the people alike or, for numbers, differ only in their unit. Further analyses of the same people are allowed.
"""

import re

import numpy as np
import pandas as pd

from biobank_agent.cohorts.evaluation import Categories
from biobank_agent.study.methods.shared.formula import Interaction, Transformed

TOOLS = {"federated_kaplan_meier": "kaplan_meier", "federated_histogram": "histogram"}
FAMILIES = {"gaussian": "linear", "binomial": "logistic", "poisson": "poisson"}
TRANSFORMS = {"log": np.log, "sqrt": np.sqrt, "square": np.square}


class Judge:
    """Each variable is an array over all sites' rows, with NaN for missing."""

    def __init__(self, sites, frames, contract, expected):
        self.contract, self.expected = contract, expected
        self.is_everywhere = set(contract.adapters) == set(sites) and all(
            contract.fields_at(site) == set(contract.fields) for site in sites
        )
        self.rows = [sites[site].harmonise(contract.fields, it, site).rows for site, it in contract.adapters.items()]
        self.frame = pd.concat([frames[site] for site in contract.adapters or sites], ignore_index=True)
        self.known = np.ones(len(self.frame), bool)
        """Those with a value of everything that the question reads."""
        terms = expected.get("covariates") or []
        self.products = [[self.wanted(it) for it in term.split(":")] for term in terms if self.is_product(term)]
        self.covariates = [self.wanted(term) for term in terms if not self.is_product(term)]
        self.outcome, self.exposure, self.time = (
            self.wanted(expected.get(it)) for it in ("outcome", "exposure", "time")
        )
        self.people = self.wanted(expected.get("filter")) == 1 if expected.get("filter") else self.known.copy()
        self.among = self.people & self.known

    def is_product(self, term):
        return ":" in term and term not in self.frame

    def wanted(self, expression):
        if not expression:
            return None
        if expression in self.frame:
            self.known &= self.frame[expression].notna().to_numpy()
            column = self.frame[expression]
            if not pd.api.types.is_numeric_dtype(column):
                column = pd.Series(pd.factorize(column, sort=True)[0]).where(column.notna())
            return column.to_numpy(float)
        if found := re.fullmatch(r"(log|sqrt)\((.+)\)", expression):
            return TRANSFORMS[found[1]](self.wanted(found[2]))
        if expression.endswith("^2"):
            return self.wanted(expression[:-2]) ** 2
        for name in sorted(self.frame, key=len, reverse=True):
            expression, uses = re.subn(rf"(?<![\w.`'\"]){re.escape(name)}(?![\w.`'\"])", f"`{name}`", expression)
            if uses or f"`{name}`" in expression:
                self.known &= self.frame[name].notna().to_numpy()
        return self.frame.eval(expression).to_numpy(float)

    def values(self, what):
        """Of a field, a transformed field or a predicate."""
        if isinstance(what, Transformed):
            return TRANSFORMS[what.transform](self.values(what.field))
        parts = []
        for rows in self.rows:
            if not isinstance(what, str):
                truth = rows.truth(what)
                parts.append(np.where(truth.known, truth.true, np.nan))
            elif isinstance(column := rows.column(what), Categories):
                parts.append(np.where(column.codes < 0, np.nan, column.codes))
            else:
                parts.append(column)
        return np.concatenate(parts).astype(float)

    def same(self, one, other):
        if one is None or other is None:
            return one is other
        one, other = one[self.among], other[self.among]
        if not np.array_equal(np.isfinite(one), np.isfinite(other)):
            return False
        one, other = one[np.isfinite(one)], other[np.isfinite(other)]
        if not len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True))):
            return False
        return len(set(one)) <= 12 or np.corrcoef(one, other)[0, 1] > 1 - 1e-9

    def same_event(self, planned):
        """Of a bare column, the event is its higher value."""
        if self.outcome is None or len(set(self.outcome[self.known])) > 2:
            return False
        return np.array_equal(planned[self.among], (self.outcome == np.nanmax(self.outcome))[self.among])

    def same_set(self, planned, wanted):
        wanted = [it for it in wanted if it is not None]
        is_covered = all(any(self.same(one, other) for one in planned) for other in wanted)
        return is_covered and all(any(self.same(one, other) for other in wanted) for one in planned)

    def groups(self, analysis):
        """Each person's cohort and arm, or NaN for one who is left out."""
        group = np.full(len(self.frame), np.nan)
        for number, name in enumerate(analysis.cohorts):
            group[self.values(self.contract.cohorts[name]) == 1] = number
        if getattr(analysis, "by", None):
            group = group * 1000 + self.values(analysis.by)
        return group

    def has_the_people(self, analysis):
        included = np.isfinite(self.groups(analysis))
        for term in getattr(analysis, "covariates", []):
            if isinstance(term, str):
                included &= np.isfinite(self.values(term))
        is_a_share = analysis.tool == "prevalence" and self.outcome is None and self.exposure is None
        if is_a_share:  # A count may be given as a share.
            included &= self.values(analysis.condition) == 1
        return np.array_equal(included[self.known], self.people[self.known]) and not analysis.sites

    def is_right(self):
        analyses = list(self.contract.analyses.values())
        if not (self.is_everywhere and analyses and all(map(self.has_the_people, analyses))):
            return False
        for method in self.expected["method"].split("|"):
            fitting = [it for it in analyses if _method_of(it) == method.removesuffix("+interaction")]
            if fitting and self.answers(fitting):
                return True
        return False

    def answers(self, analyses):
        first = analyses[0]
        if hasattr(first, "covariates"):
            return any(map(self.is_the_model, analyses))
        if hasattr(first, "time"):
            return any(
                self.has_the_follow_up(it) and self.has_the_groups(it) and not self.covariates for it in analyses
            )
        if first.tool == "cohort_sizes":
            return self.outcome is None and any(map(self.has_the_groups, analyses))
        if first.tool == "prevalence":
            if self.outcome is None:
                return self.exposure is None or any(
                    self.same(self.values(it.condition), self.exposure) for it in analyses
                )
            right = (it for it in analyses if self.same_event(self.values(it.condition)) and self.has_the_groups(it))
            return not self.covariates and any(right)
        fields = [self.values(name) for it in analyses for name in getattr(it, "fields", None) or [it.field]]
        is_grouped = len(set(self.groups(first)[self.among])) > 1
        if first.tool == "correlation" and not is_grouped:
            return self.same_set(fields, [self.outcome, self.exposure, *self.covariates])
        if first.tool == "categorical_contingency" and not self.covariates:  # Either variable may be the rows.
            return self.same_set(fields + [self.groups(first)] * is_grouped, [self.outcome, self.exposure])
        is_unspecified = self.outcome is None and not self.covariates
        has_the_fields = is_unspecified or self.same_set(fields, [self.outcome, *self.covariates])
        return has_the_fields and all(map(self.has_the_groups, analyses))

    def has_the_groups(self, analysis):
        groups = self.groups(analysis)
        return len(set(groups[self.among])) <= 1 if self.exposure is None else self.same(groups, self.exposure)

    def has_the_follow_up(self, analysis):
        time = self.values(analysis.time)
        if not (self.same_event(self.values(analysis.event)) and self.same(time, self.time)):
            return False
        if analysis.tool != "survival_at" or not self.expected.get("times"):
            return True
        scale = np.nanmax(self.time) / np.nanmax(time)
        planned, wanted = np.array(analysis.times) * scale, sorted(self.expected["times"])
        return len(planned) == len(wanted) and np.allclose(planned, wanted, rtol=0.02)

    def is_the_model(self, analysis):
        if getattr(analysis, "time", None):
            has_the_outcome = self.has_the_follow_up(analysis)
        elif isinstance(analysis.outcome, str):
            has_the_outcome = self.same(self.values(analysis.outcome), self.outcome)
        else:
            has_the_outcome = self.same_event(self.values(analysis.outcome))
        products = [term for term in analysis.covariates if isinstance(term, Interaction)]
        mains = [term for term in analysis.covariates if not isinstance(term, Interaction)]
        mains += [part for term in products if term.main_effects for part in term.interaction]
        if hasattr(analysis, "treatment"):
            has_the_outcome &= self.same(self.values(analysis.treatment), self.exposure)
            mains.append(analysis.treatment)
        if not all(
            isinstance(term, str | Transformed) or term is getattr(analysis, "treatment", None) for term in mains
        ):
            return False  # No question expects a spline.
        planned = [[self.values(part) for part in term.interaction] for term in products]
        has_the_products = len(planned) == len(self.products) and all(
            any(self.same_set(one, other) for one in planned) for other in self.products
        )
        has_the_terms = self.same_set(list(map(self.values, mains)), [self.exposure, *self.covariates])
        return has_the_outcome and has_the_terms and has_the_products and len(analysis.cohorts) == 1


def _method_of(analysis):
    if analysis.tool == "glm":
        return f"glm:{FAMILIES[analysis.family]}"
    return TOOLS.get(analysis.tool, analysis.tool)
