"""Agent-written analyses, for what no registered method does. Our code sums their values and applies every rule."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Categories
from biobank_agent.cohorts.predicates import Comparison
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.language import binding
from biobank_agent.study.language.nodes import Node, ScriptError, constant
from biobank_agent.study.language.signatures import Argument, Constant, Parameters, Scope, Signature, Variables, Writer
from biobank_agent.study.methods.base import withheld_note
from biobank_agent.study.methods.shared import sandbox
from biobank_agent.study.methods.shared.noised import Bounds, Noised, bounded_mean
from biobank_agent.study.methods.shared.row_syntax import check_source
from biobank_agent.study.model.contract import Definitions, Inputs, Names
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    COHORT,
    INTERVAL,
    MAIN,
    Layout,
    N,
    Row,
    estimate,
    label,
)
from biobank_agent.study.pooling.tasks import attempt, both, gather, gather_by_key


class Value(Model):
    name: str
    bounds: Bounds = Field(description="[lowest, highest]")


class _Values(Argument):
    """list(name = c(lowest, highest), …)"""

    named = True

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        values = binding.literal(node) or {}
        if not isinstance(values, dict):
            raise ScriptError("name each value and give its bounds, as in list(log_size = c(0, 6)).", node)
        return {"values": [{"name": name, "bounds": bounds} for name, bounds in values.items()]}

    def write(self, analysis: Any, writer: Writer) -> Node:
        return constant({value.name: value.bounds for value in analysis.values})


class Dynamic(Noised):
    """An unvalidated analysis whose full source is in the contract. Name the tool `dynamic_` and a few words.

    `row_source` defines `row(person)`. It gets a dict of the listed fields (None where missing) and returns None to
    leave the person out, or `(group, [numbers])` with one number per entry of `values`.
    `server_source` defines `combine(totals)`. It gets a list with a dict for each cohort and group, holding `cohort`,
    `group`, `n` and the sum of each value by its name, and returns a list of flat dicts: the result's rows.
    Both may use `math`, without importing it.
    """

    description: str = Field(max_length=1000)
    fields: Names
    groups_: Annotated[Names, Field(max_length=50)] = Field(["all"], alias="groups")
    values: list[Value] = Field(max_length=10, description="The numbers that `row` returns, in order.")
    row_source: str = Field(max_length=20_000)
    server_source: str = Field(max_length=20_000)

    constants = ("description", "row_source", "server_source")
    examples = (
        'dynamic(~ size, tool = "dynamic_geometric_mean", description = "Geometric mean of size", '
        "values = list(log_size = c(0, 6)), "
        "row_source = \"def row(person):\\n    return 'all', [math.log(person['size'])]\", "
        'server_source = "def combine(totals):\\n'
        "    return [{'mean': math.exp(t['log_size'] / t['n'])} for t in totals]\")",
    )
    calls = (
        Signature(
            "dynamic",
            fields=Variables("fields", ("number", "category")),
            tool=Constant("tool", required=True),
            values=_Values(),
            groups=Constant("groups_", is_list=True),
        ),
    )

    @classmethod
    def from_call(cls, parameters: Mapping[str, object]) -> Self:
        if not str(parameters["tool"]).startswith("dynamic_"):
            raise ValueError("the name of such a tool starts with dynamic_")
        return super().from_call(parameters)

    @property
    def source(self) -> str:
        return f"{self.row_source.strip()}\n\n{self.server_source.strip()}"

    @property
    def source_digest(self) -> str:
        """What a steward trusts. It covers all that decides what a row contributes, and what is made of it."""
        return digest(self.model_dump(include={"fields", "groups_", "values", "row_source", "server_source"}))

    @property
    def _bounds(self) -> dict[str, Bounds]:
        return {value.name: value.bounds for value in self.values}

    def spends(self, trusted_sources: Sequence[str]) -> float:
        return 0 if self.source_digest in trusted_sources else self.epsilon

    def group_count(self, contract: Definitions) -> int:
        return len(self.cohorts) * len(self.groups_)

    def runs_untrusted_code(self, trusted_sources: Sequence[str]) -> bool:
        return self.source_digest not in trusted_sources

    def title(self, contract: Definitions) -> str:
        return f"{self.description} (AGENT-GENERATED, unvalidated)"

    def explain(self, contract: Definitions) -> str:
        fields = listed(map(contract.label, self.fields))
        return f"Agent-generated code was run on {fields}: {self.description.rstrip('.')}."

    def parts(self, contract: Definitions) -> list[Inputs]:
        check_source(self.row_source, "row")
        check_source(self.server_source, "combine")
        for name in self.fields:
            contract.field(name, "number", "category")
        if len(self._bounds.keys() - {"cohort", "group", "n"}) < len(self.values):
            raise ValueError("each value needs a name of its own, other than 'cohort', 'group' or 'n'")
        return [[has_value(name) for name in self.fields]]  # `row` is given missing values too

    async def run(self, rows: Rows, pool: Pool) -> Result:
        cohorts = [pool.cohort(cohort) for cohort in self.cohorts]
        outputs = np.full((rows.size, 1 + len(self.values)), np.nan)
        if rows.site in cohorts[0].sites:
            outputs = sandbox.run_rows(self.row_source, rows, self.fields, self.groups_, len(self.values))
        keys = [pool.identify(f"output {at} of {self.source_digest}", *self.fields) for at in range(outputs.shape[1])]
        codes = np.nan_to_num(outputs[:, 0], nan=-1).astype(np.int16)
        field = pool.define(keys[0], Categories(codes, self.groups_))
        values = [pool.define(key, column) for key, column in zip(keys[1:], outputs.T[1:], strict=True)]

        groups: dict[tuple[str, str], Group] = {}
        for cohort in cohorts:
            parts = cohort.split([Comparison(field=field, op="eq", value=name) for name in self.groups_])
            groups |= {(cohort.cohort, name): part for name, part in zip(self.groups_, parts, strict=True)}
        is_noised = self.runs_untrusted_code(pool.terms.trusted_sources)
        total = self._noised_total if is_noised else self._trusted_total
        found = await gather_by_key({key: attempt(total(pool, group, values)) for key, group in groups.items()})

        notes = ["This analysis is AGENT-GENERATED and unvalidated."]
        if is_noised:
            notes.append(
                f"Not every steward trusts this source, so values were clipped to their bounds. {self.noise_words()}"
            )
        totals, means = [], []
        for (cohort_name, name), outcome in found.items():
            if isinstance(outcome, Withheld):
                notes.append(withheld_note(f"{cohort_name}, {name}", outcome))
                continue
            n, by_value = outcome
            head = {"cohort": cohort_name, "group": name, "n": n}
            totals.append(head | {value: float(row["mean"] * n) for value, row in by_value.items()})
            means += [head | {"value": value} | row for value, row in by_value.items()]
        combined = [{"cohort": None} | row for row in sandbox.run_server(self.server_source, totals)] if totals else []
        return Result(rows=combined, notes=notes, tables={"noised_means": means} if is_noised else {"totals": totals})

    async def _noised_total(self, pool: Pool, group: Group, values: list[str]) -> tuple[int, dict[str, Row]]:
        # A person is in one group only, so the groups of a cohort do not divide its budget.
        noisy = await pool.noised(group, values, self.noise(*self._bounds.values()))
        n = int(noisy.counts[0])
        if n < pool.min_cell or n <= noisy.count_margin:
            raise Withheld("its count cannot be told from the noise")
        return n, {it.name: bounded_mean(noisy, at, it.bounds, pool.min_cell) for at, it in enumerate(self.values)}

    async def _trusted_total(self, pool: Pool, group: Group, values: list[str]) -> tuple[int, dict[str, Row]]:
        n, moments = await both(pool.required_size(group), gather(pool.mean(group, value) for value in values))
        return n, {name: {"mean": it.mean[0]} for name, it in zip(self._bounds, moments, strict=True)}

    def layout(self, result: Result) -> Layout:
        head = [COHORT, label("group", "Group"), N]
        # The agent's code chose these keys, so only their values can tell what they are.
        own = []
        for key in dict.fromkeys(key for row in result.rows for key in row):
            is_text = any(isinstance(row.get(key), str) for row in result.rows)
            own.append((label if is_text else estimate)(key, key.replace("_", " ").capitalize()))
        return {
            MAIN: own,
            "totals": [*head, *(estimate(name, name) for name in self._bounds)],
            "noised_means": [*head, label("value", "Value"), estimate("mean", "Mean"), INTERVAL],
        }
