"""Series of questions that differ only a little. Each draws fresh noise, so many of them could be averaged.

A *question* is one part of an analysis, on cohorts that share nobody. Two have the same *shape* if
they use one method on the same columns, and their conditions differ only in limits on numbers or in
what has to be recorded. Two of one shape are *near copies*, unless they are so alike that they draw the same noise.

Other idle conditions, which everyone meets, change a shape. So questions are also counted by *pair*: a
column that their conditions test, and one other that they read. Two limits that lie very close
leave a *slice* between them, which may hold one person.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from biobank_agent.cohorts.predicates import Predicate, all_of, comparisons
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model
from biobank_agent.study.disclosure.conditions import Speller, exclusive
from biobank_agent.study.disclosure.origins import Origins
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.flow import counted_steps
from biobank_agent.study.model.participation import fields_in

DAYS = 90
MOST_NEAR_COPIES = 10
MOST_ON_ONE_PAIR = 60
MOST_ON_SLICES = 3
_THIN = 0.02
"""Of a limit's size. A slice is also at most one unit wide."""
_SIDES = {"lt": (False,), "ge": (False,), "le": (True,), "gt": (True,)}

Edge = tuple[float, bool]
"""A limit, and whether it lies just above that value and not just below."""


class Question(Model):
    identity: str
    shape: str
    pairs: list[str]
    edges: dict[str, list[Edge]]
    """By pair, the limits on its first column."""


def questions_in(contract: Definitions, site: str, data: str, trusted_sources: Sequence[str]) -> list[Question]:
    """`data` changes with the site's files: the same question on other data is a near copy."""
    asked = [analysis for analysis in contract.analyses.values() if not analysis.spends(trusted_sources)]
    if not asked:
        return []
    reader = _Reader(contract, site, data)
    questions = list(reader.questions("size", None, [], list(contract.cohorts.values())))
    if (steps := counted_steps(contract, trusted_sources))[1:]:
        # Another order of the same conditions draws other noise for the counts between them.
        questions += reader.questions("flow", reader.in_order(steps), [], [all_of(steps)])
    for analysis in asked:
        settings = analysis.model_dump(exclude={"cohorts", "fields"})
        for part in analysis.parts(contract):
            questions += reader.questions(
                analysis.tool, settings, part, [contract.cohorts[name] for name in analysis.cohorts]
            )
    return questions


def signs_of_a_series(questions: Sequence[Question], earlier: Sequence[Question]) -> list[str]:
    """`earlier` are the same researcher's, from the last 90 days."""
    by_shape, by_pair = defaultdict(set), defaultdict(set)
    by_edge: dict[str, dict[Edge, set[str]]] = defaultdict(lambda: defaultdict(set))
    for question in (*earlier, *questions):
        by_shape[question.shape].add(question.identity)
        for pair in question.pairs:
            by_pair[pair].add(question.identity)
        for pair, edges in question.edges.items():
            for edge in edges:
                by_edge[pair][edge].add(question.identity)
    answered = {question.identity for question in earlier}
    new = [question for question in questions if question.identity not in answered]
    series = [(by_shape[question.shape], MOST_NEAR_COPIES) for question in new]
    series += [(by_pair[pair], MOST_ON_ONE_PAIR) for question in new for pair in question.pairs]
    series += [(_on_slices(by_edge[pair]), MOST_ON_SLICES) for pair in {it for each in new for it in each.edges}]
    longest = max((len(alike) for alike, most in series if len(alike) > most), default=0)
    if not longest:
        return []
    return [
        f"With this study, the researcher has asked {longest} nearly identical questions in {DAYS} days. "
        "Their answers could be averaged until the noise no longer hides one person."
    ]


def _on_slices(by_edge: Mapping[Edge, set[str]]) -> set[str]:
    """The questions on the less used side of each slice, since averaging needs many on both."""
    found: set[str] = set()
    for lower, upper in pairwise(sorted(by_edge)):
        (low, above_low), (high, above_high) = lower, upper
        are_codes = all(it.is_integer() and (abs(it) < 10 or 1900 <= it <= 2100) for it in (low, high))
        are_bands = above_low and not above_high and float(f"{high:.2g}") == high  # "up to 64" and "from 65"
        if high - low <= min(1, _THIN * abs(high)) and not are_codes and not are_bands:
            found |= min(by_edge[lower], by_edge[upper], key=len)
    return found


