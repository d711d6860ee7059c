"""The Request: what a researcher asks for, before any site's columns are looked up.

A question in English, a model's answer, a script and a form all become one, and every revision changes it.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, GetCoreSchemaHandler, ValidationInfo, field_validator
from pydantic import Field as Key
from pydantic_core import core_schema

from biobank_agent.core.documents import Model
from biobank_agent.study.language.nodes import Binary, Call, Node, ScriptError, call, names_in
from biobank_agent.study.language.parsing import parse_expression
from biobank_agent.study.language.printing import printed
from biobank_agent.study.model.contract import MAX_QUESTION, Name
from biobank_agent.study.model.dated_records import Code
from biobank_agent.study.model.fields import Adapter, Field


class _StoredAsText:
    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.any_schema(serialization=core_schema.plain_serializer_function_ser_schema(printed))


class SavedVariable(Field):
    """A variable that is already harmonised: what it is, and where sites keep it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    sites: dict[str, Adapter | None] = Key(
        {}, description="Null for a site that lacks it. At a site that is not listed, it is looked up by its name."
    )

    @property
    def field(self) -> Field:
        return Field(**{key: value for key, value in self if key != "sites"})


class Request(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    schema_version: Literal[1] = Key(1, alias="version")
    question: str = Key("", max_length=MAX_QUESTION)
    purpose: str | None = Key(None, max_length=2000)
    ethics_reference: str | None = Key(None, max_length=200)
    define: dict[Name, Annotated[Node, _StoredAsText()]] = Key({}, max_length=2000)
    where: Annotated[Node, _StoredAsText()] | None = None
    analyses: dict[Name, Annotated[Call, _StoredAsText()]] = Key({}, max_length=200)
    labels: dict[str, Name] = Key({}, description="What reviews and reports call a variable.")
    sites: list[str] | None = Key(None, min_length=1, description="Only these sites take part.")
    min_cell: int | None = Key(None, ge=3, le=1000)
    results: Literal["protected"] | None = None
    answers: dict[str, str] = Key({}, description="An open question's id, and the id of the choice.")
    not_understood: list[str] = Key([], description="Words of the question that are in no call. They block approval.")
    codelists: dict[Name, list[Code]] = Key({}, max_length=500, description="What each codelist() stands for.")
    variables: dict[Name, SavedVariable] = Key({}, max_length=2000)

    def changed(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def nodes(self) -> list[Node]:
        return [*self.define.values(), *filter(None, [self.where]), *self.analyses.values()]

    def variable_names(self) -> list[str]:
        """Those that the sites must supply."""
        named = {name for node in self.nodes() for name in names_in(node)}
        own = {name for name, node in self.define.items() if name not in names_in(node)}
        options = (value for node in self.analyses.values() for key, value in node.named if key in ("family", "data"))
        families = {name for option in options for name in names_in(option)}
        return sorted(named - own - families - self.analyses.keys() - self.variables.keys())

    @field_validator("where", mode="before")
    @classmethod
    def _parsed(cls, value: object) -> Node | None:
        return None if value is None else _node(value, "where")

    @field_validator("define", "analyses", mode="before")
    @classmethod
    def _each_parsed(cls, entries: object, info: ValidationInfo) -> dict[str, Node]:
        if not isinstance(entries, dict | None):
            raise ValueError("write one entry on each line, as in `name: R code`")
        nodes = {name: _node(value, f"{info.field_name}.{name}") for name, value in (entries or {}).items()}
        for name, node in nodes.items() if info.field_name == "analyses" else ():
            if isinstance(node, Binary) and node.operator == "~":
                nodes[name] = call("regression", node)
            elif not isinstance(node, Call):
                raise ScriptError("an analysis is a call, such as mean(age) or lm(y ~ x).", node)
        return nodes


def _node(value: object, entry: str) -> Node:
    if isinstance(value, Node):
        return value
    if not isinstance(value, str | int | float):
        raise ScriptError(f"In {entry}: R code is expected. If it holds a colon and a space, put it in single quotes.")
    return parse_expression(str(value), entry)
