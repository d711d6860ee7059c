"""Stretches of a question that name a variable or one of its levels, in whole or in part."""

from collections.abc import Iterator
from typing import NamedTuple

from biobank_agent.cohorts.concepts import concepts
from biobank_agent.cohorts.words import Words
from biobank_agent.study.planning.columns.naming import words_that_are
from biobank_agent.study.planning.english.lexicon import Sense
from biobank_agent.study.planning.english.sentence import ABSENT, CUE, PART_OF_NAME, WHOLE_NAME, Sentence, Span
from biobank_agent.study.planning.english.wording import (
    comparatives,
    cue_phrases,
    listed_stems,
    stems,
    telling,
    word_list,
)

_LONGEST = 14
_LEAST_FIT, _SURE_FIT, _WHOLE_FIT = 0.1, 0.4, 0.95


class Named(NamedTuple):
    span: Span
    needs_company: bool
    """Its words say nothing alone: "high" needs a variable beside it, and "risk" a level."""


def names_in(sentence: Sentence) -> Iterator[Named]:
    """Each stretch whose words all belong to one sense, but for small words between them."""
    for start, first in enumerate(sentence.stems):
        for sense in sentence.lexicon.with_stem.get(first[0], ()):
            said: list[int] = []
            for at in range(start, min(start + _LONGEST, len(sentence.words))):
                if sense.stems.issuperset(sentence.stems[at]):
                    said.append(at)
                    match = _Match(sentence, sense, said)
                    if match.is_possible():
                        yield Named(match.span(), sense.needs_variable or match.says_nothing())
                elif not said or sentence.words[at] not in word_list("inside_a_name"):
                    break


