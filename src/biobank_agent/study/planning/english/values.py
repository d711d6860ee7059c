"""Mentions that carry a value: a name with a level or a limit beside it, and limits that say what they are of."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from biobank_agent.cohorts.units import conversion
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.limits import Limit, bounds_on, condition_on, is_plausible, levels_within
from biobank_agent.study.planning.english.sentence import VALUE, Sentence, Span
from biobank_agent.study.planning.english.wording import stems, word_list

_FIRST_CALENDAR_YEAR = 1800
_BEFORE_AN_AGE = ("person", "people", "have", "and", "or", "versus", "comma", "among", "in", "between", "by", "open")


def limits_on(entry: Entry, sentence: Sentence) -> Iterator[Span]:
    """Each of the sentence's numbers that could be a value of this variable."""
    if entry.is_absent or entry.is_panel:
        return
    for limit in sentence.limits:
        if sentence.words[limit.start] == "once" or (limit.measure == "age" and not entry.is_one_of("age")):
            continue
        span = Span(limit.start, limit.end, VALUE * (limit.end - limit.start), entry=entry, limit=limit)
        if entry.levels:
            if levels := levels_within(entry, limit):
                yield replace(span, levels=levels, score=span.score - 0.05)
        elif sentence.words[limit.start] != "i" and (bounds := bounds_on(entry, limit)):
            is_one_value = limit.value in entry.values or "=" in sentence.words[limit.start : limit.end]
            is_a_year = entry.is_one_of("calendar") and limit.value > _FIRST_CALENDAR_YEAR
            if not limit.is_bare or is_one_value or is_a_year:
                yield replace(span, test=condition_on(entry, bounds), is_doubtful=not is_plausible(entry, limit))


def limits_alone(sentence: Sentence, named: Sequence[Span]) -> Iterator[Span]:
    """Those with no variable beside them, whose unit or wording says what they are of."""
    mentioned = {span.entry for span in named if span.fit > 0.6}
    ends_of_conditions = {span.end for span in named if span.levels and not span.variable.dead}
    for entry in sentence.lexicon.entries:
        if not (entry.is_number or entry.is_one_of("age")):
            continue
        for span in limits_on(entry, sentence):
            assert span.limit
            is_in_range = not span.is_doubtful or entry.is_one_of("calendar")
            if is_in_range and _is_of(entry, span.limit, sentence, span.start in ends_of_conditions):
                fit = 0.5 + 0.3 * (entry.unit == span.limit.unit) + 0.3 * (entry in mentioned)
                yield replace(span, score=1.1 * (span.end - span.start), fit=fit)


def _is_of(entry: Entry, limit: Limit, sentence: Sentence, follows_a_condition: bool) -> bool:
    lexicon = sentence.lexicon
    is_age = entry.name == "age" or ("age" not in lexicon.named and entry.is_one_of("age"))
    if limit.value > _FIRST_CALENDAR_YEAR and not limit.unit:
        return entry.is_one_of("calendar")
    if limit.is_bare:
        return False
    if limit.measure == "age":
        return is_age
    if sentence.words[limit.start] in ("within", "after", "before", "since"):
        return entry.is_one_of("gestation") and limit.unit == "week"
    if limit.unit in (None, "year") and not limit.measure:
        before = limit.start - 1
        is_of_people = follows_a_condition or sentence.cue_at(before) in _BEFORE_AN_AGE
        is_of_people = is_of_people or sentence.word(before) in ("", "the", "child", *word_list("sexes"))
        return is_age and is_of_people and is_plausible(entry, limit)
    if limit.unit and entry.unit:
        return entry not in lexicon.clocks and not is_age and bool(conversion(limit.unit, entry.unit))
    return bool(limit.measure) and entry.stems.issuperset(stems([limit.measure]))


def with_names(names: Sequence[Span], values: Sequence[Span], sentence: Sentence) -> Iterator[Span]:
    """Each name of a variable that has one of its values beside it, as one mention."""
    for name in names:
        for value in values:
            first, second = sorted((name, value), key=lambda span: span.start)
            between = sentence.words[first.end : second.start]
            glue = word_list("before_a_value" if first is name else "after_a_value")
            if first.end > second.start or len(between) > 3 or not set(between) <= set(glue):
                continue
            if between and first is value and not value.limit and between != ("using",):
                continue
            if first is value and value.limit and value.limit.is_bare and value.levels and _is_plural(name, sentence):
                continue  # As in "the three grades".
            score, end = name.score + value.score + len(between), second.end
            if "(" in between and name.fit < 1:
                score -= 0.5
            if "(" in between and sentence.word(end) == ")":
                score, end = score + 1, end + 1
            is_doubtful = bool(value.test) and value.is_doubtful
            fit = name.fit + (value.fit > 1)
            yield replace(value, start=first.start, end=end, score=score, fit=fit, is_doubtful=is_doubtful)


def _is_plural(name: Span, sentence: Sentence) -> bool:
    written = sentence.written(name).casefold()
    return written.endswith("s") and not sentence.words[name.end - 1].endswith("s")


def borrowing_a_name(conditions: Sequence[Span], values: Sequence[Span], sentence: Sentence) -> list[Span]:
    """Values that are joined to a condition on their variable, as in "grade 1 or 2"."""
    joints = set(word_list("joint"))
    reached, waiting = list(conditions), list(values)
    for span in reached:
        for value in list(waiting):
            first, second = sorted((span, value), key=lambda span: span.start)
            between = set(sentence.words[first.end : second.start])
            is_a_range = first.end == second.start and sentence.written(Span(first.end - 1, first.end + 1)).count("-")
            if is_a_range or (between & joints and between - joints <= set(word_list("around_a_joint"))):
                waiting.remove(value)
                reached.append(replace(value, score=value.score - 0.15, fit=span.fit + 0.5, is_doubtful=False))
    return reached[len(conditions) :]
