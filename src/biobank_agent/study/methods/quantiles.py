"""Quantiles. R: quantile, with its default type."""

from typing import Annotated

from pydantic import Field

from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.language.signatures import DROPS_MISSING, Constant, Only, Signature, Variable
from biobank_agent.study.methods.base import Method, number_fields, withheld_note
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import BIN, COHORT, MAIN, Layout, N, estimate
from biobank_agent.study.pooling.tasks import attempt, both, gather


class Quantiles(Method):
    """The median, quartiles or other quantiles of a number in each cohort."""

    field: str
    probabilities: list[Annotated[float, Field(gt=0, lt=1)]] = Field([0.25, 0.5, 0.75], min_length=1, max_length=99)

    examples = ("median(size, by = arm)", "quantile(size, c(0.25, 0.5, 0.75))")
    keywords = ("median", "quantile", "quartile", "percentile", "centile", "iqr", "interquartile range")
    calls = (
        Signature("median", x=Variable("field"), sets={"probabilities": [0.5]}, na_rm=DROPS_MISSING),
        Signature(
            "quantile",
            x=Variable("field"),
            probs=Constant("probabilities", is_list=True),
            na_rm=DROPS_MISSING,
            type=Only((7,)),
        ),
    )

    def title(self, contract: Definitions) -> str:
        return f"Quantiles of {contract.label(self.field)}"

    def explain(self, contract: Definitions) -> str:
        return f"Quantiles of {contract.label(self.field)} were computed."

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [number_fields(contract, self.field)]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        parts = await gather(self._of_cohort(pool, cohort) for cohort in self.cohorts)
        if pool.protected:
            parts.append(Result(notes=["Each quantile is interpolated. It very probably lies in its range."]))
        return Result.joined(parts)

    async def _of_cohort(self, pool: Pool, cohort: str) -> Result:
        group = pool.cohort(cohort)
        n, found = await both(
            pool.size(group.where(has_value(self.field))),
            attempt(pool.quantiles(group, self.field, self.probabilities)),
        )
        if isinstance(found, Withheld):
            return Result(notes=[withheld_note(cohort, found)])
        rows, notes = [], []
        for probability, quantile in zip(self.probabilities, found, strict=True):
            row = {"cohort": cohort, "probability": probability, "value": quantile.value, "n": n}
            rows.append(row | {"lower": quantile.lower, "upper": quantile.upper})
            if quantile.value is None:
                reason = pool.reason("it lies among the few extremes")
                notes.append(withheld_note(f"In {cohort}, the {probability:g} quantile", reason))
        return Result(rows=rows, notes=notes)

    def layout(self, result: Result) -> Layout:
        columns = [COHORT, estimate("probability", "Probability"), estimate("value", "Value"), N]
        is_binned = any(row["lower"] != row["upper"] for row in result.rows)
        return {MAIN: [*columns, BIN] if is_binned else columns}
