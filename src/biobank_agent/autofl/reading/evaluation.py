"""The code that a script's metric depends on, from the data it loads to the value it sends, less the training."""

import ast
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field

from biobank_agent.autofl.reading import names
from biobank_agent.autofl.reading.job import Job
from biobank_agent.autofl.reading.seeds import GENERATORS
from biobank_agent.autofl.reading.sources import (
    Function,
    Sources,
    calls,
    calls_named,
    functions_in,
    keyword,
    last_name,
    literal,
    meaning,
    nodes_of,
)

_HANDLING = set("receive load_state_dict set_weights to cpu eval get items array asarray astype copy info".split())
_BLOCKS = ("body", "orelse", "finalbody", "handlers")


@dataclass
class Evaluation:
    metrics: list[str] = field(default_factory=list)
    """Those that the script is seen to send."""
    all_seen: bool = True
    code: dict[str, str] = field(default_factory=dict)
    """Each function, class, constant and statement, under a name that a person can find it by."""
    measuring: dict[str, str] = field(default_factory=dict)
    """The part of that code which turns a model into the metric, with the data that it is given left blank."""
    lines: set[tuple[str, int]] = field(default_factory=set)
    """Where the received model is evaluated."""
    building: set[str] = field(default_factory=set)
    """The code that makes the model which the weights are loaded into."""
    options: set[str] = field(default_factory=set)
    model_options: set[str] = field(default_factory=set)
    """Those that shape the model, so that its weights load only with the same values."""
    definitions: list[tuple[str, int, int]] = field(default_factory=list)
    """The file and lines of the code that loads and splits the evaluation's data."""
    other_uses: dict[str, int] = field(default_factory=dict)
    """How often the rest of the script uses each name that holds or loads the evaluation's data."""
    label_uses: dict[str, int] = field(default_factory=dict)
    """How often the whole script uses each name that holds the evaluation's labels."""
    separate: bool = False
    """Whether the metric has statements of its own, apart from the training's."""
    after_training: bool = False
    surely_first: bool = False
    """Whether nothing could have changed the received model before it is evaluated."""
    on_request: bool = False
    """Whether the script has a branch that only evaluates."""


@dataclass(eq=False)
class _Step:
    """A simple statement, or the head of a compound one."""

    node: ast.stmt
    parts: list[ast.AST]
    within: tuple[ast.AST, ...]

    def __post_init__(self) -> None:
        nodes = [node for part in self.parts for node in nodes_of(part)]
        local = {n.id for it in nodes if isinstance(it, ast.comprehension) for n in _names(it.target)}
        variables = [node for node in nodes if isinstance(node, ast.Name) and node.id not in local]
        self.reads = {node.id for node in variables if isinstance(node.ctx, ast.Load)}
        self.replaces = {node.id for node in variables if isinstance(node.ctx, ast.Store)}
        stored = (it for it in nodes if isinstance(it, ast.Subscript | ast.Attribute) and type(it.ctx) is ast.Store)
        self.changes = {_root(node) for node in stored}
        if isinstance(self.node, ast.AugAssign):
            self.changes, self.replaces = self.changes | self.replaces, set()
        if isinstance(self.node, ast.Expr) and isinstance(self.node.value, ast.Call):
            self.changes.add(_root(self.node.value.func) if isinstance(self.node.value.func, ast.Attribute) else "")
        self.reads |= self.changes - {""}

    def calls(self, *wanted: str) -> list[ast.Call]:
        return [call for part in self.parts for call in calls(part) if last_name(call) in wanted]

    def attributes(self, owners: set[str]) -> set[str]:
        nodes = (node for part in self.parts for node in nodes_of(part))
        return {node.attr for node in nodes if isinstance(node, ast.Attribute) and last_name(node.value) in owners}

    def __str__(self) -> str:
        if isinstance(self.node, ast.For):
            return f"for {ast.unparse(self.node.target)} in {ast.unparse(self.node.iter)}"
        return ", ".join(ast.unparse(part) for part in self.parts)


