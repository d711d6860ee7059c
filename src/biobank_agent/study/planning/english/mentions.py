"""From spans to settled mentions: doubts are asked about, and negations, glosses and ranges are dealt with."""

import re
from copy import copy
from dataclasses import replace

from rapidfuzz import fuzz

from biobank_agent.study.language.printing import printed
from biobank_agent.study.planning.english.conditions import as_condition, described, merged, narrower, negated
from biobank_agent.study.planning.english.context import in_context
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.sentence import Sentence, Span
from biobank_agent.study.planning.english.spans import covers_of
from biobank_agent.study.planning.english.wording import opposites, telling
from biobank_agent.study.planning.findings import LEAVE_OUT, Findings, leave_out_id

_MOST_VARIABLES_OFFERED, _MOST_LEVELS_OFFERED = 12, 4
_SILENT = ("filler", "person", "people", "have", "does", "who", "with", "of", "on")


class Mentions:
    """One question or piece of guidance. `unread` gathers the words that come to nothing."""

    def __init__(self, sentence: Sentence, spans: list[Span], findings: Findings) -> None:
        self.sentence, self.lexicon, self.findings = sentence, sentence.lexicon, findings
        self.unread: list[str] = []
        self.spans = in_context(spans, sentence)
        for step in (self._without_glossed, self._settled, self._negated, self._with_ranges):
            self.spans = step(self.spans)
        for typed, meant in self.sentence.mended.items():
            findings.assume(f'"{typed}" is read as "{meant}".')

    def on_trial(self) -> "Mentions":
        """For a reading that may not be kept."""
        trial = copy(self)
        trial.findings, trial.unread = Findings(self.findings.answers), []
        return trial

    def flag(self, span: Span) -> None:
        self.unread.append(self.sentence.written(span))

    def choose(self, id: str, text: str, options: dict[str, str]) -> str:
        """The first stands in while the question is open."""
        if len(options) == 1:
            return next(iter(options))
        return self.findings.ask(id, text, options) or next(iter(options))

    def ask_what_is_meant(self, span: Span) -> Span | None:
        """The variable that the researcher says these words mean. Until then, they are not understood."""
        words, guesses = self.sentence.written(span), self._guesses(span)
        id = leave_out_id(words)
        if guesses and any(map(str.isalpha, words)) and self.findings.answers.get(id) != LEAVE_OUT:
            labels = {LEAVE_OUT: "Leave it out"} | {key: f"It means {described(it)}" for key, it in guesses.items()}
            if answer := self.findings.ask(id, f'"{words}" was not understood. What does it mean?', labels):
                return guesses[answer]
        self.flag(span)
        return None

    def _guesses(self, span: Span) -> dict[str, Span]:
        """Variables that the question does not name already, and levels, with the most alike first."""
        words, said = self.sentence.written(span).casefold(), self.sentence.stems_in(span)
        named = {it.entry for it in self.spans if it is not span and it.fit > 1}
        entries = [entry for entry in self.lexicon.entries if entry.columns and len(entry.levels) != 1]

        def likeness(guess: Span) -> float:
            if guess.levels:
                return fuzz.WRatio(words, guess.levels[0].casefold()) + 30 * (guess.entry in named)
            return fuzz.WRatio(words, guess.variable.label.casefold()) + 50 * len(said & guess.variable.stems)

        variables = [Span(span.start, span.end, entry=it, is_exact=True) for it in entries if it not in named]
        levels = []
        for entry in entries:
            if not (len(entry.levels) == 2 and entry.present):
                levels += [Span(span.start, span.end, entry=entry, levels=(it,), is_exact=True) for it in entry.levels]
        variables.sort(key=likeness, reverse=True)
        levels.sort(key=likeness, reverse=True)
        return _by_id(variables[:_MOST_VARIABLES_OFFERED] + levels[:_MOST_LEVELS_OFFERED])

    def _without_glossed(self, spans: list[Span]) -> list[Span]:
        """In "tachycardia (pulse over 100)", the limit says what the word before it means."""
        kept: list[Span] = []
        for at, span in enumerate(spans):
            later = spans[at + 1 :]
            gloss = next((it for it in later if it.cue not in (*_SILENT, "defined")), None)
            is_an_aside = span.cue == "comma" and [it.cue for it in later[:1]] == ["with"]
            if (span.cue in ("open", "defined") or is_an_aside) and gloss and gloss.condition:
                start = len(kept)
                while start and _can_be_glossed(kept[start - 1], gloss, in_brackets=not is_an_aside):
                    start -= 1
                glossed = [it for it in kept[start:] if it.entry or it.cue in ("unknown", "extent", "differ")]
                if glossed:
                    # "Non" is part of the term, while "without" denies what the brackets define.
                    glossed[:0] = [it for it in kept[start - 1 : start] if self.sentence.word(it.start) == "non"]
                    words = self.sentence.written(Span(glossed[0].start, glossed[-1].end))
                    self.findings.assume(f'"{words}" is taken to mean {printed(gloss.condition)}.')
                    kept = [it for it in kept if it not in glossed]
                    continue
            if span.cue not in ("close", "defined"):
                kept.append(span)
        return kept

    def _settled(self, spans: list[Span]) -> list[Span]:
        kept: list[Span] = []
        for span in map(self._settle, spans):
            # In "mean age of those over 50", age is both asked about and a limit.
            passing = ("filler", "of", "have") if span.test else ("filler", "person", "of", "have")
            earlier = next((it for it in reversed(kept) if it.cue not in passing), None)
            if span.entry and earlier and earlier.entry is span.entry and (fuller := narrower(earlier, span)):
                kept[kept.index(earlier)] = fuller
            else:
                kept.append(span)
        return kept

    def _settle(self, span: Span) -> Span:
        words = self.sentence.written(span)
        if span.cue == "unsupported":
            self.flag(span)
            return replace(span, cue="unread")
        if span.cue == "unknown":
            return self._opposite_of_a_name(span) or self.ask_what_is_meant(span) or replace(span, cue="unread")
        if span.entry and span.entry.is_absent:
            return self._guesses(span).get(self.findings.answers.get(leave_out_id(words), ""), span)
        if span.rivals or span.is_doubtful:
            options = _by_id([span, *span.rivals])
            labels = {id: described(it) for id, it in options.items()} | {LEAVE_OUT: "None: leave it out"}
            answer = self.choose("which" + leave_out_id(words).removeprefix("words"), f'What is "{words}"?', labels)
            return options.get(answer) or Span(span.start, span.end, cue="filler")
        if span.entry and span.entry.columns and not (span.is_exact or span.limit):
            self.findings.assume(f'"{words}" is taken to be {described(span)}.')
        elif span.cue == "people":
            self.findings.assume(f'"{words}" is taken to mean everyone in the data.')
        return span

    def _opposite_of_a_name(self, span: Span) -> Span | None:
        """As "unvaccinated" and "elective" are."""
        word = self.sentence.written(span).casefold()
        bare = opposites().get(word) or re.sub("^(un|non|in)", "", word)
        if bare == word or len(bare) < 4:
            return None
        denied, *more = next(covers_of(Sentence(bare, self.lexicon))).spans
        if more or denied.rivals or denied.is_doubtful or not as_condition(denied):
            return None
        if word in opposites() and len(denied.variable.levels) > 2:  # Not everyone who is no twin is a singleton.
            return None
        return negated(replace(denied, start=span.start, end=span.end))

    def _negated(self, spans: list[Span]) -> list[Span]:
        """Each "not", "any" and "with and without" is applied to the mention after it."""
        kept: list[Span] = []
        waiting = list(spans)
        while waiting:
            span = waiting.pop(0)
            if span.cue not in ("not", "any", "both_ways"):
                kept.append(span)
                continue
            target = next((it for it in waiting if it.cue not in (*_SILENT, "any", "extent")), None)
            if target and (condition := as_condition(target)):
                waiting = self._applied(span, condition, waiting[: waiting.index(target)], waiting, kept)
            elif span.cue == "not" and not (target and target.entry) and _has_a_contrast(kept):
                # It stands for the rest: "those who did not".
                kept.append(replace(span, cue="neither" if self.sentence.word(span.start) == "neither" else "rest"))
            elif span.cue != "any":
                self.flag(span)
        return kept

    def _applied(
        self, word: Span, condition: Span, between: list[Span], waiting: list[Span], kept: list[Span]
    ) -> list[Span]:
        """Adds to `kept`, and gives what is still waiting."""
        later = waiting[len(between) + 1 :]
        kept += [span for span in between if span.cue != "any"]
        if word.cue == "both_ways":
            kept += [word, condition, replace(word, cue="versus"), negated(condition)]
        elif word.cue == "any":
            kept.append(condition)
        else:
            kept.append(negated(condition))
            if later and later[0].cue == "or" and self.sentence.word(word.start) != "non":
                return [replace(later[0], cue="also"), word, *later[1:]]  # It reaches over "or".
        return later

    def _with_ranges(self, spans: list[Span]) -> list[Span]:
        kept: list[Span] = []
        tokens = self.sentence.tokens
        for span in spans:
            earlier = next((it for it in reversed(kept) if it.entry), None)
            if earlier and span.entry is earlier.entry and not span.is_timed:
                at = kept.index(earlier)
                between = {it.cue for it in kept[at + 1 :]} - set(_SILENT)
                if between == {"and"} and {"combined", "together"} & {*self.sentence.words[span.end : span.end + 3]}:
                    between = {"or"}
                joint = self.sentence.text[tokens[earlier.end - 1].end : tokens[span.start].start].strip()
                if both := merged(earlier, span, between, is_range=joint in ("-", "–", "to")):
                    kept[at:] = [both]
                    continue
            kept.append(span)
        return kept


def _has_a_contrast(spans: list[Span]) -> bool:
    return any(span.cue in ("versus", "and", "compare") for span in spans)


def _can_be_glossed(span: Span, gloss: Span, in_brackets: bool) -> bool:
    if span.entry is None:
        is_an_adjective = span.cue == "differ" and in_brackets
        return is_an_adjective or span.cue in ("unknown", "extent", "person", "people", "filler", "comma")
    if span.entry.is_absent or span.is_doubtful:
        return True
    if not (in_brackets and gloss.limit):
        return False
    is_derived = not span.entry.columns and span.entry.concept is not None
    return is_derived or _are_akin(span.entry, gloss.variable) or span.fit < 1.2


def _are_akin(one: Entry, other: Entry) -> bool:
    return one is other or bool(telling(one.stems & other.stems))


def _by_id(spans: list[Span]) -> dict[str, Span]:
    return {":".join([span.variable.name, *span.levels]): span for span in spans}
