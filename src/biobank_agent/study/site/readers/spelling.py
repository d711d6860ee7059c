"""How tables spell missing values, codes and numbers."""

import re
from collections.abc import Iterable
from functools import lru_cache

import polars as pl

from biobank_agent.study.site.readers.catalog import Decimal

# Both sets are compared with `keys`, so they are in lower case and without spaces.
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "(null)", "\\n", ".", "?", "(blank)"]
    + [f"#{error}" for error in ("n/a", "null!", "value!", "div/0!", "ref!", "num!", "name?")]
    + [f"[{word}]" for word in ("notavailable", "notapplicable", "notevaluated", "unknown", "discrepancy", "pending")]
    + ["'--", "[completed]", "[notreported]"]
)
# Among codes these can be levels ("-" is negative, "none" an answer). Among numbers or dates they cannot.
NO_NUMBER = MISSING | frozenset(
    ["-", "--", "–", "—", "none", "unknown", "unk", "missing", "nd", "n.d.", "nk", "refused", "dontknow", "don'tknow"]
    + ["donotknow", "prefernottoanswer", "prefernottosay", "declined"]
    + [f"not{word}" for word in ("available", "applicable", "known", "recorded", "reported", "done", "measured")]
)

_GROUPING = "[ '’\u00a0\u202f]"
_NUMBER = re.compile(rf"(?!\d+\.\d\d?\.)[-+−]?(\d|[.,]\d)([\d.,]|{_GROUPING}\d{{3}})*([eE][-+]?\d+)?")
_EITHER_MARK = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"
_SHOWS_MARK: dict[Decimal, str] = {
    ".": r"^[-+−]?([\d,'’ ]*\.\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3}){2,})$",
    ",": r"^[-+−]?([\d.'’ \u00a0\u202f]*,\d+([eE][-+]?\d+)?|\d{1,3}(\.\d{3}){2,})$",
}
# Full-width forms, then Arabic and Persian digits. Unicode's own normal form would also make 102 of 10².
_NARROW = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)} | {"\u3000": " ", "\u066b": "."}
_NARROW |= {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0) for digit in range(10)}
_AMOUNT = r"^([-+−]?)(?:(\p{Sc}) ?)?([-+−]?[\d.,'’ \u00a0\u202f]*\d)[ \u00a0\u202f]?(\p{Sc}|%)?$"


def texts(values: Iterable[object]) -> pl.Series:
    return pl.Series([str(value) for value in values], dtype=pl.String)


def keys(codes: pl.Series) -> pl.Series:
    """Codes are the same whatever their case, spacing, trailing .0, or a stop after a word."""
    plain = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s", "")
    plain = plain.str.replace(r"^([^.]*\pL)[.,;]$", "$1")
    return codes.to_frame().select(without_point_zero(plain)).to_series()


def without_point_zero(codes: pl.Expr) -> pl.Expr:
    return codes.str.replace(r"^(-?\d+)[.,]0+$", "$1")


def key_list(codes: Iterable[object]) -> list[str]:
    return list(_known_keys(tuple(map(str, codes))))


@lru_cache(maxsize=256)
def _known_keys(codes: tuple[str, ...]) -> list[str]:
    return keys(texts(codes)).to_list() if codes else []


def name_key(name: str) -> str:
    return " ".join(name.casefold().split())


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def looks_numeric(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


@lru_cache(maxsize=4096)
def looks_missing(cell: str) -> bool:
    return "".join(cell.lower().split()) in NO_NUMBER


def decimal_shown(cells: pl.Series) -> Decimal | None:
    """The mark that most telling cells use. 1,234 tells nothing."""
    telling = ~pl.first().str.contains(_EITHER_MARK)
    votes = [(telling & pl.first().str.contains(shape)).sum().alias(mark) for mark, shape in _SHOWS_MARK.items()]
    points, commas = cells.to_frame().select(votes).row(0)
    return None if points == commas else "." if points > commas else ","


def as_numerals(cells: pl.Series, beside_bare_numbers: bool) -> pl.Series:
    """In ASCII digits, and without a currency or per cent sign, if all that have one have the same.

    Beside bare numbers a percentage is left as it is, since 45% may be their 45 or their 0.45.
    """
    if not cells.str.contains(r"[^\x00-\x7f]|[$%]").any():
        return cells
    cells = cells.str.replace_many(_NARROW)
    parts = cells.str.extract_groups(_AMOUNT).struct.unnest()
    signs = pl.concat([parts["2"], parts["4"]]).drop_nulls().unique().to_list()
    has_bare = beside_bare_numbers or (parts["3"].is_not_null() & parts["4"].is_null()).any()
    if len(signs) != 1 or (signs == ["%"] and has_bare):
        return cells
    return cells.str.replace(_AMOUNT, "$1$3")


def needs_decimal(cells: pl.Series) -> bool:
    return bool(cells.str.contains(_EITHER_MARK).any())


def plain_numbers(cell: pl.Expr, decimal: Decimal) -> pl.Expr:
    """Quick, and null for a number with padding or a mark between thousands."""
    if decimal == ",":
        cell = cell.cast(pl.String).str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return cell.cast(pl.Float64, strict=False)


def parse_numbers(cells: pl.Series, decimal: Decimal) -> pl.Series:
    """Null where a cell is no number."""
    quick = cells.to_frame().select(plain_numbers(pl.first(), decimal)).to_series()
    if quick.null_count() == cells.null_count():
        return quick
    rest = (quick.is_null() & cells.is_not_null()).arg_true()
    cell = pl.first().str.strip_chars().str.replace("−", "-", literal=True)
    grouping = rf"(?:{_GROUPING}|{',' if decimal == '.' else '[.]'})"
    grouped = cell.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{decimal}]\d+)?$")
    plain = pl.when(grouped).then(cell.str.replace_all(grouping, "")).otherwise(cell)
    if decimal == ",":
        plain = plain.str.replace(",", ".", literal=True)
    others = cells.gather(rest)
    if not others.str.contains(r"\d").any():
        return quick
    return quick.scatter(rest, others.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series())
