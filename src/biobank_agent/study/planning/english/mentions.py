"""From spans to settled mentions: doubts are asked about, and negations, glosses and stray words are dealt with."""

import re
from dataclasses import replace
from functools import reduce

from rapidfuzz import fuzz

from biobank_agent.study.language.nodes import Binary, Node, Unary, constant
from biobank_agent.study.language.printing import printed
from biobank_agent.study.planning.english.lexicon import Entry, Lexicon
from biobank_agent.study.planning.english.spans import Sentence, Span
from biobank_agent.study.planning.english.wording import comparatives, listed_stems, opposites, stems, word_list
from biobank_agent.study.planning.findings import LEAVE_OUT, Findings, leave_out_id

_MOST_GUESSES = 12
_SILENT = ("filler", "person", "people", "have", "who", "with", "of", "on")
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class Mentions:
    """One question or piece of guidance. `unread` gathers the words that come to nothing."""

    def __init__(self, text: str, lexicon: Lexicon, findings: Findings) -> None:
        self.sentence = Sentence(text.replace("—", ", ").replace(" – ", ", "), lexicon)
        self.lexicon, self.findings = lexicon, findings
        self.unread: list[str] = []
        steps = (self._without_context, self._without_glossed, self._settled, self._negated, self._with_ranges)
        self.spans = reduce(lambda spans, step: step(spans), steps, self.sentence.spans())
        for typed, meant in self.sentence.mended.items():
            findings.assume(f'"{typed}" is read as "{meant}".')

    def flag(self, span: Span) -> None:
        self.unread.append(self.sentence.written(span))

    def choose(self, id: str, text: str, options: dict[str, str]) -> str:
        """The first stands in while the question is open."""
        if len(options) == 1:
            return next(iter(options))
        return self.findings.ask(id, text, options) or next(iter(options))

    def _without_context(self, spans: list[Span]) -> list[Span]:
        """A word that only repeats the description of a variable in the question adds nothing."""
        sure = [span.entry for span in spans if span.entry and not span.is_doubtful and not span.entry.is_absent]
        context = self.lexicon.subject.union(*map(self.lexicon.stems_about, sure))
        described = {stem for entry in self.lexicon.entries for stem in entry.stems}
        if "sex" not in self.lexicon.named:
            for sex in ("female", "male"):
                if described & listed_stems(f"only_{sex}"):
                    context |= listed_stems(sex)
        kept: list[Span] = []
        for at, span in enumerate(spans):
            said = {stem for each in self.sentence.stems[span.start : span.end] for stem in each}
            said -= listed_stems("link")
            is_listed = bool(at) and spans[at - 1].cue in ("and", "comma", "adjusted", "by", "not", "exclude")
            is_loose = span.is_doubtful or bool(span.entry and span.entry.is_absent and not span.is_timed)
            is_part = span.entry and span.fit < 0.7 and not span.condition and any(it is not span.entry for it in sure)
            if is_part:
                others = (self.lexicon.stems_about(it) for it in sure if it is not span.entry)
                is_loose = is_loose or (any(said <= stems for stems in others) and spans[at - 1].cue in ("in", "after"))
            if span.cue == "trailing":
                follows = bool(kept) and (kept[-1].entry or kept[-1].cue == "filler")
                span = replace(span, cue="filler" if follows or said <= context else "unknown")
            elif said <= context and (not is_listed or said <= listed_stems("sexes")) and (is_loose or span.cue in ("unknown", "amount", "unsupported")):
                is_time = span.cue == "amount" and any(it.is_timed for it in spans)
                if not is_time and (span.cue != "unsupported" or span.end == span.start + 1):
                    span = Span(span.start, span.end, cue="person" if said <= listed_stems("sexes") else "filler")
            if kept and span.cue == kept[-1].cue == "unknown":
                span = replace(span, start=kept.pop().start)
            kept.append(span)
        return kept

    def _without_glossed(self, spans: list[Span]) -> list[Span]:
        """In "tachycardia (pulse over 100)", the limit says what the word before it means."""
        kept: list[Span] = []
        for at, span in enumerate(spans):
            following = next((it for it in spans[at + 1 :] if it.cue not in (*_SILENT, "defined")), None)
            is_gloss = span.cue in ("open", "defined") or (
                span.cue == "comma" and spans[at + 1 :][:1] and spans[at + 1].cue == "with"
            )
            if is_gloss and following and following.entry and following.condition:
                term = len(kept)
                while term and _can_be_glossed(kept[term - 1], following, span.cue != "comma"):
                    term -= 1
                glossed = [it for it in kept[term:] if it.entry or it.cue in ("unknown", "extent", "differ")]
                if glossed:
                    words = self.sentence.written(Span(glossed[0].start, glossed[-1].end))
                    self.findings.assume(f'"{words}" is taken to mean {printed(following.condition)}.')
                    kept = [it for it in kept if it not in glossed]
                    continue
            if span.cue not in ("open", "close", "defined"):
                kept.append(span)
        return kept

    def _settled(self, spans: list[Span]) -> list[Span]:
        kept: list[Span] = []
        for span in spans:
            words = self.sentence.written(span)
            if span.cue in ("unknown", "unsupported"):
                span = self._guessed(span, spans)
            elif span.rivals or span.is_doubtful:
                options = {_choice_id(it): it for it in (span, *span.rivals)}
                labels = {id: described(it) for id, it in options.items()} | {LEAVE_OUT: "None: leave it out"}
                answer = self.choose("which" + leave_out_id(words).removeprefix("words"), f'What is "{words}"?', labels)
                span = options.get(answer) or Span(span.start, span.end, cue="filler")
            elif span.entry and span.fit < 1:
                self.findings.assume(f'"{words}" is taken to be {described(span)}.')
            elif span.cue == "people":
                self.findings.assume(f'"{words}" is taken to mean everyone in the data.')
            earlier = next((it for it in reversed(kept) if it.cue not in ("filler", "person", "of", "have")), None)
            if span.entry and earlier and earlier.entry is span.entry and (fuller := _narrower(earlier, span)):
                kept[kept.index(earlier)] = replace(fuller, is_timed=span.is_timed or earlier.is_timed)
            else:
                kept.append(span)
        return kept

    def _guessed(self, span: Span, spans: list[Span]) -> Span:
        """Words that are not known. The researcher may say which variable they mean."""
        words = self.sentence.written(span)
        bare = opposites().get(words.casefold()) or re.sub("^(un|non|in)", "", words.casefold())
        if span.cue == "unknown" and bare != words.casefold() and len(bare) > 3:
            denied, *more = Sentence(bare, self.lexicon).spans()
            if not more and denied.entry and not (denied.rivals or denied.is_doubtful) and as_condition(denied):
                return negated(replace(denied, start=span.start, end=span.end))
        used = {it.entry for it in spans}
        guesses = [Span(span.start, span.end, entry=it) for it in self.lexicon.entries if it.columns and it not in used]
        guesses.sort(key=lambda it: -fuzz.WRatio(words.casefold(), described(it).casefold()))
        options = {_choice_id(it): it for it in guesses[:_MOST_GUESSES]}
        id = leave_out_id(words)
        if (
            span.cue == "unknown"
            and options
            and any(map(str.isalpha, words))
            and self.findings.answers.get(id) != LEAVE_OUT
        ):
            labels = {LEAVE_OUT: "Leave it out"} | {key: f"It means {described(it)}" for key, it in options.items()}
            if answer := self.findings.ask(id, f'"{words}" was not understood. What does it mean?', labels):
                return options[answer]
        self.flag(span)
        return replace(span, cue="unread")

    def _negated(self, spans: list[Span]) -> list[Span]:
        """A negation reaches over "or". With nothing after it, it stands for the rest: "those who did not"."""
        kept: list[Span] = []
        waiting: Span | None = None
        reaches = False
        for span in [*spans, Span(0, 0, cue="end")]:
            if span.cue in ("not", "any", "both_ways") and not (waiting and span.cue == "any"):
                if waiting and waiting.cue != "any":
                    self.flag(waiting)
                waiting = span
                continue
            if span.entry and (waiting or reaches):
                cue = waiting.cue if waiting else "not"
                if (condition := as_condition(span)) is None:
                    if waiting and cue != "any":
                        self.flag(waiting)
                elif cue == "both_ways":
                    kept += [waiting or span, condition, replace(span, cue="versus", entry=None)]
                    span = negated(condition)
                elif cue == "not":
                    span = negated(condition)
                    if not waiting:
                        kept = [replace(it, cue="also") if it.cue == "or" and it.start > last else it for it in kept]
                elif not (span.entry.is_number and span.entry.unit):
                    span = condition
                waiting, reaches, last = None, cue == "not" and self.sentence.words[span.start - 1] != "non", span.start
                reaches = reaches and next((it.cue for it in spans if it.start >= span.end), "") == "or"
            elif waiting and span.cue not in _SILENT:
                if waiting.cue == "not" and any(it.cue in ("versus", "and", "compare") for it in kept):
                    kept.append(replace(waiting, cue="rest"))
                elif waiting.cue != "any":
                    self.flag(waiting)
                waiting = None
            kept.append(span)
        return kept[:-1]

    def _with_ranges(self, spans: list[Span]) -> list[Span]:
        """Values of one variable that make one condition: "T1-T3", "I or II", "over 50 and under 70"."""
        kept: list[Span] = []
        for span in spans:
            earlier = next((it for it in reversed(kept) if it.entry), None)
            if earlier and span.entry and earlier.entry is span.entry and not span.is_timed:
                between = {it.cue for it in kept[kept.index(earlier) + 1 :]} - set(_SILENT)
                joint = self.sentence.text[
                    self.sentence.tokens[earlier.end - 1].end : self.sentence.tokens[span.start].start
                ]
                merged = _merged(earlier, span, between, is_range=joint.strip() in ("-", "–", "to"))
                if merged:
                    kept[kept.index(earlier) :] = [merged]
                    continue
            kept.append(span)
        return kept

    def is_comparative(self, span: Span) -> bool:
        return not span.condition and any(word in comparatives() for word in self.sentence.words[span.start : span.end])


