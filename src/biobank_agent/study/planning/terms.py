"""The words that a question may use: the vocabulary's, and the sites' own."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from biobank_agent.cohorts.bounds import SPELLED, Text, operators
from biobank_agent.cohorts.concepts import Concept, concepts
from biobank_agent.cohorts.lexicon import Lexicon, Sense, stands_alone
from biobank_agent.cohorts.spelling import mended
from biobank_agent.cohorts.units import unit_named
from biobank_agent.cohorts.words import Token, Words, name_words, tokens_of, words_of
from biobank_agent.study.planning.ellipses import spelled_in_full
from biobank_agent.study.planning.findings import Findings, read_table
from biobank_agent.study.planning.holdings import Holdings
from biobank_agent.study.planning.matching import named_concepts, qualifiers
from biobank_agent.study.planning.site_sources import ENDPOINTS

MOST_CHOICES = 8
_NONE = "none"
_ALSO_LEVELS = (("control",), ("test",), ("case",))


class Terms:
    def __init__(self, holdings: Holdings, findings: Findings) -> None:
        self.holdings, self.findings = holdings, findings
        self.lexicon = lexicon = Lexicon(self._choose)
        lexicon.add_keywords(read_table("wording"))
        lexicon.add_keywords({"role": f"endpoint:{name}", "phrases": row["phrases"]} for name, row in ENDPOINTS.items())
        lexicon.keywords |= {("overall",): "overall", (";",): "stop", ("+",): "and"}
        self._add_sites()
        standard = [concept for name, concept in holdings.concepts.items() if name in concepts()]
        held = [concept for concept in standard if holdings.sites_with(concept.name)]
        own = [holdings.concepts[name] for name in holdings.own]
        # A plain name outranks a site's own column, which outranks a synonym: ERBB2 may be a gene's expression.
        lexicon.senses |= {name_words(name): [Sense(c)] for c in reversed(held) for name in c.names[:2]}
        lexicon.add_concepts(own, with_levels=False)
        lexicon.add_concepts(held)
        self._add_levels(own + [concept for concept in held if "open" in concept.traits])
        parts = self._parts_of_names(own)
        lexicon.add_concepts(concept for concept in standard if not holdings.sites_with(concept.name))
        for words, senses in parts.items():
            if len(words) > 1 and any(
                s.concept in held for s in lexicon.senses.get(words[:1], ()) if not senses[0].exact
            ):
                continue  # "HER2 positivity" is about HER2, and not the start of "HER2 positivity method"
            absent = lexicon.senses.get(words)
            if absent is None:
                # All but one word of a single name is enough: "ST depression" for "ST depression on exercise".
                kept, whole = len(self._telling(words)), len(self._telling(name_words(senses[0].concept.label)))
                lone = len(senses) == 1 and kept > 1 and whole - kept == 1
                lexicon.senses[words] = [senses[0]._replace(exact=True)] if lone else senses
            elif not holdings.sites_with(absent[0].concept.name) and "cancer" not in absent[0].concept.name:
                lexicon.senses[words] = senses + absent
        phrases = (*lexicon.senses, *lexicon.keywords, *operators("before"), *operators("after"))
        levels = (words for concept in (*held, *own) for words in lexicon.levels(concept))
        self._known_words = {word for words in (*phrases, *levels) for word in words} | set(SPELLED)

    def text(self, written: str) -> Text:
        written = spelled_in_full(written)
        tokens = tokens_of(written)
        for at, token in enumerate(tokens):
            if not unit_named(token.word) and (word := mended(token.word, self._known_words)):
                self.findings.assume(f'"{written[token.start : token.end]}" is read as "{word}".')
                tokens[at] = token._replace(word=word)
        return Text(written, list(self._with_sites_in_full(self._closed_up(tokens))))

    def _closed_up(self, tokens: list[Token]) -> list[Token]:
        """So that "small cell" finds the level "smallcell"."""
        closed: list[Token] = []
        for token in tokens:
            pair = (closed[-1].word, token.word) if closed else ("", "")
            apart = pair in self.lexicon.senses or pair in self.lexicon.keywords or min(map(len, pair)) < 3
            if not apart and any(sense.levels for sense in self.lexicon.senses.get(("".join(pair),), ())):
                closed[-1] = Token("".join(pair), closed[-1].start, token.end)
            else:
                closed.append(token)
        return closed

    def _with_sites_in_full(self, tokens: list[Token]) -> Iterator[Token]:
        """So that "sites A and B" reads as "site A and site B"."""
        listing = False
        for before, token in pairwise([Token("", 0, 0), *tokens]):
            named = self.lexicon.keywords.get(("site", token.word), "").startswith("site:")
            if named and listing and before.word in ("and", ",", "or"):
                yield Token("site", token.start, token.start)
            listing = (named and (listing or before.word == "site")) or (listing and token.word in ("and", ",", "or"))
            yield token

    def _add_sites(self) -> None:
        for site, profile in self.holdings.profiles.items():
            for name in (site, f"site {site}", profile.display_name, f"{profile.display_name} site"):
                for words in (words_of(name), name_words(name)):
                    if words not in self.lexicon.keywords and len("".join(words)) > 1:
                        self.lexicon.keywords[words] = f"site:{site}"
        # A word in every site's name, such as the consortium's, means all of them.
        names = [set(name_words(profile.display_name)) for profile in self.holdings.profiles.values()]
        for word in set.intersection(*names) if len(names) > 1 else ():
            self.lexicon.keywords.setdefault((word,), "filler")

    def _add_levels(self, variables: list[Concept]) -> None:
        """A level may stand alone, as may a telling word of it: "ductal" for "Ductal/NST"."""
        found: dict[Words, dict[str, Sense]] = {}
        for concept in (concept for concept in variables if "standalone" in concept.traits):
            whole = self.lexicon.lone_levels(concept)
            for words, level in whole.items():
                found.setdefault(words, {})[concept.name] = Sense(concept, (level,))
            having: dict[str, list[str]] = {}
            for level in dict.fromkeys(whole.values()):
                for word in set(name_words(level)):
                    having.setdefault(word, []).append(level)
            for word, levels in having.items():
                telling = len(word) > 4 and stands_alone((word,)) and len(levels) < len(concept.levels)
                if telling and word not in ("cancer", "carcinoma", "breast", "tumor"):
                    found.setdefault((word,), {}).setdefault(concept.name, Sense(concept, tuple(levels)))
        vocabulary = {words for concept in self.holdings.concepts.values() for words in map(name_words, concept.names)}
        for words, senses in found.items():
            if words in _ALSO_LEVELS:
                del self.lexicon.keywords[words]
            # "HER2+" speaks of HER2, even if a subtype is so called.
            starts = (sense for end in range(1, len(words)) for sense in self.lexicon.senses.get(words[:end], ()))
            if any(
                not start.levels and start.concept.name not in senses and self._continues(start.concept, words)
                for start in starts
            ):
                continue
            if words not in vocabulary or ("cancer" not in words and words not in self.lexicon.senses):
                standard = [sense for name, sense in senses.items() if name not in self.holdings.own]
                self.lexicon.senses[words] = standard or list(senses.values())

    def _continues(self, concept: Concept, words: Words) -> bool:
        return any((word,) in self.lexicon.levels(concept) for word in words[1:])

    def _telling(self, words: Words) -> list[str]:
        return [word for word in words if word not in qualifiers() and (word,) not in self.lexicon.keywords]

    def _parts_of_names(self, own: list[Concept]) -> dict[Words, list[Sense]]:
        """As "chest pain" is of "Chest pain type". A part is exact if it leaves out only words that tell nothing."""
        parts: dict[Words, dict[str, Sense]] = {}
        for concept in own:
            for words in dict.fromkeys(name_words(name)[:12] for name in concept.names):
                telling = self._telling(words)
                for part in {
                    words[start:end] for start in range(len(words)) for end in range(start + 1, len(words) + 1)
                }:
                    kept = [word for word in part if word in telling and len(word) > 1 and not word.isdigit()]
                    edges_tell = all(
                        word in kept or (word,) not in self.lexicon.keywords for word in (part[0], part[-1])
                    )
                    near = len(telling) - len(kept) < 3 or (len(part) > 1 and part == words[: len(part)])
                    if kept and near and edges_tell and part not in self.lexicon.keywords:
                        senses = parts.setdefault(part, {})
                        if concept.name not in senses or len(kept) == len(telling):
                            senses[concept.name] = Sense(concept, exact=len(kept) == len(telling))
            # A size kept in bands is still what "tumour size" asks for.
            for standard, _, _ in named_concepts(concept.label):
                for name in standard.names if standard.type != "date" else ():
                    parts.setdefault(name_words(name), {})[concept.name] = Sense(concept, exact=False)
        return {words: list(senses.values()) for words, senses in parts.items()}

    def _choose(self, phrase: str, senses: Sequence[Sense]) -> Sense | None:
        if len(senses) == 1 and senses[0].exact:
            return senses[0]
        held = [sense for sense in senses if self.holdings.sites_with(sense.concept.name)]
        absent = next((sense for sense in senses if sense not in held), None)
        if not held or len(held) > MOST_CHOICES:
            return absent
        options = {sense.concept.name: sense for sense in held}
        choices = {
            name: " is ".join(filter(None, [s.concept.label, " or ".join(s.levels)])) for name, s in options.items()
        }
        key = "term." + "_".join(name_words(phrase))
        answer = self.findings.ask(key, f'What does "{phrase}" refer to?', choices | {_NONE: "None of these"})
        return absent if answer == _NONE else options[answer] if answer else held[0]
