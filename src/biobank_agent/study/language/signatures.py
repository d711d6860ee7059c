"""How a method is written in a script.

A *signature* is an R function's name and its *arguments*. Each argument reads a node into some of the
method's parameters, and writes those back as a node. A *scope* turns expressions into the contract's
fields and predicates, and a *writer* turns them back.

Every call also takes `subset`, `by` and `data`. Each of a method's `constants` is an argument of its
own name, unless the signature gives it another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from biobank_agent.cohorts.predicates import Predicate
from biobank_agent.study.language import binding
from biobank_agent.study.language.formulas import as_term, sides, terms_of
from biobank_agent.study.language.nodes import (
    LONGEST_CHAIN,
    Binary,
    Call,
    Node,
    ScriptError,
    Unary,
    call,
    constant,
    joined,
)
from biobank_agent.study.language.printing import printed

Kind = Literal["number", "category", "panel"]
Parameters = dict[str, Any]
GROUPS = "groups of people"
"""Among the parameters that an argument reads: a node that divides the people into cohorts."""


class Scope(Protocol):
    def field(self, node: Node, *kinds: Kind) -> str:
        """The field that holds the node's value, as one of these kinds if R would turn it into one."""

    def condition(self, node: Node) -> Predicate: ...

    def event(self, node: Node, as_in_glm: bool = False) -> Predicate:
        """Like `condition`, but it also takes 0 and 1, and asks about any other coding.

        In glm(), R takes every level of a factor but the first for the event.
        """

    def outcome(self, node: Node) -> str | Predicate:
        """A number field, or the condition that is true for cases."""

    def analysis(self, node: Node) -> str:
        """The id of the earlier analysis that the node names."""


class Writer(Protocol):
    def field(self, name: str) -> Node: ...

    def covariate(self, name: str) -> Node:
        """Like `field`, but the script will state a category's reference level."""

    def condition(self, predicate: Predicate) -> Node: ...

    def groups(self, least: int = 1) -> Node | None:
        """The variables whose levels are the cohorts, if there are that many. Once given, they are no `by`."""


class Unwritable(Exception):
    """This signature cannot say what the analysis does, so the method's next one is tried."""


class Argument:
    required = True
    named = False
    """Whether it is written with its name."""
    needs: str | None = None
    """Another argument that must be stated with this one, since R's default for it is not supported."""

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        raise NotImplementedError

    def write(self, analysis: Any, writer: Writer) -> Node | None:
        raise NotImplementedError


class Signature:
    def __init__(
        self,
        function: str,
        /,
        *,
        sets: Mapping[str, object] = {},
        defaults: Mapping[str, object] = {},
        inside: str | None = None,
        outer: Sequence[str] = (),
        group_count: int | None = None,
        **arguments: Argument,
    ) -> None:
        """`sets` has the parameters that the function's name implies. It is written `inside` another function,
        which takes the `outer` arguments, as in summary(survfit(…), times = 12). An argument na_rm is R's na.rm.
        """
        self.function, self.sets = function, sets
        self.arguments = {name.replace("_", "."): argument for name, argument in arguments.items()}
        self.defaults = defaults
        self.inside, self.outer, self.group_count = inside, outer, group_count

    def further_parameters(self, method: Any) -> list[str]:
        """Those of the method that are constants, and that no argument covers."""
        covered = {getattr(argument, "parameter", None) for argument in self.arguments.values()}
        return [name for name in method.constants if name not in covered]


@dataclass
class Constant(Argument):
    parameter: str
    required: bool = False
    named = True
    is_list: bool = False

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        return {self.parameter: binding.vector(node) if self.is_list else binding.literal(node)}

    def write(self, analysis: Any, writer: Writer) -> Node | None:
        value = getattr(analysis, self.parameter)
        return None if value is None else constant(value)


@dataclass
class Only(Argument):
    """One of R's options, of which only these values are supported. The first is written if R's default differs."""

    values: tuple[object, ...]
    written: bool = False
    required = False
    named = True

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        if binding.literal(node) not in self.values:
            raise ScriptError(f"only {printed(constant(self.values[0]))} is supported here.", node)
        return {}

    def write(self, analysis: Any, writer: Writer) -> Node | None:
        return constant(self.values[0]) if self.written else None


DROPS_MISSING = Only((True,), written=True)


@dataclass
class Condition(Argument):
    parameter: str
    named: bool = False

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        return {self.parameter: scope.event(node)}

    def write(self, analysis: Any, writer: Writer) -> Node | None:
        return writer.condition(getattr(analysis, self.parameter))


@dataclass
class Variable(Argument):
    """`x`, or `x ~ group`."""

    parameter: str
    kinds: tuple[Kind, ...] = ("number",)
    named: bool = False

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        variables, groups = variables_and_groups(node)
        if len(variables) > 1:
            raise ScriptError("one variable is expected here.", node)
        return {self.parameter: scope.field(variables[0], *self.kinds), GROUPS: groups}

    def write(self, analysis: Any, writer: Writer) -> Node | None:
        return writer.field(getattr(analysis, self.parameter))


@dataclass
class Variables(Argument):
    """`x`, `x ~ group`, `~ x + y`, or `~ x + y | group`. Later arguments of this kind add to the list."""

    parameter: str
    kinds: tuple[Kind, ...] = ("number",)
    form: Literal["plain", "formula", "comparison"] = "plain"
    """How one variable is written: `x`, `~ x | group` or `x ~ group`."""
    required: bool = True

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        variables, groups = variables_and_groups(node)
        fields = [scope.field(variable, *self.kinds) for variable in variables]
        return {self.parameter: [*earlier.get(self.parameter, []), *fields], GROUPS: groups}

    def write(self, analysis: Any, writer: Writer) -> Node | None:
        if not self.required:
            return None
        variables = [writer.field(name) for name in getattr(analysis, self.parameter)]
        if self.form == "comparison":
            if len(variables) > 1 or (groups := writer.groups()) is None:
                raise Unwritable
            return Binary("~", variables[0], groups)
        if self.form == "plain" and len(variables) == 1:
            return variables[0]
        if len(variables) > LONGEST_CHAIN:
            return call("c", *variables)
        summed, groups = joined("+", map(as_term, variables)), writer.groups()
        return Unary("~", summed if groups is None else Binary("|", summed, groups))


class Groups(Argument):
    """The variable whose levels are the cohorts."""

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        return {GROUPS: as_term(node)}

    def write(self, analysis: Any, writer: Writer) -> Node | None:
        groups = writer.groups()
        if groups is None or isinstance(groups, Binary):
            raise Unwritable
        return groups


def variables_and_groups(node: Node) -> tuple[list[Node], Node | None]:
    match sides(node):
        case (None, Binary(operator="|", left=left, right=groups)):
            return plain_terms(left), groups
        case (None, right):
            return plain_terms(right), None
        case (response, right):
            assert response is not None
            return [response], right if terms_of(right) else None
    return list(node.positional) if isinstance(node, Call) and node.function == "c" else [node], None


def plain_terms(right: Node) -> list[Node]:
    terms = terms_of(right)
    if any(len(term) > 1 for term in terms):
        raise ScriptError("join the variables with +. An interaction has no meaning here.", right)
    return [term[0] for term in terms]


def formula_sides(node: Node, example: str) -> tuple[Node, Node]:
    match sides(node):
        case (response, right) if response is not None:
            return response, right
    raise ScriptError(f"a formula is expected here, as in {example}.", node)
