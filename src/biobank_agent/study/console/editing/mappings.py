"""One site's adapter for one field, as boxes of text."""

from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing.typed import codes_text, numbers_text, read_codes, read_number
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.web.forms import Form


def shown(field: Field, adapter: Adapter | None) -> dict[str, tuple[str, str]]:
    """The label and the text of each box, by its name."""
    values = (adapter and adapter.values) or {}
    boxes = {"column": ("Column", codes_text(adapter.columns if adapter else []))}
    if field.type == "number":
        boxes["multiplier"] = "Multiply by", numbers_text([adapter.multiplier if adapter else 1])
        boxes["offset"] = "Then add", numbers_text([adapter.offset if adapter else 0])
    for at, level in enumerate(field.levels):
        codes = [code for code in values if values[code] == level] if values else [level]
        boxes[f"level{at}"] = f"Codes for {level}", codes_text(codes)
    missing = [*(code for code in values if values[code] is None), *(adapter.missing if adapter else [])]
    return boxes | {"missing": ("Codes for missing", codes_text(missing))}


def is_editable(field: Field, adapter: Adapter | None) -> bool:
    """Panels and lookups in long tables are changed through guidance."""
    return field.type != "panel" and not (adapter and adapter.lookup)


def read(form: Form, key: str, field: Field, was: Adapter | None, place: str) -> Adapter | None:
    """Without a column, the site does not supply the field."""
    before = {name: text.strip() for name, (_, text) in shown(field, was).items()}
    typed = {name: form.text(f"{key}.{name}") for name in before}
    if f"{key}.column" not in form or typed == before or not is_editable(field, was):
        return was
    if not (columns := read_codes(typed["column"], place)):
        return None
    changes: dict[str, Any] = {"column": columns if columns[1:] else columns[0]}
    changes["missing"] = read_codes(typed["missing"], place)
    if field.type == "number":
        multiplier = read_number(typed["multiplier"], place)
        if multiplier == 0:
            raise UserError(f"{place}: multiplying by 0 would erase the values.")
        changes |= {"multiplier": multiplier or 1, "offset": read_number(typed["offset"], place) or 0}
        # A number's codes may stand for values, and those are kept.
        changes["values"] = {code: to for code, to in ((was and was.values) or {}).items() if to is not None} or None
    else:
        changes["values"] = _levels_by_code(typed, field, changes["missing"], place)
    return Adapter.model_validate((was.model_dump() if was else {}) | changes)


def _levels_by_code(typed: dict[str, str], field: Field, missing: list[str], place: str) -> dict[str, str]:
    meaning = {code.casefold(): "missing" for code in missing}
    values = {}
    for at, level in enumerate(field.levels):
        for code in read_codes(typed[f"level{at}"], place):
            if (other := meaning.setdefault(code.casefold(), level)) != level:
                raise UserError(f"{place}: the code '{code}' cannot mean both {other} and {level}.")
            values[code] = level
    if not values:
        raise UserError(f"{place}: give the codes of at least one level, or clear the column.")
    return values
