"""The Python that an agent-written analysis may use.

The sandbox keeps code from the machine. These rules keep a row function from carrying one person's values into
another's row: it has no default arguments, no globals but `math`, no nested scopes, and nothing to set attributes on.
"""

from __future__ import annotations

import ast
from collections.abc import Collection
from functools import lru_cache
from threading import Lock

_parsing = Lock()  # Python 3.11's parser can fail when two threads are in it, as embedded sites would be
BUILTINS = frozenset(
    "abs all any bool dict divmod enumerate float int len list max min pow range reversed round set sorted str sum "
    "tuple zip math".split()
)
_METHODS = frozenset(
    "append count endswith extend get index items join keys lower split startswith strip upper values".split()
)
_MATH = frozenset(
    "acos asin atan atan2 ceil cos e erf erfc exp expm1 fabs floor gamma hypot inf isfinite isnan lgamma log log10 "
    "log1p log2 pi pow sin sqrt tan tanh".split()
)
_NODES = (
    *(ast.Return, ast.Assign, ast.AugAssign, ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.Pass, ast.Expr),
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Compare, ast.Call, ast.keyword, ast.Constant, ast.Name),
    *(
        ast.Attribute,
        ast.Subscript,
        ast.Slice,
        ast.List,
        ast.Tuple,
        ast.Dict,
        ast.Set,
        ast.JoinedStr,
        ast.FormattedValue,
    ),
    *(ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp, ast.comprehension),
    *(ast.boolop, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


@lru_cache(maxsize=64)
def check_source(source: str, name: str) -> None:
    """Raises ValueError, naming the line, unless `source` is one plain function called `name`."""
    try:
        with _parsing:
            module = ast.parse(source)
    except SyntaxError as error:
        raise ValueError(f"{name}(), line {error.lineno}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"{name}() is nested too deeply") from None
    function = module.body[0] if len(module.body) == 1 else None
    if not isinstance(function, ast.FunctionDef) or function.name != name:
        raise ValueError(f"the source must hold only the function {name}(), with no imports or other statements")
    arguments = function.args
    if len(arguments.args) != 1 or len(list(ast.walk(arguments))) != 2 or function.decorator_list or function.returns:
        raise ValueError(f"{name}() takes one argument, with no default, annotation or decorator")
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for node in nodes:
        if fault := _fault(node, assigned | BUILTINS | {arguments.args[0].arg}):
            raise ValueError(f"{name}(), line {getattr(node, 'lineno', function.lineno)}: {fault} is not allowed")


def _fault(node: ast.AST, names: Collection[str]) -> str | None:
    if not isinstance(node, _NODES):
        return f"'{type(node).__name__}'"
    if isinstance(node, ast.Name) and (node.id not in names or node.id.startswith("__")):
        return f"the name '{node.id}'"
    if isinstance(node, ast.Attribute) and (node.attr not in _METHODS | _MATH or not isinstance(node.ctx, ast.Load)):
        return f"the attribute '{node.attr}'"
    return None
