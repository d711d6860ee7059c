"""The conditions inside a Request's analyses and definitions, and the names that they were given.

Analyses often share a subset, groups or an event. Each is shown once, and a change reaches all that have it.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing import conditions
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.study.language.formulas import as_term
from biobank_agent.study.language.nodes import Call, Name, Node, children, rewritten, walk
from biobank_agent.study.language.request import Request
from biobank_agent.web.forms import Form

TITLES = {"subset": "Only these people", "by": "Groups", "event": "What counts as an event", "other": "Condition"}


@dataclass
class Shared:
    key: str
    role: str
    node: Node
    entries: list[tuple[str, conditions.Junction]]
    """With their names. Only groups have more than one, or names."""
    analyses: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return TITLES[self.role]

    def read(self, form: Form) -> Node | None:
        entries = [(form.text(f"{it.key}.name", "A group's name", 200), it.read(form)) for _, it in self.entries]
        kept = [(name, node) for name, node in entries if node]
        if not kept and self.role != "subset":
            raise UserError(f"{self.title}, in {', '.join(self.analyses)}: keep at least one condition.")
        if self.role == "by":
            return _listed(kept)
        return kept[0][1] if kept else None


def shared_conditions(request: Request, variables: Variables) -> list[Shared]:
    found: dict[tuple[str, Node], Shared] = {}
    for id, analysis in request.analyses.items():
        for role, node in dict.fromkeys(_conditions_in(analysis)):
            key = f"shared.{len(found)}"
            if (role, node) not in found:
                entries = _entries(node) if role == "by" else [("", node)]
                controls = [
                    (name, conditions.all_of(f"{key}.{at}", part, variables)) for at, (name, part) in enumerate(entries)
                ]
                found[role, node] = Shared(key, role, node, controls)
            found[role, node].analyses.append(id)
    return list(found.values())


def with_conditions(analysis: Call, edits: dict[tuple[str, Node], Node | None]) -> Call:
    """`edits` has the new node for each role and old node. None takes a subset away."""
    changes = [(node, edits.get((role, node), node)) for role, node in _conditions_in(analysis)]

    def change(part: Node) -> Node | None:
        if isinstance(part, Call) and any(old is part.argument("subset") and not new for old, new in changes):
            return rewritten(part.with_argument("subset", None), change)
        return next((new for old, new in changes if old is part), None)

    changed = rewritten(analysis, change)
    assert isinstance(changed, Call)
    return changed


def given_names(request: Request) -> set[str]:
    """Those of its groups and of the conditions that it defines."""
    names = {name for analysis in request.analyses.values() for groups in _lists(analysis) for name, _ in groups.named}
    return names | {name for name, node in request.define.items() if conditions.is_condition(node)}


def without_stale_names(before: Request, after: Request, planners_names: Collection[str]) -> Request:
    """A name that a planner chose says what its condition was. Without it, the label follows the new condition."""
    stale = {
        Name(name): as_term(node)
        for name, node in after.define.items()
        if name in planners_names and node != before.define.get(name, node) and Name(name) not in walk(node)
    }
    old_groups = {entry for analysis in before.analyses.values() for it in _lists(analysis) for entry in it.named}
    old_names = {name for name, _ in old_groups if name in planners_names}

    def mended(node: Node) -> Node | None:
        if node in stale:
            return rewritten(stale[node], mended)
        if not (isinstance(node, Call) and node.function == "list"):
            return None
        changed = [part for name, part in node.named if (name, part) not in old_groups and name in old_names]
        if not changed and not any(it in stale for name, part in node.named if name in old_names for it in walk(part)):
            return None
        return _listed([("" if name in old_names else name, rewritten(it, mended)) for name, it in _entries(node)])

    return after.changed(
        define={name: rewritten(node, mended) for name, node in after.define.items() if Name(name) not in stale},
        where=after.where and rewritten(after.where, mended),
        analyses={id: rewritten(node, mended) for id, node in after.analyses.items()},
        labels={name: label for name, label in after.labels.items() if Name(name) not in stale},
    )


def _conditions_in(node: Node, role: str = "other") -> Iterator[tuple[str, Node]]:
    if conditions.is_condition(node):
        yield role, node
    elif isinstance(node, Call):
        for part in node.positional:
            yield from _conditions_in(part, "event" if node.function == "Surv" else role)
        for name, part in node.named:
            if name == "subset" or (name == "by" and isinstance(part, Call) and part.function == "list"):
                yield name, part
            else:
                yield from _conditions_in(part, role)
    else:
        for part in children(node):
            yield from _conditions_in(part, role)


def _lists(analysis: Call) -> list[Call]:
    return [node for node in walk(analysis) if isinstance(node, Call) and node.function == "list"]


def _entries(groups: Node) -> list[tuple[str, Node]]:
    assert isinstance(groups, Call)
    return [*(("", node) for node in groups.positional), *groups.named]


def _listed(entries: list[tuple[str, Node]]) -> Call:
    named = tuple((name, node) for name, node in entries if name)
    groups = Call("list", tuple(node for name, node in entries if not name), named)
    # A call keeps its unnamed entries first, and the order decides which group is compared with which.
    if _entries(groups) != entries or len(dict(named)) < len(named):
        raise UserError("Give each of these groups a name of its own, or leave all their names empty.")
    return groups
