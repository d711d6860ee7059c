"""Series of questions that differ only a little. Each draws fresh noise, so many of them could be averaged.

A *question* is one part of an analysis, on cohorts that share nobody. Two have the same *shape* if
they use one method on the same columns, and their cohorts differ only in limits on numbers. Two of
one shape are *near copies*, unless they are so alike that they draw the same noise.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from biobank_agent.cohorts.predicates import Predicate, comparisons
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model
from biobank_agent.study.disclosure.conditions import Speller, exclusive
from biobank_agent.study.disclosure.origins import Origins
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.fields import Cases, Cut
from biobank_agent.study.model.participation import fields_in

DAYS = 90
MOST_NEAR_COPIES = 10
MOST_ON_ONE_PAIR = 40
"""Of any shape, with a limit on one column and a look at one other. Idle conditions change a shape, but not this."""


class Question(Model):
    identity: str
    shape: str
    pairs: list[str]


def questions_in(contract: Definitions, site: str, data: str, trusted_sources: Sequence[str]) -> list[Question]:
    """`data` changes with the site's files: the same question on other data is a near copy."""
    asked = [analysis for analysis in contract.analyses.values() if not analysis.spends(trusted_sources)]
    if not asked:
        return []
    reader = _Reader(contract, site, data)
    questions = list(reader.questions("size", None, [], list(contract.cohorts)))
    for analysis in asked:
        settings = analysis.model_dump(exclude={"cohorts", "fields"})
        for part in analysis.parts(contract):
            questions += reader.questions(analysis.tool, settings, part, analysis.cohorts)
    return questions


def signs_of_a_series(questions: Sequence[Question], earlier: Sequence[Question]) -> list[str]:
    """`earlier` are the same researcher's, from the last 90 days."""
    by_shape, by_pair = defaultdict(set), defaultdict(set)
    for question in (*earlier, *questions):
        by_shape[question.shape].add(question.identity)
        for pair in question.pairs:
            by_pair[pair].add(question.identity)
    answered = {question.identity for question in earlier}
    new = [question for question in questions if question.identity not in answered]
    copies = max((len(by_shape[question.shape]) for question in new), default=0)
    on_one_pair = max((len(by_pair[pair]) for question in new for pair in question.pairs), default=0)
    if copies <= MOST_NEAR_COPIES and on_one_pair <= MOST_ON_ONE_PAIR:
        return []
    return [
        f"With this study, the researcher has asked {max(copies, on_one_pair)} nearly identical questions in {DAYS} "
        "days. Their answers could be averaged until the noise no longer hides one person."
    ]


class _Reader:
    def __init__(self, contract: Definitions, site: str, data: str) -> None:
        self._contract = contract
        self._own = Origins(contract, [site])
        self._everywhere = Origins(contract, sorted(contract.adapters))
        self._by_column = Speller(lambda name: repr(sorted(self._own.columns(name))), self._own.speller.levels_of)
        self._circumstances = [data, contract.privacy.min_cell, sorted(contract.adapters)]

    def questions(self, tool: str, settings: object, part: Inputs, cohorts: Sequence[str]) -> Iterator[Question]:
        measured = self._columns(part)
        read = sorted(self._everywhere.of(name) for name in fields_in(part))
        by_shape: dict[str, list[Predicate]] = defaultdict(list)
        for name in cohorts:
            cohort = self._contract.cohorts[name]
            fixed = [it.spelling for it in self._by_column.requirements(cohort) if not self._limited([it.predicate])]
            by_shape[digest([tool, measured, self._columns([cohort]), sorted(set(fixed))])[:16]].append(cohort)
        for shape, alike in by_shape.items():
            for family in _disjoint_families(alike):
                spellings = sorted(map(self._everywhere.speller.spelling, family))
                identity = digest([tool, settings, read, spellings, self._circumstances])[:16]
                limited = self._limited([*family, *part])
                others = sorted({*measured, *self._columns(family)})
                pairs = [digest([one, other])[:12] for one in limited for other in others if other != one]
                yield Question(identity=identity, shape=shape, pairs=pairs)

    def _columns(self, inputs: Inputs) -> list[str]:
        return sorted({column for name in fields_in(inputs) for column in self._own.columns(name)})

    def _limited(self, inputs: Inputs) -> list[str]:
        """The columns of numbers on which these put a limit, or that they cut into groups."""
        names = []
        for item in inputs:
            if not isinstance(item, str):
                names += [test.field for test in comparisons(item) if not set(test.values) <= {0, 1}]
            names += [name for name in fields_in([item]) if isinstance(self._contract.fields[name].derive, Cut | Cases)]
        return self._columns([name for name in names if self._reads_a_number(name)])

    def _reads_a_number(self, name: str) -> bool:
        return any(self._contract.fields[source].type == "number" for source in self._own.adapted(name))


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
