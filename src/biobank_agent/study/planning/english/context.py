"""Words that add nothing where they stand, and everyday words that stand where a variable should."""

from collections.abc import Sequence
from dataclasses import replace

from biobank_agent.study.planning.english.conditions import as_condition
from biobank_agent.study.planning.english.lexicon import Lexicon
from biobank_agent.study.planning.english.sentence import Sentence, Span
from biobank_agent.study.planning.english.wording import everyday_phrases, listed_stems, word_list

_OPENS_AN_ITEM = ("and", "comma", "adjusted", "by", "not", "exclude")
_NO_SPAN = Span(0, 0, cue="stop")


def in_context(spans: list[Span], sentence: Sentence) -> list[Span]:
    spans = [_as_everyday_word(spans, at, sentence) for at in range(len(spans))]
    known = _known_stems(spans, sentence.lexicon)
    kept: list[Span] = []
    for at, span in enumerate(spans):
        said = sentence.stems_in(span) - listed_stems("link")
        before = _beside(kept, len(kept), -1, ())
        if span.cue == "trailing":
            is_idle = bool(before.entry) or before.cue in ("filler", "person", "people") or said <= known
            is_idle = is_idle or bool(_beside(spans, at, 1, ("of",)).entry)
            span = spans[at] = replace(span, cue="filler" if is_idle else "unknown")
            if is_idle and not before.entry and _fills_a_slot(spans, at, sentence, known):
                span = replace(span, cue="unknown")
        elif said <= known and _only_repeats(spans, at, sentence):
            span = Span(span.start, span.end, cue="person" if said <= listed_stems("sexes") else "filler")
        elif _may_name_another_variable(spans, at, sentence, known) or _fills_a_slot(spans, at, sentence, known):
            span = replace(span, cue="unknown")
        elif _says_who_is_censored(spans, at):
            span = Span(span.start, span.end, cue="filler")
        elif _is_a_stray_noun(spans, at):
            span = replace(span, is_doubtful=True)
        elif level := _level_passed_over(spans, at, sentence):
            span = level
        if span.cue == before.cue == "unknown":
            span = replace(span, start=kept.pop().start)
        kept.append(span)
    return kept


def _beside(spans: Sequence[Span], at: int, step: int, passing: Sequence[str] = ("filler",)) -> Span:
    at += step
    while 0 <= at < len(spans) and spans[at].cue in passing:
        at += step
    return spans[at] if 0 <= at < len(spans) else _NO_SPAN


def _as_everyday_word(spans: list[Span], at: int, sentence: Sentence) -> Span:
    """In "treated with radiotherapy" and "emergency operations", only one of the words is a variable."""
    span = spans[at]
    cue = everyday_phrases().get(sentence.words[span.start : span.end])
    if not (span.entry and cue) or (span.is_exact and not span.entry.is_absent):
        return span
    if cue == "have":
        neighbours = [_beside(spans, at, 1, ("filler", "with", "in", "to", "for", "also"))]
    else:
        neighbours = [_beside(spans, at, -1, ()), _beside(spans, at, 1, ())]
    return Span(span.start, span.end, cue=cue) if any(it.entry for it in neighbours) else span


def _known_stems(spans: list[Span], lexicon: Lexicon) -> set[str]:
    """Of what is said of the question's variables, and of what every row has."""
    sure = [span.entry for span in spans if span.entry and not (span.is_doubtful or span.entry.is_absent)]
    known = lexicon.subject.union(*map(lexicon.stems_about, sure))
    if "sex" not in lexicon.named:
        for sex in ("female", "male"):
            if any(map(lexicon.entries_with, listed_stems(f"only_{sex}"))):
                known |= listed_stems(sex)
    return known


def _only_repeats(spans: list[Span], at: int, sentence: Sentence) -> bool:
    """Whether words that are in a description of the question's variables can mean nothing more."""
    span, before = spans[at], _beside(spans, at, -1, ())
    said = sentence.stems_in(span) - listed_stems("link")
    if span.end == span.start + 1 and sentence.is_numeral(span.start):
        return False
    is_an_item = _beside(spans, at, -1).cue in _OPENS_AN_ITEM and not _beside(spans, at, 1).entry
    if is_an_item and not said <= listed_stems("sexes"):
        return False
    if span.cue == "amount":
        return bool(span.limit and span.limit.unit) and not any(it.is_timed for it in spans)
    if before.is_number and sentence.word(span.start) in word_list("vague"):
        return False  # "Positive" asks for a limit.
    if span.entry is None:
        senses = sentence.lexicon.with_stem.get(min(said, default=""), ())
        is_what_is_had = before.cue == "have" and not (before.entry or _beside(spans, at, 1).entry)
        if is_what_is_had and any(it.levels and said <= it.stems for it in senses):
            return False
        return span.cue == "unknown" or (span.cue == "unsupported" and span.end == span.start + 1)
    if span.entry.is_absent:
        return not span.is_timed
    if before.cue == "of" and any(sentence.lexicon.endpoints.get(it.entry) is span.entry for it in spans if it.entry):
        return not span.condition  # As in "deaths per year of follow-up".
    if span.condition:
        return span.is_doubtful and not span.is_exact and not span.test
    others = [it.entry for it in spans if it.entry and it.entry is not span.entry and not it.is_doubtful]
    is_of_another = any(said <= sentence.lexicon.stems_about(it) for it in others)
    return span.is_doubtful or (span.fit < 0.7 and is_of_another and before.cue in ("in", "after"))


