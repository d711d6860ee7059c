"""Where each site keeps a Request's variables, as boxes of text. A changed one becomes a saved variable."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing.typed import codes_text, numbers_text, read_codes, read_number
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.study.language.nodes import Call, Name, Node, children
from biobank_agent.study.language.request import Request, SavedVariable
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.web.forms import Form


@dataclass(frozen=True)
class SiteMapping:
    key: str
    site: str
    field: Field
    adapter: Adapter | None

    @property
    def is_editable(self) -> bool:
        """Panels, genotypes and lookups in long tables are changed in the script."""
        return not (self.field.type == "panel" or self.field.genotype or (self.adapter and self.adapter.lookup))

    @property
    def boxes(self) -> dict[str, tuple[str, str]]:
        """The label and the text of each, by its name."""
        adapter = self.adapter
        values = (adapter and adapter.values) or {}
        boxes = {"column": ("Column", codes_text(adapter.columns if adapter else []))}
        if self.field.type == "number":
            boxes["multiplier"] = "Multiply by", numbers_text([adapter.multiplier if adapter else 1])
            boxes["offset"] = "Then add", numbers_text([adapter.offset if adapter else 0])
        for at, level in enumerate(self.field.levels):
            codes = [code for code in values if values[code] == level] if values else [level]
            boxes[f"level{at}"] = f"Codes for {level}", codes_text(codes)
        missing = [*(code for code in values if values[code] is None), *(adapter.missing if adapter else [])]
        return boxes | {"missing": ("Codes for missing", codes_text(missing))}

    def read(self, form: Form, place: str) -> Adapter | None:
        """Without a column, the site does not supply the variable."""
        was, before = self.adapter, {name: text.strip() for name, (_, text) in self.boxes.items()}
        typed = {name: form.text(f"{self.key}.{name}") for name in before}
        if f"{self.key}.column" not in form or typed == before or not self.is_editable:
            return was
        if not (columns := read_codes(typed["column"], place)):
            return None
        changes: dict[str, Any] = {"column": columns if columns[1:] else columns[0]}
        changes["missing"] = read_codes(typed["missing"], place)
        if self.field.type == "number":
            multiplier = read_number(typed["multiplier"], place)
            if multiplier == 0:
                raise UserError(f"{place}: multiplying by 0 would erase the values.")
            changes |= {"multiplier": multiplier or 1, "offset": read_number(typed["offset"], place) or 0}
            # A number's codes may stand for values, and those are kept.
            kept = {code: value for code, value in ((was and was.values) or {}).items() if value is not None}
            changes["values"] = kept or None
        else:
            changes["values"] = _levels_by_code(typed, self.field, changes["missing"], place)
        return Adapter.model_validate((was.model_dump() if was else {}) | changes)


class Mappings:
    def __init__(self, request: Request, variables: Variables) -> None:
        self._request, self._profiles = request, variables.at_sites.profiles
        scope = variables.new_scope()
        self._field_called = {
            name: scope.draft.name_of(variable)
            for name, node in _variables_in(request)
            if (variable := variables.find(node, scope))
        }
        """A script may have two names for one field."""
        self.fields, adapters = scope.draft.fields, scope.draft.adapters
        self.by_field = {
            name: [
                SiteMapping(f"mapping.{name}.{site}", site, field, adapters[site].get(name)) for site in self._profiles
            ]
            for name, field in self.fields.items()
            if not field.derive or any(name in each for each in adapters.values())
        }

    def read(self, form: Form) -> dict[str, SavedVariable]:
        """Only the sites that were changed are listed, so that the others are still looked up and asked about."""
        changed: dict[str, dict[str, Adapter | None]] = {}
        for name, mappings in self.by_field.items():
            for mapping in mappings:
                place = f"{mapping.field.label or name} at {self._profiles[mapping.site].display_name}"
                if (adapter := mapping.read(form, place)) != mapping.adapter:
                    changed.setdefault(name, {})[mapping.site] = adapter
        # Only a saved variable is derived from saved ones, and all that it is derived from must be saved.
        affected = [name for name in self.fields if self._sources(name) & changed.keys()]
        to_save = {source for name in affected for source in self._sources(name)}
        saved = dict(self._request.variables)
        for name, field in ({name: name for name in self.fields} | self._field_called).items():
            if field in to_save:
                sites = (saved[name].sites if name in saved else {}) | changed.get(field, {})
                saved[name] = SavedVariable(**dict(self.fields[field]), sites=sites)
        return saved

    def _sources(self, name: str) -> set[str]:
        """Itself, and all that it is derived from."""
        derive = self.fields[name].derive
        return {name}.union(*map(self._sources, derive.inputs() if derive else []))


def _variables_in(request: Request) -> Iterator[tuple[str, Node]]:
    """Each name that is looked up at the sites, with the node that does so."""

    def within(node: Node) -> Iterator[tuple[str, Node]]:
        match node:
            case Call(function="harmonised", positional=(Name(name=name),)):
                yield name, node
            case Name(name=name) if name not in defined:
                yield name, node
            case _:
                for part in children(node):
                    yield from within(part)

    defined: set[str] = set()
    for name, node in request.define.items():
        yield from within(node)
        defined.add(name)
    for node in request.changed(define={}).nodes():
        yield from within(node)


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
