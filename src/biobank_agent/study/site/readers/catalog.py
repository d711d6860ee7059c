"""catalog.json: what a site says about its files. Unknown keys are ignored, and `site check` lists them."""

import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, model_validator
from pydantic import Field as Key

from biobank_agent.core.documents import Model, read_document, with_plain_keys
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.dated_records import CodeSystem, Kind

PASSWORD_VARIABLE = "BIOBANK_AGENT_DB_PASSWORD"
DateOrder = Literal["day_first", "month_first"]
Decimal = Literal[".", ","]
Code = Annotated[str, BeforeValidator(lambda code: str(code).lower() if isinstance(code, bool) else code)]


def _listed(codes: Any) -> Any:
    return [code for code in (codes if isinstance(codes, list) else [codes]) if code is not None]


Codes = Annotated[list[Code], BeforeValidator(_listed)]


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError('this encoding is not known; write one such as "cp1250"') from None
    return name


class _Entry(Model):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, entry: Any) -> Any:
        """Unknown keys are ignored, which must not befall "Missing" or "Identifier"."""
        return with_plain_keys(entry) if isinstance(entry, dict) else entry


class Spelling(_Entry):
    """How values are written. A column's entry overrides its table's."""

    missing: Codes = []
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    latest_year: int | None = Key(None, ge=1900, le=2200)


class ColumnSpelling(Spelling):
    day_zero: datetime.date | None = None


class ColumnEntry(ColumnSpelling):
    description: str | None = None
    unit: str | None = None
    values: dict[str, Code | None] = {}
    identifier: bool | None = None


class TableEntry(Spelling):
    file: str | None = None
    table: str | None = None
    """Its name in the site's database."""
    sheet: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    separator: str | None = Key(None, pattern=r"^[\t -!#-~]$")
    quoted_tabs: bool = True
    header_row: int | None = Key(None, ge=1, le=100_000)
    header_rows: int | None = Key(None, ge=1)
    dictionary: str | None = None
    patient: str | Literal[False] | None = None
    columns: dict[str, ColumnEntry] = {}


class LongTableEntry(TableEntry):
    description: str | None = None
    kind: Kind | None = None
    code_system: CodeSystem | None = None
    code: str | None = None
    code_name: str | None = None
    date: str | None = None
    end: str | None = None
    until: datetime.date | None = None
    """The last date that the table covers, on which a period without an end is taken to end."""
    value: str | None = None
    unit: str | None = None


class RowRule(_Entry):
    """Which of a patient's rows to use."""

    where: dict[str, Codes] = {}
    keep: Literal["first", "last"] | None = None
    by: str | None = None
    fill: bool = False


class GenotypeEntry(_Entry):
    file: str | None = None
    sample: str | None = None
    """The column of the main table that holds the VCF's sample names, if it is not the patient column."""
    build: Literal["GRCh37", "GRCh38"] | None = None


class DatabaseEntry(Model):
    """Unknown keys are refused: with a misspelt one, a study would run on another database or without encryption."""

    engine: Literal["postgresql", "sqlite", "duckdb"]
    file: str | None = None
    host: str | None = Key(None, pattern=r"^[^@=]+$")  # and so no URL with a password in it
    port: int | None = Key(None, ge=1, le=65_535)
    name: str | None = None
    user: str | None = None
    # Otherwise a catalog could have any secret of the environment sent to its host.
    password_variable: str = Key(PASSWORD_VARIABLE, pattern=rf"^{PASSWORD_VARIABLE}\w*$")
    sslmode: Literal["disable", "prefer", "require", "verify-ca", "verify-full"] | None = None
    schema_name: str | None = Key(None, alias="schema")
    vocabulary_schema: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_a_password(cls, entry: Any) -> Any:
        entry = with_plain_keys(entry) if isinstance(entry, dict) else entry
        if isinstance(entry, dict) and "password" in entry:
            raise ValueError(f"remove the password, and put it in the environment variable {PASSWORD_VARIABLE}")
        return entry

    @model_validator(mode="after")
    def _fits_its_engine(self) -> Self:
        if self.engine == "postgresql":
            if self.file or not self.name:
                raise ValueError('PostgreSQL needs the database\'s "name", and takes no "file"')
        elif not self.file or self.host or self.port or self.name or self.user or self.sslmode:
            raise ValueError(f'{self.engine} needs "file", and takes none of a server\'s keys')
        return self


class Catalog(TableEntry):
    schema_version: Literal[1] = 1
    display_name: str | None = None
    database: DatabaseEntry | None = None
    rows: RowRule = RowRule()
    tables: dict[str, LongTableEntry] = {}
    genotypes: GenotypeEntry = GenotypeEntry()


def read_catalog(folder: Path) -> Catalog:
    # One that is overlooked for its spelling would turn missing codes into values, and expose identifiers.
    found = [path for path in folder.iterdir() if path.name.lower().removesuffix(".txt") == "catalog.json"]
    if len(found) > 1:
        raise UserError(f"{folder} has {' and '.join(path.name for path in found)}. Keep one, named catalog.json.")
    return read_document(found[0], Catalog) if found else Catalog()


def unknown_keys(entry: _Entry, place: str = "") -> list[str]:
    found = [place + key for key in entry.model_extra or {}]
    for key in type(entry).model_fields:
        value = getattr(entry, key)
        parts = {f"{key}.{name}": part for name, part in value.items()} if isinstance(value, dict) else {key: value}
        for name, part in parts.items():
            if isinstance(part, _Entry):
                found += unknown_keys(part, f"{place}{name}.")
    return found