def read_evaluation(sources: Sources, job: Job, wanted: list[str]) -> Evaluation:
    assert job.script
    found = Evaluation()
    for file in sources.reachable(job.script):
        tree = sources.syntax(file)
        found.on_request |= bool(calls_named(tree, "is_evaluate"))
        for scope in [tree, *functions_in(tree)] if calls_named(tree, "FLModel") else ():
            if any(keyword(call, "metrics") for call in calls_named(scope, "FLModel")):
                _Slice(sources, job, file, list(_steps(scope.body, ())), found).read(wanted)
    for name, file in job.models.items():  # as in Lightning, where a model scores itself
        for owner in (it for it in sources.syntax(file).body if isinstance(it, ast.ClassDef) and it.name == name):
            methods = (it for it in owner.body if isinstance(it, Function) and names.is_for_evaluation(it.name))
            scoring = {f"{file}: {name}.{method.name}": meaning(method) for method in methods}
            found.code |= scoring
            found.measuring |= scoring
            if file == job.script:
                found.building.add(meaning(owner))
    return found


class _Slice:
    def __init__(self, sources: Sources, job: Job, file: str, steps: list[_Step], found: Evaluation) -> None:
        self._sources, self._job, self._file, self._steps, self._found = sources, job, file, steps, found
        self._modules = {name.partition(".")[0] for name, *_ in sources.imports(file)}
        parsed = (step.replaces for step in steps if any("pars" in last_name(c) for p in step.parts for c in calls(p)))
        self._options = {"args"}.union(*parsed)

    def read(self, wanted: list[str]) -> None:
        sent = [(step, call) for step in self._steps for call in step.calls("FLModel")]
        if not sent:
            return
        received = self._received()
        params = [_Step(step.node, [it], step.within) for step, call in sent if (it := keyword(call, "params"))]
        training = {step for step in self._behind(params, set()) if (step.reads | step.replaces) & received}
        building = {step for step in self._steps if step.calls(*self._job.models)}
        ends = [end for step, call in sent for end in self._metric_values(step, keyword(call, "metrics"), wanted)]
        own = sorted(self._behind(ends, training | building), key=lambda step: step.node.lineno)
        loading = [step for step in own if not (step.reads | step.replaces) & received]
        self._read_code([*ends, *own], loading, received)
        self._read_building(building, training, received)
        self._read_order(ends, own, training | building, received)
        self._read_data(ends, own, loading)

    def _read_code(self, steps: list[_Step], loading: list[_Step], received: set[str]) -> None:
        found = self._found
        data = {name for step in loading for name in step.replaces}
        for step in steps:
            found.options |= step.attributes(self._options)
            if not any(names.is_batch_size(name) or names.is_seed(name) for name in step.replaces):
                found.code[f"{self._file}: `{step}`"] = str(step)
            for name in step.reads - self._options:
                self._freeze(self._file, name, found.code)
            if step not in loading:
                blanked = _Step(step.node, [_without_data(part, data, received) for part in step.parts], step.within)
                text = ", ".join(map(ast.unparse, blanked.parts))
                found.measuring[f"{self._file}: `{text}`"] = text
                for name in blanked.reads - self._options - data:
                    self._freeze(self._file, name, found.measuring)
        found.options = {name for name in found.options if not names.is_batch_size(name)}

    def _read_building(self, building: set[_Step], training: set[_Step], received: set[str]) -> None:
        # A factory hides the class, but its result is still where the received weights go.
        building = building | {it for it in training if not it.reads & received and not it.calls("receive")}
        for step in building | self._behind(list(building), training):
            self._found.model_options |= step.attributes(self._options)
            self._found.building.add(ast.unparse(step.node.value) if isinstance(step.node, ast.Assign) else str(step))

    def _read_order(self, ends: list[_Step], own: list[_Step], modelling: set[_Step], received: set[str]) -> None:
        found = self._found
        evaluating = [step for step in [*ends, *own] if step.reads & received]
        for part in (part for step in evaluating for part in step.parts):
            found.separate |= bool(calls(part))
            for call in calls(part):
                found.lines |= {(self._file, line) for line in range(call.lineno, (call.end_lineno or 0) + 1)}
        updates = [step for step in self._steps if step not in own and step.reads & received and _trains(step)]
        updates += [step for step in self._steps if step.calls("backward", "fit", "partial_fit") and step not in own]
        updates = [step for step in updates if step.reads & received]
        found.after_training |= bool(updates and evaluating) and all(
            step.node.lineno > min(update.node.lineno for update in updates) for step in evaluating
        )
        model = {name for step in modelling for name in step.replaces | step.changes}
        first = min((step.node.lineno for step in self._steps if step.calls("receive")), default=0)
        last = max((step.node.lineno for step in evaluating if step.reads & model), default=0)
        between = (step for step in self._steps if first <= step.node.lineno < last and step not in own)
        found.surely_first = bool(last) and not any(it.reads & received and _may_train(it) for it in between)

    def _read_data(self, ends: list[_Step], own: list[_Step], loading: list[_Step]) -> None:
        found = self._found
        data = {name for step in loading for name in step.replaces | _used(step) if names.is_for_evaluation(name)}
        found.label_uses |= {it: sum(it in _used(step) for step in self._steps) for it in data if names.is_labels(it)}
        whole = (step.node for step in loading if isinstance(step.node, ast.Assign))
        splitting = (node for node in whole if last_name(node.value) not in GENERATORS)
        found.definitions += [(self._file, node.lineno, node.end_lineno or 0) for node in splitting]
        called = {last_name(call) for step in loading for part in step.parts for call in calls(part)}
        data |= {name for name in called if f"{self._file}: {name}" in found.code}  # which could fetch it again
        rest = [step for step in self._steps if step not in own and all(step.node is not end.node for end in ends)]
        found.other_uses |= {name: sum(name in _used(step) for step in rest) for name in data}

    def _received(self) -> set[str]:
        """The variables that the global model flows into."""
        received: set[str] = set()
        for _ in range(2):  # again, for what a loop carries round
            for step in self._steps:
                if step.calls("receive") or step.reads & received:
                    received |= (step.replaces | step.changes) - self._modules - {""}
        return received

    def _metric_values(self, step: _Step, value: ast.expr | None, wanted: list[str]) -> Iterator[_Step]:
        source = value
        if isinstance(value, ast.Name):
            sources = self._definitions(value.id, step)
            if len(sources) == 1 and isinstance(node := sources[0].node, ast.Assign):
                source = node.value
                if _entries(source):
                    step, value = sources[0], source
        if (entries := _entries(value)) is not None:
            for key, part in entries.items():
                self._found.metrics += [key] * (key not in self._found.metrics)
                if key in wanted:
                    yield _Step(step.node, [ast.Dict([ast.Constant(key)], [part])], step.within)
        elif value is not None:
            returned = self._returned_keys(source)
            self._found.metrics += [key for key in returned if key not in self._found.metrics]
            self._found.all_seen &= bool(returned)
            yield _Step(step.node, [value], step.within)

    def _returned_keys(self, call: ast.expr | None) -> list[str]:
        """For a call of a function in this file that always returns a dictionary whose keys are written out."""
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            return []
        functions = [it for it in functions_in(self._sources.syntax(self._file)) if it.name == call.func.id]
        results = [_entries(it.value) for each in functions for it in nodes_of(each) if isinstance(it, ast.Return)]
        if None in results:
            return []
        return list(dict.fromkeys(key for entries in results for key in entries or ()))

    def _behind(self, ends: list[_Step], barred: set[_Step]) -> set[_Step]:
        found, queue = set(), list(ends)
        for step in queue:
            for name in step.reads - self._options - self._modules:
                fresh = [it for it in self._definitions(name, step) if it not in found and it not in barred]
                found.update(fresh)
                queue += fresh
        return found

    def _definitions(self, name: str, use: _Step) -> list[_Step]:
        """Back from the use to the last assignment that is sure to have run."""
        found = []
        for step in reversed(self._steps):
            if step.node.lineno < use.node.lineno and name in step.replaces | step.changes:
                found.append(step)
                if name in step.replaces and use.within[: len(step.within)] == step.within:
                    break
        return found

    def _freeze(self, file: str, name: str, code: dict[str, str]) -> None:
        if name in self._job.models or names.is_batch_size(name) or (name.isupper() and names.is_seed(name)):
            return
        label, tree = f"{file}: {name}", self._sources.syntax(file)
        if label in code:
            return
        nodes = [node for node in nodes_of(tree) if isinstance(node, Function | ast.ClassDef) and node.name == name]
        self._found.definitions += [(file, node.lineno, node.end_lineno or 0) for node in nodes]
        top = [] if self._steps[0].node in tree.body and file == self._file else list(_steps(tree.body, ()))
        statements = [step.node for step in top if name in step.replaces | step.changes]
        imports = [entry for entry in self._sources.imports(file) if entry[0] == name]
        if not (nodes or statements or imports) or (imports and not imports[0][1] and not nodes):
            return
        parts: list[ast.stmt] = [*nodes, *statements]
        code[label] = "\n".join([*map(meaning, parts), *(f"{it[2]}.{it[3]}" for it in imports)])
        for part in parts:
            own = {it.arg for it in nodes_of(part) if isinstance(it, ast.arg)}
            own |= {it.id for it in _names(part) if isinstance(it.ctx, ast.Store)}
            for used in {it.id for it in _names(part)} - own - self._options:
                self._freeze(file, used, code)
            reads = (it for it in nodes_of(part) if isinstance(it, ast.Attribute))
            self._found.options |= {it.attr for it in reads if last_name(it.value) in self._options}
        for _, source, _, taken in imports:
            used_here = (it.attr for it in nodes_of(tree) if isinstance(it, ast.Attribute) and _root(it) == name)
            for each in ([taken] if taken else used_here) if source else ():
                if taken or any(f"{name}.{each}" in text for text in code.values()):
                    self._freeze(str(source), each, code)


