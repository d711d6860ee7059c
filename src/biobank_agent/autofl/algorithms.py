"""Ready-made algorithms. Each is a module that is copied into a tree, and a few lines that put it to use.

The result is ordinary source: it runs as plain `python job.py`, and its constants are tunables.
"""

import ast
from importlib.resources import files

from biobank_agent.autofl.config import Config
from biobank_agent.autofl.reading.reading import Reading
from biobank_agent.autofl.reading.sources import Edit, calls, calls_named, last_name, nodes_of
from biobank_agent.core.errors import UserError

NAMES = {"fedopt": "FedOpt", "scaffold": "SCAFFOLD", "fedprox": "FedProx"}
_SERVER_STEP = "server_lr=1.0, server_momentum=0.6"
# NVFlare applies these only in its own averaging.
_NEEDS_OWN_AVERAGING = ("aggregation_weights", "exclude_vars", "enable_tensor_disk_offload", None)


class Unsuited(UserError):
    pass


def available(config: Config, reading: Reading) -> list[str]:
    found = []
    for name in NAMES:
        try:
            _edits(name, config, reading)
        except Unsuited:
            continue
        found.append(name)
    return found


def add(name: str, config: Config, reading: Reading) -> None:
    """Writes the algorithm into the tree that was read."""
    if name not in NAMES:
        raise UserError(f"'{name}' is not a ready-made algorithm. There are: {', '.join(NAMES)}.")
    try:
        edits = _edits(name, config, reading)
    except Unsuited as reason:
        raise UserError(f"{NAMES[name]} cannot be added to this job: {reason}") from None
    reading.sources.write(edits)
    for edit in edits:
        if edit.text.startswith("from fl_"):
            module = edit.text.split()[1]
            template = files("biobank_agent.autofl").joinpath("templates", f"{module.removeprefix('fl_')}.py.txt")
            (reading.sources.folder / edit.file).with_name(f"{module}.py").write_text(template.read_text())


def _edits(name: str, config: Config, reading: Reading) -> list[Edit]:
    if name == "fedopt":
        return _at_server(reading, _SERVER_STEP)
    if name == "fedprox":
        return _at_sites(reading, name, "FedProx(fedprox_mu=0.1)")
    if config.job.sites_restart:
        raise Unsuited("it has fewer threads than sites, so a site would lose its controls between rounds.")
    edits = _at_sites(reading, name, "Scaffold()") + _at_server(reading, "")
    script = str(reading.job.script)
    for send in calls_named(reading.sources.syntax(script), "send"):
        if send.args:
            edits += [_before(script, send.args[0], "scaffold.with_controls("), _after(script, send.args[0], ")")]
    return edits


def _at_server(reading: Reading, arguments: str) -> list[Edit]:
    file = reading.job.file
    tree = reading.sources.syntax(file)
    own_names = {local for local, _, _, taken in reading.sources.imports(file) if str(taken).endswith("FedAvgRecipe")}
    recipes = [call for call in calls(tree) if last_name(call) in own_names or last_name(call).endswith("FedAvgRecipe")]
    if len(recipes) != 1 or not recipes[0].keywords:
        raise Unsuited(f"{file} does not build one of NVFlare's FedAvg recipes.")
    given = {each.arg: each.value for each in recipes[0].keywords}
    if any(name in given for name in _NEEDS_OWN_AVERAGING):
        raise Unsuited("its recipe has options that only NVFlare's own averaging applies.")
    if "aggregator" not in given:
        first = recipes[0].keywords[0]
        gap = f"\n{_indent(reading, file, first)}" if first.lineno > recipes[0].lineno else " "
        using = _before(file, first, f"aggregator=FedOpt({arguments}),{gap}")
        return [_import(reading, file, "from fl_fedopt import FedOpt\n"), using]
    aggregator = given["aggregator"]
    is_ours = any(module == "fl_fedopt" for *_, module, _ in reading.sources.imports(file))
    if not (is_ours and isinstance(aggregator, ast.Call)) or (arguments and aggregator.keywords):
        raise Unsuited("its recipe already has an aggregator.")
    end = (aggregator.end_col_offset or 0) - 1
    return [Edit(file, aggregator.end_lineno or 0, end, end, arguments)]


def _at_sites(reading: Reading, name: str, construction: str) -> list[Edit]:
    script = reading.job.script
    if not script or not any(library.partition(".")[0] == "torch" for library in reading.libraries):
        raise Unsuited("it needs a PyTorch train script in the job's folder.")
    if name in reading.sources.text(script).lower():
        raise Unsuited(f"{script} already speaks of it.")
    tree = reading.sources.syntax(script)
    receiving = [it for it in nodes_of(tree) if isinstance(it, ast.Assign) and last_name(it.value) == "receive"]
    if len(receiving) != 1 or not calls_named(tree, "send"):
        raise Unsuited(f"{script} does not receive the global model in one place, and send its own.")
    kind, statement = construction.partition("(")[0], receiving[0]
    line, indent = (statement.end_lineno or 0) + 1, _indent(reading, script, statement)
    start = Edit(script, line, 0, 0, f"{indent}{name}.start_round({ast.unparse(statement.targets[0])})\n")
    return [_import(reading, script, f"from fl_{name} import {kind}\n\n{name} = {construction}\n"), start]


def _import(reading: Reading, file: str, text: str) -> Edit:
    """After the imports that the file opens with."""
    last = None
    for node in reading.sources.syntax(file).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            last = node
        elif last:
            break
    return Edit(file, (last.end_lineno or 0) + 1 if last else 1, 0, 0, text)


def _indent(reading: Reading, file: str, node: ast.stmt | ast.keyword) -> str:
    line = reading.sources.text(file).encode().splitlines()[node.lineno - 1].decode()
    return line[: len(line) - len(line.lstrip())]


def _before(file: str, node: ast.expr | ast.keyword, text: str) -> Edit:
    return Edit(file, node.lineno, node.col_offset, node.col_offset, text)


def _after(file: str, node: ast.expr, text: str) -> Edit:
    end = node.end_col_offset or 0
    return Edit(file, node.end_lineno or 0, end, end, text)
