"""What a question can name at these sites.

An *entry* is a variable as a script would write it. A *sense* is something that words can mean: an entry,
some of its levels, or the time until those. Each sense has *names*, which are rows of stems.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from biobank_agent.cohorts.concepts import Concept, concepts, concepts_called
from biobank_agent.cohorts.tables import items
from biobank_agent.cohorts.units import is_duration
from biobank_agent.cohorts.vocabulary import level_of, spellings_of
from biobank_agent.cohorts.words import Words, name_words, words_of
from biobank_agent.core.errors import UserError
from biobank_agent.study.language.nodes import SITE, Binary, Name, Node, call, constant
from biobank_agent.study.model.profile import ColumnProfile
from biobank_agent.study.planning.columns.matching import is_binary, is_labelled, is_numeral, meaningful
from biobank_agent.study.planning.columns.site_sources import ENDPOINTS
from biobank_agent.study.planning.columns.variables import SiteVariables, Variable
from biobank_agent.study.planning.english.moments import says_when, twins_among
from biobank_agent.study.planning.english.wording import (
    cue_phrases,
    listed_stems,
    stems,
    stems_of,
    synonyms,
    telling,
    word_list,
)
from biobank_agent.study.planning.findings import Lacking

(DEATH,) = stems_of("death")
_DOSE = re.compile(r"^\d+[_:]|(?<=\w) [\d.]+ ?[a-z]{1,3}\b.*")
_HEADED = re.compile(r"([^:(]+): ([^:;,()]+)")
"""As in "Burn site: head", where the name is in what follows."""
_CENSORED = re.compile(r"\bcensor|\b(until|to)\b.*\bor\b.*\b(last|end|ended|lost)\b", re.IGNORECASE)
_ASIDE = re.compile(r"\(.*?\)|[,;:].*")


@dataclass(eq=False)
class Entry:
    name: str
    label: str
    node: Node
    levels: tuple[str, ...] = ()
    unit: str | None = None
    texts: list[str] = field(default_factory=list)
    """What the vocabulary and the sites call it."""
    columns: dict[str, ColumnProfile] = field(default_factory=dict)
    """By site."""
    concept: Concept | None = None
    values: list[float] = field(default_factory=list)
    """A number's, if they are few."""
    is_absent: bool = False
    is_panel: bool = False

    @cached_property
    def stems(self) -> set[str]:
        return {stem for text in self.texts for stem in stems_of(text)}

    @property
    def is_number(self) -> bool:
        return not (self.levels or self.is_panel or self.is_absent)

    @property
    def definition(self) -> str:
        """In the vocabulary's words, if it is worked out from other variables."""
        return (self.concept and self.concept.definition) or ""

    @cached_property
    def is_given(self) -> bool:
        """Whether it tends to come before an outcome, as age, a treatment and smoking do."""
        return any(map(self.is_one_of, ("demographic", "allocation", "exposure")))

    @cached_property
    def is_censored(self) -> bool:
        """Whether it is described as a time that ends in an event, or else when follow-up does."""
        return any(_CENSORED.search(text) for text in self.texts)

    @property
    def description(self) -> str:
        """The sites' own, if its label is only a column's name."""
        described = (column.description for column in self.columns.values() if column.name == self.label)
        return next(filter(None, described), self.label)

    @cached_property
    def present(self) -> tuple[str, ...]:
        """The levels of those who have it: yes, or all but none."""
        lacking = [level for level in self.levels if _says_no(level)]
        if len(lacking) == 1:
            return self.other_levels(lacking)
        named = [level for level in self.levels if {*stems_of(level)} <= {*stems_of(f"{self.name} {self.label}")}]
        return tuple(named) if len(self.levels) == 2 and len(named) == 1 else ()

    @cached_property
    def dead(self) -> tuple[str, ...]:
        """The levels of those who died."""
        named = [it for it in self.levels if DEATH in stems_of(it) and not _says_no(it)]
        if named or len(self.levels) != 2:
            return tuple(named)
        if DEATH in stems_of(self.label):
            return self.present
        is_alive = self.present and listed_stems("alive") & {*stems_of(self.label)[:1]}
        return self.other_levels(self.present) if is_alive else ()

    def reads_as(self, other: "Entry") -> bool:
        return self is other or (bool(self.columns) and self.columns == other.columns)

    def other_levels(self, levels: Iterable[str]) -> tuple[str, ...]:
        return tuple(level for level in self.levels if level not in levels)

    def having(self, levels: Iterable[str]) -> Node:
        chosen = [level for level in self.levels if level in levels]
        if len(chosen) == 1:
            return Binary("==", self.node, constant(chosen[0]))
        return Binary("%in%", self.node, constant(chosen))

    def is_one_of(self, kind: str) -> bool:
        """Whether it is named as one of a word list, such as demographic."""
        return any({*stems_of(phrase)} <= {*stems_of(f"{self.name} {self.label}")} for phrase in word_list(kind))


