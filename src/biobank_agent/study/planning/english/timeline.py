"""What a question says of time in dated records: "new users of X against Y", "within 6 months of", "the year before".

Its *index* is the date that each person's time is counted from. A *window* is a stretch of days around a date.
Each such phrase becomes a definition in the script, and one mention of it in the question.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from biobank_agent.cohorts.bounds import SPELLED
from biobank_agent.study.language.cohort_names import free_name
from biobank_agent.study.language.nodes import Binary, Name, Node, Text, Unary, call, constant, joined, names_in
from biobank_agent.study.language.request import Request
from biobank_agent.study.planning.columns.naming import slug
from biobank_agent.study.planning.dated.births import birth_date
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.record_names import Record, RecordNames
from biobank_agent.study.planning.english.sentence import Sentence, Span
from biobank_agent.study.planning.english.spans import cues_in
from biobank_agent.study.planning.findings import Findings, Lacking

_INDEX = Name("index")
_WASHOUT = 365
_SAYS_WHO = ("with", "not", "who", "among", "exclude")
_DAYS = {"day": 1, "week": 7, "month": 30.44, "year": 365}

# These are matched against the question's words, in which a record's name is @ and a drug's is $.
_RECORD = r"(?:(?:an?|any|the|their) )?(?:(?:diagnosis|prescription|episode) (?:of|for) )?(?:an? )?[@$]"
_STARTER = r"(?:new user of|initiator of|(?:(?:patient|people|those) )?(?:newly )?(?:starting|started on|initiating))"
_NEW_USER = rf"{_STARTER} \$|new \$ user|\$ (?:new user|initiator)"
_RIVAL = r"(?:against|versus|vs(?: \.)?|and|with|than|compared (?:with|to)) \$"
_COUNT = rf"(?P<count>\d{{1,4}}|an?|{'|'.join(SPELLED)})"
_LENGTH = rf"(?:the )?(?:first |next |following )?(?:{_COUNT} )?(?P<unit>{'|'.join(_DAYS)})"
_ANCHOR = (
    rf"(?:starting |the start of |(?:the |their )?first )?{_RECORD}"
    r"|(?:the |their )?(?:index(?: date)?|initiation|baseline|first prescription"
    r"|start(?:ing)?(?: of)?(?: treatment| it)?)"
)
_WINDOWS = (
    rf"(?:within|in|during|over) {_LENGTH}(?: (?P<side>of|after|from|following|before|prior to)(?: (?:{_ANCHOR}))?)?",
    rf"(?:in|during) the (?P<side>previous|preceding|prior) {_LENGTH}",
    rf"(?P<side>after|before|prior to) (?:{_ANCHOR})",
)
_EARLIER = r"(?:an? )?(?:history of|prior|previous|earlier|baseline)"
_BEFORE = ("before", "prior to", "previous", "preceding", "prior")


@dataclass(frozen=True)
class _Window:
    is_before: bool
    days: int | None = None
    anchor: Record | None = None

    def bounds(self, date: Node) -> dict[str, Node]:
        """The day itself is in neither."""
        near, far = ("to", "from") if self.is_before else ("from", "to")
        sign = "-" if self.is_before else "+"
        found = {near: Binary(sign, date, constant(1)), far: self.days and Binary(sign, date, constant(self.days))}
        return {key: node for key in ("from", "to") if (node := found[key])}


class Timeline:
    def __init__(self, sentence: Sentence, request: Request, findings: Findings) -> None:
        self.sentence, self.lexicon, self.findings = sentence, sentence.lexicon, findings
        self.define = dict(request.define)
        self.where: list[Node] = []
        self._labels: dict[str, str] = {}
        self._records: dict[int, Record] = {}
        self._places: list[range] = []
        """For each word of `_text`, those of the sentence that it stands for."""
        names = RecordNames(self.lexicon.variables.profiles.values())
        self._has_periods = "observation_periods" in names.kinds
        self._text = " ".join(self._shape(names))
        self._taken: set[int] = set()
        self._entries: dict[tuple[Record, _Window | None], Entry] = {}
        self.spans = [*self._new_users(), *self._windowed()] if self._records else []
        if _INDEX.name in self.define:
            self.spans += self._unplaced()
            self._take_age_at_the_index()
            self._count_from_the_index()
        else:
            self.spans += self._unknown_to_the_lexicon()

    def completed(self, request: Request) -> Request:
        """With its conditions, and those of its definitions that are used."""
        conditions = [*filter(None, [request.where]), *self.where]
        request = request.changed(where=joined("&", conditions) if conditions else None)
        used = {name for node in request.nodes() for name in names_in(node)}
        for name, node in reversed(self.define.items()):
            used.update(names_in(node) if name in used else ())
        define = {name: node for name, node in self.define.items() if name in used or name in request.define}
        labels = {name: self._labels[name] for name in define if name in self._labels}
        return request.changed(define=define, labels=labels | request.labels)

    def _shape(self, names: RecordNames) -> Iterator[str]:
        words, at = self.sentence.words, 0
        while at < len(words):
            record, end = names.at(words, at) or (None, at + 1)
            self._places.append(range(at, end))
            if record:
                self._records[len(self._places) - 1] = record
                yield "$" if record.kind == "drugs" else "@"
            else:
                yield "," if words[at] in "@$" else words[at]
            at = end

    def _matches(self, pattern: str) -> Iterator[tuple[re.Match[str], range]]:
        """Each with its places in `_text`, if no earlier phrase has taken any."""
        for found in re.finditer(rf"(?<!\S)(?:{pattern})(?!\S)", self._text):
            places = range(self._text.count(" ", 0, found.start()), self._text.count(" ", 0, found.end()) + 1)
            if self._taken.isdisjoint(places):
                yield found, places

    def _records_in(self, places: range) -> list[Record]:
        return [self._records[at] for at in places if at in self._records]

    def _span(self, places: range, entry: Entry | None, cue: str = "") -> Span:
        self._taken.update(places)
        start, end = self._places[places[0]].start, self._places[places[-1]].stop
        return Span(start, end, cue=cue, entry=entry, fit=2, is_exact=True)

    def _new_users(self) -> Iterator[Span]:
        phrases = [places for _, places in self._matches(_NEW_USER) if not self._is_an_anchor(places)]
        if len(phrases) == 1:
            phrases += [places[-1:] for _, places in self._matches(_RIVAL) if places.start == phrases[0].stop]
        drugs = list(dict.fromkeys(self._records_in(places)[0] for places in phrases))
        if not drugs or _INDEX.name in self.define:
            return
        self._set_index(call("drugs", *(Text(drug.name) for drug in drugs)))
        if self._has_periods:
            observed = Binary("-", _INDEX, call("observed_from", _INDEX))
            self.where.append(Binary(">=", observed, constant(_WASHOUT)))
            self.findings.assume(f"A new user was observed for {_WASHOUT} days before their first prescription.")
        else:
            self.findings.assume("No site has observation periods, so a first recorded prescription counts as new use.")
        entry = self._started(drugs) if drugs[1:] else None
        for places in phrases:
            span = self._span(places, entry, "" if entry else "person")
            span.levels = (self._records_in(places)[0].name,) if entry else ()
            yield span

    def _is_an_anchor(self, places: range) -> bool:
        """As "starting a statin" is, after "within a year of"."""
        words = ["", *self._text.split()]
        return words[places.start + 1] == "starting" and words[places.start] in ("of", "after", "before", "to", "from")

    def _set_index(self, records: Node) -> None:
        self.define[_INDEX.name] = call("first_date", records)
        self.where.append(Unary("!", call("is.na", _INDEX)))

    def _started(self, drugs: list[Record]) -> Entry:
        started: dict[Record, Node] = {drug: call("has", drug.node, **{"from": _INDEX, "to": _INDEX}) for drug in drugs}
        cases = []
        for drug in reversed(drugs):
            alone = [started[drug], *(Unary("!", node) for other, node in started.items() if other != drug)]
            cases.append(Binary("~", joined("&", alone), Text(drug.name)))
        self.findings.assume("Anyone who started two of the drugs on one day is in neither group.")
        entry = self._entry("drug", "the drug started", call("case_when", *cases))
        entry.levels, entry.texts = tuple(drug.name for drug in reversed(drugs)), ["treatment"]
        entry.is_given = True
        return entry

    def _entry(self, name: str, label: str, node: Node) -> Entry:
        name = free_name(slug(name), [*self.define, *self.lexicon.named])
        self.define[name], self._labels[name] = node, label
        entry = self.lexicon.named[name] = Entry(name, label, Name(name), texts=[label])
        return entry

    def _windowed(self) -> Iterator[Span]:
        for window in _WINDOWS:
            for found, places in self._matches(rf"[@$] (?:diagnosed |prescribed |recorded |measured )?{window}"):
                said, (record, *anchor) = found.groupdict(), self._records_in(places)
                count = said.get("count") or "1"
                number = int(count) if count.isdigit() else SPELLED.get(count, 1)
                days = round(number * _DAYS[said["unit"]]) if said.get("unit") else None
                if anchor or _INDEX.name in self.define:
                    yield self._span(places, self._in(record, _Window(said["side"] in _BEFORE, days, *anchor)))
        if _INDEX.name in self.define:
            for _, places in self._matches(rf"{_EARLIER} [@$]"):
                yield self._span(places, self._in(self._records_in(places)[0], _Window(is_before=True)))

    def _unplaced(self) -> Iterator[Span]:
        """Beside an index, "ever" would mix what came before with what came after."""
        is_a_baseline_table = any(span.cue == "table_one" for span in cues_in(self.sentence))
        for _, places in self._matches("[@$]"):
            (record,), start = self._records_in(places), self._places[places.start].start
            is_adjusted_for = re.search(r"\b(adjust|control)\w* for [^.?]*$", " ".join(self.sentence.words[:start]))
            says_who = any(self.sentence.cue_at(at) in _SAYS_WHO for at in range(start - 3, start))
            has_an_outcome = any(window and not window.is_before for _, window in self._entries)
            if is_adjusted_for or is_a_baseline_table:
                sides = [True]
            else:
                sides = [True, False] if says_who or has_an_outcome or record.kind != "diagnoses" else [False]
            span, *rivals = (self._span(places, self._in(record, _Window(side))) for side in sides)
            span.rivals = rivals
            yield span

    def _unknown_to_the_lexicon(self) -> Iterator[Span]:
        for _, places in self._matches("[@$]"):
            (record,), words = self._records_in(places), self._places[places.start]
            is_known = any(self.lexicon.entries_with(stem) for at in words for stem in self.sentence.stems[at])
            if not is_known and record.kind != "labs" and not self.sentence.cue_at(words.start):
                yield self._span(places, self._in(record, None))

    def _in(self, record: Record, window: _Window | None) -> Entry:
        if (record, window) not in self._entries:
            entry = self._defined(record, window) if window else self._having(record.name, record.name, record)
            self._entries[record, window] = entry
        return self._entries[record, window]

    def _defined(self, record: Record, window: _Window) -> Entry:
        date, side = self._date_of(window.anchor), "before" if window.is_before else "after"
        length = f"in the {window.days} days " if window.days else ""
        label = f"{record.name} {length}{side} {window.anchor.name if window.anchor else 'the index'}"
        name, bounds = f"{record.name} {side}", window.bounds(date)
        if record.kind == "labs":
            return self._entry(
                name, label, call("last_value" if window.is_before else "first_value", record.node, **bounds)
            )
        if window.is_before or not self._has_periods:
            entry = self._having(name, label, record, **bounds)
            entry.is_given = window.is_before
            return entry
        observed = call("observed_to", date)
        end = call("pmin", bounds["to"], observed) if window.days else observed
        bounds["to"] = self._entry("last day", "the last day of follow-up", end).node
        entry = self._having(name, label, record, **bounds)
        until = call("pmin", call("first_date", record.node, **bounds), bounds["to"], **{"na.rm": constant(True)})
        self._follow(entry, Binary("-", until, date))
        return entry

    def _having(self, name: str, label: str, record: Record, **bounds: Node) -> Entry:
        entry = self._entry(name, label, call("ifelse", call("has", record.node, **bounds), Text("yes"), Text("no")))
        entry.levels = ("no", "yes")
        return entry

    def _follow(self, event: Entry, days: Node) -> None:
        time = self._entry(f"days to {event.name}", f"days to {event.label}", days)
        time.unit, self.lexicon.endpoints[event] = "day", time
        self.lexicon.indexed_times[event] = time

    def _count_from_the_index(self) -> None:
        """A table's own times start at some other date. Death's can be worked out afresh."""
        self.lexicon.has_an_index = True
        death = self.lexicon.named.get("vital_status")
        if death and death.dead and self._has_date("death_date") and self._has_date("last_contact_date"):
            end = call("ifelse", death.having(death.dead), Name("death_date"), Name("last_contact_date"))
            self._follow(death, Binary("-", end, _INDEX))

    def _has_date(self, concept: str) -> bool:
        try:
            return bool(self.lexicon.variables.date_concept(concept).adapters)
        except Lacking:
            return False

    def _date_of(self, anchor: Record | None) -> Node:
        """The first date that the question names becomes the index."""
        if anchor and _INDEX.name not in self.define:
            self._set_index(anchor.node)
        own = anchor and call("first_date", anchor.node)
        return own if own and own != self.define[_INDEX.name] else _INDEX

    def _take_age_at_the_index(self) -> None:
        try:
            birth_date(self.lexicon.variables)
        except Lacking:
            return
        if "age" not in self.define:
            self.define["age"] = call("age_at", _INDEX)
            for age in {sense.entry for sense in self.lexicon.senses if sense.entry.name == "age"}:
                age.node, age.label, age.unit = Name("age"), "age at the index", "year"
                if age.is_absent:
                    age.is_absent, self.lexicon.named["age"] = False, age
                    self.lexicon.entries.append(age)
