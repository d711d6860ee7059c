"""How many passes a site makes in a round, as the loops around its epoch loop show it."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from biobank_agent.autofl.reading import names
from biobank_agent.autofl.reading.sources import Function, Sources, calls, functions_in, last_name, nodes_of

_MAX_CALL_DEPTH = 8
_TRAINERS = ("fit", "partial_fit", "Trainer")


def counted_loops(sources: Sources, script: str) -> list[str]:
    """Each way from the top of the script into a loop over epochs or steps, as the product of the ranges on it."""
    trees = [sources.syntax(file) for file in sources.reachable(script)]
    own = {it.name: it for tree in trees for it in functions_in(tree)}
    # A function that trains is one pass for each call, even if it has no loop to count.
    loopless = {name for name in own if name.lower() in ("train", "local_train")} - _leading_to_loops(own, set()).keys()
    functions = _leading_to_loops(own, loopless)

    def walk(nodes: list[ast.AST], ranges: list[str], bound: dict[str, str], stack: list[str]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, Function | ast.ClassDef):
                continue
            inner = ranges
            if isinstance(node, ast.Assign | ast.AugAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if names.is_budget(name := last_name(target)):
                    earlier = f"{bound.get(name, name)} and " if isinstance(node, ast.AugAssign) else ""
                    bound[name] = earlier + _count(node.value, bound)
            if isinstance(node, ast.For) and isinstance(node.iter, ast.Call) and last_name(node.iter) == "range":
                inner = [*ranges, " to ".join(_count(part, bound) for part in node.iter.args)]
                words = [last_name(each) for part in (node.target, node.iter) for each in nodes_of(part)]
                if any(map(names.is_budget, words)) or (last_name(node.target) == "_" and inner[-1].isdigit()):
                    yield " x ".join(inner)
            if isinstance(node, ast.Call):
                if (function := functions.get(last_name(node))) and function.name not in stack:
                    parameters = [each.arg for each in function.args.args if each.arg != "self"]
                    given = [*zip(parameters, node.args, strict=False), *((k.arg, k.value) for k in node.keywords)]
                    passed = {name: _count(value, bound) for name, value in given if name and names.is_budget(name)}
                    if len(stack) < _MAX_CALL_DEPTH:
                        yield from walk(list(function.body), ranges, bound | passed, [*stack, function.name])
                elif last_name(node) in loopless:
                    yield " x ".join([*ranges, "train"])
                elif last_name(node) in _TRAINERS:
                    given = [(it.arg, it.value) for it in node.keywords if it.arg and names.is_budget(it.arg)]
                    yield " x ".join([*ranges, last_name(node), *(_count(value, bound) for _, value in given)])
            yield from walk(list(ast.iter_child_nodes(node)), inner, bound, stack)

    return sorted(walk(list(trees[0].body), [], {}, []))


def _leading_to_loops(functions: dict[str, Function], passes: set[str]) -> dict[str, Function]:
    """Following every call instead would take time that is exponential in the depth of the calls."""
    called = {name: _called_by(function) for name, function in functions.items()}
    leads = {"range", *_TRAINERS, *passes}
    while more := {name for name in functions if name not in leads and called[name] & leads}:
        leads |= more
    return {name: function for name, function in functions.items() if name in leads - passes}


@lru_cache(maxsize=8192)
def _called_by(function: Function) -> set[str]:
    return {*map(last_name, calls(function))}


def _count(node: ast.expr, bound: dict[str, str]) -> str:
    """`args.epochs` and `epochs` are the same count, however it is handed down."""
    if isinstance(node, ast.Name | ast.Attribute):
        return bound.get(last_name(node), last_name(node))
    if isinstance(node, ast.BinOp):
        return f"({_count(node.left, bound)} {type(node.op).__name__.lower()} {_count(node.right, bound)})"
    return ast.unparse(node)
