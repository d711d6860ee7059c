"""What every method has in common."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from biobank_agent.cohorts.predicates import AnyOf, Not, Predicate
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Signature
from biobank_agent.study.model.charts import Chart
from biobank_agent.study.model.contract import Analysis, Definitions
from biobank_agent.study.model.results import Result, Results
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import Layout, Table


class Method(Analysis):
    """A method is its parameters and one function, which every site runs on its own rows."""

    calls: ClassVar[Sequence[Signature]]
    """How a script names it. The first that can say what an analysis does is the one that is printed."""
    examples: ClassVar[Sequence[str]]
    """Calls, for the manual and for models to learn from."""
    keywords: ClassVar[Sequence[str]] = ()
    """The words with which a question in English asks for it."""
    constants: ClassVar[Sequence[str]] = ()
    """Parameters that a call gives by name, as plain numbers or text."""

    @classmethod
    def from_call(cls, parameters: Mapping[str, object]) -> Self:
        return cls.model_validate(parameters)

    async def run(self, rows: Rows, pool: Pool) -> Result:
        """It must branch only on what `pool` answers, which is the same at every site."""
        raise NotImplementedError

    def layout(self, result: Result) -> Layout:
        """The columns of its tables. A key of a row that has no column stays in `results.json` and the CSV."""
        raise NotImplementedError

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        return []

    def display(self, contract: Definitions, result: Result, results: Results) -> dict[str, Table]:
        """The report's tables by name, if a reader wants other rows than `results.json` has."""
        return result.typed_tables()


def number_fields(contract: Definitions, *names: str) -> list[str]:
    for name in names:
        contract.field(name, "number")
    return list(names)


def is_known(condition: Predicate) -> Predicate:
    return AnyOf(any=[condition, Not(negated=condition)])


def withheld_note(subject: str, reason: object) -> str:
    return f"{subject} is withheld: {reason}."
