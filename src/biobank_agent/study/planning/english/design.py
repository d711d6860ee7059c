"""A clause's *design*: who is included, how they are divided, and which of its cues the calls answer to."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from math import inf

from biobank_agent.study.language.formulas import as_term
from biobank_agent.study.language.nodes import Binary, Call, Node, Number, Text, Unary, call, constant, joined
from biobank_agent.study.planning.columns.cutting import MOST_GROUPS_OF_A_NUMBER, cuts_of
from biobank_agent.study.planning.columns.naming import slug
from biobank_agent.study.planning.english.clauses import Clause, Role
from biobank_agent.study.planning.english.mentions import Mentions
from biobank_agent.study.planning.english.people import condition_of, everyone_but, exposures_of, included
from biobank_agent.study.planning.english.sentence import Span
from biobank_agent.study.planning.findings import Lacking

Calls = Iterator[tuple[str, Call]]
"""Each with the id that it would like."""


class Design:
    """`used` gathers the cues and spans that the calls answer to. Any other that asks for something is flagged."""

    def __init__(self, clause: Clause, mentions: Mentions, earlier: "Design | None") -> None:
        self.mentions, self.lexicon, self.findings = mentions, mentions.lexicon, mentions.findings
        self.absent = [part for part in clause.parts if part.entry.is_absent]
        # Half of "relapse or death" is another endpoint.
        halves = {
            part
            for pair in pairwise(clause.playing(Role.OUTCOME))
            if "or" in pair[1].joint and any(it.entry.is_absent for it in pair)
            for part in pair
        }
        self.clause = clause = Clause(clause.spans, [it for it in clause.parts if it not in {*self.absent, *halves}])
        self.used: set[str | Span] = set()
        exposures, filters = exposures_of(clause), clause.playing(Role.FILTER)
        self.variables, self.groups = exposures.variables, exposures.groups
        self.people = included(filters, mentions) + [condition_of([part], mentions) for part in exposures.shared]
        if any("exclude" in part.cues for part in filters):
            self.use("exclude")
        if earlier and clause.has("their"):
            self.people = self.people or earlier.people
            if not self.is_compared:
                self.variables, self.groups = earlier.variables, earlier.groups
        self.covariates = [part.span for part in clause.playing(Role.COVARIATE)]
        self.modifiers = [part.span for part in clause.playing(Role.MODIFIER)]

    @property
    def is_compared(self) -> bool:
        return bool(self.variables or self.groups)

    @property
    def lacks_outcome(self) -> bool:
        return any(part.role == Role.OUTCOME for part in self.absent)

    def use(self, *cues: str | Span) -> None:
        self.used.update(cues)

    def asks(self, *cues: str) -> bool:
        """Whether the clause has one of these cues, which the caller then answers to."""
        self.use(*cues)
        return self.clause.has(*cues)

    def term(self, span: Span) -> Node:
        """As a model or a table takes it. A level of two stands for its variable."""
        entry = span.variable
        if span.condition and (span.test or len(entry.levels) > 2):
            return span.condition
        earlier = [it for it in self.clause.spans if it.end <= span.start and it.cue not in ("filler", "of", "for")]
        if entry.is_number and earlier and earlier[-1].cue == "log":
            self.use(earlier[-1])
            return call("log", entry.node)
        return entry.node

    def factor(self, span: Span) -> Node:
        """A number is cut into groups."""
        entry = span.variable
        if not span.is_number:
            return self.term(span)
        if 1 < len(entry.values) <= MOST_GROUPS_OF_A_NUMBER:
            edges = entry.values[1:]
            levels = [*(f"{value:g}" for value in entry.values[:-1]), f"{entry.values[-1]:g} or more"]
        elif entry.concept:
            edges, levels = cuts_of(entry.concept.name, self.lexicon.variables.holdings, self._quartiles_wanted())
        else:
            edges, levels = [], []
        if not edges:
            raise Lacking(f"Groups of {entry.label}", "Say where to cut it, as in: over 50 versus 50 or under.")
        self.findings.assume(f"The groups of {entry.label} are: {', '.join(levels)}.")
        return call("cut", entry.node, constant([-inf, *edges, inf]), labels=constant(levels), right=constant(False))

    def _quartiles_wanted(self) -> slice | None:
        if self.asks("quarters"):
            return slice(0, 3)
        return slice(1, 2) if self.asks("halves") else None

    def group_conditions(self) -> list[Node]:
        conditions = [condition_of(group, self.mentions) for group in self.groups]
        if len(set(conditions)) < len(conditions):
            raise Lacking("The comparison", "Two of its groups are the same people.")
        if len(conditions) == 1 and self.clause.has("neither"):
            conditions.append(joined("&", (everyone_but([part], self.mentions) for part in self.groups[0])))
        elif len(conditions) == 1 or (conditions and self.clause.has("rest")):
            conditions.append(joined("&", (everyone_but(group, self.mentions) for group in self.groups)))
        return conditions

    def grouped(self, id: str, node: Call, in_formula: bool = False) -> Calls:
        """Once for each variable that divides the people. `in_formula` puts that after a ~."""
        groups = call("list", *self.group_conditions()) if self.groups else None
        is_also_overall = self.asks("also_overall")
        if not self.variables or is_also_overall:
            if in_formula and node.function != "prevalence":
                yield id, _against(node, Number(1)).with_argument("by", groups)
            else:
                yield id, node.with_argument("by", groups)
        if self.variables[1:]:
            self.findings.assume("People are divided by each variable in turn.")
        for span in self.variables:
            factor, name = as_term(self.factor(span)), id
            if in_formula or is_also_overall or self.variables[1:]:
                name = f"{id}_by_{slug(span.variable.name)}"
            if in_formula:
                yield name, _against(node, factor).with_argument("by", groups)
            elif groups:
                for group in groups.positional:
                    crossed = (Binary("&", group, Binary("==", factor, it)) for it in _levels(factor, span))
                    yield name, node.with_argument("by", call("list", *crossed))
            else:
                yield name, node.with_argument("by", factor)


def summed(nodes: list[Node]) -> Node:
    return Unary("~", joined("+", dict.fromkeys(map(as_term, nodes))))


def _against(node: Call, right: Node) -> Call:
    return replace(node, positional=(Binary("~", node.positional[0], right),))


def _levels(factor: Node, span: Span) -> list[Node]:
    labels = factor.argument("labels") if isinstance(factor, Call) else None
    if isinstance(labels, Call):
        return list(labels.positional)
    if factor == span.variable.node:
        return [Text(level) for level in span.variable.levels]
    return [constant(True), constant(False)]