@dataclass(eq=False)
class Sense:
    entry: Entry
    names: list[Words]
    levels: tuple[str, ...] = ()
    is_timed: bool = False
    needs_variable: bool = False
    """It is a level such as "high", which says nothing alone."""
    further: Iterable[str] = ()
    """Stems that may come with a name."""
    phrases: Collection[Words] = ()
    """Its names as they are written."""

    @cached_property
    def stems(self) -> set[str]:
        return {*self.further, *(stem for name in self.names for stem in name)}


class Lexicon:
    def __init__(self, variables: SiteVariables) -> None:
        self.variables = variables
        self.entries = _entries(variables)
        self.named = {entry.name: entry for entry in self.entries}
        self.subject = {it for entry in self.entries if len(entry.levels) == 1 for it in stems_of(entry.levels[0])}
        """Stems of what every row has, such as its kind of cancer."""
        self.has_an_index = False
        self.indexed_times: dict[Entry, Entry] = {}
        """If the question has an index date, each event's time since then. No other time will do."""
        self.endpoints = {entry: times[0] for entry in self.entries if (times := self.times_of(entry, sure=True))}
        self.twins = twins_among({entry: entry.texts for entry in self.entries if entry.columns})
        self.senses = [sense for entry in self.entries for sense in self._senses(entry)]
        self.senses += [*self._endpoint_senses(), *self._absent_senses(), *_site_senses(variables)]
        self.with_stem: dict[str, list[Sense]] = defaultdict(list)
        for sense in self.senses:
            for stem in sense.stems:
                self.with_stem[stem].append(sense)
        self._entries_with: dict[str, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            for stem in entry.stems:
                self._entries_with[stem].append(entry)

    def entries_with(self, stem: str) -> list[Entry]:
        return self._entries_with.get(stem, [])

    @cached_property
    def spellings(self) -> set[str]:
        return {word for entry in self.entries for text in entry.texts for word in name_words(text)}

    def spelt_out(self, initials: str) -> Words:
        """The one run of words in a description that begins with these letters."""
        found = set()
        for text in {text for entry in self.entries for text in entry.texts}:
            words = [word for word in name_words(text) if word not in word_list("link")]
            start = "".join(word[0] for word in words).find(initials)
            if start >= 0:
                found.add(tuple(words[start : start + len(initials)]))
        return found.pop() if len(found) == 1 else ()

    def other_form_of(self, stem: str) -> Words:
        """The one stem that starts with this one, or that this one starts with: urinary and urine."""
        found = {it for it in self._entries_with if _is_a_start(it, stem) or _is_a_start(stem, it)}
        return tuple(found) if len(found) == 1 else ()

    @cached_property
    def words_of_undescribed_columns(self) -> set[str]:
        columns = [column for entry in self.entries for column in entry.columns.values()]
        return {word for column in columns if not column.description for word in name_words(column.name)}

    def weight(self, stem: str) -> float:
        """How telling a word is in these tables."""
        if stem in listed_stems("link") or stem in listed_stems("silent"):
            return 0.01
        rarity = 1 / math.sqrt(len(self.entries_with(stem)) or 1)
        return rarity * (0.3 if stem in listed_stems("incidental") else 1)

    def stems_about(self, entry: Entry) -> set[str]:
        """Of all that is said of it, its levels and its time."""
        related = (entry, self.endpoints.get(entry))
        found = {stem for sense in self.senses if sense.entry in related for stem in sense.stems}
        units = [entry.unit, *(column.unit for column in entry.columns.values())]
        return found.union(*(it.stems for it in related if it), *(stems_of(unit) for unit in units if unit))

    @cached_property
    def clocks(self) -> list[Entry]:
        """Numbers that may be a time of follow-up."""
        numbers = (entry for entry in self.entries if entry.is_number and not entry.values)
        timed = (entry for entry in numbers if is_duration(entry.unit or "day") and not entry.is_one_of("demographic"))
        return [entry for entry in timed if entry.stems & listed_stems("clock") or entry.is_censored]

    def times_of(self, event: Entry, sure: bool = False) -> list[Entry]:
        """What may be the time until this event. Names or descriptions tie a `sure` one to it."""
        if event in self.indexed_times:
            return [self.indexed_times[event]]
        if not (event.present or event.dead) or {*stems_of("censored")} & {*stems_of(event.label)[-1:]}:
            return []
        names = [row["time"] for row in ENDPOINTS.values() if row["status"] == event.name]
        if event.name not in self.variables.holdings.doubtful_times:
            names.append(f"time_to_{event.name}")
        if known := [self.named[name] for name in names if name in self.named]:
            return known[:1]
        own = {DEATH, *stems_of("survival")} if event.dead else set()
        own |= {*stems_of(_ASIDE.sub("", event.label)), *stems_of(event.name)} - listed_stems("clock")
        own -= listed_stems("link") | listed_stems("silent") | listed_stems("incidental")
        shared = {clock: len(own & clock.stems) for clock in self.clocks}
        best = [clock for clock, count in shared.items() if count and count == max(shared.values())]
        if len(best) == 1 and not event.is_one_of("earlier"):
            is_named = (event.dead or shared[best[0]] >= len(own) - 1) and best[0].stems & listed_stems("until")
            if is_named or (best[0].is_censored and self._nearest_events(best[0]) == [event]):
                return best
        if sure:
            return []
        taken = [time for other, time in self.endpoints.items() if event.dead and not other.dead]
        return best or [clock for clock in self.clocks if not any(map(clock.reads_as, taken))]

    def _nearest_events(self, clock: Entry) -> list[Entry]:
        """Those whose names and levels have most in common with it."""
        events = [entry for entry in self.entries if entry.columns and (entry.present or entry.dead)]
        shared = {it: len(telling(it.stems.union(*map(stems_of, it.levels)) & clock.stems)) for it in events}
        return [event for event, count in shared.items() if count == max(shared.values())]

    def _senses(self, entry: Entry) -> Iterator[Sense]:
        if len(entry.levels) == 1:
            return
        names = _names(entry)
        events = [event for event, time in self.endpoints.items() if entry.reads_as(time)]
        if events:  # A censored time is never averaged: to name it is to ask for its event's survival.
            event = min(events, key=lambda event: (event.name != "vital_status", not event.dead))
            until = [name for name in names if stems_of("follow")[0] not in name]
            until = [tuple(stem for stem in name if stem not in listed_stems("period")) for name in until]
            yield Sense(event, [name for name in until if name[1:]], event.dead or event.present, is_timed=True)
            names = [*_stemmed(word_list("follow_up")), *(stems_of(it.name) for it in entry.columns.values())]
        if entry.dead and entry.present != entry.dead:
            names = [name for name in names if not {*name} & {DEATH, *listed_stems("alive")} or len(name) > 2]
        if twin := self.twins.get(entry):
            measures = [twin.measure, *(name for name in names if not says_when(name))]
            names = [(*when, *measure) for when in twin.ways_to_say_when for measure in measures]
        further = () if events or twin else entry.stems
        yield Sense(entry, names, further=further, phrases=_phrases(entry.texts))
        if entry.name != "vital_status" and not self.variables.holdings.is_only_near(entry.name):
            for level in entry.levels:
                yield from _level_senses(entry, level)

    def _endpoint_senses(self) -> Iterator[Sense]:
        fates = [entry for entry in self.entries if entry.dead]
        for entry in [self.named["vital_status"]] if "vital_status" in self.named else fates:
            living = entry.other_levels(entry.dead)
            yield _sense(entry, word_list("death"), entry.dead, further=entry.stems - listed_stems("alive"))
            yield _sense(entry, word_list("alive"), living, further=entry.stems - {DEATH})
            is_timed = bool(self.times_of(entry))
            survival = items(ENDPOINTS["os"]["phrases"])
            if is_timed:
                yield _sense(entry, survival, entry.dead, is_timed=True)
            else:
                yield _sense(entry, [it for it in survival if DEATH not in stems_of(it)], living)
        for entry in fates:
            for level in entry.dead if len(entry.dead) > 1 else ():
                cause = {*stems_of(level)} - {DEATH} - listed_stems("link")
                if cause & listed_stems("other_cause"):
                    others = [stem for it in entry.dead for stem in stems_of(it)]
                    yield Sense(entry, [stems_of("died of other causes")], (level,), further=[*others, "than", "non"])
                    continue
                causes = [tuple(cause), *_stemmed(word_list("disease"))]
                yield Sense(entry, [(DEATH, *it) for it in causes], (level,), further=self.subject)
                specific = [(*it, *stems_of(end)) for it in causes for end in word_list("specific")]
                yield Sense(entry, specific, (level,), is_timed=True, further=self.subject)
        for row in ENDPOINTS.values():
            status = self.named.get(row["status"])
            if status and status in self.endpoints and row["event"] in status.levels and not status.dead:
                yield _sense(status, items(row["phrases"]), (row["event"],), is_timed=True)
        for phrase, name in self.variables.holdings.endpoint_names.items():
            if name in self.named:
                yield _sense(self.named[name], [" ".join(phrase)], self.named[name].present, is_timed=True)

    def _absent_senses(self) -> Iterator[Sense]:
        """What the vocabulary knows and no site records."""
        for row in ENDPOINTS.values():
            if self.named.get(row["status"]) not in self.endpoints:
                entry = Entry(row["time"], row["label"], Name(row["time"]), is_absent=True)
                yield Sense(entry, _stemmed(items(row["phrases"])), is_timed=True)
        for name, concept in self.variables.holdings.concepts.items():
            if name in concepts() and name not in self.named and concept.unit != "month":
                yield Sense(Entry(name, concept.label, Name(name), is_absent=True), _stemmed(concept.names))


def _entries(variables: SiteVariables) -> list[Entry]:
    entries = [_entry(name, variables.find(name), Name(name), variables) for name in variables.saved]
    holdings = variables.holdings
    for name, concept in holdings.concepts.items():
        is_a_guess = name.startswith("time_to_") and name.removeprefix("time_to_") in holdings.doubtful_times
        if name in variables.saved or is_a_guess or not holdings.sites_with(name):
            continue
        entry = _from_concept(concept, variables)
        is_plain = name in holdings.sources and not holdings.is_only_near(name)
        twins = (it for it in entries if (it.columns, len(it.levels)) == (entry.columns, len(entry.levels)))
        twins = (it for it in twins if not holdings.is_only_near(it.name))
        if entry.columns and is_plain and not name.startswith("time_to_") and (twin := next(twins, None)):
            twin.texts += entry.texts
        else:
            entries.append(entry)
    # A column that the vocabulary passes over, or whose levels it merges, is still a variable.
    read = defaultdict(list)
    for entry in entries:
        for column in entry.columns.values():
            read[column.name].append(not entry.levels or len(entry.levels) >= len({*meaningful(column)}))
    if "cause_of_death" not in {entry.name for entry in entries}:
        for column in (column for profile in variables.profiles.values() for column in profile.columns):
            if column.kind in ("number", "category") and not any(read[column.name]):
                read[column.name].append(True)
                entries += filter(None, [_from_column(column.name, variables)])
    return entries


def _from_concept(concept: Concept, variables: SiteVariables) -> Entry:
    """As the vocabulary reads it, unless that only adds doubt to a column that explains itself."""
    name, harmonised = concept.name, variables.concept(concept.name)
    columns = variables.columns_of(harmonised)
    entry = _entry(name, harmonised, Name(name), variables)
    if any(variables.column(site, name) for site in variables.profiles):
        plain = _found(name, variables)
        is_asked = harmonised.findings and harmonised.findings.questions
        if not plain or is_asked or _reading(plain) != _reading(harmonised):
            entry.node = call("harmonised", Name(name))
    names = {column.name for column in columns.values()}
    if len(names) == 1 and len(columns) == len(harmonised.adapters) and not variables.holdings.is_only_near(name):
        is_own, is_asked = name not in concepts(), harmonised.findings and harmonised.findings.questions
        is_scale = all(it.kind == "number" and not is_labelled(it) and not is_binary(it) for it in columns.values())
        is_worded = all(it.codes and not any(map(is_numeral, meaningful(it))) for it in columns.values())
        is_measured = bool(entry.levels) and all(it.unit for it in columns.values())
        if (is_scale and (is_measured or (is_own and concept.levels))) or (is_asked and is_worded):
            entry = _from_column(names.pop(), variables) or entry
    entry.concept = concept
    entry.texts = list(dict.fromkeys([*concept.names, *entry.texts]))
    if variables.holdings.is_only_near(name):
        entry.texts = list(concept.names)
    return entry


def _from_column(name: str, variables: SiteVariables) -> Entry | None:
    variable = _found(name, variables)
    is_column = variable and variable.identity.startswith("column ")
    return _entry(name, variable, Name(name), variables) if is_column else None


def _found(name: str, variables: SiteVariables) -> Variable | None:
    try:
        return variables.find(name)
    except (Lacking, UserError):
        return None


def _reading(variable: Variable) -> object:
    scales = [(adapter.multiplier, adapter.offset, adapter.column) for adapter in variable.adapters.values()]
    return variable.field.levels, variable.field.unit, scales


def _entry(name: str, variable: Variable | None, node: Node, variables: SiteVariables) -> Entry:
    assert variable
    columns = variables.columns_of(variable)
    texts = [name, variable.label, *(text for it in columns.values() for text in (it.name, it.description) if text)]
    described = variable.field
    values = [] if described.levels else variables.few_values(variable)
    entry = Entry(name, variable.label, node, tuple(described.levels), described.unit, texts, columns, values=values)
    entry.is_panel = described.type == "panel"
    return entry


def _level_senses(entry: Entry, level: str) -> Iterator[Sense]:
    spellings = [words_of(_ASIDE.sub("", it) or it) for it in spellings_of(level)]
    spellings += [words_of(it) for it in re.findall(r"\(([a-z]+(?: [a-z]+)?)\)", level)]
    if entry.dead:  # "Died" does not say of what.
        spellings = [words for words in spellings if len(words) == 1 or len(words_of(level)) > 1]
    if _says_little(level.casefold()):  # "Current" is "current smoker" only in a column about smoking.
        spellings = [it for it in spellings if all(_says_little(word) or _is_in(entry, word) for word in it)]
    spellings = [it for it in spellings if " ".join(it) not in word_list("no_level") or it == words_of(level)]
    undosed = [words_of(_DOSE.sub("", it)) for it in entry.levels]
    if undosed.count(own := words_of(_DOSE.sub("", level))) == 1:
        spellings.append(own)
    vague = [words for words in spellings if words and all(map(_says_little, words))]
    yield Sense(entry, list(map(stems, vague)), (level,), needs_variable=True, phrases=vague)
    telling = _with_synonyms([stems(words) for words in spellings if words and words not in vague])
    is_yes_or_no = bool(entry.present) and len(entry.levels) == 2 and _says_little(level.casefold()) and not entry.dead
    further = stems_of(level) if telling else ()
    yield Sense(entry, telling, (level,), needs_variable=is_yes_or_no, further=further, phrases=spellings)


def _is_in(entry: Entry, word: str) -> bool:
    return entry.stems.issuperset(stems([word]))


def _sense(
    entry: Entry, phrases: Iterable[str], levels: tuple[str, ...], is_timed: bool = False, further: Iterable[str] = ()
) -> Sense:
    return Sense(entry, _stemmed(phrases), levels, is_timed, further=further, phrases=_phrases(phrases))


def _phrases(texts: Iterable[str]) -> set[Words]:
    return {words for text in texts for words in (name_words(text), name_words(_ASIDE.sub("", text)))}


def _site_senses(variables: SiteVariables) -> Iterator[Sense]:
    entry = Entry("site", "site", SITE, tuple(sorted(variables.profiles)))
    yield Sense(entry, _stemmed(word_list("site")))
    for site, profile in variables.profiles.items():
        short = name_words(site)[-1:]
        names = [(*stems_of("site"), *stems(short)), stems_of(profile.display_name), stems_of(site)]
        yield Sense(entry, [name for name in names if not all(map(_says_little, name))] + names[:1], (site,))
        yield Sense(entry, [stems(short)], (site,), needs_variable=True, phrases=[short])


def _names(entry: Entry) -> list[Words]:
    names = []
    for text in dict.fromkeys(entry.texts):
        words = name_words(_ASIDE.sub("", text))
        names += [stems(words), *(stems_of(short) for short in re.findall(r"\(([A-Z][\w-]{1,9})\)", text))]
        if (parts := _HEADED.fullmatch(text)) and len(name_words(parts[2])) < 4:
            names[-1:] = [stems_of(parts[2]), stems_of(text)]
        if " " not in text:
            names.append(stems(words_of(text)))
        initials = "".join(word[0] for word in words if word not in word_list("link"))
        if 2 < len(initials) < 6 and initials.isalpha() and not _says_little(initials):
            names.append(stems([initials]))
    if entry.levels and (
        entry.is_one_of("allocation") or any(it.casefold() in word_list("control") for it in entry.levels)
    ):
        names += _stemmed(word_list("arm"))
    return _with_synonyms([name for name in dict.fromkeys(names) if name], entry)


def _with_synonyms(names: list[Words], entry: Entry | None = None) -> list[Words]:
    """Also with each part of a name in other words."""
    found = list(names)
    for name in names:
        for start in range(len(name)):
            for end in range(start + 1, min(start + 4, len(name)) + 1):
                found += [(*name[:start], *other, *name[end:]) for other in synonyms().get(name[start:end], ())]
    if entry and entry.name not in concepts():
        for words in {name_words(_ASIDE.sub("", text)) for text in entry.texts}:
            for start, end in ((a, b) for a in range(len(words)) for b in range(a + 1, min(a + 4, len(words)) + 1)):
                for concept, _ in concepts_called(words[start:end])[:1]:
                    if concept.type != "date" and concept.unit != "month" and "event" not in concept.levels:
                        others = (name_words(other) for other in concept.names[:8])
                        found += [stems((*words[:start], *other, *words[end:])) for other in others]
    return list(dict.fromkeys(found))


def _stemmed(phrases: Iterable[str]) -> list[Words]:
    return list(dict.fromkeys(map(stems_of, phrases)))


def _is_a_start(short: str, long: str) -> bool:
    is_telling = len(short) > 4 or (len(short) == 4 and len(long) < 8)
    return is_telling and long.startswith(short) and short not in word_list("prefix") and not _says_little(short)


def _says_no(level: str) -> bool:
    if level.casefold() in word_list("nothing") or level_of(level, ["no"]):
        return True
    return name_words(level)[:1] in (("no",), ("not",), ("non",), ("never",), ("without",), ("still",))


def _says_little(word: str) -> bool:
    is_common = word in word_list("vague") or word in word_list("silent") or (word,) in cue_phrases()
    return is_common or len(word) < 2 or not word[0].isalpha()
