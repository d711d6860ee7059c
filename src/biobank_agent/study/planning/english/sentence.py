"""A question as words and stems.

A *span* is a stretch of its words with one meaning: a cue, an amount, or a *mention* of a variable. A mention may
carry a condition, as "over 50" and "women" do.
"""

import re
from dataclasses import dataclass, field

from biobank_agent.cohorts.spelling import mended
from biobank_agent.cohorts.words import Words, tokens_of
from biobank_agent.study.language.nodes import Node
from biobank_agent.study.planning.columns.naming import SHORTEST_ABBREVIATION, root, shortens
from biobank_agent.study.planning.english import wording
from biobank_agent.study.planning.english.lexicon import Entry, Lexicon
from biobank_agent.study.planning.english.limits import Limit, limits_in
from biobank_agent.study.planning.english.wording import stems, word_list

_DASH = re.compile(r"—|(?<=[^\d\s]) [–-] (?=\D)")
_FULL_STOP = re.compile(r";|(?<=[\w?])!+(?!=)")
_ABBREVIATED_GENUS = re.compile(r"(?<= )[A-Z]\. (?=[a-z]{4})")

# What each word of a span scores.
WHOLE_NAME, VALUE, CUE, PART_OF_NAME, ABSENT, EVERYDAY = 1.3, 1.2, 1.0, 0.7, 0.62, 0.6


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
    """The share of the variable's name that was said. A whole name has more than 1."""
    is_exact: bool = False
    """The words are the sites' or the vocabulary's own, and no other form of them."""
    is_doubtful: bool = False
    rivals: list["Span"] = field(default_factory=list)
    """Other variables that the same words fit as well."""

    @property
    def condition(self) -> Node | None:
        return self.entry.having(self.levels) if self.entry and self.levels else self.test

    @property
    def variable(self) -> Entry:
        """Of a mention."""
        assert self.entry
        return self.entry

    @property
    def is_number(self) -> bool:
        return bool(self.entry and self.entry.is_number and not self.condition)


class Sentence:
    def __init__(self, text: str, lexicon: Lexicon) -> None:
        text = _ABBREVIATED_GENUS.sub("", _DASH.sub(", ", text))
        text = _FULL_STOP.sub(".", text)
        self.text, self.lexicon = text, lexicon
        self.tokens = tokens_of(text)
        self.words = tuple(token.word for token in self.tokens)
        self.mended: dict[str, str] = {}
        self.guessed: set[int] = set()
        """Words that are matched by their first letters alone, as hypertension and hypoxia both are by hyp."""
        self.stems = [self._stems_at(at) for at in range(len(self.words))]
        self.settled: list[Span] = []
        """Spans that every reading keeps."""
        self.limits = list(dict.fromkeys(limits_in(text, self.tokens)))

    def word(self, at: int) -> str:
        """Empty beyond either end."""
        return self.words[at] if 0 <= at < len(self.words) else ""

    def written(self, span: Span) -> str:
        return self.text[self.tokens[span.start].start : self.tokens[span.end - 1].end]

    def stems_in(self, span: Span) -> set[str]:
        return {stem for each in self.stems[span.start : span.end] for stem in each}

    def cue_at(self, at: int) -> str:
        """Of that word by itself."""
        word = (self.word(at),)
        return wording.cue_phrases().get(word) or wording.everyday_phrases().get(word, "")

    def is_common(self, at: int) -> bool:
        return (self.word(at),) in wording.cue_phrases() or self.word(at) in word_list("link")

    def is_numeral(self, at: int) -> bool:
        return 0 <= at < len(self.words) and self.stems[at][0].replace(".", "").isdigit() and not self.stems[at][1:]

    def _stems_at(self, at: int) -> Words:
        """A word that the tables do not have is matched with one that they run together, shorten or spell rightly."""
        word, lexicon = self.words[at], self.lexicon
        for first, second in ((word, self.word(at + 1)), (self.word(at - 1), word)):
            if second and first in word_list("prefix") and stems([first + second])[0] in lexicon.with_stem:
                return stems([first + second])
        own = stems([word])
        if self.is_common(at) or root(word) in wording.cues_by_root() or word.isdigit():
            return own
        if any(not sense.entry.is_absent for stem in own for sense in lexicon.with_stem.get(stem, ())):
            return own
        for cut in range(3, len(word) - 2):
            parts = stems([word[:cut], word[cut:]])
            if all(map(lexicon.entries_with, parts)) and word[:cut] not in word_list("prefix"):
                return parts
        short = {part for part in lexicon.words_of_undescribed_columns if shortens(part, word)}
        if len(short) == 1:
            (part,) = short
            if len(part) == SHORTEST_ABBREVIATION and word.startswith(part):
                self.guessed.add(at)
            return stems(short)
        if own[0] not in lexicon.with_stem and (meant := mended(word, lexicon.spellings)):
            self.mended[word] = meant
            return stems([meant])
        if own[0] not in lexicon.with_stem and not self.cue_at(at):
            token = self.tokens[at]
            is_an_acronym = len(word) > 2 and self.text[token.start : token.end].isupper()
            return (stems(lexicon.spelt_out(word)) if is_an_acronym else lexicon.other_form_of(own[0])) or own
        return own
