"""From a question to the analyses of a Request. Where two readings come close, the researcher chooses."""

from biobank_agent.study.language.cohort_names import free_name
from biobank_agent.study.language.nodes import Call, Name, Node, rewritten, walk
from biobank_agent.study.language.request import Request
from biobank_agent.study.planning.english.analyses import calls_for
from biobank_agent.study.planning.english.clauses import Clause, Role, clauses_of
from biobank_agent.study.planning.english.conditions import described
from biobank_agent.study.planning.english.design import Design
from biobank_agent.study.planning.english.lexicon import Lexicon
from biobank_agent.study.planning.english.mentions import Mentions
from biobank_agent.study.planning.english.roles import Reading, readings_of
from biobank_agent.study.planning.english.sentence import Span
from biobank_agent.study.planning.findings import Findings

_CLOSE, _IN_REACH = 0.9, 6.0
"""A reading this close to the best raises a question. Those in reach are then offered too."""
_MOST_READINGS_TRIED, _MOST_READINGS_OFFERED = 12, 6
_HEADINGS = {
    Role.OUTCOME: "outcome",
    Role.EXPOSURE: "by",
    Role.MODIFIER: "modified by",
    Role.COVARIATE: "adjusted for",
    Role.FILTER: "among",
}


def with_analyses(request: Request, question: str, lexicon: Lexicon, findings: Findings) -> Request:
    """The request, and what the question asks for besides."""
    mentions = Mentions(question, lexicon, findings)
    analyses, design = dict(request.analyses), None
    for clause in clauses_of(mentions.spans) if mentions.spans else []:
        _add_implied_endpoint(clause, mentions)
        design = Design(_chosen_reading(clause, mentions, design), mentions, design)
        for id, node in calls_for(design):
            if node not in analyses.values():
                analyses[free_name(id, analyses)] = node
    unread = mentions.unread if mentions.spans else [question]
    return request.changed(analyses=analyses, not_understood=list(dict.fromkeys([*request.not_understood, *unread])))


def _add_implied_endpoint(clause: Clause, mentions: Mentions) -> None:
    """A question such as "the hazard ratio for chemotherapy" names no event."""
    lexicon = mentions.lexicon
    if not clause.is_of_kind("survival") or clause.has("timed"):
        return
    for span in clause.spans:
        is_an_event = span.entry and (span.entry in lexicon.endpoints or span.entry.dead)
        if is_an_event or span.is_timed or span.entry in lexicon.clocks:
            return
    events = [entry for entry in lexicon.endpoints if entry.name == "vital_status" or not entry.dead]
    endpoints = {entry.name: entry for entry in events or lexicon.endpoints}
    if endpoints:
        labels = {name: entry.label for name, entry in endpoints.items()}
        entry = endpoints[mentions.choose("endpoint", "Which is the event?", labels)]
        mentions.findings.assume(f"The question names no event, so it is {entry.label}.")
        last = clause.spans[-1]
        clause.spans.append(Span(last.start, last.end, entry=entry, levels=entry.dead or entry.present, is_timed=True))


def _chosen_reading(clause: Clause, mentions: Mentions, earlier: Design | None) -> Clause:
    best, *others = readings_of(clause, mentions.sentence)[:_MOST_READINGS_TRIED]
    trial = mentions.on_trial()
    plans = {_plan_of(best, trial, earlier): best}
    for reading in others:
        if best.score - reading.score < _IN_REACH and (plan := _plan_of(reading, mentions.on_trial(), earlier)):
            plans.setdefault(plan, reading)
    readings = list(plans.values())[:_MOST_READINGS_OFFERED]
    if best.is_odd and not readings[1:]:
        mentions.flag(best.clause.parts[-1].span)
    if not readings[1:] or (best.score - readings[1].score >= _CLOSE and not best.is_odd):
        return best.clause
    options = {"".join(part.role[0] for part in it.clause.parts): it.clause for it in readings}
    outcomes = [[part.span for part in it.clause.playing(Role.OUTCOME)] for it in readings]
    text = "Which is the outcome?" if outcomes[0] != outcomes[1] else "Who is compared, and who is included?"
    labels = {id: _in_words(it) for id, it in options.items()}
    return options[mentions.choose(f"roles.{clause.spans[0].start}", text, labels)]


def _plan_of(reading: Reading, trial: Mentions, earlier: Design | None) -> frozenset[object]:
    """The same for two readings that come to one answer. Empty if it comes to none."""
    clause = reading.clause
    calls = frozenset(node for _, node in calls_for(Design(clause, trial, earlier)))
    pair = [*clause.playing(Role.OUTCOME), *clause.playing(Role.EXPOSURE)]
    are_categories = all(part.entry.levels and not part.span.is_timed for part in pair)
    if calls and clause.is_symmetric and are_categories and len(clause.playing(Role.OUTCOME)) == len(pair) - 1 == 1:
        return frozenset(part.span for part in pair)  # A table of two categories is the same either way round.
    return calls


def _in_words(clause: Clause) -> str:
    sections = []
    for role, heading in _HEADINGS.items():
        if named := [described(part.span) for part in clause.playing(role)]:
            sections.append(f"{heading} {' and '.join(named)}")
    text = "; ".join(sections)
    return text[:1].upper() + text[1:]


def with_definitions(request: Request) -> Request:
    """Each harmonised(x) is defined once as x, unless the script also uses the column x as it is."""
    calls = {node for each in request.nodes() for node in walk(each) if _is_harmonised(node)}

    def renamed(node: Node, names: dict[Node, Node]) -> Node:
        return rewritten(node, names.get)

    blanks: dict[Node, Node] = {node: Name("") for node in calls}
    in_use = {node for each in request.nodes() for node in walk(renamed(each, blanks))}
    names: dict[Node, Node] = {}
    define = {}
    for node in sorted(calls, key=repr):
        assert isinstance(node, Call)
        name = node.positional[0]
        assert isinstance(name, Name)
        if request.define.get(name.name) == node or not (name in in_use or name.name in request.define):
            names[node], define[name.name] = name, node
    return request.changed(
        define=define | {key: node for key, node in request.define.items() if key not in define},
        where=request.where and renamed(request.where, names),
        analyses={id: renamed(node, names) for id, node in request.analyses.items()},
    )


def _is_harmonised(node: Node) -> bool:
    is_a_call = isinstance(node, Call) and node.function == "harmonised"
    return is_a_call and [type(it) for it in node.positional] == [Name]  # type: ignore[union-attr]
