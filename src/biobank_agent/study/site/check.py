"""What a data steward is shown about their own site. It stays on their machine."""

from collections.abc import Iterator

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.core.text import inert
from biobank_agent.study.model.profile import ColumnProfile, LongTableProfile, Profile
from biobank_agent.study.site.data import GENOTYPES, SiteData
from biobank_agent.study.site.profiling.advice import catalog_advice, how_it_was_read

_CODES_SHOWN = 8


class SiteCheck(Model):
    display_name: str
    reading: list[str]
    shared: Profile | None
    """None while a problem keeps the table from being read."""
    hidden: list[str]
    problems: list[str]
    """Each stops a study, or the use of one column."""
    suggestions: list[str]

    def as_text(self) -> str:
        sections = {
            "How the data was read": self.reading,
            "What a researcher would be told": list(_shared(self.shared)) if self.shared else [],
            "Hidden by the policy": [", ".join(self.hidden)] if self.hidden else [],
            "To fix": self.problems,
            "Worth a line in catalog.json": self.suggestions,
        }
        lines = [self.display_name]
        for title, entries in sections.items():
            lines += ["", title, *(f"  {entry}" for entry in entries)] if entries else []
        if not self.problems and not self.suggestions:
            lines += ["", "Nothing needs fixing."]
        return "\n".join(inert(line).replace("\n", " ") for line in lines)


def check_site(data: SiteData, min_cell: int) -> SiteCheck:
    try:
        profile = data.profile(min_cell)
        problems, suggestions = catalog_advice(data.folder, profile, min_cell)
        if data.shows_genotypes:
            profile = profile.model_copy(update={"genotypes": data.genotypes.profile(min_cell, [])})
    except UserError as error:
        profile, problems, suggestions = None, [str(error)], []
    exposed = {*data.folder.people.table.visible, *data.folder.long_tables, *[GENOTYPES] * data.shows_genotypes}
    return SiteCheck(
        display_name=data.display_name,
        reading=how_it_was_read(data.folder, min_cell, readable=profile is not None),
        shared=profile,
        hidden=[name for name in data.column_names if name.removesuffix(".*") not in exposed],
        problems=problems,
        suggestions=suggestions,
    )


def _shared(profile: Profile) -> Iterator[str]:
    yield f"Patients: {'Minimal' if profile.rows is None else f'about {profile.rows:,}'}"
    yield from _columns(profile.columns)
    if profile.further_columns:
        yield f"The names alone of {len(profile.further_columns):,} further columns"
    if profile.genotypes:
        yield f"Genotypes on {profile.genotypes.build}, and the common variants of a region that a question names"
    for table in profile.tables:
        yield f"Table {table.name}: {_table_codes(table)}" if table.code_column else f"Table {table.name}"
        yield from (f"  {line}" for line in _columns(table.columns))


def _columns(columns: list[ColumnProfile]) -> Iterator[str]:
    width = min(40, max((len(column.name) for column in columns), default=0))
    for column in columns:
        facts = [f"in {column.unit}"] if column.unit else []
        if column.quartiles:
            facts.append("quartiles " + ", ".join(f"{quartile:.12g}" for quartile in column.quartiles))
        codes = dict.fromkeys(column.codes, "") | column.meanings
        facts += [f"codes {_some(codes)}"] if codes else []
        facts += [f"limits {', '.join(column.limits)}"] if column.limits and not codes else []
        facts += [f"filled for {column.filled}"] if column.filled in ("few", "some") else []
        yield f"{column.name:<{width}}  {column.kind:<10}  {'; '.join(facts)}".rstrip()


def _table_codes(table: LongTableProfile) -> str:
    return f"codes {_some(table.codes)}" if table.codes else "no code is common enough to be named"


def _some(codes: dict[str, str]) -> str:
    shown = [f"{code} = {meaning}" if meaning else code for code, meaning in codes.items()][:_CODES_SHOWN]
    return " | ".join(shown) + (f" and {len(codes) - len(shown)} more" if len(codes) > len(shown) else "")
