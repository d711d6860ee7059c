"""A job's Python files as text and syntax, and edits that leave the rest of each file as it was."""

import ast
import tokenize
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from itertools import groupby
from pathlib import Path

from biobank_agent.core.errors import UserError

MAX_SOURCE_BYTES = 2 * 2**20
MAX_NESTING = 150
Import = tuple[str, str | None, str, str | None]
Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True, order=True)
class Edit:
    """Offsets count bytes of UTF-8 within a line, as `ast` does."""

    file: str
    line: int
    start: int
    end: int
    text: str


class Sources:
    def __init__(self, folder: Path, texts: Mapping[str, str] | None = None) -> None:
        self.folder, self._texts = folder, dict(texts or {})
        self._imports: dict[str, list[Import]] = {}

    def text(self, file: str) -> str:
        if file not in self._texts:
            path = self.folder / file
            if path.stat().st_size > MAX_SOURCE_BYTES:
                raise UserError(f"{file} is larger than the limit of {MAX_SOURCE_BYTES // 2**20} MB for source.")
            try:
                self._texts[file] = (content := path.read_bytes()).decode(_encoding(content))
            except (SyntaxError, UnicodeDecodeError):
                raise UserError(f"{file} is not Python source in UTF-8.") from None
        return self._texts[file]

    def syntax(self, file: str) -> ast.Module:
        try:
            return _parse(self.text(file))
        except SyntaxError as error:
            raise UserError(f"{file}, line {error.lineno or 1}: not valid Python ({error.msg}).") from None
        except (ValueError, RecursionError, MemoryError):
            raise UserError(f"{file} is not Python source, or is nested over {MAX_NESTING} levels deep.") from None

    def edited(self, edits: Iterable[Edit]) -> "Sources":
        result = Sources(self.folder, self._texts)
        for file, own in groupby(sorted(edits, reverse=True), lambda edit: edit.file):
            lines = self.text(file).encode().splitlines(keepends=True)
            for edit in own:
                line = lines[edit.line - 1]
                lines[edit.line - 1] = line[: edit.start] + edit.text.encode() + line[edit.end :]
            result._texts[file] = b"".join(lines).decode()
        result._imports = {file: it for file, it in self._imports.items() if result.text(file) is self.text(file)}
        return result

    def write(self, edits: list[Edit]) -> None:
        result = self.edited(edits)
        for file in {edit.file for edit in edits}:
            path = self.folder / file
            path.write_bytes(result.text(file).encode(_encoding(path.read_bytes())))

    def module_file(self, module: str, importer: str, level: int = 0) -> str | None:
        """The file in this folder that an import names."""
        beside = Path(importer).parents
        for root in [beside[min(level, len(beside)) - 1]] if level else [beside[0], Path()]:
            base = root.joinpath(*module.split("."))
            for path in (Path(f"{base}.py"), base / "__init__.py"):
                if (self.folder / path).is_file():
                    return path.as_posix()
        return None

    def imports(self, file: str) -> list[Import]:
        """Each import's local name, its file if that is in this folder, its module, and the name taken from it."""
        if file not in self._imports:
            self._imports[file] = list(self._find_imports(file))
        return self._imports[file]

    def _find_imports(self, file: str) -> Iterator[Import]:
        for node in nodes_of(self.syntax(file)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield alias.asname or alias.name, self.module_file(alias.name, file), alias.name, None
            elif isinstance(node, ast.ImportFrom):
                module = node.module or ""
                for alias in node.names:
                    local = alias.asname or alias.name
                    if inner := self.module_file(f"{module}.{alias.name}".lstrip("."), file, node.level):
                        yield local, inner, module, None
                    else:
                        yield local, self.module_file(module, file, node.level), module, alias.name

    def reachable(self, *files: str) -> list[str]:
        found = list(dict.fromkeys(files))
        for file in found:
            found += [it for it in dict.fromkeys(it for _, it, _, _ in self.imports(file)) if it and it not in found]
        return found


@lru_cache(maxsize=1024)
def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise RecursionError
    return tree


@lru_cache(maxsize=8192)
def nodes_of(tree: ast.AST) -> list[ast.AST]:
    """Finding the tunables reads the same unchanged files many times over."""
    return list(ast.walk(tree))


def _encoding(content: bytes) -> str:
    return tokenize.detect_encoding(BytesIO(content).readline)[0]


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c`, `a.b.c()` and `a["c"]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Call(func=function):
            return last_name(function)
    return ""


@lru_cache(maxsize=8192)
def calls(tree: ast.AST) -> list[ast.Call]:
    return [node for node in nodes_of(tree) if isinstance(node, ast.Call)]


@lru_cache(maxsize=8192)
def calls_named(tree: ast.AST, name: str) -> list[ast.Call]:
    return [call for call in calls(tree) if last_name(call) == name]


@lru_cache(maxsize=1024)
def functions_in(tree: ast.AST) -> list[Function]:
    return [node for node in nodes_of(tree) if isinstance(node, Function)]


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg == name), None)


def literal(node: ast.AST | None) -> object:
    try:
        return ast.literal_eval(node) if isinstance(node, ast.expr) else None
    except (ValueError, TypeError):
        return None


@lru_cache(maxsize=1024)
def meaning(node: ast.AST) -> str:
    """Source without its comments, layout or docstrings."""
    tree = ast.parse(ast.unparse(node))
    for each in ast.walk(tree):
        if isinstance(each, ast.Module | ast.ClassDef | Function) and ast.get_docstring(each) is not None:
            each.body = each.body[1:] or [ast.Pass()]
    return ast.unparse(tree)
