"""Code lists from CSV files, as OpenSAFELY and ATLAS export them.

A list is taken at its word: it stands for the codes in it, and no others. There are two exceptions. ATLAS
says for each concept whether its descendants count. And an ICD-10 or ATC code takes in the longer codes
under it, unless the list picks among those itself.
"""

import csv
import io
import re
from bisect import bisect_right
from pathlib import Path

from biobank_agent.core.documents import parse_document, read_text
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.dated_records import MAX_CODES, Code

# Each column's usual names, best first, without spaces or underscores.
_CONCEPT = r"conceptid|omop(concept)?id"
_CODES = (
    "code",
    r"(icd(9|10)?(cm)?|atc|loinc|snomed(ct)?|ctv3|read|opcs4?|bnf|dmd|cpt|med|prod)(code)?(id)?",
    r"(?!.*(category|class|system)).*code",
    "id",
)
_NAMES = ("term|conceptname|description|dmdname", "name|nm", r"(?!conceptset).*(name|description|term)|label")
_HIERARCHICAL = re.compile(r"[A-Z]\d[\dA-Z](\.?\d{1,4})?|[A-Z]\d\d[A-Z]{1,2}(\d\d)?", re.IGNORECASE)
_ICD_SUBCATEGORY = re.compile(r"[A-Z]\d\d\.?\d")
_ICD_FILLER = re.compile(r"^([A-Z]\d\d)\.?X$")  # the NHS writes I10 as I10X; but L01X is an ATC group
_SEPARATORS = ",;\t|"
_SPOILT = re.compile(r"\d(\.\d+)?E\+\d+", re.IGNORECASE)
_TITLE_LINES = 10


def read_codelist(path: Path) -> list[Code]:
    header, rows = _table(path)
    concept_set = _column(header, ["conceptsetid"])
    if concept_set is not None and len({row[concept_set] for row in rows}) > 1:
        raise UserError(f"{path} holds several concept sets. Export the one that you mean, or delete the others' rows.")
    is_from_atlas = concept_set is not None or ("vocabulary" in header and "standardconcept" in " ".join(header))
    concept = _column(header, [_CONCEPT, *["id"] * is_from_atlas])
    code = _column(header, _CODES) if concept is None else concept
    name, descendants, excluded = (
        _column(header, it) for it in (_NAMES, ["(include)?descendants"], ["(is)?excluded?"])
    )
    assert code is not None
    if header[code].startswith("icd") or any(_ICD_SUBCATEGORY.fullmatch(row[code]) for row in rows):
        for row in rows:
            row[code] = _ICD_FILLER.sub(r"\1", row[code])
    written = sorted({_plain(row[code]) for row in rows})
    codes = []
    for row in rows:
        if _SPOILT.fullmatch(row[code]):
            raise UserError(f"{path}: a spreadsheet has rounded the code {row[code]}. Download the list again.")
        if not row[code]:
            continue
        if concept is None:
            entry = {"code": row[code], "exact": not _is_a_whole_branch(row[code], written)}
        elif re.fullmatch(r"\d+(\.0)?", row[code]):
            exact = is_from_atlas if descendants is None else not _is_true(row[descendants])
            entry = {"code": int(row[code].removesuffix(".0")), "exact": exact}
        else:
            raise UserError(f"{path}: a concept's id must be a whole number.")
        entry |= {"name": row[name][:500] or None} if name is not None else {}
        entry |= {"excluded": _is_true(row[excluded])} if excluded is not None else {}
        codes.append(parse_document(entry, Code, source=str(path)))
    if not 0 < len(codes) <= MAX_CODES:
        raise UserError(f"{path} holds {len(codes):,} codes, and a code list has 1 to {MAX_CODES:,}.")
    return list(dict.fromkeys(codes))


def _table(path: Path) -> tuple[list[str], list[list[str]]]:
    """Its header is the first line that names a column of codes."""
    text = read_text(path)
    for separator in _SEPARATORS:
        try:
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error:
            continue
        rows = [row for row in rows if any(row) and not row[0].startswith(("#", "```"))]
        for at, row in enumerate(rows[:_TITLE_LINES]):
            header = [re.sub(r"[\s_.-]", "", cell.casefold()) for cell in row]
            is_split = not set(_SEPARATORS).intersection("".join(header))
            if is_split and _column(header, [_CONCEPT, *_CODES]) is not None:
                return header, [[*cells, *[""] * len(header)] for cells in rows[at + 1 :] if cells != row]
    raise UserError(f"{path} has no column of codes. Call it code or, for OMOP concepts, concept_id.")


def _column(header: list[str], patterns: list[str] | tuple[str, ...]) -> int | None:
    for pattern in patterns:
        for at, name in enumerate(header):
            if re.fullmatch(pattern, name):
                return at
    return None


def _is_a_whole_branch(code: str, written: list[str]) -> bool:
    following = written[bisect_right(written, _plain(code)) :][:1]
    return bool(_HIERARCHICAL.fullmatch(code)) and not any(it.startswith(_plain(code)) for it in following)


def _plain(code: str) -> str:
    return code.upper().replace(".", "")


def _is_true(cell: str) -> bool:
    return cell.casefold() in ("true", "t", "yes", "y", "1")
