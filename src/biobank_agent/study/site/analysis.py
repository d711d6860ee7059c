"""The whole of a study's analysis, as every site runs it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.disclosure.counts import Counts
from biobank_agent.study.disclosure.flow import flow
from biobank_agent.study.disclosure.groups import Group, People, key_of
from biobank_agent.study.disclosure.modes import Mode
from biobank_agent.study.disclosure.pool import Pool, Terms, has_value
from biobank_agent.study.disclosure.unusable import unusable_notes
from biobank_agent.study.methods.base import Method, is_known
from biobank_agent.study.model.limits import left_without_numbers
from biobank_agent.study.model.results import CohortSize, Result, Results, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import BORDERLINE
from biobank_agent.study.pooling.tasks import attempt, both, gather_by_key, sum_counts

_BORDERLINE_NOTE = "A p value marked with ‡ is so near 0.05 that protection's noise could have carried it across."


@dataclass(frozen=True)
class Computed:
    results: Results
    usable_rows: dict[str, int]
    """By analysis, this site's own count of the people in it. Empty under protection."""


async def analyse(
    contract: Contract,
    terms: Terms,
    rows: Rows,
    noise_keys: Sequence[bytes],
    draw_once: Callable[[str, Callable[[], Numbers]], Numbers],
) -> Computed:
    """`noise_keys` are this site's parts of the keys of its people and of each field."""
    mode, field_keys = Mode(terms.min_cell), {name: key_of(name) for name in contract.fields}
    if terms.protected:
        parts = np.frombuffer(b"".join(noise_keys), "<u4").reshape(len(noise_keys), -1)
        people, *by_field = (key_of(*words) for words in (await sum_counts("noise keys", parts)).tolist())
        mode = Mode(terms.min_cell, key_of(people, terms.min_cell).encode())
        field_keys = dict(zip(contract.fields, by_field, strict=True))

    participation = terms.participation
    cohorts = [
        Group(name, participation.in_cohort(name), contract.cohorts[name])
        for name in participation.counted_cohorts(terms.trusted_sources)
    ]
    counts = Counts(People(rows, field_keys, left_without_numbers(contract)), mode, cohorts)
    pools = {name: Pool(contract, method, terms, counts, draw_once) for name, method in contract.analyses.items()}
    (sizes, steps), analyses = await both(
        both(counts.cohort_sizes(), flow(contract, terms.trusted_sources, counts)),
        gather_by_key({name: _run(method, pools[name], counts) for name, method in contract.analyses.items()}),
    )

    cohort_sizes = dict.fromkeys(
        contract.cohorts, CohortSize(n=None, note="Not counted, since the contract uses noise.")
    )
    for name, size in sizes.items():
        cohort_sizes[name] = CohortSize(n=size.shown, note=None if size.shown else f"Withheld: {mode.too_few()}.")
    results = Results(
        contract_digest=contract.digest,
        mode="protected" if terms.protected else "exact",
        min_cell=terms.min_cell,
        cohorts=cohort_sizes,
        analyses=analyses,
        flow=steps,
    )
    usable = {}
    for name, method in contract.analyses.items():
        if not terms.protected and not method.spends(terms.trusted_sources) and rows.site in analyses[name].sites:
            usable[name] = _usable_rows(method, pools[name])
    return Computed(results, usable)


async def _run(method: Method, pool: Pool, counts: Counts) -> Result:
    sites = pool.terms.participation.contributing_to_any_part(method)
    result, unusable = await both(attempt(method.run(pool.rows, pool)), _unusable(method, pool, counts))
    if isinstance(result, Withheld):
        result = Result(notes=[f"This analysis is withheld: {result}."])
    notes = [*result.notes, *unusable, *_exclusions(method, pool)]
    every_row = (row for rows in (result.rows, *result.tables.values()) for row in rows)
    if any(test.borderline for test in result.tests) or any(BORDERLINE in row for row in every_row):
        notes.append(_BORDERLINE_NOTE)
    tables = {name: rows for name, rows in result.tables.items() if rows}
    result = Result(rows=result.rows, tests=result.tests, sites=sites, notes=list(dict.fromkeys(notes)), tables=tables)
    layout = {name: columns for name, columns in method.layout(result).items() if result.rows_of(name)}
    return result.model_copy(update={"columns": layout})


async def _unusable(method: Method, pool: Pool, counts: Counts) -> list[str]:
    if method.spends(pool.terms.trusted_sources):  # a count beside differentially private results would undo them
        return []
    return await unusable_notes(pool.contract, method, pool.terms.participation, counts)


def _exclusions(method: Method, pool: Pool) -> Iterator[str]:
    contract = pool.contract
    by_part = [pool.terms.participation.lacking(method, part) for part in method.parts(contract)]
    for site in by_part[0]:
        if fields := sorted({field for lacking in by_part for field in lacking[site]}):
            extent = "this analysis" if all(lacking[site] for lacking in by_part) else "part of this analysis"
            yield f"{site} was excluded from {extent}: {listed(map(contract.label, fields))} not collected."


def _usable_rows(method: Method, pool: Pool) -> int:
    usable = np.zeros(pool.rows.size, bool)
    for part in method.parts(pool.contract):
        known = [has_value(it) if isinstance(it, str) else is_known(it) for it in part if not _is_panel(it, pool)]
        for cohort in method.cohorts:
            usable |= pool.members(pool.cohort(cohort, part).where(*known))
    return int(np.count_nonzero(usable))


def _is_panel(item: object, pool: Pool) -> bool:
    return isinstance(item, str) and item in pool.rows.panels
