"""How many people a list of criteria leaves, line by line. Steps fewer than k people apart share one count."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.cohorts.predicates import All, Predicate, possibly
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.study.charts import Bars, Chart
from biobank_agent.study.methods.base import Method, SiteModel
from biobank_agent.study.privacy.groups import Group, Groups
from biobank_agent.study.privacy.steps import Steps, Withheld, attempt, each
from biobank_agent.study.profile import rounded_count
from biobank_agent.study.results import Result, Row
from biobank_agent.study.rows import Sample

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool

_KINDS = ("possibly", "surely")


class Criterion(Model):
    text: str = Field(max_length=2000)
    meets: Predicate = Field(description="True for those who pass, so an exclusion is written with 'not'.")
    loosened: Predicate | None = Field(None, description="Another threshold, whose gain is also counted.")


class Funnel(Method):
    """Who surely meets a list of criteria, who possibly does, and which criterion costs most."""

    criteria: list[Criterion] = Field(min_length=1, max_length=100)

    def title(self, contract: Contract) -> str:
        return "Eligibility, line by line"

    def explain(self, contract: Contract) -> str:
        loosened = [contract.in_words(line.loosened) for line in self.criteria if line.loosened]
        return (
            f"These were required in turn: {'; '.join(contract.in_words(line.meets) for line in self.criteria)}. A "
            "person surely meets one if their values show it, and possibly does unless their values show otherwise."
            + "".join(f" The gain was counted if it were enough that {words}." for words in loosened)
        )

    def groups(self, contract: Contract) -> Groups:
        sure = [line.meets for line in self.criteria]
        possible = list(map(possibly, sure))
        conditions: dict[tuple[str, int], list[Predicate]] = {("possibly", 0): []}
        for at in range(len(sure)):
            conditions |= {("possibly", at + 1): possible[: at + 1], ("surely", at + 1): sure[: at + 1]}
        for at, line in enumerate(self.criteria):
            conditions["without", at] = possible[:at] + possible[at + 1 :]
            if line.loosened:
                conditions["loosened possibly", at] = [*conditions["without", at], possibly(line.loosened)]
                conditions["loosened surely", at] = [*sure[:at], *sure[at + 1 :], line.loosened]
        return {(c, *key): Group(c, where=All(all=parts)) for c in self.cohorts for key, parts in conditions.items()}

    def run(self, pool: Pool) -> Steps[Result]:
        found = yield from each({key: attempt(pool.count(key)) for key in self.groups(pool.contract)})
        counts = {key: None if isinstance(n, Withheld) else n for key, n in found.items()}
        by_site = yield from each({cohort: self._by_site(pool, cohort) for cohort in self.cohorts})
        notes = [
            f"Steps that differ by fewer than {pool.min_cell} people are merged, and show the same count. A dash is a "
            f"count or a gain below {pool.min_cell}, perhaps none."
        ]
        if reasons := {str(found[key]) for key, n in counts.items() if n is None and not pool.is_small(key)}:
            notes.append(f"Some counts are withheld: {'; '.join(sorted(reasons))}.")
        parts = [self._funnel(pool, cohort, counts) for cohort in self.cohorts]
        return Result.joined([*parts, *by_site.values(), Result(notes=notes)])

    def _funnel(self, pool: Pool, cohort: str, counts: dict[Hashable, int | None]) -> Result:
        def gain(key: str, at: int, kind: str) -> int | None:
            wider, final = counts[cohort, key, at], counts[cohort, kind, len(self.criteria)]
            return None if wider is None or final is None or abs(wider - final) < pool.min_cell else wider - final

        start = counts[cohort, "possibly", 0]
        rows: list[Row] = [{"cohort": cohort, "step": 0, "criterion": "Start", "surely": start, "possibly": start}]
        loosened: list[Row] = []
        for at, line in enumerate(self.criteria):
            left = {kind: counts[cohort, kind, at + 1] for kind in reversed(_KINDS)}
            dropped = {"if_dropped": counts[cohort, "without", at], "gain": gain("without", at, "possibly")}
            rows.append({"cohort": cohort, "step": at + 1, "criterion": line.text, **left, **dropped})
            if line.loosened:
                row: Row = {"cohort": cohort, "step": at + 1, "instead": pool.contract.in_words(line.loosened)}
                for kind in reversed(_KINDS):
                    row |= {
                        kind: counts[cohort, f"loosened {kind}", at],
                        f"gain_{kind}": gain(f"loosened {kind}", at, kind),
                    }
                loosened.append(row)
        dearest = max(rows[1:], key=lambda row: row["if_dropped"] or 0)
        notes = []
        if dearest["if_dropped"] and dearest["if_dropped"] != rows[-1]["possibly"]:
            notes.append(
                f"Line {dearest['step']} costs most: without it, {dearest['if_dropped']:,} people would possibly "
                f"qualify. It reads: {dearest['criterion']}"
            )
        return Result(rows=rows, notes=notes, tables={"with_a_threshold_changed": loosened})

    def _by_site(self, pool: Pool, cohort: str) -> Steps[Result]:
        keys = {kind: (cohort, kind, len(self.criteria)) for kind in reversed(_KINDS)}
        keys = {kind: key for kind, key in keys.items() if not pool.why_withheld(key)}
        shared = (yield from pool.compute(list(keys.values()), "own_estimates")) if keys else {}
        rows: list[Row] = [
            {"cohort": cohort, "site": site}
            | {kind: int(n) if n else "Minimal" for kind, n in zip(keys, own, strict=True)}
            for site, own in shared.items()
            if own is not None
        ]
        return Result(tables={"rounded_by_site": rows})

    def at_site(self, contract: Contract, sample: Sample, setup: Any) -> SiteModel:
        def answer(step: str, _: Numbers) -> Numbers:
            if step != "own_estimates":
                raise UserError("The method has no such step.")
            return np.array([rounded_count(int(people.sum()), sample.min_cell) for people in sample.members], float)

        return answer

    def display(self, contract: Contract, result: Result) -> dict[str, list[Row]]:
        hidden = ("substituted", *(["cohort"] if len(self.cohorts) == 1 else []))
        tables = super().display(contract, result)
        return {
            name: [{k: v for k, v in row.items() if k not in hidden} for row in rows] for name, rows in tables.items()
        }

    def charts(self, contract: Contract, result: Result) -> list[Chart]:
        return [
            Bars(
                {kind: {f"{r['step']}. {r['criterion']}": r[kind] for r in rows if r[kind]} for kind in _KINDS},
                "People left",
            )
            for rows in result.by("cohort").values()
        ]
