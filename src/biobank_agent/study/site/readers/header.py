"""The rows of a table that are no patient's: titles, comments, the header's own rows, and the footer."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, zip_longest

from biobank_agent.cohorts.units import unit_named
from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.limits import looks_like_a_limit
from biobank_agent.study.site.readers.source import Heading, check_size
from biobank_agent.study.site.readers.spelling import looks_missing, looks_numeric

Row = Sequence[str]
_COLUMNS_JUDGED = 200
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|median):?", re.IGNORECASE)
_NOTE = re.compile(r"\S+ \S+ \S|\S+: \S|\(\d+ rows?\)")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b.*")
_CLOSING = re.compile(r"(foot)?notes?:?|key:?|legend:?|source:?|end|[*†‡].*|.*\w \S.*", re.IGNORECASE)
_CAPTION = re.compile(r"[^\W\d][\w ]*:( |$)")
_MOST_NOTES = 60
_ROWS_COMPARED = 8


@dataclass(frozen=True)
class Header:
    headings: list[Heading]
    line: int
    last_line: int
    rows: list[Row]
    """The header rows themselves, which a joined export repeats further down."""


def is_filler(row: Row, width: int) -> bool:
    """An empty row or a comment. A full row that starts with # is a patient with such an id."""
    return not any(row) or (row[0].startswith("#") and (len(row) != width or (width > 1 and not any(row[1:]))))


