"""How complete each field is."""

from biobank_agent.cohorts.predicates import Comparison, Not, Predicate
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Signature, Variables
from biobank_agent.study.methods.base import Method
from biobank_agent.study.model.contract import Definitions, Inputs, Names
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import COHORT, FEW, FIELD, MAIN, Layout, Row, count, label
from biobank_agent.study.pooling.tasks import gather


class Missingness(Method):
    """How many people in each cohort have, and lack, a value of each field."""

    fields: Names

    examples = ("missingness(~ age + stage)",)
    keywords = (
        "missing",
        "missingness",
        "completeness",
        "complete",
        "incomplete",
        "data quality",
        "unrecorded",
        "gaps in the data",
        "are we lacking",
        "do we lack",
        "blank",
        "non response",
        "nonresponse",
        "not recorded",
    )
    calls = (Signature("missingness", x=Variables("fields", ("number", "category"), form="formula")),)

    def title(self, contract: Definitions) -> str:
        return "Completeness of the data"

    def explain(self, contract: Definitions) -> str:
        return f"Missing values of {listed(map(contract.label, self.fields))} were counted at the sites that have them."

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [[_is_recorded(field)] for field in self.fields]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        found = await gather(_completeness(pool, cohort, field) for field in self.fields for cohort in self.cohorts)
        notes = []
        if any(None in (row["observed"], row["missing"]) for row in found):
            notes.append("Where one count is small, the other is withheld too, or it would give the first away.")
        return Result(rows=found, notes=notes)

    def layout(self, result: Result) -> Layout:
        counts = [count("observed", "Observed"), count("missing", "Missing")]
        return {MAIN: [COHORT, FIELD, *counts, label("recorded", "Recorded")]}


def _is_recorded(field: str) -> Predicate:
    return Not(negated=Comparison(field=field, op="missing"))


async def _completeness(pool: Pool, cohort: str, field: str) -> Row:
    group = pool.cohort(cohort, [_is_recorded(field)])
    cells = await pool.table(group.split([_is_recorded(field), Comparison(field=field, op="missing")]))
    observed, missing = cells.shown
    few = "a few" if pool.protected else f"fewer than {pool.min_cell}"
    recorded = None
    if isinstance(observed, int) and cells.total and (isinstance(missing, int) or not pool.protected):
        recorded = f"{observed / cells.total:.1%}"
    elif missing is FEW and observed is not FEW:
        observed, recorded = None, f"all but {few}"
    elif observed is FEW and missing is not FEW:
        missing, recorded = None, few
    return {"cohort": cohort, "field": field, "observed": observed, "missing": missing, "recorded": recorded}