def _fills_a_slot(spans: list[Span], at: int, sentence: Sentence, known: set[str]) -> bool:
    """In "adjusted for age and time" and "patients with a wound", the last word is meant as a variable."""
    span = spans[at]
    words = " ".join(sentence.words[span.start : span.end])
    if span.cue not in ("people", "filler") or not _content_of(span, sentence):
        return False
    is_new = not _content_of(span, sentence) <= known
    if span.cue == _beside(spans, at, 1, ()).cue == "people":  # As in "teenage mothers".
        return is_new
    if span.cue == "people" and sentence.word(span.end) == "survival":  # An implant's is not its patient's.
        return is_new and words in word_list("outlived")
    before, after = _beside(spans, at, -1), _beside(spans, at, 1)
    if words == "first" and after.cue == "people":
        return True
    if before.cue == "compare" and after.cue in ("on", "colon"):
        return True
    if after.cue not in ("stop", "and", "comma", "by", "versus", "have"):
        return False
    if before.cue in ("and", "comma"):
        is_in_a_list = before.cue == "and" or after.cue in ("and", "comma")
        return is_in_a_list and any(it.entry for it in spans[max(0, at - 2) : at])
    if before.cue in ("with", "not"):
        return is_new and span.cue == "people"
    return before.cue in ("by", "adjusted") or "each" in sentence.words[before.end : span.start]


def _content_of(span: Span, sentence: Sentence) -> set[str]:
    """Nothing, for a set phrase or a word such as "the"."""
    if span.end > span.start + 1 or sentence.word(span.start) in word_list("function_words"):
        return set()
    return sentence.stems_in(span) - listed_stems("link")


def _may_name_another_variable(spans: list[Span], at: int, sentence: Sentence, known: set[str]) -> bool:
    """A word that would be passed over is in the name or a level of a variable that the question has not named."""
    span = spans[at]
    if span.cue != "filler" or _beside(spans, at, 1, ("of", "filler")).entry or _beside(spans, at, -1, ()).entry:
        return False
    said = _content_of(span, sentence) - known
    senses = (sense for stem in said for sense in sentence.lexicon.with_stem.get(stem, ()))
    return any(sense.entry.columns and not sense.is_timed and said <= sense.stems for sense in senses)


def _level_passed_over(spans: list[Span], at: int, sentence: Sentence) -> Span | None:
    """In "term deliveries", a word that often says nothing is a level, and stands before people."""
    span = spans[at]
    if span.cue != "filler" or _beside(spans, at, 1, ()).cue not in ("person", "people"):
        return None
    words = sentence.words[span.start : span.end]
    senses = [it for it in sentence.lexicon.with_stem.get(sentence.stems[span.start][0], ()) if it.levels]
    levels = [Span(span.start, span.end, entry=it.entry, levels=it.levels) for it in senses if words in it.phrases]
    return replace(levels[0], rivals=levels[1:], is_doubtful=True) if levels else None


def _says_who_is_censored(spans: list[Span], at: int) -> bool:
    """As "censoring at transplant" does. Any end but the event is censored in any case."""
    passing = ("filler", "have", "in", "with", "who", "person")
    for other in (_beside(spans, at, -1, passing), _beside(spans, at, 1, passing)):
        cue, level = sorted((spans[at], other), key=lambda it: bool(it.entry))
        if cue.cue in ("horizon", "censored") and level.levels and not level.is_timed:
            events = [it for it in spans if it.entry is level.entry and it is not level]
            if events and all(set(it.levels).isdisjoint(level.levels) or not it.is_timed for it in events):
                return True
    return False


def _is_a_stray_noun(spans: list[Span], at: int) -> bool:
    """In "mechanism of injury", one noun is part of the other's name, and no second variable."""
    span = spans[at]
    if not span.entry or span.is_exact or span.is_timed or as_condition(span):
        return False
    neighbours = (_beside(spans, at, -1, ("of",)), _beside(spans, at, 1, ()))
    return any(it.entry and it.entry is not span.entry and not it.condition and it.fit > span.fit for it in neighbours)
