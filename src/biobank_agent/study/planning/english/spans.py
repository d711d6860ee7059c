"""From a sentence to its spans. Each way to read a stretch is scored, and a *cover* reads every word once."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from biobank_agent.cohorts.units import is_duration
from biobank_agent.cohorts.words import words_of
from biobank_agent.study.language.nodes import Node, call
from biobank_agent.study.planning.columns.naming import root, slug
from biobank_agent.study.planning.english import values, wording
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.moments import says_when
from biobank_agent.study.planning.english.names import names_in
from biobank_agent.study.planning.english.sentence import CUE, EVERYDAY, VALUE, WHOLE_NAME, Sentence, Span
from biobank_agent.study.planning.english.wording import listed_stems, stems, stems_of, telling, word_list
from biobank_agent.study.planning.genetics.mentions import genotypes_in

_SPAN_COST = 0.2
"""So that of two equal readings the longer wins."""
_LONGEST_CUE = 7
_CLEAR_LEAD = 0.25
"""By how much of its name one variable must fit better than another, for it to be chosen unasked."""


class Cover(NamedTuple):
    """Spans in order, with every word in one. Those that are not known have the cue unknown."""

    score: float
    spans: list[Span]


def covers_of(sentence: Sentence) -> Iterator[Cover]:
    """The best first, and then the best that holds each other span."""
    cues = list(cues_in(sentence))
    mentions = _mentions(sentence) + list(_genotypes(sentence, cues))
    taken = {at for span in sentence.settled for at in range(span.start, span.end)}
    free = [it for it in (*cues, *_amounts(sentence), *mentions) if taken.isdisjoint(range(it.start, it.end))]
    seen = set()
    for score, spans in _covers([*free, *sentence.settled], len(sentence.words)):
        # Variables that fit the same words are rivals within one cover.
        outline = tuple((span.start, span.cue) for span in spans)
        if outline not in seen:
            seen.add(outline)
            open_ = [it for it in spans if it.entry and it not in sentence.settled]
            yield Cover(score, [_with_rivals(it, mentions, spans, sentence) if it in open_ else it for it in spans])


def _mentions(sentence: Sentence) -> list[Span]:
    named = list(names_in(sentence))
    found = [it.span for it in named if not it.needs_company]
    found += [*_spelt_out(sentence), *_with_survival_left_out(sentence)]
    found += [*_with_the_measure_left_out(sentence, found), *values.limits_alone(sentence, found)]
    for entry in dict.fromkeys([*(it.span.variable for it in named), *(span.variable for span in found)]):
        own = [it for it in named if it.span.entry is entry and not it.span.is_timed]
        levels = [it.span for it in own if it.span.levels]
        limits = list(values.limits_on(entry, sentence))
        for it in own:
            if not it.span.levels:
                is_too_vague = it.needs_company and it.span.fit < 0.6
                found += values.with_names([it.span], [] if is_too_vague else levels + limits, sentence)
        conditions = [span for span in found if span.entry is entry and span.condition]
        found += values.borrowing_a_name(conditions, levels + limits, sentence)
        if any(span.entry is entry and span.fit > 1 for span in found):
            # A level such as "mild", some way from its variable, is better than an unknown word.
            found += [replace(span, score=0.3, is_doubtful=True, fit=0.5) for span in levels if span.is_exact]
    return found


def _spelt_out(sentence: Sentence) -> Iterator[Span]:
    """As "surgical site infection" is for a column called SSI."""
    initials = "".join("-" if sentence.is_common(at) else word[0] for at, word in enumerate(sentence.words))
    for entry in sentence.lexicon.entries:
        for name in {it.name for it in entry.columns.values() if it.name.isupper() and not it.description}:
            if len(name) > 2 and name.isalpha() and (start := initials.find(name.casefold())) >= 0:
                yield Span(start, start + len(name), CUE * len(name), entry=entry, fit=0.9)


def _with_survival_left_out(sentence: Sentence) -> Iterator[Span]:
    """As it is after the first word of "overall and relapse-free survival"."""
    for at, word in enumerate(sentence.words):
        if word == "overall" and sentence.word(at + 1) in ("and", ",") and "survival" in sentence.words[at : at + 7]:
            for entry in [it for it in sentence.lexicon.endpoints if it.dead][:1]:
                yield Span(at, at + 1, WHOLE_NAME, entry=entry, levels=entry.dead, is_timed=True, fit=1.5)


def _with_the_measure_left_out(sentence: Sentence, named: list[Span]) -> Iterator[Span]:
    """As it is after the first word of "baseline and follow-up bilirubin"."""
    twins = sentence.lexicon.twins
    measures = {twins[span.entry].measure for span in named if span.entry in twins and span.fit > 1}
    for entry, twin in twins.items():
        for phrase in map(words_of, word_list(twin.moment)) if twin.measure in measures else ():
            for start in range(len(sentence.words)):
                end = start + len(phrase)
                if sentence.words[start:end] == phrase and sentence.word(end) in ("and", "value", "level"):
                    yield Span(start, end, VALUE * len(phrase), entry=entry)


def cues_in(sentence: Sentence) -> Iterator[Span]:
    for start, word in enumerate(sentence.words):
        yield Span(start, start + 1, 0, "unknown")
        if word.isalpha() and not sentence.cue_at(start) and (cue := wording.cues_by_root().get(root(word))):
            yield Span(start, start + 1, EVERYDAY - 0.1, cue)
        if word in wording.comparatives():
            yield Span(start, start + 1, CUE, "differ")
        for end in range(start + 1, min(start + _LONGEST_CUE, len(sentence.words)) + 1):
            phrase, size = sentence.words[start:end], end - start
            if cue := wording.everyday_phrases().get(phrase):
                yield Span(start, end, EVERYDAY * size + 0.45 * (size - 1), cue)
            cue = wording.cue_phrases().get(phrase)
            if cue == "landmark":
                if _is_a_landmark(sentence, start, end):
                    yield Span(start, end, (WHOLE_NAME + 0.2) * size, cue)
            elif cue == "unsupported" and size > 1:
                yield Span(start, end, VALUE * size, cue)
            elif cue == "extent":  # By itself it says too little: how high is "high"?
                yield Span(start, end, EVERYDAY / 2, cue)
            elif cue:
                yield Span(start, end, CUE * size + 0.15 * (size - 1), cue)


def _is_a_landmark(sentence: Sentence, start: int, end: int) -> bool:
    """In "among those alive at 1 year" it says who is included. In "the share alive at 1 year" it is the outcome."""
    if not any(is_duration(limit.unit) and 0 <= limit.start - end < 3 for limit in sentence.limits):
        return False
    if sentence.words[start] in ("conditional", "landmark"):
        return True
    earlier = [
        cue for at in range(start) if (cue := sentence.cue_at(at)) in ("among", "in", "of", "for", "to", "share")
    ]
    is_of_people = sentence.cue_at(start - 1) in ("person", "people", "among", "in") or sentence.word(start) == "who"
    return is_of_people and bool(earlier) and earlier[-2:] != ["share", "of"]


def _amounts(sentence: Sentence) -> Iterator[Span]:
    for limit in sentence.limits:
        size = limit.end - limit.start
        is_listed = any(other.start == limit.end + 1 and other.unit for other in sentence.limits)
        is_a_word = size == 1 and sentence.words[limit.start] in ("i", "v", "once", "one", "two") and not is_listed
        if (limit.is_bare or is_duration(limit.unit)) and not is_a_word:
            yield Span(limit.start, limit.end, (1.05 if limit.unit or is_listed else 0.5) * size, "amount", limit=limit)


def _genotypes(sentence: Sentence, cues: list[Span]) -> Iterator[Span]:
    entries: dict[Node, Entry] = {}
    columns = [column.name for entry in sentence.lexicon.entries for column in entry.columns.values()]
    for found in genotypes_in(sentence.text, columns):
        inside = [at for at, token in enumerate(sentence.tokens) if found.start <= token.start < found.end]
        entry = Entry(slug(found.label), found.label, found.call, texts=[found.label])
        entry.levels = ("no", "yes") if found.call.function == "carrier" else ()
        entry.values = [0, 1, 2] if found.call.function == "copies" else []
        entry.is_panel = found.call.function == "variants"
        entry = entries.setdefault(found.call, entry)
        yield Span(inside[0], inside[-1] + 1, 2 * len(inside), entry=entry, levels=found.levels, is_exact=True)
    panel = Entry("genes", "gene expression", call("genes"), is_panel=True)
    for span in cues:
        if span.cue == "genes":
            yield replace(span, score=span.score + 0.1, cue="", entry=panel, is_exact=True)


def _covers(spans: list[Span], size: int) -> list[Cover]:
    def gain(span: Span) -> float:
        return span.score - _SPAN_COST + (0.01 * span.fit if span.entry else 0)

    up_to, onward = {0: Cover(0, [])}, {size: Cover(0, [])}
    for span in sorted(spans, key=lambda span: span.end):
        score, before = up_to[span.start]
        if span.end not in up_to or score + gain(span) > up_to[span.end].score:
            up_to[span.end] = Cover(score + gain(span), [*before, span])
    for span in sorted(spans, key=lambda span: -span.start):
        score, after = onward[span.end]
        if span.start not in onward or score + gain(span) > onward[span.start].score:
            onward[span.start] = Cover(score + gain(span), [span, *after])
    others = []
    for span in spans:
        head, tail = up_to[span.start], onward[span.end]
        if span.cue != "unknown":
            others.append(Cover(head.score + gain(span) + tail.score, [*head.spans, span, *tail.spans]))
    return [up_to[size], *sorted(others, key=lambda cover: -cover.score)]


def _with_rivals(span: Span, mentions: list[Span], chosen: list[Span], sentence: Sentence) -> Span:
    """Of the variables that fit the same words, the rest of the question may favour one."""
    others = [it for it in chosen if it is not span]
    loose = [it for it in others if it.cue in ("unknown", "amount") or it.is_doubtful]
    elsewhere = {stem for it in loose for stem in sentence.stems_in(it)}
    taken = {it.entry for it in others if it.fit > 1 and not span.condition}

    def merit(it: Span) -> float:
        total = it.fit - 0.3 * it.is_doubtful - it.variable.is_absent + 0.01 * (it.is_timed + len(it.levels))
        total += 0.02 * (it.variable.is_number and it.entry not in sentence.lexicon.clocks)
        if not it.is_exact:
            total += 0.3 * len(elsewhere & it.variable.stems) - 0.2 * (it.entry in taken)
        return total

    same_words = [it for it in mentions if (it.start, it.end) == (span.start, span.end)]
    best, *rest = sorted(same_words, key=merit, reverse=True)
    close = [it for it in rest if merit(best) - merit(it) < _CLEAR_LEAD and not _is_the_same(it, best)]
    if best.entry in sentence.lexicon.twins and not says_when(stems(sentence.words[span.start : span.end])):
        close = [it for it in rest if it.entry in sentence.lexicon.twins and it.entry is not best.entry] or close
    rivals = list({(it.entry, it.levels): it for it in close}.values())
    if rivals and best.fit < 1 and all(it.entry is best.entry and it.levels for it in (best, *rivals)):
        # "Caesarean" is both the elective and the emergency kind.
        both = replace(best, levels=tuple(dict.fromkeys(level for it in (best, *rivals) for level in it.levels)))
        return replace(both, rivals=[best, *rivals])
    return replace(best, rivals=rivals)


def _is_the_same(rival: Span, best: Span) -> bool:
    one, other = rival.variable, best.variable
    if one is other:
        if best.levels and best.is_exact and not rival.is_exact:
            return True
        is_part_of_it = not (rival.levels and best.levels) or set(rival.levels) <= set(best.levels)
        return is_part_of_it or rival.is_timed != best.is_timed
    if one.reads_as(other) and len(one.levels) == len(other.levels) == 2:
        return True
    if other.is_number and one.stems & listed_stems("banding") and other.stems >= telling(stems_of(one.label)):
        return True
    is_derived_from_it = bool(rival.levels and best.levels) and other.name in one.definition.split()
    if one.is_absent or is_derived_from_it or (best.is_timed and not rival.is_timed):
        return True
    return bool(one.dead and other.name == "vital_status" and not rival.is_timed)
