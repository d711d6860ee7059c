"""Work out a job's expressions and calls on constants alone. Whatever else they would give is `Unknown`."""

import ast
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any

from biobank_agent.autofl.reading import values as v
from biobank_agent.autofl.reading.options import parse_options
from biobank_agent.autofl.reading.sources import Sources
from biobank_agent.autofl.reading.values import Made, Named, Unknown
from biobank_agent.core.errors import UserError

_MAX_STEPS, _MAX_DEPTH = 500_000, 12
_FAULTS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
Scope = ChainMap[str, Any]


@dataclass(eq=False, repr=False)
class OwnFunction(v.Shared):
    node: ast.FunctionDef
    scope: Scope

    def __repr__(self) -> str:
        return self.node.name


class SettingsClass(v.Shared, SimpleNamespace):
    """A class that inherits no behaviour, such as a dataclass. Its attributes are in the order of its body."""


class Expressions(ABC):
    def __init__(self, sources: Sources, arguments: Sequence[str]) -> None:
        self.made: list[Made] = []
        self.faults: list[tuple[int, str]] = []
        """Reasons why the job would not start, each with its line."""
        self._sources, self._arguments = sources, arguments
        self._steps = self._depth = 0

    @abstractmethod
    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> str | None: ...

    def _assign(self, target: ast.expr | None, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name():
                scope[target.id] = value
            case ast.Tuple() | ast.List():
                fits = isinstance(value, list | tuple) and len(value) == len(target.elts)
                for position, part in enumerate(target.elts):
                    self._assign(part, value[position] if fits else Unknown(target.lineno), scope)
            case ast.Attribute() if isinstance(owner := self._value(target.value, scope), SimpleNamespace):
                setattr(owner, target.attr, value)
            case ast.Subscript():
                with suppress(*_FAULTS):
                    self._value(target.value, scope)[self._value(target.slice, scope)] = value

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise UserError(f"Reading the job takes more than the limit of {_MAX_STEPS:,} steps.")
        try:
            value = self._worked_out(node, scope)
        except _FAULTS:
            return Unknown(node.lineno)
        too_long = isinstance(value, str | list | tuple) and len(value) > v.MAX_ITEMS
        return Unknown(node.lineno) if too_long or (isinstance(value, int) and abs(value) > 2**128) else value

    def _worked_out(self, node: ast.expr, scope: Scope) -> Any:
        def of(part: ast.expr) -> Any:
            return self._value(part, scope)

        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return scope.get(node.id, Named(node.id))
            case ast.JoinedStr():
                return "".join(v.as_text(of(part)) for part in node.values)
            case ast.FormattedValue():
                return v.as_text(of(node.value), of(node.format_spec) if node.format_spec else "")
            case ast.List() | ast.Tuple() | ast.Set():
                return self._items(node.elts, scope)
            case ast.Dict():
                pairs = zip(node.keys, map(of, node.values), strict=True)
                return {k: it for key, value in pairs for k, it in ({of(key): value} if key else value).items()}
            case ast.ListComp() | ast.GeneratorExp():
                return [self._value(node.elt, inner) for inner in self._turns(node.generators, scope)]
            case ast.DictComp():
                turns = self._turns(node.generators, scope)
                return {self._value(node.key, inner): self._value(node.value, inner) for inner in turns}
            case ast.Attribute():
                return _attribute(of(node.value), node.attr)
            case ast.Subscript(slice=ast.Slice(lower=lower, upper=upper, step=None)):
                return of(node.value)[lower and of(lower) : upper and of(upper)]
            case ast.Subscript():
                return of(node.value)[of(node.slice)]
            case ast.IfExp():
                if (truth := v.truth(of(node.test))) is None:
                    return v.merged([of(node.body), of(node.orelse)], node.lineno)
                return of(node.body if truth else node.orelse)
            case ast.BoolOp():
                for part in node.values[:-1]:
                    if (truth := v.truth(value := of(part))) is None:
                        raise ValueError
                    if truth == isinstance(node.op, ast.Or):
                        return value
                return of(node.values[-1])
            case ast.BinOp():
                sides = [of(node.left), of(node.right)]
                if isinstance(node.op, ast.Add | ast.Div) and any(isinstance(it, str | PurePosixPath) for it in sides):
                    sides = [it if isinstance(it, str | PurePosixPath) else v.HOLE for it in sides]
                elif isinstance(node.op, ast.Mod) and not v.is_known(sides):
                    raise ValueError
                return v.OPERATORS[type(node.op).__name__](*sides)
            case ast.UnaryOp() if v.is_known(operand := of(node.operand)):
                return v.OPERATORS[type(node.op).__name__](operand)
            case ast.Compare() if v.is_known(sides := [of(node.left), *map(of, node.comparators)]):
                return all(v.OPERATORS[type(op).__name__](*sides[at : at + 2]) for at, op in enumerate(node.ops))
            case ast.Call():
                return self._call(node, scope)
        return Unknown(node.lineno)

    def _items(self, nodes: Sequence[ast.expr], scope: Scope) -> list[Any]:
        groups = (self._value(n.value, scope) if isinstance(n, ast.Starred) else [self._value(n, scope)] for n in nodes)
        return [item for group in groups for item in group]

    def _turns(self, generators: Sequence[ast.comprehension], scope: Scope) -> list[Scope]:
        if not generators:
            return [scope]
        turns = []
        for item in self._value(generators[0].iter, scope):
            self._assign(generators[0].target, item, inner := scope.new_child())
            if None in (truths := [v.truth(self._value(test, inner)) for test in generators[0].ifs]):
                raise ValueError
            turns += self._turns(generators[1:], inner) if all(truths) else []
        return turns

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        positional, keywords = self._items(node.args, scope), dict[str, Any]()
        for each in node.keywords:
            value = self._value(each.value, scope)
            keywords |= {each.arg: value} if each.arg else value if isinstance(value, dict) else {"**": value}
        if not isinstance(node.func, ast.Attribute):
            function = self._value(node.func, scope)
        elif isinstance(owner := self._value(node.func.value, scope), Named | ChainMap):
            function = _attribute(owner, node.func.attr)
        elif isinstance(owner, SimpleNamespace):
            function = _attribute(owner, node.func.attr)
            positional[:0] = [owner] * isinstance(function, OwnFunction)
        else:
            return self._method(owner, node.func.attr, positional, keywords, node.lineno)
        if isinstance(function, OwnFunction):
            return self._enter(function, positional, keywords)
        if isinstance(function, SettingsClass):
            return self._instance(function, positional, keywords)
        if function.name in v.SHAPE_FUNCTIONS:
            return v.SHAPE_FUNCTIONS[function.name](*positional, **keywords)
        if function.name in v.SCALAR_FUNCTIONS and v.is_known([positional, keywords]):
            return v.SCALAR_FUNCTIONS[function.name](*positional, **keywords)
        self.made.append(Made(function, positional, keywords, node.lineno))
        return self.made[-1]

    def _instance(self, kind: SettingsClass, positional: list[Any], keywords: dict[str, Any]) -> SimpleNamespace:
        members = vars(instance := SimpleNamespace(**vars(kind)))
        if "__init__" in members:
            self._enter(members["__init__"], [instance, *positional], keywords)
        elif "**" in keywords:
            raise ValueError
        else:
            members.update(dict(zip(members, positional, strict=False)) | keywords)
        if "__post_init__" in members:
            self._enter(members["__post_init__"], [instance], {})
        return instance

    def _method(self, owner: Any, name: str, positional: list[Any], keywords: dict[str, Any], line: int) -> Any:
        if isinstance(owner, Made):
            if name in ("parse_args", "parse_known_args"):
                given = positional[0] if positional and isinstance(positional[0], list) else self._arguments
                options, faults = parse_options(owner, self.made, given)
                self.faults += faults
                return options if name == "parse_args" else [options, Unknown(line)]
            self.made.append(Made(Named(name), positional, keywords, line, owner))
            return owner if name.endswith("_group") else self.made[-1]
        if isinstance(owner, PurePosixPath) and name in ("resolve", "absolute"):
            return owner
        if name not in v.METHODS[type(owner)]:
            raise ValueError
        if name == "format":
            positional = [it if v.is_known(it) else v.as_text(it) for it in positional]
            keywords = {key: it if v.is_known(it) else v.as_text(it) for key, it in keywords.items()}
        elif name == "join":
            positional = [[v.as_text(it) for it in positional[0]]]
        elif name in ("extend", "update") and positional and isinstance(positional[0], Unknown | Made):
            positional = [[Unknown(line)] if name == "extend" else {"**": Unknown(line)}]
        result = getattr(owner, name)(*positional, **keywords)
        return list(result) if name in ("items", "keys", "values") else result

    def _enter(self, function: OwnFunction, positional: list[Any], keywords: dict[str, Any]) -> Any:
        if self._depth > _MAX_DEPTH:
            raise ValueError
        spec, scope = function.node.args, function.scope.new_child()
        names = [each.arg for each in [*spec.posonlyargs, *spec.args]]
        defaults = [*zip(reversed(names), reversed(spec.defaults), strict=False)]
        defaults += [(each.arg, it) for each, it in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if it]
        scope.update(dict.fromkeys(names, Unknown(function.node.lineno)))
        if "**" not in keywords:
            scope.update({name: self._value(default, function.scope) for name, default in defaults})
        scope.update(dict(zip(names, positional, strict=False)) | keywords)
        if spec.kwarg:
            named = {*names, *(each.arg for each in spec.kwonlyargs)}
            scope[spec.kwarg.arg] = {name: value for name, value in keywords.items() if name not in named}
        self._depth += 1
        try:
            self._block(function.node.body, scope)
        finally:
            self._depth -= 1
        return scope.maps[0].get("<result>")


def _attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Named):
        return Named(f"{owner.name}.{name}", owner.file)
    if isinstance(owner, ChainMap):
        return owner[name]
    if isinstance(owner, SimpleNamespace):
        return vars(owner)[name]
    if isinstance(owner, PurePosixPath) and name in ("parent", "parents", "name", "stem"):
        return getattr(owner, name)
    raise ValueError