def footer_length(last: Sequence[Row], sample: Sequence[Row], width: int) -> int:
    """How many of a table's last rows are totals or notes.

    Below an empty row, anything that is unlike a patient is a note. Right under the table it must read as one.
    """
    is_footer, body = _footer_test(sample, width), sample[: len(sample) // 2][:50]
    columns = _value_columns(body)
    shapes = [set(map(_shape, column)) for column in zip(*body, strict=False)]
    has_a_pattern = bool(columns) or any(map(_are_categories, zip(*body, strict=False)))
    has_captions = any(_CAPTION.match(row[0]) for row in body)

    def is_captioned(row: Row) -> bool:
        """As "Exported:" is, whatever follows it."""
        return bool(body) and not has_captions and _CAPTION.match(row[0]) is not None and not any(row[2:])

    def is_unlike_a_patient(row: Row) -> bool:
        if not has_a_pattern or width < 2 or re.fullmatch(r"\S*\d\S*", row[0]):
            return False
        if any(_is_result(row[i]) for i in columns if i < len(row)):
            return False
        return not any(cell and _shape(cell) in known for cell, known in zip(row, shapes, strict=False))

    def reads_as_a_note(row: Row) -> bool:
        first, *rest = filter(None, row)
        is_alone = not rest and not looks_missing(first) and _CLOSING.fullmatch(first) is not None
        has_words_there = any(" " in shape for shape in shapes[min(row.index(first), len(shapes) - 1)])
        return first.endswith(":") or (is_alone and not has_words_there)

    length, is_sure = 0, True
    for seen, row in enumerate(reversed(last), 1):
        if not any(row):
            length, is_sure = seen, True
        elif is_footer(row) or is_captioned(row) or (is_unlike_a_patient(row) and reads_as_a_note(row)):
            length = seen if is_sure else length
        elif is_unlike_a_patient(row):
            is_sure = False
        else:
            break
    return length


def _footer_test(sample: Sequence[Row], width: int) -> Callable[[Row], bool]:
    """Totals, and sentences alone in their row, unless the first column holds such words further up."""

    def is_footer(row: Row, totals: bool = True, notes: bool = True) -> bool:
        if is_filler(row, width):
            return True
        is_note = width > 2 and not any(row[1:]) and _NOTE.match(row[0])
        return bool((notes and is_note) or (totals and _TOTAL.fullmatch(next(filter(None, row)))))

    body = list(sample)
    while body and is_footer(body[-1]):
        body.pop()
    totals = not any(_TOTAL.fullmatch(next(filter(None, row))) for row in body)
    return partial(is_footer, totals=totals, notes=not any(" " in row[0] for row in body))


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def find_header(lines: dict[int, Row], entry: TableEntry, place: str) -> Header:
    """`lines` holds each row, stripped, under the number of the line on which it ends."""
    width, _ = usual_width(list(lines.values()))
    check_size(place, 0, width)
    line = entry.header_row or _below_any_notes(lines, _header_line(lines, width, place), width)
    if not any(lines.get(line, ())):
        raise UserError(f'{place} has no column names on line {line}. Correct "header_row" in catalog.json.')
    names = list(lines[line])
    while len(names) > width and not names[-1]:
        names.pop()
    below = {number: row for number, row in lines.items() if number > line and not is_filler(row, len(names))}
    if len(names) < width and not any(any(row[len(names) :]) for row in below.values()):
        names += [""] * (width - len(names))
    if len(names) == width - 1 and len(below) > 1 and all(len(row) == width for row in list(below.values())[:50]):
        raise UserError(
            f"{place}, line {line}: the header has one name fewer than each row has cells. Add the name or, if R wrote "
            "the file, write it again with row.names = FALSE."
        )

    further = list(below)[: entry.header_rows - 1] if entry.header_rows else _further_headers(names, below)
    body = [row for number, row in below.items() if number not in further and len(row) == len(names)]
    if not entry.header_row and _holds_values(names, body):
        raise UserError(
            f"{place}, line {line}: this looks like a patient's row, not column names. "
            f'Add a header row or, if it is one, write "header_row": {line} in catalog.json.'
        )
    if not entry.header_rows and _starts_with_labels(body):
        raise UserError(
            f"{place}: the row under the column names is unlike the other rows. In catalog.json, "
            f'write "header_rows": {len(further) + 2} if it is part of the header, or {len(further) + 1} if a patient. '
            'If that row holds the names, and the one above is a note, write its line as "header_row".'
        )
    headings = [Heading(name) for name in names]
    _add_portal_comments(headings, [row for number, row in lines.items() if number < line])
    for number in further:
        for heading, alias in zip(headings, lines[number], strict=False):
            if alias and alias != heading.name and not alias.startswith(("CDE_ID:", "-")):
                heading.aliases.append(alias)
    return Header(headings, line, max([line, *further]), [names, *(lines[number] for number in further)])


def _header_line(lines: dict[int, Row], width: int, place: str) -> int:
    """The first row that names most of the columns in use. Titles, even padded with separators, do not."""
    rows = {number: row for number, row in lines.items() if not is_filler(row, width)}
    if not rows:
        raise UserError(f"{place} is empty. It needs a header row and a row for each patient.")
    full = [row for row in rows.values() if len(row) == width]
    used = [any(row[i] for row in full) for i in range(min(width, _COLUMNS_JUDGED))]
    fitting = [n for n, row in rows.items() if sum(map(bool, compress(row, used))) > 0.7 * sum(used)] or list(rows)
    # Names follow the comments that describe them. With no names below, the last comment holds the names.
    line = next((number for number in fitting if not rows[number][0].startswith("#")), fitting[0])
    before = [number for number in fitting if number < line]
    if before and any(map(_is_value, rows[line])):
        return next((n for n in reversed(before) if not any(map(_is_value, rows[n]))), line)
    # A title with commas in it can fill a narrow table's width, but the names come right after it.
    after = [number for number in fitting if number > line]
    if after and len(rows[line]) != width and len(rows[after[0]]) == width:
        numbers_below = len(after) > 1 and any(map(_is_value, rows[after[1]]))
        if numbers_below and not any(_is_value(cell) or looks_missing(cell) for cell in rows[after[0]]):
            return after[0]
    return line


def _below_any_notes(lines: dict[int, Row], line: int, width: int) -> int:
    """A note can be as wide as the table. But the names fill the table's own columns, and stand right above it."""
    rows = {n: row[:_COLUMNS_JUDGED] for n, row in lines.items() if n >= line and not is_filler(row, width)}
    numbers = list(rows)
    for at, number in enumerate(numbers[:_MOST_NOTES]):
        row, following = rows[number], numbers[at + 1 : at + 1 + _ROWS_COMPARED]
        # Joined exports repeat the header.
        body = [rows[below] for below in following if rows[below] not in (row, rows[numbers[0]])]
        if len(body) < 2 or _is_like(row, body):
            break  # the patients have begun
        columns = _value_columns(body)
        if not _is_like(body[0], body[1:]) or all(unit_named(cell) for cell in row if cell):
            continue
        is_set_apart = number - 1 not in rows and following[1] == following[0] + 1
        if is_set_apart and _fills_most_columns(row, body):
            return number
        if columns and _names_all(row, body) and not any(unit_named(row[i]) for i in columns):
            while number - 1 in rows and _names_all(rows[number - 1], body):
                number -= 1
            return number
    return line


def _is_like(row: Row, others: Sequence[Row]) -> bool:
    """Whether it has values where they have values, or is written as they are."""
    stated = [row[i] for i in _value_columns(others) if i < len(row) and not looks_missing(row[i])]
    if sum(map(_is_result, stated)) > len(stated) / 2:
        return True
    columns = zip_longest(row, *others, fillvalue="")
    words = [(cell, cells) for cell, *cells in columns if not looks_missing(cell) and not _is_result(cell)]
    alike = [_shape(cell) in map(_shape, cells) for cell, cells in words]
    return any(alike) and (not stated or sum(alike) >= len(alike) / 2)


def _fills_most_columns(row: Row, body: Sequence[Row]) -> bool:
    names = [name for name, *cells in zip_longest(row, *body, fillvalue="") if any(cells)]
    return sum(map(bool, names)) > 0.7 * len(names)


def _names_all(row: Row, body: Sequence[Row]) -> bool:
    for name, *cells in zip_longest(row[:_COLUMNS_JUDGED], *body, fillvalue=""):
        is_like_a_cell = _is_result(name) or _shape(name) in map(_shape, cells)
        if name and (is_like_a_cell or name.endswith(":") or name.startswith("#") or looks_missing(name)):
            return False
        if not name and any(cells):
            return False
    unused = [
        name for name, *cells in zip_longest(row[:_COLUMNS_JUDGED], *body, fillvalue="") if name and not any(cells)
    ]
    return not unused or len(unused) < sum(map(bool, body[0])) / 4


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or _DATE.fullmatch(cell) is not None


def _is_result(cell: str) -> bool:
    return _is_value(cell) or looks_like_a_limit(cell)


def _value_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that hold only numbers or dates."""
    columns = zip(*(row[:_COLUMNS_JUDGED] for row in rows[:50]), strict=False)
    filled = ([cell for cell in column if not looks_missing(cell)] for column in columns)
    return [i for i, cells in enumerate(filled) if cells and all(map(_is_result, cells))]


def _further_headers(names: Row, below: dict[int, Row]) -> list[int]:
    further = []
    for number, row in below.items():
        repeats = sum(bool(name) and name == cell for name, cell in zip(names, row, strict=False))
        renames = (repeats > 1 or (repeats and row[0] == names[0] and len(row) > 2)) and all(row)
        is_names = renames and len(set(row)) > 0.8 * len(row) and not any(map(_is_value, row))
        is_rule = set("".join(row)) == {"-"} and max(map(len, row)) > 2  # as SQL clients underline the names
        if not (is_names or is_rule or list(row) == list(names) or all(cell.startswith("CDE_ID:") for cell in row)):
            break
        further.append(number)
    return further


def _holds_values(names: Row, body: Sequence[Row]) -> bool:
    """Without this check, a file with no header would share its first patient's values as column names."""
    columns = _value_columns(body)
    values = sum(_is_result(names[i]) for i in columns)
    words = sum(not _is_result(names[i]) and not looks_missing(names[i]) for i in columns)
    if values or words:
        return values > words
    recurring = sum(any(row[i] == name for row in body) for i, name in enumerate(names[:_COLUMNS_JUDGED]) if name)
    return recurring > max(1, len(names) / 3) and list(names) not in map(list, body)


def _starts_with_labels(body: Sequence[Row]) -> bool:
    if len(body) < 4 or any(map(_is_result, body[0])):
        return False
    columns = _value_columns(body[1:])
    words = [body[0][i] for i in columns if not looks_missing(body[0][i])]
    if len(words) >= max(2, len(columns) / 3) or any(map(unit_named, words)):
        return True
    # With few numbers to judge by, it must also be a stranger in every column of categories.
    known = [cell in cells for cell, *cells in zip(*body[:50], strict=True) if cell and _are_categories(cells)]
    return not any(known) and len(known) >= (1 if words else 3)


def _are_categories(cells: Sequence[str]) -> bool:
    words = [cell for cell in cells if not looks_missing(cell) and not _is_result(cell)]
    return 0 < len(set(words)) <= len(words) / 5


def _add_portal_comments(headings: list[Heading], above: Sequence[Row]) -> None:
    """cBioPortal puts display names, descriptions, types and priorities in comments above the names."""
    comments = [[row[0][1:], *row[1:]] for row in above if len(row) == len(headings) and row[0].startswith("#")]
    if len(comments) >= 3 and set(comments[2]) <= {"STRING", "NUMBER", "BOOLEAN"}:
        for heading, alias, description in zip(headings, comments[0], comments[1], strict=True):
            heading.aliases += [alias] if alias and alias != heading.name else []
            heading.description = description or None
