"""From a question to spans: stretches of words, each with one meaning.

Every way to read each stretch is scored, and the best set that does not overlap is kept. A span is a cue,
an amount, or a *mention* of a variable. A mention may carry a condition, as "over 50" and "women" do.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from biobank_agent.cohorts.spelling import mended
from biobank_agent.cohorts.units import conversion, is_duration
from biobank_agent.cohorts.words import Words, name_words, tokens_of
from biobank_agent.study.language.nodes import Node, call
from biobank_agent.study.planning.columns.naming import root, shortens, slug
from biobank_agent.study.planning.english import wording
from biobank_agent.study.planning.english.lexicon import Entry, Lexicon, Sense
from biobank_agent.study.planning.english.limits import Limit, bounds_on, condition_on, levels_within, limits_in
from biobank_agent.study.planning.english.wording import comparatives, listed_stems, stems, word_list
from biobank_agent.study.planning.genetics.mentions import genotypes_in

# What each word of a span scores. Each span has a cost, so that of two equal readings the longer wins.
_WHOLE_NAME, _VALUE, _CUE, _PART_OF_NAME, _ABSENT, _EVERYDAY = 1.3, 1.2, 1.0, 0.7, 0.62, 0.6
_SPAN_COST = 0.2
_LONGEST = 14
_CLEAR_LEAD = 0.25
"""By how much of its name one variable must fit better than another, for it to be chosen unasked."""


@dataclass(eq=False)
class Span:
    start: int
    end: int
    score: float = 0
    cue: str = ""
    entry: Entry | None = None
    levels: tuple[str, ...] = ()
    test: Node | None = None
    """A condition on a number."""
    limit: Limit | None = None
    is_timed: bool = False
    fit: float = 1
    """The share of the variable's name that was said."""
    is_doubtful: bool = False
    rivals: list["Span"] = field(default_factory=list)
    """Other variables that the same words fit as well."""

    @property
    def condition(self) -> Node | None:
        return self.entry.having(self.levels) if self.entry and self.levels else self.test


