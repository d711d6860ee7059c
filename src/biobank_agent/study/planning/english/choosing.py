"""Which of the ways to read a question is taken. Where two come close, or the best is odd, the researcher chooses."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from biobank_agent.study.language.nodes import Call
from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.planning.english.analyses import calls_for
from biobank_agent.study.planning.english.clauses import Clause, Role, clauses_of
from biobank_agent.study.planning.english.conditions import described
from biobank_agent.study.planning.english.design import Design
from biobank_agent.study.planning.english.mentions import Mentions
from biobank_agent.study.planning.english.roles import Reading, readings_of
from biobank_agent.study.planning.english.sentence import Sentence, Span
from biobank_agent.study.planning.english.spans import Cover, covers_of
from biobank_agent.study.planning.findings import Findings, leave_out_id

_CLOSE_ROLES, _ROLES_IN_REACH = 0.9, 6.0
"""A reading this close to the best raises a question. Those in reach are then offered too."""
_CLOSE_COVER, _COVER_IN_REACH = 0.1, 2.0
_DOUBT = 0.2
"""What a cover loses for each question that it raises. It is little, since a plan with no doubts may still be wrong."""
_MOST_TRIED, _MOST_OFFERED = 12, 6
_NONE = "none"
_HEADINGS = {
    Role.OUTCOME: "outcome",
    Role.EXPOSURE: "by",
    Role.MODIFIER: "modified by",
    Role.COVARIATE: "adjusted for",
    Role.FILTER: "among",
}


@dataclass
class _Attempt:
    cover: Cover
    calls: frozenset[Call]
    doubts: int
    words: str

    @property
    def score(self) -> float:
        return self.cover.score - _DOUBT * self.doubts

    @property
    def asks_for(self) -> set[str]:
        return {span.cue for span in self.cover.spans if span.cue in METHODS}

    def is_as_good_as(self, best: "_Attempt") -> bool:
        return self.doubts <= best.doubts and best.score - self.score < _CLOSE_COVER


def chosen_mentions(sentence: Sentence, findings: Findings) -> Mentions:
    """Each way to divide the words is followed through to its calls, so that one that makes sense can win."""
    first, *others = islice(covers_of(sentence), _MOST_TRIED)
    attempts = [_attempt(sentence, it) for it in (first, *others) if first.score - it.score < _COVER_IN_REACH]
    plans: dict[frozenset[Call], _Attempt] = {}
    for attempt in sorted([it for it in attempts if it.calls] or attempts[:1], key=lambda it: -it.score):
        plans.setdefault(attempt.calls, attempt)
    best, *rest = plans.values()
    rivals = [it for it in rest if it.doubts < best.doubts or it.is_as_good_as(best)]
    if attempts[0].calls != best.calls and attempts[0].asks_for - best.asks_for:
        rivals.append(attempts[0])  # A plan must not win by passing over what was asked for.
    by_words = {it.words: it for it in reversed([best, *rivals][:_MOST_OFFERED])}
    options = {str(number): it for number, it in enumerate(reversed(by_words.values()), 1)}
    if len(options) > 1:
        labels = {id: it.words for id, it in options.items()}
        best = options[findings.ask("reading", "Which is meant?", labels) or "1"]
    return Mentions(sentence, best.cover.spans, findings)


def _attempt(sentence: Sentence, cover: Cover) -> _Attempt:
    """With no answers, so that the choices stay as they were offered."""
    findings = Findings({})
    mentions = Mentions(sentence, cover.spans, findings)
    planned = [(design, calls_for(design)) for design in designs_of(mentions)]
    # Two sound readings are no fault of the cover, and another cover must not settle them unasked.
    questions = [id for id in findings.questions if not id.startswith("roles.")]
    doubts = {*questions, *map(leave_out_id, mentions.unread), *findings.unavailable}
    words = ". ".join(_in_words(design.clause) for design, _ in planned)
    return _Attempt(cover, frozenset(node for _, calls in planned for _, node in calls), len(doubts), words)


def designs_of(mentions: Mentions) -> Iterator[Design]:
    design = None
    for clause in clauses_of(mentions.spans) if mentions.spans else []:
        _add_implied_endpoint(clause, mentions)
        if read := _chosen_reading(clause, mentions, design):
            design = Design(read, mentions, design)
            yield design
        else:
            mentions.flag(Span(clause.spans[0].start, clause.spans[-1].end))


def _add_implied_endpoint(clause: Clause, mentions: Mentions) -> None:
    """A question such as "the hazard ratio for chemotherapy" names no event."""
    lexicon = mentions.lexicon
    if not clause.is_of_kind("survival") or clause.has("timed"):
        return
    said = [span for span in clause.spans if span.cue not in ("of", "filler")]
    if any(first.cue in ("time_to", "cumulative_incidence") and second.entry for first, second in pairwise(said)):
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


def _chosen_reading(clause: Clause, mentions: Mentions, earlier: Design | None) -> Clause | None:
    best, *others = readings_of(clause, mentions.sentence)[:_MOST_TRIED]
    if _is_clear(best, others):
        return best.clause
    plans = {_plan_of(best, mentions.on_trial(), earlier): best}
    for reading in others:
        if best.score - reading.score < _ROLES_IN_REACH and (plan := _plan_of(reading, mentions.on_trial(), earlier)):
            plans.setdefault(plan, reading)
    readings = list(plans.values())[:_MOST_OFFERED]
    if _is_clear(best, readings[1:]):
        return best.clause
    options = {"".join(part.role[0] for part in it.clause.parts): it.clause for it in readings}
    outcomes = {tuple(part.span for part in it.clause.playing(Role.OUTCOME)) for it in readings[:2]}
    text = "Which is the outcome?" if len(outcomes) > 1 else "Who is compared, and who is included?"
    labels = {id: _in_words(it) for id, it in options.items()} | {_NONE: "None of these"}
    return options.get(mentions.choose(f"{'odd' if best.is_odd else 'roles'}.{clause.spans[0].start}", text, labels))


def _is_clear(best: Reading, others: list[Reading]) -> bool:
    return not best.is_odd and all(it.is_odd or best.score - it.score >= _CLOSE_ROLES for it in others)


def _plan_of(reading: Reading, trial: Mentions, earlier: Design | None) -> frozenset[object]:
    """The same for two readings that come to one answer. Empty if it comes to none."""
    clause = reading.clause
    calls = frozenset(node for _, node in calls_for(Design(clause, trial, earlier)))
    pair = [*clause.playing(Role.OUTCOME), *clause.playing(Role.EXPOSURE)]
    are_categories = all(part.entry.levels and not part.span.is_timed for part in pair)
    if calls and clause.is_symmetric and are_categories and len(clause.playing(Role.OUTCOME)) == len(pair) - 1 == 1:
        return frozenset(part.span for part in pair)  # A table of two categories is the same either way round.
    return calls


def _has_every_level(span: Span, spans: list[Span]) -> bool:
    said = [level for it in spans if it.entry is span.entry for level in it.levels]
    return bool(said) and sorted(said) == sorted(span.variable.levels)


def _in_words(clause: Clause) -> str:
    sections = []
    for role, heading in _HEADINGS.items():
        spans = [part.span for part in clause.playing(role)]
        named = dict.fromkeys(it.variable.description if _has_every_level(it, spans) else described(it) for it in spans)
        if named:
            sections.append(f"{heading} {' and '.join(named)}")
    text = "; ".join(sections)
    return text[:1].upper() + text[1:]