def _without_data(part: ast.AST, data: set[str], received: set[str]) -> ast.AST:
    """A copy with `data` for each argument that is made from the loaded data, and not from the model."""

    def blanked(argument: ast.expr) -> ast.expr:
        read = {name.id for name in ast.walk(argument) if isinstance(name, ast.Name)}
        return ast.Name("data", ast.Load()) if read & data and not read & received else argument

    part = deepcopy(part)
    for call in (node for node in ast.walk(part) if isinstance(node, ast.Call)):
        call.args = [blanked(argument) for argument in call.args]
    return part


def _steps(statements: list[ast.stmt], within: tuple[ast.AST, ...]) -> Iterator[_Step]:
    for node in statements:
        if isinstance(node, Function | ast.ClassDef | ast.Import | ast.ImportFrom):
            continue
        if not hasattr(node, "body"):
            yield _Step(node, [node], within)
            continue
        heads = [getattr(node, name) for name in ("target", "iter", "test") if hasattr(node, name)]
        yield _Step(node, [*heads, *getattr(node, "items", ())], (*within, node) if type(node) is ast.For else within)
        for block in filter(None, (getattr(node, name, None) for name in _BLOCKS)):
            always = isinstance(node, ast.With)
            yield from _steps(block, within if always else (*within, node if type(node) is ast.For else block[0]))


