"""From a question to the analyses of a Request."""

from biobank_agent.study.language.cohort_names import free_name
from biobank_agent.study.language.nodes import Call, Name, Node, rewritten, walk
from biobank_agent.study.language.request import Request
from biobank_agent.study.planning.english.analyses import Analyses
from biobank_agent.study.planning.english.lexicon import Lexicon
from biobank_agent.study.planning.english.mentions import Mentions
from biobank_agent.study.planning.english.roles import Clause, clauses_of, give_roles
from biobank_agent.study.planning.english.spans import Span
from biobank_agent.study.planning.findings import Findings


def with_analyses(request: Request, question: str, lexicon: Lexicon, findings: Findings) -> Request:
    """The request, and what the question asks for besides."""
    mentions = Mentions(question, lexicon, findings)
    analyses, earlier = dict(request.analyses), None
    for clause in clauses_of(mentions.spans) if mentions.spans else []:
        _add_implied_endpoint(clause, mentions)
        give_roles(clause, mentions)
        earlier = Analyses(clause, mentions, earlier)
        for id, node in earlier.calls():
            if node not in analyses.values():
                analyses[free_name(id, analyses)] = node
    unread = mentions.unread if mentions.spans else [question]
    return request.changed(analyses=analyses, not_understood=list(dict.fromkeys([*request.not_understood, *unread])))


def _add_implied_endpoint(clause: Clause, mentions: Mentions) -> None:
    """A question such as "the hazard ratio for chemotherapy" names no event."""
    lexicon = mentions.lexicon
    named = [span for span in clause.spans if span.entry]
    if not clause.is_of_kind("survival") or any(span.is_timed or span.entry in lexicon.clocks for span in named):
        return
    is_an_event = [span.entry in lexicon.endpoints or bool(span.entry and span.entry.dead) for span in named]
    if any(is_an_event) or clause.has("timed"):
        return
    endpoints = {entry.name: entry for entry in lexicon.endpoints if entry.name != "cause_of_death"}
    if endpoints:
        labels = {name: entry.label for name, entry in endpoints.items()}
        entry = endpoints[mentions.choose("endpoint", "Which is the event?", labels)]
        mentions.findings.assume(f"The question names no event, so it is {entry.label}.")
        first = clause.spans[0]
        clause.spans.insert(
            0, Span(first.start, first.end, entry=entry, levels=entry.dead or entry.present, is_timed=True)
        )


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
