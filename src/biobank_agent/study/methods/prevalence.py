"""Proportions with exact intervals. R: binom.test."""

from typing import Any

import numpy as np

from biobank_agent.cohorts.predicates import Not, Predicate
from biobank_agent.study.disclosure.cells import Cells
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.formulas import sides
from biobank_agent.study.language.nodes import Binary, Node
from biobank_agent.study.language.signatures import (
    Argument,
    Parameters,
    Scope,
    Signature,
    Writer,
    formula_sides,
    plain_terms,
)
from biobank_agent.study.methods.base import is_known, withheld_note
from biobank_agent.study.methods.shared.arguments import read_arms, written_arms
from biobank_agent.study.methods.shared.arms import OVERLAP_NOTE, Arm, Divided
from biobank_agent.study.methods.shared.distributions import (
    Z,
    special,
)
from biobank_agent.study.methods.shared.independence import independence_tests, testable_table
from biobank_agent.study.model.charts import Chart, Forest, forest_items
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    FEW,
    INTERVAL,
    MAIN,
    Layout,
    N,
    count,
    estimate,
)
from biobank_agent.study.pooling.tasks import both, gather_by_key


class _ConditionByArm(Argument):
    """condition, or condition ~ group"""

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        if sides(node) is None:
            return {"condition": scope.event(node)}
        condition, right = formula_sides(node, "condition ~ group")
        return {"condition": scope.event(condition)} | read_arms(plain_terms(right), scope)

    def write(self, analysis: Any, writer: Writer) -> Node:
        condition, arms = writer.condition(analysis.condition), written_arms(analysis, writer)
        return Binary("~", condition, arms[0]) if arms else condition


class Prevalence(Divided):
    """The share of each cohort for whom a condition holds, among those for whom it is known."""

    condition: Predicate

    examples = ("prevalence(size > 20)", 'prevalence(status == "dead" ~ arm)')
    keywords = (
        "prevalence",
        "prevalent",
        "rate",
        "common",
        "commonly",
        "frequent",
        "frequently",
        "frequency",
        "often",
        "how likely",
    )
    calls = (Signature("prevalence", x=_ConditionByArm()),)

    def title(self, contract: Definitions) -> str:
        return f"Share for whom {contract.in_words(self.condition)}{self.by_words(contract)}"

    def explain(self, contract: Definitions) -> str:
        return f"The share for whom {contract.in_words(self.condition)} is given with its binomial interval."

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [[self.condition, *self.divider(contract)]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        arms = await self.arms(pool, is_known(self.condition))
        halves = [self.condition, Not(negated=self.condition)]
        tables, sizes = await both(
            gather_by_key({arm: pool.table(arm.group.split(halves)) for arm in arms}),
            gather_by_key({arm: pool.size(arm.group) for arm in arms}),
        )
        parts = [_share(pool, arm, sizes[arm], cells) for arm, cells in tables.items()]
        for cohort, compared in self.comparisons(arms).items():
            if await self.share_people(pool, compared):
                parts.append(Result(notes=[OVERLAP_NOTE]))
            else:
                parts.append(_test(pool, cohort, [tables[arm] for arm in compared]))
        return Result.joined(parts)

    def layout(self, result: Result) -> Layout:
        return {MAIN: [*self.arm_columns(), count("cases", "Cases"), N, estimate("prevalence", "Prevalence"), INTERVAL]}

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        labels = [self.series_name(contract, row) for row in result.rows]
        return [Forest(forest_items(labels, result.rows, "prevalence"), "Proportion")]


def _share(pool: Pool, arm: Arm, n: int | None, cells: Cells) -> Result:
    cases, others = cells.shown
    if n and isinstance(cases, int) and (isinstance(others, int) or not pool.protected):
        lower, upper = _interval(cases, n, pool.count_variance)
        return Result(
            rows=[arm.row | {"cases": cases, "n": n, "prevalence": cases / n, "lower": lower, "upper": upper}]
        )
    row = {"cases": FEW if cases is FEW else None, "n": n or FEW} | dict.fromkeys(["prevalence", "lower", "upper"])
    reason = pool.reason(f"fewer than {pool.min_cell} people have the condition, or fewer than that do not")
    return Result(rows=[arm.row | row], notes=[withheld_note(f"The share in {arm}", reason)])


def _interval(cases: int, n: int, count_variance: float) -> tuple[float, float]:
    """Clopper and Pearson's. With noise it is Wilson's, on as many people as would give the same variance."""
    if not count_variance:
        lower, upper = special().betaincinv([cases, cases + 1], [n - cases + 1, n - cases], [0.025, 0.975])
        return lower, upper if cases < n else 1.0
    share = cases / n
    sampling = share * (1 - share)
    people = sampling / (sampling / n + count_variance * (1 - 2 * sampling) / n**2)
    middle = (share + Z**2 / (2 * people)) / (1 + Z**2 / people)
    margin = Z * np.sqrt(sampling / people + (Z / (2 * people)) ** 2) / (1 + Z**2 / people)
    return middle - margin, middle + margin


def _test(pool: Pool, cohort: str | None, arms: list[Cells]) -> Result:
    notes = []
    if pool.protected and any(FEW in cells.shown for cells in arms):
        arms = [cells for cells in arms if FEW not in cells.shown]
        notes.append("The test leaves out each group whose share is withheld.")
    table = testable_table(arms) if len(arms) > 1 else None
    if table is None:
        reason = pool.reason("it would give a small count away, or there is nothing to compare")
        return Result(notes=[withheld_note(f"The test in {cohort}" if cohort else "The test", reason)])
    return Result(tests=independence_tests(table, pool.count_variance, cohort=cohort), notes=notes)