class _Reader:
    def __init__(self, contract: Definitions, site: str, data: str) -> None:
        self._contract = contract
        self._own = Origins(contract, [site])
        self._everywhere = Origins(contract, sorted(contract.adapters))
        self._by_column = Speller(lambda name: repr(sorted(self._own.columns(name))), self._own.speller.levels_of)
        self._circumstances = [data, contract.privacy.min_cell, sorted(contract.adapters)]

    def questions(self, tool: str, settings: object, part: Inputs, cohorts: Sequence[Predicate]) -> Iterator[Question]:
        measured = [self._columns([item]) if isinstance(item, str) else self._essence(item) for item in part]
        read = sorted(self._everywhere.of(name) for name in fields_in(part))
        by_shape: dict[str, list[Predicate]] = defaultdict(list)
        for cohort in cohorts:
            by_shape[digest([tool, sorted(measured), self._essence(cohort)])[:16]].append(cohort)
        for shape, alike in by_shape.items():
            for family in _disjoint_families(alike):
                spellings = sorted(map(self._everywhere.speller.spelling, family))
                identity = digest([tool, settings, read, spellings, self._circumstances])[:16]
                inputs = [*family, *part]
                limited = self._limited(inputs)
                tested = {*limited, *self._columns([it for it in inputs if not isinstance(it, str)])}
                pairs = _pairs(tested, self._columns(part or family))
                edges = {pair: sorted(limited[it]) for pair, it in _pairs(limited, self._columns(inputs)).items()}
                yield Question(identity=identity, shape=shape, pairs=sorted(pairs), edges=edges)

    def in_order(self, conditions: Sequence[Predicate]) -> list[str]:
        return list(map(self._everywhere.speller.spelling, conditions))

    def _essence(self, condition: Predicate) -> list[str]:
        """Its requirements of categories or, if it has none, its columns."""
        requirements = self._by_column.requirements(condition)
        fixed = {it.spelling for it in requirements if not self._may_be_idle(it.predicate)}
        return sorted(fixed) or self._columns([condition])

    def _may_be_idle(self, requirement: Predicate) -> bool:
        tests = list(comparisons(requirement))
        return bool(self._limited([requirement])) or all(test.op in (*_SIDES, "missing") for test in tests)

    def _columns(self, inputs: Inputs) -> list[str]:
        return sorted({column for name in fields_in(inputs) for column in self._own.columns(name)})

    def _limited(self, inputs: Inputs) -> dict[str, set[Edge]]:
        """The columns of numbers on which these put a limit, or that they cut into groups."""
        limited: dict[str, set[Edge]] = defaultdict(set)
        for name, edge in self._edges(inputs):
            if self._reads_a_number(name):
                for column in self._own.columns(name):
                    limited[column].add(edge)
        return limited

    def _edges(self, inputs: Inputs) -> Iterator[tuple[str, Edge]]:
        for test in (test for item in inputs if not isinstance(item, str) for test in comparisons(item)):
            numbers = [value for value in test.values if not isinstance(value, str)]
            if not set(numbers) <= {0, 1}:
                sides = _SIDES.get(test.op, (False, True))
                yield from ((test.field, (value, above)) for value in numbers for above in sides)
        for name in fields_in(inputs):
            if derive := self._contract.fields[name].derive:
                yield from self._edges([*derive.conditions(), *derive.inputs()])

    def _reads_a_number(self, name: str) -> bool:
        return any(self._contract.fields[it].type in ("number", "records") for it in self._own.adapted(name))


def _pairs(tested: Iterable[str], read: Sequence[str]) -> dict[str, str]:
    """Each pair's key, with its first column."""
    return {digest([first, second])[:12]: first for first in tested for second in read if first != second}


def _disjoint_families(cohorts: Sequence[Predicate]) -> list[list[Predicate]]:
    """Age bands share nobody, and so count as one question."""
    families: list[list[Predicate]] = []
    for cohort in cohorts:
        family = next((it for it in families if all(exclusive(cohort, other) for other in it)), None)
        if family is None:
            families.append([cohort])
        else:
            family.append(cohort)
    return families
