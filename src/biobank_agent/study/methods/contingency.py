"""A category by cohort. R: chisq.test(table(cohort, field))."""

from collections.abc import Sequence
from dataclasses import replace

from biobank_agent.cohorts.evaluation import UNNAMED, Numbers
from biobank_agent.study.disclosure.cells import Cells
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Groups, Only, Signature, Variable
from biobank_agent.study.methods.base import Method, withheld_note
from biobank_agent.study.methods.shared.arms import OVERLAP_NOTE, by_level, goes_unmentioned
from biobank_agent.study.methods.shared.independence import independence_tests, testable_table
from biobank_agent.study.model.charts import Bars, Chart
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import COHORT, MAIN, PERCENT, Layout, N, label
from biobank_agent.study.pooling.tasks import both, gather_by_key

_LEVELS = Variable("field", ("category",))


class Contingency(Method):
    """Counts of each level of a category in each cohort, with chi-square or Fisher's exact test between cohorts."""

    field: str

    examples = ("table(stage)", "table(arm, stage)")
    keywords = (
        "cross tabulate",
        "cross tabulation",
        "cross tab",
        "crosstab",
        "contingency table",
        "two way table",
        "frequency table",
        "tabulate",
        "breakdown",
        "break down",
        "chi square",
        "chi squared",
        "fisher exact",
        "bar chart",
        "case mix",
        "composition",
    )
    calls = (
        Signature(
            "table",
            x=Groups(),
            y=_LEVELS,
            inside="chisq.test",
            outer=["correct"],
            correct=Only((False, True), written=True),
        ),
        Signature("table", x=_LEVELS),
    )

    def title(self, contract: Definitions) -> str:
        return f"{contract.label(self.field)} by cohort" if len(self.cohorts) > 1 else contract.label(self.field)

    def explain(self, contract: Definitions) -> str:
        counted = f"Levels of {contract.label(self.field)} were counted"
        if len(self.cohorts) == 1:
            return f"{counted}."
        return (
            f"{counted} and compared by the chi-square test or, in exact results with an expected count below 5, "
            "by Fisher's."
        )

    def parts(self, contract: Definitions) -> list[Inputs]:
        contract.field(self.field, "category")
        return [[self.field]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        result, _ = await tabulate(pool, self.cohorts, self.field)
        return result

    def layout(self, result: Result) -> Layout:
        return {MAIN: [COHORT, label("level", "Level"), N, PERCENT]}

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        series = {}
        for cohort, rows in result.by("cohort").items():
            series[cohort] = {row["level"]: row["percent"] for row in rows if row["percent"] is not None}
        drawn = {level for shares in series.values() for level in shares}
        order = [level for level in (*contract.fields[self.field].levels, UNNAMED) if level in drawn]
        return [Bars(series, f"{contract.label(self.field)}, % of those with a value", order)]


async def tabulate(pool: Pool, cohorts: Sequence[str], field: str) -> tuple[Result, Numbers | None]:
    """Also gives the counts that were tested, as cohorts by levels."""
    groups = {cohort: pool.cohort(cohort, [field]) for cohort in cohorts}
    parts = {cohort: by_level(pool.contract, group, field) for cohort, group in groups.items()}
    tables, overlap = await both(
        gather_by_key({cohort: pool.table(list(parts[cohort].values())) for cohort in cohorts}),
        pool.overlap(list(groups.values())),
    )
    mentioned = set()
    for cohort, cells in tables.items():
        for level, is_empty in zip(parts[cohort], cells.empty, strict=True):
            if not goes_unmentioned(pool, level, is_empty):
                mentioned.add(level)

    rows, notes, name = [], [], pool.contract.label(field)
    for cohort, cells in tables.items():
        for level, n in zip(parts[cohort], cells.shown, strict=True):
            if level in mentioned:
                percent = 100 * n / cells.total if isinstance(n, int) and cells.total else None
                rows.append({"cohort": cohort, "level": level, "n": n, "percent": percent})
        if None in cells.shown:
            notes.append(f"In {cohort}, a further count of {name} is withheld, or a small one would follow.")
    result = Result(rows=rows, notes=notes)
    if len(cohorts) < 2:
        return result, None
    if overlap:
        result.notes.append(OVERLAP_NOTE)
        return result, None

    levels = [level for level in (*pool.contract.fields[field].levels, UNNAMED) if level in mentioned]
    counts = testable_table([_on_levels(cells, list(parts[cohort]), levels) for cohort, cells in tables.items()])
    if counts is None:
        reason = pool.reason("it would give a small count away, or there is nothing to compare")
        result.notes.append(withheld_note(f"The test of {name}", reason))
        return result, None
    result.tests.extend(independence_tests(counts, pool.count_variance, field))
    if pool.protected and counts.shape[1] < len(levels):
        result.notes.append(f"The test of {name} leaves out each level that few people of some cohort have.")
    return result, counts


def _on_levels(cells: Cells, own_levels: list[str], levels: list[str]) -> Cells:
    """A level that a cohort's definition excludes has nobody."""
    if cells.for_tests is None:
        return cells
    counts = dict(zip(own_levels, cells.for_tests, strict=True))
    return replace(cells, for_tests=[counts.get(level, 0) for level in levels])