def _narrower(first: Span, second: Span) -> Span | None:
    """Of two neighbouring mentions of one variable, the one that says all that both do."""
    for one, other in ((first, second), (second, first)):
        if not other.condition or (one.levels and {*one.levels} <= {*other.levels}):
            return one
    return None


def _merged(first: Span, second: Span, between: set[str], is_range: bool) -> Span | None:
    assert first.entry
    whole = replace(first, end=second.end)
    if first.levels and second.levels and (is_range or between == {"or"}):
        order = first.entry.levels
        inner = order[order.index(first.levels[0]) : order.index(second.levels[-1]) + 1] if is_range else ()
        return replace(whole, levels=tuple(dict.fromkeys((*first.levels, *inner, *second.levels))))
    if first.test and second.test and first.limit and second.limit and between <= {"and", "also"}:
        ends = {operator[0]: value for operator, value in (*first.limit.bounds, *second.limit.bounds)}
        if len(first.limit.bounds) == len(second.limit.bounds) == 1 and ends.get("g", 1e99) < ends.get("l", -1e99):
            return replace(whole, test=Binary("&", first.test, second.test), limit=None)
    return None


def _can_be_glossed(span: Span, gloss: Span, in_brackets: bool) -> bool:
    if span.entry is None:
        return span.cue in ("unknown", "extent", "person", "people", "trailing", "filler") or (
            in_brackets and span.cue == "differ"
        )
    if span.entry.is_absent or span.is_doubtful:
        return True
    is_derived = not span.entry.columns and span.entry.concept is not None
    is_same = span.entry is gloss.entry or bool(gloss.entry and stems_shared(span.entry, gloss.entry))
    return in_brackets and gloss.limit is not None and (is_derived or is_same or span.fit < 1.2)


