"""Where a question names a diagnosis, drug, procedure or test that the sites keep as dated records."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from biobank_agent.cohorts.concepts import Concept, concepts
from biobank_agent.cohorts.words import Words, name_words
from biobank_agent.study.language.nodes import Call, Text, call
from biobank_agent.study.model.profile import LongTableProfile, Profile
from biobank_agent.study.planning.english.wording import stems, word_list

_LONGEST = 8
_KINDS_OF_TRAITS = {"condition": "diagnoses", "drug": "drugs"}


class Record(NamedTuple):
    kind: str
    name: str

    @property
    def node(self) -> Call:
        return call(self.kind, Text(self.name))


class RecordNames:
    def __init__(self, profiles: Iterable[Profile]) -> None:
        tables = [table for profile in profiles for table in profile.tables if table.kind and table.date_column]
        self.kinds: set[str | None] = {table.kind for table in tables}
        known = (it for concept in concepts().values() for it in self._of_the_vocabulary(concept)) if tables else ()
        self._named = {stems(words): record for words, record in (*_listed(tables), *known) if words}

    def at(self, words: Words, start: int) -> tuple[Record, int] | None:
        """The longest name that starts there, and where it ends."""
        for end in range(min(start + _LONGEST, len(words)), start, -1):
            if record := self._named.get(stems(words[start:end])):
                return record, end
        return None

    def _of_the_vocabulary(self, concept: Concept) -> Iterator[tuple[Words, Record]]:
        kinds = [kind for trait, kind in _KINDS_OF_TRAITS.items() if trait in concept.traits]
        is_a_result = concept.type == "number" and concept.typical and concept.name != "age"
        for kind in filter(self.kinds.__contains__, ["labs"] if is_a_result else kinds):
            for name in concept.names:
                yield name_words(name), Record(kind, concept.label)
            for member in concept.members:
                yield name_words(member), Record(kind, member)


def _listed(tables: Iterable[LongTableProfile]) -> Iterator[tuple[Words, Record]]:
    """A drug also goes by its ingredient, with which its name begins."""
    for table in tables:
        assert table.kind
        for code, name in table.codes.items():
            words = name_words(name or code)
            if words and words[0].isalpha():
                yield words, Record(table.kind, name or code)
                if table.kind == "drugs" and words[1:] and len(words[0]) > 4 and words[0] not in word_list("vague"):
                    yield words[:1], Record(table.kind, words[0])
