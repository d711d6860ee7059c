"""How many people a list of criteria leaves, line by line."""

from typing import Any

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.cohorts.predicates import EVERYONE, Not, Predicate, possibly
from biobank_agent.core.documents import Model
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language import binding
from biobank_agent.study.language.nodes import Call, Node, ScriptError, call
from biobank_agent.study.language.signatures import Argument, Parameters, Scope, Signature, Writer
from biobank_agent.study.methods.base import Method
from biobank_agent.study.model.charts import Bars, Chart
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.profile import rounded_count
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    COHORT,
    FEW,
    MAIN,
    Count,
    Layout,
    Row,
    count,
    estimate,
    label,
)
from biobank_agent.study.pooling.tasks import both, gather, gather_by_key

_KINDS = ("surely", "possibly")


class Criterion(Model):
    text: str = Field(max_length=2000)
    meets: Predicate = Field(description="True for those who pass, so an exclusion is written with 'not'.")
    loosened: Predicate | None = Field(None, description="Another threshold, whose gain is also counted.")


def _as(kind: str, condition: Predicate) -> Predicate:
    return possibly(condition) if kind == "possibly" else condition


def _fails(condition: Predicate) -> Predicate:
    return Not(negated=possibly(condition, unknown=False))


class _Criteria(Argument):
    """list("Adults" = age >= 18, …). A line may be c(condition, loosened = condition)."""

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        if not (isinstance(node, Call) and node.function == "list" and not node.positional):
            raise ScriptError('name each criterion, as in list("Adults" = age >= 18, "Women" = sex == "female").', node)
        criteria = []
        for text, line in node.named:
            given = {"meets": line}
            if isinstance(line, Call) and line.function == "c":
                given = binding.bind(line, ["meets", "loosened"], required=1)
            criteria.append({"text": text.rstrip()} | {key: scope.condition(part) for key, part in given.items()})
        return {"criteria": criteria}

    def write(self, analysis: Any, writer: Writer) -> Node:
        lines: dict[str, Node] = {}
        for criterion in analysis.criteria:
            text, meets = criterion.text, writer.condition(criterion.meets)
            while text in lines:  # R's names must differ, and a trial may repeat a line
                text += " "
            lines[text] = (
                call("c", meets, loosened=writer.condition(criterion.loosened)) if criterion.loosened else meets
            )
        return call("list", **lines)