def _entries(node: ast.expr | None) -> dict[str, ast.expr] | None:
    """Of a dictionary whose keys are all written out."""
    match node:
        case ast.Dict() if all(isinstance(literal(key), str) for key in node.keys):
            return {str(literal(key)): value for key, value in zip(node.keys, node.values, strict=True)}
        case ast.Call(func=ast.Name(id="dict"), args=[]) if all(each.arg for each in node.keywords):
            return {str(each.arg): each.value for each in node.keywords}
    return None


def _trains(step: _Step) -> bool:
    return any("train" in last_name(call).lower() and call.args for part in step.parts for call in calls(part))


def _may_train(step: _Step) -> bool:
    """Anything but taking the model out of its message, loading it and printing."""
    nodes = [node for part in step.parts for node in nodes_of(part)]
    called = {last_name(node) for node in nodes if isinstance(node, ast.Call)}
    computes = any(isinstance(node, ast.BinOp | ast.AugAssign) for node in nodes)
    return "print" not in called and (computes or not called <= _HANDLING)


def _used(step: _Step) -> set[str]:
    """What a step reads, other than to print it or take its size."""
    harmless = {node for call in step.calls("len", "print", "info") for node in nodes_of(call)}
    nodes = (node for part in step.parts for node in nodes_of(part) if node not in harmless)
    return {last_name(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)}


def _names(node: ast.AST) -> Iterator[ast.Name]:
    return (each for each in nodes_of(node) if isinstance(each, ast.Name))


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