class Sentence:
    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self.text, self.lexicon = text, lexicon
        self.tokens = tokens_of(text)
        self.words = tuple(token.word for token in self.tokens)
        self.mended: dict[str, str] = {}
        self.stems = [self._stems_at(at) for at in range(len(self.words))]
        self._limits = list(dict.fromkeys(limits_in(text, self.tokens)))

    def written(self, span: Span) -> str:
        return self.text[self.tokens[span.start].start : self.tokens[span.end - 1].end]

    def spans(self) -> list[Span]:
        """In order, with every word in one. Those that are not known have the cue unknown."""
        named, values = [], defaultdict(list)
        for sense, span in self._named():
            if sense.levels and not sense.is_timed:
                values[sense.entry].append(span)
            if not sense.needs_variable:
                named.append(span)
        named += self._genotypes()
        mentions = named + list(self._bare_limits(named))
        for entry in dict.fromkeys(span.entry for span in mentions):
            assert entry
            own = [span for span in mentions if span.entry is entry]
            mentions += self._conditions(own, [*values[entry], *self._limits_on(entry)])
        chosen = self._best_cover([*self._cues(), *self._amounts(), *mentions])
        return [self._with_rivals(span, mentions, chosen) if span.entry else span for span in chosen]

    def _stems_at(self, at: int) -> Words:
        """A word that the tables do not have is matched with one that they run together, shorten or spell rightly."""
        word, known = self.words[at], self.lexicon.with_stem
        for pair in (self.words[at : at + 2], self.words[max(0, at - 1) : at + 1]):
            if len(pair) == 2 and pair[0] in word_list("prefix") and stems(["".join(pair)])[0] in known:
                return stems(["".join(pair)])
        own = stems([word])
        if self._is_common(at) or root(word) in wording.cues_by_root() or word.isdigit():
            return own
        held = {stem for entry in self.lexicon.entries for stem in entry.stems}
        if any(not sense.entry.is_absent for stem in own for sense in known.get(stem, ())):
            return own
        for cut in range(3, len(word) - 2):
            if held.issuperset(parts := stems([word[:cut], word[cut:]])) and word[:cut] not in word_list("prefix"):
                return parts
        columns = (it.name for entry in self.lexicon.entries for it in entry.columns.values() if not it.description)
        short = {part for name in columns for part in name_words(name) if shortens(part, word)}
        if len(short) == 1:
            return stems(short)
        spellings = {it for entry in self.lexicon.entries for text in entry.texts for it in name_words(text)}
        if own[0] not in known and (meant := mended(word, spellings)):
            self.mended[word] = meant
            return stems([meant])
        return own

    def _is_common(self, at: int) -> bool:
        return self.words[at : at + 1] in wording.cue_phrases() or self.words[at] in word_list("link")

    def _cues(self) -> Iterator[Span]:
        for start, word in enumerate(self.words):
            yield Span(start, start + 1, 0, "unknown")
            if cue := wording.cues_by_root().get(root(word)):
                yield Span(start, start + 1, _EVERYDAY - 0.1, cue)
            if word in comparatives():
                yield Span(start, start + 1, _CUE, "differ")
            for end in range(start + 1, min(start + 7, len(self.words)) + 1):
                for phrases, rate in ((wording.cue_phrases(), _CUE), (wording.everyday_phrases(), _EVERYDAY)):
                    if cue := phrases.get(self.words[start:end]):
                        if cue == "unsupported" and end > start + 1:
                            yield Span(start, end, _VALUE * (end - start), cue)
                        elif cue != "landmark":
                            yield Span(start, end, rate * (end - start), cue)
                        elif any(is_duration(it.unit) and 0 <= it.start - end < 3 for it in self._limits):
                            yield Span(start, end, (_WHOLE_NAME + 0.2) * (end - start), cue)

    def _amounts(self) -> Iterator[Span]:
        for limit in self._limits:
            is_a_word = self.words[limit.start] in ("i", "v", "once", "one", "two") and limit.end == limit.start + 1
            if (limit.is_bare or is_duration(limit.unit)) and not is_a_word:
                yield Span(limit.start, limit.end, (1.05 if limit.unit else 0.9) * (limit.end - limit.start), "amount", limit=limit)

    def _genotypes(self) -> Iterator[Span]:
        entries: dict[Node, Entry] = {}
        columns = [column.name for entry in self.lexicon.entries for column in entry.columns.values()]
        for found in genotypes_in(self.text, columns):
            inside = [at for at, token in enumerate(self.tokens) if found.start <= token.start < found.end]
            entry = Entry(slug(found.label), found.label, found.call, texts=[found.label])
            entry.levels = ("no", "yes") if found.call.function == "carrier" else ()
            entry.values = [0, 1, 2] if found.call.function == "copies" else []
            entry.is_panel = found.call.function == "variants"
            entry = entries.setdefault(found.call, entry)
            yield Span(inside[0], inside[-1] + 1, 2 * len(inside), entry=entry, levels=found.levels)
        panel = Entry("genes", "gene expression", call("genes"), is_panel=True)
        for span in self._cues():
            if span.cue == "genes":
                yield replace(span, score=span.score + 0.1, cue="", entry=panel)

    def _named(self) -> Iterator[tuple[Sense, Span]]:
        """Each stretch whose words all belong to one sense, but for small words between them."""
        for start, first in enumerate(self.stems):
            for sense in self.lexicon.with_stem.get(first[0], ()):
                said: list[int] = []
                for at in range(start, min(start + _LONGEST, len(self.words))):
                    if sense.stems.issuperset(self.stems[at]):
                        said.append(at)
                        if span := self._scored(sense, said):
                            yield sense, span
                    elif not said or self.words[at] not in word_list("inside_a_name"):
                        break

    def _scored(self, sense: Sense, said: list[int]) -> Span | None:
        entry, start, end = sense.entry, said[0], said[-1] + 1
        heard = {stem for at in said for stem in self.stems[at]}
        weight = self.lexicon.weight

        def fit_of(name: Words) -> float:
            return sum(weight(stem) for stem in {*name} & heard) / sum(map(weight, {*name}))

        name = max(sense.names, key=fit_of, default=None)
        if name is None:
            return None
        fit, unsaid = fit_of(name), {*name} - heard
        is_whole = fit > 0.95
        if self.words[start] in word_list("link") or self.words[end - 1] in word_list("link"):
            if not (sense.levels and not unsaid and stems(self.words[start:end]) == name):
                return None
        for edge in {start, end - 1}:
            if self._is_common(edge) and not {*self.stems[edge]} <= {*name} and self.words[edge] not in word_list("silent"):
                return None
        if sense.levels and entry.dead and sense.is_timed != self._is_of_survival(sense, start, end):
            return None
        is_by_definition = entry.is_absent or (entry.concept and entry.concept.definition and not entry.columns)
        if not is_whole and (is_by_definition or sense.needs_variable or not entry.columns or fit < 0.1):
            return None
        if sense.levels and (unsaid & listed_stems("changing") or (sense.is_timed and fit < 0.6)):
            return None
        if not sense.needs_variable and not sense.is_timed and self._says_nothing(said, is_whole):
            return None
        rate = _WHOLE_NAME if is_whole else _PART_OF_NAME + 0.5 * fit
        if is_by_definition:
            rate = 1.1 if not entry.is_absent else _CUE if sense.is_timed and len(said) > 1 else _ABSENT
        score = sum(
            rate if at in said and self.words[at] not in word_list("link") else _CUE for at in range(start, end)
        )
        has_head = _head(name) in heard or (name[0] in heard and len(self.lexicon.entries_with(name[0])) == 1)
        is_doubtful = not is_whole and bool(unsaid & listed_stems("changing") or (fit < 0.4 and not has_head))
        fit = 1.5 if is_whole else fit + 0.2 * has_head
        if is_by_definition or not entry.columns or self.lexicon.variables.holdings.is_only_near(entry.name):
            fit -= 0.3
        return Span(start, end, score, "", entry, sense.levels, is_timed=sense.is_timed, fit=fit, is_doubtful=is_doubtful)

    def _is_of_survival(self, sense: Sense, start: int, end: int) -> bool:
        """Survival has a time, if the sites record one. Survivors, whose stem is the same, are people."""
        words = {*self.words[start:end]}
        if "survival" in words:
            return bool(self.lexicon.times_of(sense.entry))
        return sense.is_timed and ("longer" in words or not words & {"survived", "survivor", "alive"})

    def _says_nothing(self, said: list[int], is_whole: bool) -> bool:
        """Words such as "risk" and "time" name a variable only where they stand alone, as in a list."""
        everyday = [self.words[at : at + 1] in wording.everyday_phrases() for at in said]
        numeric = [self.tokens[at].number is not None or self.words[at] in word_list("period") for at in said]
        common = [self._is_common(at) or self.words[at] in word_list("silent") for at in said]
        if is_whole and (len(said) > 1 or not (common[0] or numeric[0])):
            return False
        vague = [self.words[at] in word_list("vague") for at in said]
        is_a_cue = self.words[said[0] : said[-1] + 1] in wording.cue_phrases()
        if not (is_a_cue or all(map(any, zip(everyday, numeric, common, vague, strict=True)))):
            return False
        before = [word for word in self.words[: said[0]] if word not in ("the", "each")][-1:]
        after = self.words[said[-1] + 1 : said[-1] + 2]
        stands_alone = {*before} <= {*word_list("before_an_item")} and {*after} <= {*word_list("after_an_item")}
        return not (before and stands_alone) or (any(numeric) and not is_whole)

    def _limits_on(self, entry: Entry) -> Iterator[Span]:
        for limit in self._limits:
            if (limit.measure == "age" and not entry.is_one_of("age")) or entry.is_absent or entry.is_panel:
                continue
            span = Span(limit.start, limit.end, _VALUE * (limit.end - limit.start), entry=entry, limit=limit)
            if entry.levels and (levels := levels_within(entry, limit)):
                yield replace(span, levels=levels, score=span.score - 0.05)
            elif (
                entry.is_number and (bounds := bounds_on(entry, limit)) and self.words[limit.start] not in ("i", "once")
            ):
                is_one_value = limit.value in entry.values or "=" in self.words[limit.start : limit.end]
                if not limit.is_bare or is_one_value or (entry.is_one_of("calendar") and limit.value > 1800):
                    yield replace(span, test=condition_on(entry, bounds))

    def _bare_limits(self, named: list[Span]) -> Iterator[Span]:
        """A limit whose unit or wording says what it is of. With neither, it is of age."""
        mentioned = {span.entry for span in named if span.fit > 0.6}
        for entry in self.lexicon.entries:
            for span in self._limits_on(entry) if entry.is_number or entry.is_one_of("age") else ():
                limit = span.limit
                assert limit
                is_age = entry.name == "age" or ("age" not in self.lexicon.named and entry.is_one_of("age"))
                first = self.words[limit.start]
                if limit.value > 1800 and not limit.unit:
                    fits = entry.is_one_of("calendar")
                elif limit.is_bare or (first in ("within", "after", "before", "since") and not limit.measure):
                    fits = False
                elif limit.measure == "age" or (limit.unit in (None, "year") and not limit.measure):
                    fits = is_age and (limit.measure == "age" or 10 <= limit.bounds[-1][1] <= 110)
                elif limit.unit and entry.unit:
                    fits = entry not in self.lexicon.clocks and not is_age and bool(conversion(limit.unit, entry.unit))
                else:
                    fits = bool(limit.measure) and entry.stems.issuperset(stems([limit.measure]))
                if fits:
                    fit = 0.5 + 0.3 * (entry.unit == limit.unit) + 0.3 * (entry in mentioned)
                    yield replace(span, score=1.05 * (span.end - span.start), fit=fit)

    def _conditions(self, mentions: list[Span], values: list[Span]) -> list[Span]:
        """A variable's name with a value beside it; then values that borrow that name, as in "grade 1 or 2"."""
        found = []
        for name in (span for span in mentions if not span.condition):
            for value in values:
                first, second = sorted((name, value), key=lambda span: span.start)
                between = self.words[first.end : second.start]
                glue = word_list("before_a_value" if first is name else "after_a_value") if value.limit or first is name else ()
                if first.end <= second.start and len(between) < 4 and {*between} <= {*glue}:
                    score = name.score + value.score + len(between) - 0.5 * ("(" in between and name.fit < 1)
                    end = second.end + ("(" in between and self.words[second.end : second.end + 1] == (")",))
                    both = replace(value, start=first.start, end=end, score=score + end - second.end)
                    found.append(replace(both, fit=name.fit + (value.fit > 1), is_doubtful=False))
        reached = [span for span in mentions if span.condition] + found
        waiting = list(values)
        for span in reached:
            for value in list(waiting):
                first, second = sorted((span, value), key=lambda span: span.start)
                between = {*self.words[first.end : second.start]}
                if between & {*word_list("joint")} and between <= {*word_list("joint"), *word_list("around_a_joint")}:
                    waiting.remove(value)
                    reached.append(replace(value, fit=span.fit + 0.5, is_doubtful=False))
                    found.append(reached[-1])
        return found

    def _best_cover(self, spans: list[Span]) -> list[Span]:
        best: dict[int, tuple[float, list[Span]]] = {0: (0, [])}
        for span in sorted(spans, key=lambda span: span.end):
            score, before = best[span.start]
            score += span.score - _SPAN_COST + (0.01 * span.fit if span.entry else 0)
            if span.end not in best or score > best[span.end][0]:
                best[span.end] = score, [*before, span]
        return best[len(self.words)][1]

    def _with_rivals(self, span: Span, mentions: list[Span], chosen: list[Span]) -> Span:
        """Of the variables that fit the same words, the rest of the question may favour one."""
        others = [it for it in chosen if it is not span]
        loose = [it for it in others if it.cue in ("unknown", "amount") or it.is_doubtful]
        elsewhere = {stem for it in loose for at in range(it.start, it.end) for stem in self.stems[at]}
        taken = {it.entry for it in others if it.fit > 1 and not span.condition}

        def merit(it: Span) -> float:
            assert it.entry
            favour = 0.3 * len(elsewhere & it.entry.stems) - 0.2 * (it.entry in taken) if it.fit < 1.2 else 0
            return it.fit + favour - 0.3 * it.is_doubtful - it.entry.is_absent + 0.01 * (it.is_timed + len(it.levels))

        same = [it for it in mentions if (it.start, it.end) == (span.start, span.end)]
        best, *rest = sorted(same, key=merit, reverse=True)
        close = [it for it in rest if merit(best) - merit(it) < _CLEAR_LEAD]
        rivals = {(it.entry, it.levels): it for it in close if not _is_the_same(it, best)}
        return replace(best, rivals=list(rivals.values()))


def _is_the_same(one: Span, other: Span) -> bool:
    assert one.entry
    assert other.entry
    if one.entry is other.entry:
        return not (one.levels and other.levels) or {*one.levels} <= {*other.levels} or one.is_timed != other.is_timed
    return one.entry.is_absent or bool(one.entry.dead and other.entry.name == "vital_status")


def _head(name: Words) -> str:
    """The noun that a name is about: weight, in "mother's weight at the last visit"."""
    head = ""
    for stem in name:
        if stem in listed_stems("link") and head:
            break
        if not (stem in listed_stems("link") or stem in listed_stems("silent") or stem in listed_stems("incidental")):
            head = stem
    return head
