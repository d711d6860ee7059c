"""What every regression does before and after its fit."""

from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.predicates import Not, Predicate
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.models import Fit
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.methods.base import Method, withheld_note
from biobank_agent.study.methods.shared.coefficients import coefficient_columns, coefficient_row
from biobank_agent.study.methods.shared.cross_site import cross_site_layout
from biobank_agent.study.methods.shared.design import INTERCEPT, Design, Sample
from biobank_agent.study.methods.shared.distributions import chi_square_test
from biobank_agent.study.methods.shared.formula import Formula
from biobank_agent.study.model.charts import Chart, Forest, forest_items
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result, Results, Test, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import COHORT, FEW, MAIN, Layout, N, Row, Table, count, estimate, label
from biobank_agent.study.pooling.tasks import attempt, both, gather


@dataclass(frozen=True)
class Cases:
    """Those with the outcome, where it is a yes or no."""

    name: str
    condition: Predicate
    needs_others: bool = False
    """Whether the model also needs enough people without it."""


@dataclass(frozen=True)
class CompleteCases:
    sample: Sample
    summary: Row
    note: str


class Regression(Method):
    def formula(self, contract: Definitions) -> Formula:
        raise NotImplementedError

    def outcome_inputs(self, contract: Definitions) -> Inputs:
        raise NotImplementedError

    def has_outcome(self, pool: Pool) -> list[Predicate]:
        raise NotImplementedError

    def cases(self) -> Cases | None:
        return None

    def sorted_by(self) -> str | None:
        """A field in whose order the model wants its people."""
        return None

    async def fit_cohort(self, pool: Pool, cohort: str) -> Result:
        raise NotImplementedError

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [[*self.formula(contract).fields, *self.outcome_inputs(contract)]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        found = await gather(attempt(self.fit_cohort(pool, cohort)) for cohort in self.cohorts)
        parts = []
        for cohort, result in zip(self.cohorts, found, strict=True):
            if isinstance(result, Withheld):
                result = Result(notes=[withheld_note(f"The model in {cohort}", result)])
            parts.append(result)
        return Result.joined(parts)

    async def complete_cases(self, pool: Pool, cohort: str) -> CompleteCases:
        whole = pool.cohort(cohort)
        group = whole.where(*self.formula(pool.contract).complete(), *self.has_outcome(pool))
        people = np.flatnonzero(pool.members(group))
        if field := self.sorted_by():
            people = people[np.argsort(pool.rows.numbers(field)[people])]

        cases = self.cases()
        sizes = both(pool.required_size(whole), pool.required_size(group))
        if cases is None:
            everyone, n = await sizes
            summary: Row = {"cohort": cohort, "n": n}
            outcomes = [np.ones(len(people), bool)]
        else:
            halves = group.split([cases.condition, Not(negated=cases.condition)])
            (everyone, n), cells = await both(sizes, pool.table(halves))
            needed = 2 if cases.needs_others else 1
            if FEW in cells.shown[:needed]:
                others = ", or fewer than that without" if cases.needs_others else ""
                raise pool.withheld(f"it has fewer than {pool.min_cell} {cases.name}{others}")
            summary = {"cohort": cohort, "n": n, "events": cells.shown[0]}
            outcomes = [pool.members(half)[people] for half in halves[:needed]]

        dropped = everyone - n
        summary["rows_dropped"] = dropped if dropped >= pool.min_cell else FEW
        left_out = f"{dropped:,}" if dropped >= pool.min_cell else "few or none"
        note = f"The model uses {n:,} people of {cohort}; {left_out} were left out for missing or invalid values."
        return CompleteCases(Sample(group, people, outcomes), summary, note)

    def term_layout(self, ratio: str | None) -> Layout:
        model = [COHORT, N, count("events", "Events"), count("rows_dropped", "Rows dropped")]
        model += [estimate("r_squared", "R²"), estimate("dispersion", "Dispersion")]
        terms = [COHORT, label("label", "Term"), *coefficient_columns(ratio)]
        return {MAIN: terms, "model": model} | cross_site_layout(ratio)

    def display(self, contract: Definitions, result: Result, results: Results) -> dict[str, Table]:
        """The exponential of an intercept is no ratio."""
        tables = result.typed_tables()
        rows = [row for row in result.rows if row.get("term") != INTERCEPT or "ratio" not in row]
        return tables | {MAIN: Table(tables[MAIN].columns, rows)} if rows else tables

    def term_forest(self, result: Result, ratio: str | None) -> list[Chart]:
        rows = [row for row in result.rows if row["term"] != INTERCEPT]
        labels = [str(row["label"]) for row in rows]
        if len(self.cohorts) > 1:
            labels = [f"{row['label']} ({row['cohort']})" for row in rows]
        if ratio:
            return [Forest(forest_items(labels, rows, "ratio"), ratio, null=1, log=True)]
        return [Forest(forest_items(labels, rows, "estimate"), "Estimate", null=0)]


def term_results(cohort: str, design: Design, fit: Fit, ratio: bool, df: float | None = None) -> Result:
    """A row for each term, and a joint test of each interaction and of each covariate that has several terms."""
    rows = []
    withheld: dict[str, list[str]] = {}
    for term, value, error, reason in zip(design.terms, fit.estimates, fit.errors, fit.reasons, strict=True):
        if reason and not term.is_named:
            continue
        head = {"cohort": cohort, "term": term.name, "label": term.label}
        rows.append(head | coefficient_row(value, error, ratio, df, fit.noise_share))
        if reason:
            withheld.setdefault(reason, []).append(f"'{term.label}'")
    notes = [f"In {cohort}, no estimate is given for {listed(terms)}: {reason}." for reason, terms in withheld.items()]

    tests = []
    for name, positions in design.blocks().items():
        named = [at for at in positions if design.terms[at].is_named]
        is_joint = len(named) > 1 or (len(design.terms[positions[0]].factors) > 1 and not fit.reasons[positions[0]])
        if is_joint and (wald := fit.wald(named)):
            tests.append(chi_square_test(f"Wald test of {name}", *wald, fit.noise_share, cohort))
    return Result(rows=rows, tests=tests, notes=notes)


def overall_test(cohort: str, design: Design, fit: Fit) -> list[Test]:
    """Of all effects at once. A likelihood would give away what protection hides, so it then uses the estimates."""
    if fit.log_likelihoods:
        first, last = fit.log_likelihoods
        df = int(np.count_nonzero(~fit.aliased[design.effects]))
        return [chi_square_test("Likelihood ratio test", 2 * (last - first), df, cohort=cohort)] if df else []
    wald = fit.wald([at for at in design.effects if design.terms[at].is_named])
    return [chi_square_test("Wald test of all terms", *wald, fit.noise_share, cohort)] if wald else []
