"""Follow a job's statements on constants alone. Whatever else it would compute is `Unknown`, never a guess."""

import ast
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any

from biobank_agent.autofl.reading import values as v
from biobank_agent.autofl.reading.options import parse_options
from biobank_agent.autofl.reading.sources import Sources
from biobank_agent.autofl.reading.values import Made, Named, Unknown
from biobank_agent.core.errors import UserError

_MAX_STEPS, _MAX_DEPTH, _MAX_TURNS = 500_000, 12, 1000
_FAULTS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_RETURNED, _JUMPED, _RAISED = "returned", "jumped", "raised"
Scope = ChainMap[str, Any]


@dataclass(eq=False, repr=False)
class _Function(v.Shared):
    node: ast.FunctionDef
    scope: Scope

    def __repr__(self) -> str:
        return self.node.name


class Interpreter:
    def __init__(self, sources: Sources, job: str, arguments: Sequence[str]) -> None:
        self.made: list[Made] = []
        self.faults: list[tuple[int, str]] = []
        """Reasons why the job would not start, each with its line."""
        self._sources, self._arguments = sources, arguments
        self._modules: dict[str, Scope] = {}
        self._steps = self._depth = self._doubts = 0
        self._module(job, "__main__")

    def _module(self, file: str, name: str = "imported") -> Scope:
        if file not in self._modules:
            own = {"__name__": name, "__file__": (self._sources.folder / file).as_posix(), "<file>": file}
            self._modules[file] = ChainMap(own)
            self._block(self._sources.syntax(file).body, self._modules[file])
        return self._modules[file]

    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> str | None:
        """Says how the block was left, if it was left early."""
        return next(filter(None, (self._statement(statement, scope) for statement in statements)), None)

    def _statement(self, node: ast.stmt, scope: Scope) -> str | None:
        match node:
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.FunctionDef():
                scope[node.name] = _Function(node, scope)
            case ast.ClassDef():
                scope[node.name] = Named(node.name, scope["<file>"])
            case ast.Assign():
                value = self._value(node.value, scope)
                for target in node.targets:
                    self._assign(target, value, scope)
            case ast.AnnAssign(value=ast.expr() as source):
                self._assign(node.target, self._value(source, scope), scope)
            case ast.AugAssign():
                combined = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
                self._assign(node.target, self._value(combined, scope), scope)
            case ast.Expr():
                self._value(node.value, scope)
            case ast.Global() | ast.Nonlocal():
                for name in node.names:
                    next((each for each in scope.maps if name in each), scope)[name] = Unknown(node.lineno)
            case ast.If():
                if (truth := _truth(self._value(node.test, scope))) is None:
                    return self._either([node.body, node.orelse], scope, node.lineno)
                return self._block(node.body if truth else node.orelse, scope)
            case ast.For():
                return self._loop(node, scope)
            case ast.While():
                self._either([node.body, []], scope, node.lineno)
            case ast.Match():
                return self._either([*(case.body for case in node.cases), []], scope, node.lineno)
            case ast.With():
                for item in node.items:
                    self._assign(item.optional_vars, Unknown(node.lineno), scope)
                return self._block(node.body, scope)
            case ast.Try():
                return self._block([*node.body, *node.orelse, *node.finalbody], scope)
            case ast.Return():
                value = self._value(node.value, scope) if node.value else None
                scope["<result>"] = _merged([scope.maps[0].get("<result>", value), value], node.lineno)
                return _RETURNED
            case ast.Break() | ast.Continue():
                return _JUMPED
            case ast.Raise() if self._doubts:
                return _RAISED
        return None

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        importer = scope["<file>"]
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                file = self._sources.module_file(name, importer)
                scope[alias.asname or name] = self._module(file) if file else Named(name)
            elif file := self._sources.module_file(node.module or "", importer, node.level):
                module = self._module(file)
                if alias.name == "*":
                    scope.update({name: value for name, value in module.items() if name[0] not in "_<"})
                scope[alias.asname or alias.name] = module.get(alias.name, Unknown(node.lineno))
            else:
                scope[alias.asname or alias.name] = Named(f"{node.module}.{alias.name}")

    def _either(self, blocks: list[list[ast.stmt]], scope: Scope, line: int) -> str | None:
        """Take every branch, and keep only what they agree on."""
        before, ends, leavings, results = scope.maps[0], [], [], []
        start = dict(before)
        self._doubts += 1
        for block in blocks:
            before.clear()
            before.update({name: it if isinstance(it, ChainMap) else deepcopy(it) for name, it in start.items()})
            leavings.append(leaving := self._block(block, scope))
            results += [before["<result>"]] if "<result>" in before else []
            ends += [dict(before)] if leaving in (None, _JUMPED) else []
        self._doubts -= 1
        for name in {name for end in ends for name in end}:
            value = _merged([end[name] for end in ends if name in end], line)
            before[name] = start[name] if name in start and _same(start[name], value) else value
        if results:
            before["<result>"] = _merged(results, line)
        return leavings[0] if all(leavings) else None

    def _loop(self, node: ast.For, scope: Scope) -> str | None:
        items = self._value(node.iter, scope)
        jumps = any(isinstance(each, ast.Break) for each in ast.walk(node))
        if jumps or not isinstance(items, list | tuple | dict) or len(items) > _MAX_TURNS:
            self._assign(node.target, Unknown(node.lineno), scope)
            self._either([node.body, []], scope, node.lineno)
            return None
        for item in list(items):
            self._assign(node.target, item, scope)
            if (leaving := self._block(node.body, scope)) in (_RETURNED, _RAISED):
                return leaving
        return None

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
                if (truth := _truth(of(node.test))) is None:
                    return _merged([of(node.body), of(node.orelse)], node.lineno)
                return of(node.body if truth else node.orelse)
            case ast.BoolOp():
                for part in node.values[:-1]:
                    if (truth := _truth(value := of(part))) is None:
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
            if None in (truths := [_truth(self._value(test, inner)) for test in generators[0].ifs]):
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
        else:
            return self._method(owner, node.func.attr, positional, keywords, node.lineno)
        if isinstance(function, _Function):
            return self._enter(function, positional, keywords)
        if function.name in v.SHAPE_FUNCTIONS:
            return v.SHAPE_FUNCTIONS[function.name](*positional, **keywords)
        if function.name in v.SCALAR_FUNCTIONS and v.is_known([positional, keywords]):
            return v.SCALAR_FUNCTIONS[function.name](*positional, **keywords)
        if function.name == "vars":
            return vars(*positional) if isinstance(positional[0], SimpleNamespace) else Unknown(node.lineno)
        self.made.append(Made(function, positional, keywords, node.lineno))
        return self.made[-1]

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

    def _enter(self, function: _Function, positional: list[Any], keywords: dict[str, Any]) -> Any:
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


def _truth(value: Any) -> bool | None:
    if isinstance(value, list | tuple | dict) or v.is_known(value):
        return bool(value)
    return True if isinstance(value, Made) and value.kind[:1].isupper() else None


def _merged(alternatives: list[Any], line: int) -> Any:
    first = alternatives[0]
    return first if all(_same(it, first) for it in alternatives) else Unknown(line)


def _same(one: Any, other: Any) -> bool:
    return one is other or repr(one) == repr(other)
