"""Follow a job's statements on constants alone. Where a branch cannot be known, only what all agree on is kept."""

import ast
from collections import ChainMap
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from biobank_agent.autofl.reading import values as v
from biobank_agent.autofl.reading.expressions import Expressions, OwnFunction, Scope, SettingsClass
from biobank_agent.autofl.reading.sources import Sources, last_name
from biobank_agent.autofl.reading.values import Named, Unknown

_MAX_TURNS = 1000
_RETURNED, _JUMPED, _RAISED = "returned", "jumped", "raised"


class Interpreter(Expressions):
    def __init__(self, sources: Sources, job: str, arguments: Sequence[str]) -> None:
        super().__init__(sources, arguments)
        self._doubts = 0
        self._modules: dict[str, Scope] = {}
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
                scope[node.name] = OwnFunction(node, scope)
            case ast.ClassDef():
                scope[node.name] = self._class(node, scope)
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
                if (truth := v.truth(self._value(node.test, scope))) is None:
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
                scope["<result>"] = v.merged([scope.maps[0].get("<result>", value), value], node.lineno)
                return _RETURNED
            case ast.Break() | ast.Continue():
                return _JUMPED
            case ast.Raise() if self._doubts:
                return _RAISED
        return None

    def _class(self, node: ast.ClassDef, scope: Scope) -> Named | SettingsClass:
        if {*map(last_name, node.bases)} - {"object", "NamedTuple"} or node.name.endswith(("Recipe", "Job")):
            return Named(node.name, scope["<file>"])
        members: dict[str, Any] = {}
        for statement in node.body:
            match statement:
                case ast.FunctionDef(decorator_list=[]):
                    members[statement.name] = OwnFunction(statement, scope)
                case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name), value=None):
                    members[name] = Unknown(statement.lineno)
                case _:
                    self._statement(statement, scope.new_child(members))
        return SettingsClass(**members)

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
            before[name] = v.settled(start.get(name), [end[name] for end in ends if name in end], line)
        if results:
            before["<result>"] = v.merged(results, line)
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