class Funnel(Method):
    """Who surely meets a list of criteria, who possibly does, and which criterion costs most."""

    criteria: list[Criterion] = Field(min_length=1, max_length=100)

    examples = ('funnel(list("Adults" = age >= 18, "Small" = c(size < 20, loosened = size < 30)))',)
    calls = (Signature("funnel", criteria=_Criteria()),)

    def title(self, contract: Definitions) -> str:
        return "Eligibility, line by line"

    def explain(self, contract: Definitions) -> str:
        sentences = [
            f"These were required in turn: {'; '.join(contract.in_words(line.meets) for line in self.criteria)}.",
            "A person surely meets one if their values show it, and possibly does unless their values show otherwise.",
        ]
        for line in self.criteria:
            if line.loosened:
                sentences.append(f"The gain was counted if it were enough that {contract.in_words(line.loosened)}.")
        return " ".join(sentences)

    def parts(self, contract: Definitions) -> list[Inputs]:
        conditions = [condition for line in self.criteria for condition in (line.meets, line.loosened) if condition]
        return [[possibly(condition) for condition in conditions]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        parts = await gather(self._of_cohort(pool, pool.cohort(cohort)) for cohort in self.cohorts)
        if pool.protected:
            note = "A line that removes few people is shown as removing none, and they are counted with a later line."
        else:
            note = (
                f"A dash is a count that would show that a line removes, or costs, fewer than {pool.min_cell} people."
            )
        return Result.joined([*parts, Result(notes=[note])])

    async def _of_cohort(self, pool: Pool, start: Group) -> Result:
        lines = {kind: [_as(kind, line.meets) for line in self.criteria] for kind in _KINDS}
        steps = {kind: start.narrowed_in_turn(some) for kind, some in lines.items()}
        left, by_site = await both(
            gather_by_key({kind: pool.funnel(steps[kind]) for kind in _KINDS}),
            _by_site(pool, {kind: steps[kind][-1] for kind in _KINDS}),
        )
        for at, (surely, at_most) in enumerate(zip(*left.values(), strict=True)):
            if isinstance(surely, int) and isinstance(at_most, int):
                left["surely"][at] = min(surely, at_most)  # noise must not make it the larger

        def change(kind: str, at: int, instead: Predicate) -> Any:
            others = start.where(*lines[kind][:at], *lines[kind][at + 1 :])
            return _change(pool, others, lines[kind][at], _as(kind, instead), left[kind][-1])

        dropped, loosened = await both(
            gather(change("possibly", at, EVERYONE) for at in range(len(self.criteria))),
            gather_by_key(
                {
                    (at, kind): change(kind, at, line.loosened)
                    for at, line in enumerate(self.criteria)
                    for kind in _KINDS
                    if line.loosened
                }
            ),
        )
        head: Row = {"cohort": start.cohort}
        rows = [head | {"step": 0, "criterion": "Start"} | {kind: left[kind][0] for kind in _KINDS}]
        changed: list[Row] = []
        for at, line in enumerate(self.criteria):
            row = head | {"step": at + 1, "criterion": line.text} | {kind: left[kind][at + 1] for kind in _KINDS}
            row["if_dropped"], row["gain"] = dropped[at]
            rows.append(row)
            if line.loosened:
                row = head | {"step": at + 1, "instead": pool.contract.in_words(line.loosened)}
                for kind in _KINDS:
                    row[kind], row[f"gain_{kind}"] = loosened[at, kind]
                changed.append(row)
        tables = {"with_a_threshold_changed": changed, "rounded_by_site": [head | row for row in by_site]}
        return Result(rows=rows, notes=_dearest(rows), tables=tables)

    def layout(self, result: Result) -> Layout:
        head = [COHORT] if len(self.cohorts) > 1 else []
        step, surely, maybe = estimate("step", "Step"), count("surely", "Surely"), count("possibly", "Possibly")
        dropped = [count("if_dropped", "If dropped"), count("gain", "Gain")]
        changed = [surely, estimate("gain_surely", "Gain"), maybe, estimate("gain_possibly", "Gain")]
        return {
            MAIN: [*head, step, label("criterion", "Criterion"), surely, maybe, *dropped],
            "with_a_threshold_changed": [*head, step, label("instead", "Instead"), *changed],
            "rounded_by_site": [*head, label("site", "Site"), surely, maybe],
        }

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        charts: list[Chart] = []
        for rows in result.by("cohort").values():
            names = [f"{row['step']}. {row['criterion']}" for row in rows]
            series = {
                kind: {name: row[kind] for name, row in zip(names, rows, strict=True) if row[kind]}
                for kind in reversed(_KINDS)
            }
            charts.append(Bars(series, "People left", names))
        return charts


async def _change(pool: Pool, others: Group, line: Predicate, instead: Predicate, final: Count) -> tuple[Count, Count]:
    """Of those who meet all `others` lines: how many would be left with `instead` for `line`, and the gain."""
    if not isinstance(final, int):
        return await pool.size(others.where(instead).as_cohort()) or FEW, None
    gained, lost = others.where(instead, _fails(line)).as_cohort(), others.where(line, _fails(instead)).as_cohort()
    sizes, empty = await both(gather(map(pool.size, [gained, lost])), gather(map(pool.is_empty, [gained, lost])))
    if any(size is None and not is_empty for size, is_empty in zip(sizes, empty, strict=True)):
        return None, FEW
    gain = (sizes[0] or 0) - (sizes[1] or 0)
    return final + gain if final + gain >= pool.min_cell else FEW, gain if abs(gain) >= pool.min_cell else FEW


async def _by_site(pool: Pool, finals: dict[str, Group]) -> list[Row]:
    if not pool.terms.sharing_sites:
        return []

    async def own_counts(alone: Pool) -> list[int | None]:
        return await gather(alone.size(group.as_cohort()) for group in finals.values())

    def rounded(counts: list[int | None] | None) -> Numbers:
        return pool.in_own_row(np.array([rounded_count(n or 0, pool.min_cell) or 0 for n in counts or []]))

    totals = await pool.total_of_sites(pool.identify("by site", *finals.values()), own_counts, rounded)
    return [
        {"site": site} | {kind: int(n) or "Minimal" for kind, n in zip(finals, counts, strict=True)}
        for site, counts in zip(pool.terms.sharing_sites, totals, strict=True)
        if site in finals["possibly"].sites
    ]


def _dearest(rows: list[Row]) -> list[str]:
    wider = [
        row for row in rows[1:] if isinstance(row["if_dropped"], int) and row["if_dropped"] != rows[-1]["possibly"]
    ]
    if not wider:
        return []
    row = max(wider, key=lambda row: row["if_dropped"])
    return [
        f"Line {row['step']} costs most: without it, {row['if_dropped']:,} people would possibly qualify. "
        f"It reads: {row['criterion']}"
    ]
