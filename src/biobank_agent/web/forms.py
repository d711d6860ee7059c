"""Submitted forms."""

from typing import Annotated
from urllib.parse import parse_qs

from fastapi import Depends
from starlette.requests import Request

from biobank_agent.core.errors import UserError

MAX_FIELDS = 50_000


class Form:
    def __init__(self, values: dict[str, list[str]]) -> None:
        self._values = values

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def all(self, name: str) -> list[str]:
        """Every value under a name that is not blank, as sent."""
        return [value for value in self._values.get(name, []) if value.strip()]

    def choice(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def text(self, name: str, label: str = "", limit: int | None = None) -> str:
        """What a person typed."""
        text = self.choice(name).replace("\r\n", "\n").strip()
        if limit and len(text) > limit:
            raise UserError(f"{label} has {len(text):,} characters, and the limit is {limit:,}. Shorten it.")
        return text


async def _read(request: Request) -> Form:
    try:
        return Form(parse_qs((await request.body()).decode(), keep_blank_values=True, max_num_fields=MAX_FIELDS))
    except ValueError:
        raise UserError(f"The form is not UTF-8 text, or has more than {MAX_FIELDS:,} fields.") from None


Submitted = Annotated[Form, Depends(_read)]