class _Match:
    """The words at the places `said`, set against the sense's nearest name."""

    def __init__(self, sentence: Sentence, sense: Sense, said: list[int]) -> None:
        self.sentence, self.sense, self.entry, self.lexicon = sentence, sense, sense.entry, sentence.lexicon
        self.said, self.start, self.end = said, said[0], said[-1] + 1
        self.words = sentence.words[self.start : self.end]
        self.before, self.after = sentence.word(self.start - 1), sentence.word(self.end)
        self.heard = {stem for at in said for stem in sentence.stems[at]}
        self.name = max(sense.names, key=lambda name: (self._fit_of(name), len(name)), default=())
        self.fit = self._fit_of(self.name) if self.name else 0
        self.unsaid = set(self.name) - self.heard
        self.is_whole = self.fit > _WHOLE_FIT
        self.is_exact = self.words in sense.phrases

    def _fit_of(self, name: Words) -> float:
        weight = self.lexicon.weight
        return sum(map(weight, self.heard.intersection(name))) / sum(map(weight, set(name)))

    def is_possible(self) -> bool:
        if self.fit < _LEAST_FIT or not self._has_clean_edges():
            return False
        if self.sense.needs_variable:
            return self.is_exact
        if self._takes_in_a_value():
            return False
        if self.sense.levels and not self._can_be_the_level():
            return False
        return self.is_whole or bool(self.entry.columns)

    def _takes_in_a_value(self) -> bool:
        """A description such as "Grade, 1 to 3" does not make "grade 3" a name."""
        numerals = {self.sentence.stems[at][0] for at in self.said if self.sentence.is_numeral(at)}
        return bool(numerals.intersection(self.entry.levels) - set(self.name))

    def _has_clean_edges(self) -> bool:
        """It must not take in a word that belongs to its neighbour."""
        sentence = self.sentence
        if self.words[0] in word_list("link") or self.words[-1] in word_list("link"):
            return bool(self.sense.levels) and stems(self.words) == self.name
        if self.words[-1] in (".", "any"):
            return False
        if self.words[0] in word_list("period") and sentence.is_numeral(self.start - 1):
            return bool(self.sense.levels and self.is_exact)
        if self.words[-1] in comparatives() and self.after == "than" and sentence.is_numeral(self.end + 1):
            return False
        if self.entry in self.lexicon.twins and telling(self.heard) - set(self.name):
            return False
        for edge in (self.start, self.end - 1):
            is_in_the_name = set(sentence.stems[edge]) <= set(self.name)
            if sentence.is_common(edge) and not is_in_the_name and sentence.words[edge] not in word_list("silent"):
                return False
        return True

    def _can_be_the_level(self) -> bool:
        if self.unsaid & (listed_stems("changing") | listed_stems("fate")) and not self.sense.is_timed:
            return False
        if not (self.is_whole or self.sense.is_timed or self.entry.present) and self.heard <= self.entry.stems:
            return False  # "Cigarette" names the variable, though one of its levels has the word too.
        if self.entry.dead and self.sense.is_timed != self._is_of_survival():
            return False
        if self.sense.is_timed and self.words[0] == "survival" and self.before in ("free", "specific", "overall"):
            return False
        return self.fit >= 0.6 or not self.sense.is_timed

    def _is_of_survival(self) -> bool:
        """Survival has a time, if the sites record one. Survivors, whose stem is the same, are people."""
        if "survival" in self.words:
            return bool(self.lexicon.times_of(self.entry))
        is_of_people = {"survived", "survivor", "alive"}.intersection(self.words) and "longer" not in self.words
        return self.sense.is_timed and not is_of_people

    def says_nothing(self) -> bool:
        """Words such as "risk" and "time" name a variable only where they stand alone, as in a list."""
        sentence = self.sentence
        numeric = [at for at in self.said if sentence.is_numeral(at) or sentence.words[at] in word_list("period")]
        common = [at for at in self.said if sentence.is_common(at) or sentence.words[at] in word_list("silent")]
        vague = [at for at in self.said if sentence.cue_at(at) or sentence.words[at] in word_list("vague")]
        if self.is_whole and (len(self.said) > 1 or not (numeric or common)):
            return False
        if self.words not in cue_phrases() and set(self.said) != {*numeric, *common, *vague}:
            return False
        if self.sense.is_timed or (self.sense.levels and not self.is_whole) or (numeric and not self.is_whole):
            return True
        before = sentence.word(self.start - 2) if self.before in ("the", "each") else self.before
        return not (before in word_list("before_an_item") and self.after in ("", *word_list("after_an_item")))

    def span(self) -> Span:
        entry, sense = self.entry, self.sense
        fit = 1.5 if self.is_whole else self.fit + 0.2 * self._has_the_head()
        if self.is_exact:
            fit += 0.3
        if not entry.columns or self.lexicon.variables.holdings.is_only_near(entry.name):
            fit -= 0.3
        if sense.levels and not sense.is_timed and entry.name not in concepts():
            fit -= 0.26
        span = Span(self.start, self.end, self._score(), entry=entry, levels=sense.levels, is_timed=sense.is_timed)
        span.fit, span.is_exact, span.is_doubtful = fit, self.is_exact, self._is_doubtful()
        return span

    def _score(self) -> float:
        entry = self.entry
        if entry.is_absent:
            rate = WHOLE_NAME if self.sense.is_timed and len(self.said) > 1 else ABSENT
        elif entry.definition and not entry.columns:
            rate = 1.1
        else:
            rate = WHOLE_NAME if self.is_whole else PART_OF_NAME + 0.5 * self.fit
        named = [at for at in self.said if self.sentence.words[at] not in word_list("link")]
        return rate * len(named) + CUE * (len(self.words) - len(named))

    def _has_the_head(self) -> bool:
        first = self.name[0]
        return _head(self.name) in self.heard or (first in self.heard and len(self.lexicon.entries_with(first)) == 1)

    def _is_doubtful(self) -> bool:
        if self.sentence.guessed.issuperset(self.said):
            return True
        if self.is_whole:  # "Burn" is not "type of burn" where many variables are about burns.
            is_shared = all(len(self.lexicon.entries_with(stem)) > 3 for stem in self.heard)
            return is_shared and bool(self.unsaid) and len(self.heard) == 1 and not self.sense.levels
        if self.unsaid & listed_stems("changing"):
            return True
        if self.words == ("age",):  # Age at menarche is not age.
            return bool(telling(self.unsaid) - words_that_are("moment") - words_that_are("relative"))
        if self.before in word_list("at_the_start") and any(stem.isdigit() for stem in self.unsaid):
            return True
        if self.words == ("survival",) and not self.entry.dead:  # One endpoint never stands in for another.
            return self.after not in ("curve", "analysis", "model")
        return self.fit < _SURE_FIT and not (self._has_the_head() or self._can_be_no_other())

    def _can_be_no_other(self) -> bool:
        """It has two telling words of the name, or the last, and no other variable has them."""
        said, in_name = telling(self.heard), [stem for stem in self.name if telling([stem])]
        if len(said) < 2 and said != set(in_name[-1:]):
            return False
        own = (self.entry, self.lexicon.endpoints.get(self.entry))
        return bool(said) and all(it in own or not said <= it.stems for it in self.lexicon.entries_with(min(said)))


def _head(name: Words) -> str:
    """The noun that a name is about: weight, in "mother's weight at the last visit"."""
    head = ""
    for stem in name:
        if stem in listed_stems("link") and head:
            break
        if telling([stem]):
            head = stem
    return head
