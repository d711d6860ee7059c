"""Where a job seeds its random numbers, and the edits that move every such seed for a rerun."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from biobank_agent.autofl.reading.sources import Edit, Sources, calls, functions_in, last_name

MODULE = "_autofl_seed"
_SEEDERS = "seed manual_seed manual_seed_all set_seed set_random_seed seed_everything set_determinism".split()
GENERATORS = "default_rng RandomState Random SeedSequence PCG64 PRNGKey".split()
_TEXT = '''"""Seeds one run of a campaign."""
import os, random, runpy, sys, zlib

SEED = {seed}
_own = random.Random(zlib.crc32(f"{{SEED}} {{os.path.basename(os.getcwd())}}".encode()))


def moved(seed=None):
    if seed is None:
        return _own.getrandbits(31)
    if isinstance(seed, (list, tuple)):
        return [moved(seed[0]), *seed[1:]]
    return (seed + SEED * 7919) % 2**32 if SEED and hasattr(seed, "__index__") else seed


random.seed(moved())
for _library, _seeder in {libraries}:
    getattr(__import__(_library, fromlist=["_"]), _seeder)(moved())
if "AUTOFL_WATCHING" in os.environ and "biobank_agent.autofl.harness" not in sys.modules:
    runpy.run_path(os.environ["AUTOFL_HARNESS"], run_name="site")
'''
_LIBRARIES = {"torch": ("torch", "manual_seed"), "tensorflow": ("tensorflow.random", "set_seed")}


def seeding_module(seed: int, imported: set[str]) -> str:
    libraries = [("numpy.random", "seed"), *(how for name, how in _LIBRARIES.items() if name in imported)]
    return _TEXT.format(seed=seed, libraries=libraries)


def seedings(sources: Sources, files: list[str]) -> Iterator[tuple[str, ast.Call, ast.expr | None]]:
    """Each call that seeds, with its seed. None is a generator left to the system's entropy."""
    own = frozenset(function.name for file in files for function in functions_in(sources.syntax(file)))
    return ((file, call, seed) for file in files for call, seed in _seedings_in(sources.syntax(file), own))


@lru_cache(maxsize=1024)
def _seedings_in(tree: ast.Module, own: frozenset[str]) -> list[tuple[ast.Call, ast.expr | None]]:
    found: list[tuple[ast.Call, ast.expr | None]] = []
    for call in calls(tree):
        name = last_name(call)
        if name in own and not ast.unparse(call.func).startswith(("np.", "numpy.", "torch.", "random.")):
            continue  # it hands the seed on to a call that is moved
        by_keyword = [each.value for each in call.keywords if each.arg in ("seed", "random_state")]
        if name in _SEEDERS or name in GENERATORS:
            seeds = [*call.args[:1], *by_keyword]
            if (seeds or name in GENERATORS) and not any(isinstance(it, ast.Starred) for it in seeds):
                found.append((call, seeds[0] if seeds else None))
        elif by_keyword and not any(word in name.lower() for word in ("split", "fold", "make_", "load")):
            found.append((call, by_keyword[0]))
    return found


def reseeding(sources: Sources, files: list[str], spared: list[tuple[str, int, int]]) -> list[Edit]:
    """Seeds within `spared` lines choose the evaluation's data, so they stay as they are."""
    moved, edits = f"__import__('{MODULE}').moved(", []
    for file, call, seed in seedings(sources, files):
        if seed is None:
            line, end = call.end_lineno or 0, (call.end_col_offset or 0) - 1
            edits.append(Edit(file, line, end, end, f"{moved})"))
        elif not any(file == where and first <= call.lineno <= last for where, first, last in spared):
            line, end = seed.end_lineno or 0, seed.end_col_offset or 0
            edits += [Edit(file, seed.lineno, seed.col_offset, seed.col_offset, moved), Edit(file, line, end, end, ")")]
    for file in files:
        tree = sources.syntax(file)
        body = tree.body[ast.get_docstring(tree) is not None :]
        if first := next((node for node in body if getattr(node, "module", "") != "__future__"), None):
            line = min(node.lineno for node in [first, *getattr(first, "decorator_list", ())])
            joint = "\n" if hasattr(first, "body") else "; "  # where it can, it keeps tracebacks' line numbers true
            edits.append(Edit(file, line, first.col_offset, first.col_offset, f"__import__('{MODULE}'){joint}"))
    return edits
