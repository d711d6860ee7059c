"""Numbers and lists as people type them."""

import csv
import math
import re
from collections.abc import Iterable

from biobank_agent.core.errors import UserError


def numbers_text(values: Iterable[float]) -> str:
    return ", ".join(repr(float(value)).removesuffix(".0") for value in values)


def read_numbers(text: str, place: str) -> list[float]:
    """A comma divides numbers only before a space, since 1,5 and 1,500 each have two readings."""
    numbers = []
    for word in filter(None, re.split(r",?\s+|;", text.replace("−", "-"))):
        try:
            number = float(word)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise UserError(f"{place}: '{word}' is not a number. Write numbers as 1500 or 1.5, and lists as 12, 24.")
        numbers.append(number)
    return numbers


def read_number(text: str, place: str) -> float | None:
    numbers = read_numbers(text, place)
    if len(numbers) > 1:
        raise UserError(f"{place} takes one number.")
    return numbers[0] if numbers else None


def codes_text(codes: Iterable[str | float]) -> str:
    texts = (code if isinstance(code, str) else numbers_text([code]) for code in codes)
    return ", ".join('"' + text.replace('"', '""') + '"' if re.search('[,"]', text) else text for text in texts)


def read_codes(text: str, place: str) -> list[str]:
    try:
        return [code.strip() for code in next(csv.reader([text], skipinitialspace=True), []) if code.strip()]
    except csv.Error:
        raise UserError(f"{place}: put commas between codes, on one line.") from None
