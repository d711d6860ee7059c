"""The values that reading a job deals in, and the few pure operations that are worked out on them."""

import operator
import posixpath
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any, Self

HOLE = "\ufffc"
"""Stands in a string for a part that only running the job would give."""
MAX_ITEMS = 100_000


class Shared:
    def __deepcopy__(self, memo: object) -> Self:
        return self


@dataclass(frozen=True)
class Unknown(Shared):
    line: int = field(default=0, compare=False, repr=False)


@dataclass(frozen=True)
class Named(Shared):
    """Something imported, or a class. `file` is set when the job's own folder defines it."""

    name: str
    file: str | None = None


@dataclass(eq=False, repr=False)
class Made(Shared):
    """The result of a call that is not followed, such as a recipe or a model."""

    maker: Named
    positional: list[Any]
    keywords: dict[str, Any]
    line: int
    receiver: "Made | None" = None

    @property
    def kind(self) -> str:
        return self.maker.name.rpartition(".")[2]

    def __repr__(self) -> str:
        """Without the names and folders that only label a run."""
        labels = ("name", "workspace", "workspace_root", "tracking_config", "command")
        return repr((self.maker.name, self.positional, {k: v for k, v in self.keywords.items() if k not in labels}))


def is_known(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(is_known, [*value, *value.values()]))
    if isinstance(value, list | tuple | set):
        return all(map(is_known, value))
    if isinstance(value, str | PurePosixPath):
        return HOLE not in str(value)
    return value is None or isinstance(value, int | float | range)


def truth(value: Any) -> bool | None:
    if isinstance(value, list | tuple | dict) or is_known(value):
        return bool(value)
    return True if isinstance(value, Made) and value.kind[:1].isupper() else None


def merged(alternatives: list[Any], line: int) -> Any:
    first = alternatives[0]
    return first if all(_same(it, first) for it in alternatives) else Unknown(line)


def settled(before: Any, alternatives: list[Any], line: int) -> Any:
    """A variable after branches that each worked on a copy of it. Other names may hold the original."""
    kind = type(before)
    if kind not in (dict, SimpleNamespace) or any(type(it) is not kind for it in alternatives):
        value = merged(alternatives, line)
        return before if _same(before, value) else value
    parts, *copies = (it if kind is dict else vars(it) for it in [before, *alternatives])
    for key in dict.fromkeys(key for each in [parts, *copies] for key in each):
        parts[key] = settled(parts.get(key), [copy.get(key, Unknown(line)) for copy in copies], line)
    return before


def _same(one: Any, other: Any) -> bool:
    return one is other or repr(one) == repr(other)


def as_text(value: Any, spec: str = "") -> str:
    return format(value, spec) if is_known(value) or isinstance(value, str | PurePosixPath) else HOLE


def _bounded(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        sizes = [len(side) if hasattr(side, "__len__") else abs(side) for side in (left, right)]
        if operation is operator.pow and (sizes[1] > 64 or sizes[0] > 2**64):
            raise OverflowError
        if any(hasattr(side, "__len__") for side in (left, right)) and sizes[0] * sizes[1] > MAX_ITEMS:
            raise OverflowError
        return operation(left, right)

    return apply


def _range(*bounds: int) -> list[int]:
    if len(range(*bounds)) > MAX_ITEMS:
        raise OverflowError
    return list(range(*bounds))


def _attributes(owner: Any) -> dict[str, Any]:
    if not isinstance(owner, SimpleNamespace):
        raise TypeError
    return vars(owner)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name.lower()) for name in "Add Sub Mod FloorDiv Eq Lt Gt".split()},
    **{"Mult": _bounded(operator.mul), "Pow": _bounded(operator.pow), "Div": operator.truediv, "BitOr": operator.or_},
    **{"NotEq": operator.ne, "LtE": operator.le, "GtE": operator.ge, "Is": operator.is_, "IsNot": operator.is_not},
    **{"In": lambda item, group: item in group, "NotIn": lambda item, group: item not in group},
    **{"Not": operator.not_, "USub": operator.neg, "UAdd": operator.pos},
}
SCALAR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (int, float, bool, min, max, sum, round, abs, sorted, any, all)},
    "range": _range,
}
"""These need every part of their arguments."""
SHAPE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (len, list, tuple, dict)},
    **{f"os.path.{name}": getattr(posixpath, name) for name in "join dirname basename normpath splitext".split()},
    **dict.fromkeys(("os.path.abspath", "os.path.realpath"), posixpath.normpath),
    **{"pathlib.Path": PurePosixPath, "os.fspath": as_text, "str": as_text},
    **{"shlex.quote": shlex.quote, "shlex.split": shlex.split, "shlex.join": " ".join},
    **dict.fromkeys(("types.SimpleNamespace", "argparse.Namespace"), SimpleNamespace),
    **dict.fromkeys(("vars", "dataclasses.asdict"), _attributes),
    "enumerate": lambda *arguments, **options: list(enumerate(*arguments, **options)),
    "zip": lambda *groups, strict=False: list(zip(*groups, strict=False)),
}
"""These can carry unknown parts along."""
METHODS: dict[type, list[str]] = {
    str: "join format lower upper strip lstrip rstrip split replace startswith endswith".split(),
    list: "append extend insert copy".split(),
    dict: "get items keys values update copy setdefault pop".split(),
    PurePosixPath: "joinpath with_name with_suffix as_posix".split(),
}
