"""From a question to the analyses of a Request."""

from biobank_agent.study.language.cohort_names import free_name
from biobank_agent.study.language.nodes import Call, Name, Node, rewritten, walk
from biobank_agent.study.language.request import Request
from biobank_agent.study.planning.english.analyses import calls_for
from biobank_agent.study.planning.english.choosing import chosen_mentions, designs_of
from biobank_agent.study.planning.english.lexicon import Lexicon
from biobank_agent.study.planning.english.sentence import Sentence
from biobank_agent.study.planning.english.timeline import Timeline
from biobank_agent.study.planning.findings import Findings


def with_analyses(request: Request, question: str, lexicon: Lexicon, findings: Findings) -> Request:
    """The request, and what the question asks for besides."""
    sentence = Sentence(question, lexicon)
    timeline = Timeline(sentence, request, findings)
    sentence.settled = timeline.spans
    mentions = chosen_mentions(sentence, findings)
    analyses = dict(request.analyses)
    for design in designs_of(mentions):
        for id, node in calls_for(design):
            if node not in analyses.values():
                analyses[free_name(id, analyses)] = node
    unread = mentions.unread if mentions.spans else [question]
    not_understood = list(dict.fromkeys([*request.not_understood, *unread]))
    return timeline.completed(request.changed(analyses=analyses, not_understood=not_understood))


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
