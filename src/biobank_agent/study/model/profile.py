"""What a site says about its data before any approval. It holds no rare value, identifier, extreme or exact count."""

from typing import Literal

from biobank_agent.core.documents import Model
from biobank_agent.study.model.dated_records import CodeSystem, Kind


class ColumnProfile(Model):
    name: str
    kind: Literal["number", "category", "date", "text", "identifier", "empty"]
    """'empty' covers every column that fewer than k rows fill."""
    aliases: list[str] = []
    """Its names in further header rows."""
    description: str | None = None
    unit: str | None = None
    meanings: dict[str, str] = {}
    """Code to meaning, from the catalog or the file's own labels, whether or not any row holds the code."""
    codes: list[str] = []
    """The codes that k or more rows hold, sorted. A number with few distinct values has them too."""
    quartiles: tuple[float, float, float] | None = None
    """Coarsely rounded, and only where many rows lie on both sides of each."""
    filled: Literal["few", "some", "most"] | None = None
    limits: list[str] = []
    """Results such as "<5" that k or more rows hold. A bare "<" or ">" stands for k or more with rarer ones."""


class LongTableProfile(Model):
    name: str
    description: str | None = None
    kind: Kind | None = None
    code_system: CodeSystem = "other"
    code_column: str | None = None
    date_column: str | None = None
    end_column: str | None = None
    value_column: str | None = None
    columns: list[ColumnProfile] = []
    codes: dict[str, str] = {}
    """Codes that k or more people have, each with its name where the site knows one."""
    units: dict[str, str] = {}
    """The unit of the value column, by code."""
    limits: dict[str, list[str]] = {}
    """Those of the value column, by code."""


class GenotypeProfile(Model):
    build: Literal["GRCh37", "GRCh38"]
    variants: dict[str, str] = {}
    """Within the places asked about: each variant that k or more people carry and k or more lack, with its id."""


class Profile(Model):
    site: str
    display_name: str
    rows: int | None
    """Rounded; None stands for "Minimal"."""
    columns: list[ColumnProfile]
    further_columns: list[str] = []
    """In a very wide table, the names of the number columns that are not described."""
    tables: list[LongTableProfile] = []
    genotypes: GenotypeProfile | None = None
    withheld: bool = False
    """The site keeps its profile at home: it lists no columns, and its own model proposes its adapters."""


class CodeCheck(Model):
    """What one code, name or code list stands for at a site. Only what k or more people have is named."""

    is_common: bool
    name: str | None = None
    takes_in: list[str] = []
    """The common codes among its records, each with its name."""
    near: list[str] | None = None
    """For a name that is not common: common ones like it."""


class FieldCheck(Model):
    """A site's verdict on one adapter, after trying it on the real column."""

    status: Literal["ok", "not_collected", "problem"]
    problems: list[str] = []
    """Each blocks approval, and names the place and the fix."""
    warnings: list[str] = []
    typical: float | None = None
    """A number's coarsely rounded median after conversion, for comparing units across sites."""
    levels: list[str] = []
    """The levels that the codes in the site's profile are mapped to."""
    codes: int = 0
    """How many codes the profile lists for it, leaving out those that mean missing."""
    matches: dict[str, CodeCheck] = {}
    """For records, by each code's title."""
    units: list[str] = []
    """For records whose values are used: the units that k or more people's results are in."""
    limits: list[str] = []
    """For the same: the limits of measurement, such as "<5", that k or more people's results hold."""


def rounded_count(count: int, min_cell: int) -> int | None:
    """How any one site's count is shown: to two digits and at least to tens, or None ("Minimal") when small."""
    if count < max(2 * min_cell, 20):
        return None
    step: int = max(10, 10 ** (len(str(count)) - 2), 10 ** len(str(min_cell - 1)))
    return max(step, (count + step // 2) // step * step)
