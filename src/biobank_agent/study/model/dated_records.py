"""Dated records, as a contract names them.

A *record* is a row of a long table: a diagnosis, a prescription, a result. A field of type `records`
picks some by their *codes*, and other fields are derived from it, one value for each person.
"""

import re
from typing import Annotated, Literal, get_args

from pydantic import Field as Key
from pydantic import StrictInt, StrictStr

from biobank_agent.core.documents import Model

MAX_CODES = 50_000
Kind = Literal["diagnoses", "drugs", "procedures", "labs", "observations", "observation_periods"]
KINDS: tuple[Kind, ...] = get_args(Kind)
PERIODS: Kind = "observation_periods"
CodeSystem = Literal["icd10", "atc", "read", "omop", "other"]

Take = Literal["has", "count", "first_date", "last_date", "first_value", "last_value", "observed_from", "observed_to"]
VALUE_TAKES = ("first_value", "last_value")
PERIOD_TAKES = ("observed_from", "observed_to")
DATE_TAKES = ("first_date", "last_date", *PERIOD_TAKES)

KEEP, CHANGE = "(keep)", "(change)"
"""Two answers about a name that no site has. Any other is the name that was meant."""


def name_question_id(name: str) -> str:
    return "code." + "_".join(re.findall(r"[^\s=.]+", name.casefold()))


class Code(Model):
    code: Annotated[StrictStr, Key(pattern=r"^[^\x00-\x1f]{1,300}$")] | Annotated[StrictInt, Key(ge=0)] = Key(
        description="Text is a name or a code's prefix. A number is an OMOP concept, with its descendants."
    )
    name: str | None = Key(None, max_length=500, description="For the review.")
    exact: bool = Key(False, description="This code alone: no longer code, descendant or name.")
    excluded: bool = Key(False, description="Its records are left out, even if another code takes them in.")
    codelist: str | None = Key(None, max_length=200, description="The list that it came from.")

    @property
    def meaning(self) -> tuple[bool, str, bool, bool]:
        """All that decides which records it picks."""
        return isinstance(self.code, int), str(self.code), self.exact, self.excluded

    @property
    def title(self) -> str:
        """What a site reports on: the code itself, or its whole list."""
        return self.codelist or str(self.code)


class Records(Model):
    source: str = Key(max_length=200, description=f"One of {', '.join(KINDS)}; or else a long table's name.")
    codes: list[Code] = Key([], max_length=MAX_CODES, description="With none, every record.")

    @property
    def meaning(self) -> list[object]:
        return [self.source.casefold(), sorted({code.meaning for code in self.codes})]

    def by_title(self) -> dict[str, list[Code]]:
        grouped: dict[str, list[Code]] = {}
        for code in self.codes:
            grouped.setdefault(code.title, []).append(code)
        return grouped
