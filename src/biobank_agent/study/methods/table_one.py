"""The baseline table of a paper. Standardised differences as in R's tableone (Yang and Dalton for categories)."""

from itertools import combinations
from typing import Any

import numpy as np

from biobank_agent.cohorts.evaluation import UNNAMED
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Signature, Variables
from biobank_agent.study.methods.base import Method
from biobank_agent.study.methods.contingency import tabulate
from biobank_agent.study.methods.means import describe
from biobank_agent.study.methods.shared.distributions import (
    format_number,
)
from biobank_agent.study.model.contract import Definitions, Inputs, Names
from biobank_agent.study.model.results import Result, Results
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    BORDERLINE,
    COHORT,
    FIELD,
    INTERVAL,
    MAIN,
    PERCENT,
    Layout,
    N,
    P,
    Row,
    Table,
    estimate,
    is_small,
    label,
)
from biobank_agent.study.pooling.tasks import gather

_SMD = estimate("smd", "SMD")


class TableOne(Method):
    """Numbers as mean (SD) and categories as count (%) in each cohort, with tests and standardised differences."""

    fields: Names

    examples = ("table1(~ age + sex + stage | arm)",)
    keywords = (
        "table 1",
        "table one",
        "characteristics",
        "baseline table",
        "descriptive table",
        "summary table",
        "demographics",
        "overview",
        "balance between",
        "baseline balance",
        "describe the cohort",
        "describe the patients",
        "describe the population",
        "summarize the cohort",
    )
    calls = (Signature("table1", x=Variables("fields", ("number", "category"), form="formula")),)

    def title(self, contract: Definitions) -> str:
        return "Characteristics of the cohorts"

    def explain(self, contract: Definitions) -> str:
        words = f"The cohorts were described by {listed(map(contract.label, self.fields))}, as mean (SD) or count (%)."
        if len(self.cohorts) > 2:
            words += " Standardised differences are averaged over pairs of cohorts."
        return words

    def parts(self, contract: Definitions) -> list[Inputs]:
        for name in self.fields:
            contract.field(name, "number", "category")
        return [[name] for name in self.fields]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        return Result.joined(await gather(self._one_field(pool, name) for name in self.fields))

    async def _one_field(self, pool: Pool, name: str) -> Result:
        summaries: list[tuple[Any, Any]] = []
        if pool.contract.fields[name].type == "number":
            part = await describe(pool, self.cohorts, name)
            rows = part.rows_of(MAIN)
            summaries = [([row["mean"]], [[row["sd"] ** 2]]) for row in rows if row["sd"] is not None]
        else:
            part, counts = await tabulate(pool, self.cohorts, name)
            if counts is not None:
                shares = (counts / counts.sum(axis=1, keepdims=True))[:, 1:]
                summaries = [(share, np.diag(share) - np.outer(share, share)) for share in shares]
        gaps = [_standardised_difference(*a, *b) for a, b in combinations(summaries, 2)]
        blank = dict.fromkeys(["level", "n", "percent", "mean", "sd"])
        return Result(
            rows=[{"cohort": None, "field": name, **blank, **row, "smd": np.mean(gaps or np.nan)} for row in part.rows],
            tests=part.tests[:1],
            notes=part.notes,
        )

    def layout(self, result: Result) -> Layout:
        numbers = [estimate("mean", "Mean"), INTERVAL, estimate("sd", "SD")]
        return {MAIN: [COHORT, FIELD, label("level", "Level"), N, PERCENT, *numbers, _SMD]}

    def display(self, contract: Definitions, result: Result, results: Results) -> dict[str, Table]:
        tests = {test.field: test for test in result.tests}
        lines: list[Row] = []
        for name, rows in result.by("field").items():
            first = len(lines)
            for level in [None, *contract.fields[name].levels, UNNAMED]:
                cells = {f"cohort {row['cohort']}": _cell(row, results.few) for row in rows if row["level"] == level}
                words = ", mean (SD)" if level is None else f": {level}, n (%)"
                if cells:
                    lines.append({"characteristic": contract.label(name, True) + words, **cells})
            if len(self.cohorts) > 1:
                test = tests.get(name)
                lines[first] |= {"smd": rows[0]["smd"], "p": test and test.p, BORDERLINE: test and test.borderline}
        cohorts = [estimate(f"cohort {cohort}", cohort) for cohort in self.cohorts]
        return {MAIN: Table([label("characteristic", "Characteristic"), *cohorts, _SMD, P], lines)}


def _cell(row: Row, few: str) -> str | None:
    if row["level"] is None:
        return None if row["mean"] is None else f"{format_number(row['mean'])} ({format_number(row['sd'])})"
    if row["n"] is None:
        return few if is_small(row, "n") else None
    return f"{row['n']:,} ({row['percent']:.1f})"


def _standardised_difference(mean_a: Any, variance_a: Any, mean_b: Any, variance_b: Any) -> float:
    gap = np.subtract(mean_a, mean_b)
    return float(np.sqrt(gap @ np.linalg.pinv(np.add(variance_a, variance_b) / 2) @ gap))