def stems_shared(one: Entry, other: Entry) -> set[str]:
    return (one.stems & other.stems) - listed_stems("link") - listed_stems("silent") - listed_stems("incidental")


def as_condition(span: Span) -> Span | None:
    """A bare variable stands for having it: yes, any grade of it, or a count above zero."""
    entry = span.entry
    if entry is None or span.is_timed:
        return None
    if span.condition or entry.is_absent:
        return span
    if entry.present or entry.dead:
        return replace(span, levels=entry.present or entry.dead)
    is_count = entry.values[:1] == [0] or (not entry.unit and bool(entry.stems & {*stems(word_list("counted"))}))
    return replace(span, test=Binary(">", entry.node, constant(0))) if entry.is_number and is_count else None


def negated(span: Span) -> Span:
    span = as_condition(span) or span
    assert span.entry
    if span.levels:
        return replace(span, levels=span.entry.other_levels(span.levels))
    return replace(span, test=opposite(span.test), limit=None) if span.test else span


def opposite(condition: Node) -> Node:
    if isinstance(condition, Binary) and condition.operator in _OPPOSITES:
        return replace(condition, operator=_OPPOSITES[condition.operator])
    return condition.operand if isinstance(condition, Unary) else Unary("!", condition)


def described(span: Span) -> str:
    assert span.entry
    if span.levels:
        return f"{span.entry.label}: {' or '.join(span.levels)}"
    return printed(span.test) if span.test else span.entry.label


def _choice_id(span: Span) -> str:
    assert span.entry
    return ":".join([span.entry.name, *span.levels])
