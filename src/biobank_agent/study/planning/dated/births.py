"""Each person's date of birth, as the sites hold it: a date or, failing that, a year."""

import re
from collections.abc import Callable
from dataclasses import replace

from biobank_agent.cohorts.dates import DATE
from biobank_agent.cohorts.words import name_words
from biobank_agent.study.model.expressions import Operation
from biobank_agent.study.model.fields import Adapter, Computed, Field
from biobank_agent.study.model.profile import ColumnProfile, Profile
from biobank_agent.study.planning.columns.variables import SiteVariables, Variable
from biobank_agent.study.planning.findings import Findings, Lacking

_BIRTH_DATE = "birth_date"
_YEAR_OF_BIRTH = re.compile(r"year ?(of )?birth|birth ?(year|yr)|yob")


def birth_date(variables: SiteVariables) -> Variable:
    if _BIRTH_DATE in variables.saved:
        return variables.find(_BIRTH_DATE) or variables.date_concept(_BIRTH_DATE)
    try:
        dated = variables.date_concept(_BIRTH_DATE)
    except Lacking:
        dated = Variable(_BIRTH_DATE, Field(type="number", unit=DATE, label="date of birth"), f"concept {_BIRTH_DATE}")

    findings, adapters = Findings(variables.answers), {}
    findings.add(dated.findings)
    for site, profile in variables.profiles.items():
        if site not in dated.adapters and (column := _year_column(profile)):
            adapters[site] = Adapter(column=column.name)
            findings.assume(f"At {profile.display_name}, only the year of birth is known, so birthdays are on 1 July.")
    if not adapters:
        if not dated.adapters:
            raise Lacking("Age at a date", "No site records a date or year of birth.")
        return dated
    years = Variable("birth_year", Field(type="number", label="year of birth"), "year of birth", adapters)

    def derivation(name_of: Callable[[Variable], str]) -> Computed:
        return Computed(value=Operation(operation="mid_year", of=[name_of(years)]))

    return replace(dated, identity="date or year of birth", derivation=derivation, findings=findings)


def _year_column(profile: Profile) -> ColumnProfile | None:
    for column in profile.columns:
        names = (" ".join(name_words(text)) for text in (column.name, column.description or "", *column.aliases))
        if column.kind == "number" and any(map(_YEAR_OF_BIRTH.fullmatch, names)):
            return column
    return None
