"""Text cut into pieces: conditions, variables, grammatical words, and words that mean nothing here.

Each piece is read with a bounded look ahead, so the time taken grows only with the text's length.
"""

from collections.abc import Iterator
from dataclasses import replace

from biobank_agent.cohorts.bounds import MIRRORED, TIMES_NORMAL, Bound, Limit, Text, bounded, likely_unit, operators
from biobank_agent.cohorts.concepts import Concept, concepts
from biobank_agent.cohorts.forms import CURRENT, DAYS_SINCE, TIMES_ULN, Form
from biobank_agent.cohorts.lexicon import Lexicon, Sense, any_of, longest
from biobank_agent.cohorts.pieces import ORDERINGS, Piece, having, is_flag
from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, comparisons, negate
from biobank_agent.cohorts.timing import is_dated, is_episode, since_at, window_at
from biobank_agent.cohorts.words import words_of

_TRAILING = frozenset(words_of("status level value score count concentration use user result measurement"))
_LINKS = frozenset(words_of("is are was were of must be should :"))
_JOINTS = frozenset(("and", "or", "/", ","))
_AGE_WORDS = frozenset(words_of("old older younger age"))
_AGE_OPENERS = frozenset(words_of("over under above below between from"))
_MISSING = any_of(("missing", "unknown", "not recorded", "unrecorded"))
_MISSING_STARTS = frozenset(phrase[0] for phrase in _MISSING)
_PEOPLE = ("sex", "adult", "child", "elderly")
_NOW = frozenset(words_of("current currently active actively ongoing concurrent concomitant present presently"))
_SILENT = ("filler", "have", "who")


def _present(concept: Concept | None) -> Comparison | None:
    return having(concept, ["yes"]) if concept else None


class Scanner:
    def __init__(self, text: Text, lexicon: Lexicon, give_up: bool = False) -> None:
        """With `give_up`, it stops at an unknown word that no amount follows."""
        self.text, self.lexicon = text, lexicon
        self.pieces: list[Piece] = []
        self.made: dict[str, Concept] = {}
        """Variables that the text itself defines, such as the days since a stroke."""
        self.notes: list[str] = []
        self._last: Piece | None = None
        at, needed = 0, text.last_amount() if give_up else len(text.words)
        while at < len(text.words):
            known = (
                lexicon.starts_phrase(text.words[at]) or text.may_open_bound(at) or text.words[at] in _MISSING_STARTS
            )
            piece = self._piece(at) if known else Piece("unknown", at, at + 1)
            self.pieces.append(piece)
            self._last = piece if piece.role == "condition" else self._last
            at = piece.end
            if piece.role == "unknown" and at > needed:
                break
        if self.made:
            self._share_times()

    def _piece(self, at: int) -> Piece:
        keyword = longest(self.lexicon.keywords, self.text.words, at)
        named = longest(self.lexicon.senses, self.text.words, at)
        # A column may be called "group" or "cohort".
        ties_to_name = bool(self.pieces) and self.pieces[-1].role in ("by", "adjusted", "strata")
        ties_to_name &= not (keyword and keyword[0].startswith("endpoint"))
        if named and keyword and (keyword[1] > named[1] or (keyword[1] == named[1] and not ties_to_name)):
            named = None
        reach = max(named[1] if named else at, keyword[1] if keyword else at)
        opens = self.text.may_open_bound(at) or self.lexicon.starts_level(self.text.words[at])
        found = (self._echo(at) or self._bound_first(at) or self._level_first(at)) if opens else None
        found = found or (self._missing_first(at) if self.text.words[at] in _MISSING_STARTS else None)
        if found and found.end >= reach and not (found.role == "bound" and found.end == reach):
            return found
        if named and (sense := self.lexicon.choose(self.text.written(at, named[1]), named[0])):
            return self._named(at, sense, named[1])
        if keyword and not named:
            size = self.lexicon.concepts.get("tumor_size") if self.text.word(at) == "tumor" else None
            sized = size and self._number_after(at, size, at + 1)
            if sized and sized.bound and sized.bound.unit:
                return sized
            return self._current(at, keyword[1]) if keyword[0] == "current" else Piece(keyword[0], at, keyword[1])
        return Piece("unknown", at, named[1] if named else at + 1)

    def _variable(self, at: int) -> tuple[Concept, int] | None:
        named = longest(self.lexicon.senses, self.text.words, at)
        keyword = longest(self.lexicon.keywords, self.text.words, at) if named else None
        if not named or (keyword and keyword[1] >= named[1]) or len(named[0]) > 1:
            return None
        sense = named[0][0]
        return (sense.concept, self._past_name(sense.concept, named[1])) if sense.exact and not sense.levels else None

    def _past_name(self, concept: Concept, at: int) -> int:
        """Past "level", and past an abbreviation or unit in brackets."""
        for _ in range(3):
            again = longest(self.lexicon.senses, self.text.words, at + 1) if self.text.word(at) == "(" else None
            if again and again[0][0] == Sense(concept) and self.text.word(again[1]) == ")":
                at = again[1] + 1
            elif self.text.word(at) in _TRAILING:
                at += 1
        return at

    def _past_links(self, at: int) -> int:
        return next(end for end in range(at, at + 4) if self.text.word(end) not in _LINKS or end == at + 3)

    def _named(self, start: int, sense: Sense, end: int) -> Piece:
        concept = sense.concept
        if sense.levels:
            again = self._variable(end)
            end = again[1] if again and again[0] is concept else end
            return Piece("condition", start, end, concept, having(concept, sense.levels))
        name_end, end = end, self._past_name(concept, end)
        linked = self._past_links(end)
        if linked > end and (missing := longest(_MISSING, self.text.words, linked)):
            return Piece("condition", start, missing[1], concept, Comparison(field=concept.name, op="missing"))
        after = self._number_after if concept.type == "number" else self._level_after
        if found := after(start, concept, end) or self._shared(start, concept, end):
            return found
        if concept.name == "positive_nodes" and self.text.word(start - 1) in ("with", "without", "no", "have", "had"):
            return Piece("condition", start, end, concept, Comparison(field=concept.name, op="ge", value=1.0))
        # "Died" names both the vital status and one of its levels.
        own = self.lexicon.levels(concept).get(tuple(self.text.words[start:name_end]))
        if self.text.word(end) in ("positivity", "negativity") and concept.levels == ("negative", "positive"):
            level = concept.levels[self.text.word(end) == "positivity"]
            return Piece("flag", start, end + 1, concept, having(concept, [level]))
        if is_flag(concept) or (own and len(concept.levels) == 2):
            flag = Piece("flag", start, end, concept, having(concept, [own or concept.levels[1]]))
            return self._windowed(flag)
        return Piece("variable", start, end, concept)

    def _windowed(self, flag: Piece) -> Piece:
        window = window_at(self.text, flag.end) if flag.concept and is_dated(flag.concept) else None
        return self._within(flag, *window) if window and flag.predicate == _present(flag.concept) else flag

    def _within(self, flag: Piece, days: float, end: int) -> Piece:
        assert flag.concept and flag.predicate
        since = self._make(flag.concept, DAYS_SINCE)
        recent = Comparison(field=since.name, op="le", value=days)
        return Piece("condition", flag.start, end, since, All(all=[flag.predicate, recent]))

    def _elapsed(self, at: int, bound: Bound) -> Piece | None:
        """As in "at least 4 weeks since chemotherapy", which someone who never had it meets too."""
        start = since_at(self.text, bound.end)
        found = self._variable(start) if start else None
        if not (found and is_dated(found[0]) and bound.unit and [limit.op[0] for limit in bound.limits] == ["g"]):
            return None
        since = self._make(found[0], DAYS_SINCE)
        long_ago = bounded(since, bound, None)
        if long_ago is None:
            return None
        return Piece("condition", at, found[1], since, AnyOf(any=[having(found[0], ["no"]), long_ago]))

    def _current(self, start: int, at: int) -> Piece:
        word_end = at
        for _ in range(3):
            keyword = longest(self.lexicon.keywords, self.text.words, at)
            at = keyword[1] if keyword and keyword[0] in ("have", "filler", "on", "with", "current") else at
        found = self._variable(at)
        if found and is_dated(found[0]):
            flag = Piece("flag", start, found[1], found[0], _present(found[0]))
            return self._windowed(flag) if window_at(self.text, flag.end) else self._at_present(flag)
        return Piece("filler" if found else "unknown", start, word_end)

    def _at_present(self, flag: Piece) -> Piece:
        assert flag.concept
        concept = self._make(flag.concept, CURRENT)
        return replace(flag, concept=concept, predicate=_present(concept))

    def _share_times(self) -> None:
        """In "current warfarin or aspirin" and "stroke or TIA within a year", the time is said once for the list."""
        for at, piece in enumerate(self.pieces):
            name = piece.concept.name if piece.concept and piece.concept.name in self.made else ""
            if name.startswith("days_since_") and isinstance(piece.predicate, AnyOf):
                for other in self._listed_with(at, +1):
                    self.pieces[other] = Piece("unknown", *self.pieces[other].span)
            elif name.startswith("current_") and self._takes_later_window(at):
                taken = self.lexicon.concepts[name.removeprefix("current_")]
                self.pieces[at] = replace(piece, concept=taken, predicate=_present(taken))
            elif name.startswith("current_"):
                for other in self._listed_with(at, +1):
                    self.pieces[other] = self._at_present(self.pieces[other])
            elif name.startswith("days_since_") and isinstance(piece.predicate, All):
                days = float(list(comparisons(piece.predicate))[-1].values[0])
                for other in self._listed_with(at, -1):
                    flag = self.pieces[other]
                    # A lasting condition may be meant at any time: "heart failure or a stroke within a year".
                    clear = flag.concept and is_episode(flag.concept)
                    self.pieces[other] = self._within(flag, days, flag.end) if clear else Piece("unknown", *flag.span)

    def _takes_later_window(self, at: int) -> bool:
        """In "use of insulin or metformin within 3 months", "use" does not mean now."""
        last = max(self._listed_with(at, +1), default=at)
        after = (each for each in self.pieces[last + 1 : last + 5] if each.role not in ("or", "and", "comma", "slash"))
        timed = next((each for each in after if each.role != "filler"), None)
        if not (timed and timed.concept and timed.concept.name.startswith("days_since_")):
            return False
        found = self._variable(timed.start)
        said_now = _NOW.intersection(self.text.words[slice(*self.pieces[at].span)])
        return bool(found and found[0].traits & {"drug", "treatment"} and not said_now)

    def _listed_with(self, at: int, step: int) -> Iterator[int]:
        """The neighbours in a list that have no time of their own."""
        joined = False
        for other in range(at + step, len(self.pieces) if step > 0 else -1, step):
            piece = self.pieces[other]
            if piece.role in ("or", "and", "comma", "slash"):
                joined = True
            elif joined and piece.role == "flag" and piece.concept and is_dated(piece.concept):
                yield other
            elif piece.role != "filler" or self.text.word(piece.start) not in ("a", "an", "any", "the", "either"):
                return

    def _make(self, source: Concept, form: Form) -> Concept:
        made = form.of(source)
        return self.made.setdefault(made.name, made)

    def _limited(self, start: int, end: int, concept: Concept, bound: Bound) -> Piece | None:
        if bound.unit == TIMES_NORMAL:
            concept = self._make(concept, TIMES_ULN)
        if concept.name == "age" and bound.bare and len(bound.limits) == 1:
            # Someone of 50 stays 50 for a year.
            _, age, written = bound.limits[0]
            bound = Bound((Limit("ge", age, written), Limit("lt", age + 1, written)), bound.end)
        unit = bound.unit
        if unit is None and concept.unit:
            # Typical values are known in the standard unit, whichever one the sites use.
            standard = concepts().get(concept.name)
            unit = likely_unit(standard, bound.limits[-1].value) if standard and standard.typical else concept.unit
            if standard and standard.other_units:
                self.notes.append(f'"{self.text.written(start, end)}" gives no unit, and is read in {unit}.')
        predicate = bounded(concept, bound, unit)
        return Piece("condition", start, end, concept, predicate, bound) if predicate else None

    def _number_after(self, start: int, concept: Concept, at: int) -> Piece | None:
        moment = longest(self.lexicon.keywords, self.text.words, at) if self.text.word(at) == "at" else None
        at = self._past_links(moment[1] if moment and moment[0] == "filler" and not self.text.bound(at) else at)
        denied = self.text.word(at) == "not" and not self.text.bound(at)
        bound = self.text.bound(at + denied)
        if bound and not denied and (pair := self._blood_pressure(start, concept, bound)):
            return pair
        found = self._limited(start, bound.end, concept, bound) if bound else None
        return replace(found, predicate=negate(found.predicate)) if found and found.predicate and denied else found

    def _blood_pressure(self, start: int, concept: Concept, bound: Bound) -> Piece | None:
        """Above 140/90 is met by either number, and below it needs both."""
        lower, op = self.lexicon.concepts.get("diastolic_bp"), bound.limits[0].op
        amount = self.text.amount(bound.end + 1) if self.text.word(bound.end) == "/" else None
        if concept.name != "systolic_bp" or not (lower and amount and op in MIRRORED and len(bound.limits) == 1):
            return None
        unit = amount[1] or bound.unit or "mmHg"
        parts = [bounded(concept, bound, unit), bounded(lower, Bound((Limit(op, *amount[:2]),), amount[2]), unit)]
        both = [part for part in parts if part]
        predicate = AnyOf(any=both) if op[0] == "g" and both else All(all=both)
        return Piece("condition", start, amount[2], None, predicate) if len(both) == 2 else None

    def _bound_first(self, at: int) -> Piece | None:
        """As in "3 or more positive nodes", "18 <= BMI < 30" and "women over 50"."""
        bound = self.text.bound(at)
        if bound is None:
            return None
        if elapsed := self._elapsed(at, bound):
            return elapsed
        if bound.unit == "s" and self.text.word(at) in ("over", "under") and "age" in self.lexicon.concepts:
            in_years = Bound(tuple(limit._replace(unit="year") for limit in bound.limits), bound.end)
            return self._limited(at, bound.end, self.lexicon.concepts["age"], in_years)  # "the over-65s"
        sign = longest(operators("before"), self.text.words, bound.end) if bound.bare else None
        if sign and sign[0] in MIRRORED and (found := self._variable(sign[1])) and (upper := self.text.bound(found[1])):
            limits = (Limit(MIRRORED[sign[0]], *bound.limits[0][1:]), *upper.limits)
            return self._limited(at, upper.end, found[0], Bound(limits, upper.end))
        found = self._variable(bound.end)
        if (
            self.text.words[bound.end : bound.end + 2] == ["positive", "node"]
            and "positive_nodes" in self.lexicon.concepts
        ):
            found = self.lexicon.concepts["positive_nodes"], bound.end + 2
        unbounded = found and found[0].type == "number" and not self.text.bound(self._past_links(found[1]))
        if found and unbounded and (piece := self._limited(at, found[1], found[0], bound)):
            return piece
        concept = self._implied(at, bound)
        return (concept and self._limited(at, bound.end, concept, bound)) or Piece("bound", at, bound.end, bound=bound)

    def _implied(self, at: int, bound: Bound) -> Concept | None:
        """The variable of a bound that names none: age, or the one just compared."""
        age = self.lexicon.concepts.get("age")
        if _AGE_WORDS.intersection(self.text.words[at : bound.end]) or self.text.word(at) == "their":
            return age
        before = [piece for piece in self.pieces[-5:] if piece.role not in _SILENT]
        if [piece.role for piece in before[-2:]] == ["variable", "open"] and before[-2].concept:
            return before[-2].concept if before[-2].concept.type == "number" else None
        joints = [piece.role for piece in before if self._last and piece.start >= self._last.end]
        last = self._last.concept if self._last and self._last in before and self._last.bound else None
        contrasted = {"versus", "with", "to", "and", "comma"} & set(joints)
        if last and contrasted and {"versus", "with", "to", "and", "comma", "person", "among"} >= set(joints):
            earlier = {limit.value for limit in self._last.bound.limits} if self._last and self._last.bound else set()
            if last is age or "versus" in joints or bound.limits[0].value in earlier:
                return last
            if "person" not in joints or bound.unit not in (None, "year"):
                return None
        if bound.bare or bound.unit not in (None, "year") or not 0 < bound.limits[-1].value <= 110:
            return None
        previous = before[-1] if before else None
        previous = before[-2] if previous and previous.role in ("comma", "open") and len(before) > 1 else previous
        sexed = previous is not None and previous.concept is not None and previous.concept.name in _PEOPLE
        if bound.unit:
            return age if previous is None or sexed or previous.role == "person" else None
        worded = self.text.word(at) in _AGE_OPENERS or self.text.tokens[at].number is not None
        worded |= previous is not None and previous.role == "person" and bound.end == len(self.text.words)
        follows_people = previous is not None and previous.role in ("person", "flag", "condition", "among", "compare")
        return age if worded and follows_people and bound.limits[-1].value >= 10 else None

    def _levels(self, concept: Concept, at: int) -> tuple[list[str], int] | None:
        table, order = self.lexicon.levels(concept), concept.levels
        ordered = "ordered" in concept.traits
        op, at = (longest(operators("before"), self.text.words, at) if ordered else None) or ("eq", at)
        at += self.text.word(at) == "="
        first = longest(table, self.text.words, at)
        if first is None:
            return None
        level, end = first
        if ordered and op == "eq" and (after := longest(operators("after"), self.text.words, end)):
            op, end = after
        chosen = [other for place, other in enumerate(order) if ORDERINGS[op](place, order.index(level))]
        for _ in order if op == "eq" else ():
            joint = self.text.word(end)
            gap = self.text.words[end : end + 2] == [",", "or"]
            # In "III-IV" the hyphen is gone.
            hyphen = ordered and end < len(self.text.words) and self.text.text[self.text.tokens[end].start - 1] in "-–"
            more = longest(table, self.text.words, end + (not hyphen) + gap)
            listing = joint == "," and "or" in self.text.words[end : end + 6]
            if more and ordered and (hyphen or joint in ("-", "to", "through")) and more[0] != level:
                chosen += order[order.index(level) : order.index(more[0]) + 1]
            elif more and (joint in ("or", "/") or listing) and not self._takes_level(more[1]):
                chosen.append(more[0])
            else:
                break
            level, end = more
        return (chosen, end) if chosen else None

    def _takes_level(self, at: int) -> bool:
        """Whether the word before belongs to a variable here: "2" does in "2 nodes", but not in "2 ER-positive"."""
        found = self._variable(at)
        return found is not None and not (found[0].levels and self._levels(found[0], found[1]))

    def _level_after(self, start: int, concept: Concept, at: int) -> Piece | None:
        linked = self._past_links(at)
        denied = linked > at and self.text.word(linked) == "not"
        found = self._levels(concept, linked + denied)
        if found is None or (is_flag(concept) and self.text.word(linked) in ("never", "treated", "received", "given")):
            return None
        following = self._variable(found[1])
        if following and self.text.word(linked) in ("no", "never") and following[0] is not concept:
            return None
        predicate = having(concept, found[0])
        return Piece("condition", start, found[1], concept, negate(predicate) if denied else predicate)

    def _shared(self, start: int, first: Concept, at: int) -> Piece | None:
        """Several variables before one level or multiple of normal: "ER and PR negative", "AST or ALT > 3 x ULN"."""
        sharing, joints = [first], set()
        while self.text.word(at) in _JOINTS and len(sharing) < 5:
            at += self.text.word(at) == "," and self.text.word(at + 1) in _JOINTS
            at += 2 * (self.text.words[at : at + 3] == ["and", "/", "or"])
            found = self._variable(at + 1)
            if not found or (found[0].levels, found[0].type) != (first.levels, first.type):
                return None
            joints.add(self.text.word(at))
            sharing, at = [*sharing, found[0]], found[1]
        if len(sharing) < 2 or not (first.levels == ("negative", "positive") or first.type == "number"):
            return None
        after = self._number_after if first.type == "number" else self._level_after
        parts = [after(start, concept, at) for concept in sharing]
        last, predicates = parts[-1], [part.predicate for part in parts if part and part.predicate]
        if last is None or len(predicates) < len(parts) or (last.bound and last.bound.unit is None):
            return None
        if last.bound and "or" not in joints and "and" not in joints and last.bound.limits[0].op[0] == "g":
            joints.add("or")  # "AST/ALT > 3 x ULN" is met by either, as "AST/ALT < 3 x ULN" needs both.
        return Piece(
            "condition", start, last.end, None, AnyOf(any=predicates) if "or" in joints else All(all=predicates)
        )

    def _level_first(self, at: int) -> Piece | None:
        """As in "high cellularity" and "positive for HER2"; and "pre" in "pre- and postmenopausal"."""
        if not self.text.word(at).isalpha() or self.lexicon.keywords.get((self.text.word(at),)) == "have":
            return None
        for end in range(at + 1, at + 4):
            found = self._variable(end + (self.text.word(end) == "for"))
            if found and found[0].type == "category" and not is_flag(found[0]):
                levels = self._levels(found[0], at)
                if levels and levels[1] == end and not self._levels(found[0], found[1]):
                    return Piece("condition", at, found[1], found[0], having(found[0], levels[0]))
        end = at + 1 + (self.text.word(at + 1) == "-")
        if self.text.word(end) in _JOINTS or self.text.word(end) in ("vs", "versus", "with"):
            for ahead in range(end + 1, end + 5):
                later = longest(self.lexicon.senses, self.text.words, ahead)
                sense = later[0][0] if later else None
                level = sense and sense.levels and self.lexicon.levels(sense.concept).get((self.text.word(at),))
                if sense and level and len(self.text.word(at)) > 1:
                    return Piece("condition", at, end, sense.concept, having(sense.concept, [level]))
        return None

    def _missing_first(self, at: int) -> Piece | None:
        missing = longest(_MISSING, self.text.words, at)
        found = self._variable(missing[1]) if missing and self.text.word(at - 1) in ("with", "without") else None
        if found is None:
            return None
        return Piece("condition", at, found[1], found[0], Comparison(field=found[0].name, op="missing"))

    def _echo(self, at: int) -> Piece | None:
        """A level of the variable just named: "negative" in "ER positive versus negative"."""
        concept = self._last.concept if self._last and self._last in self.pieces[-4:] else None
        if concept is None or is_flag(concept) or self.pieces[-1].role not in ("versus", "and", "comma", "with", "to"):
            return None
        found = self._levels(concept, at) if concept.type == "category" else None
        if found is None or self._variable(found[1]):
            return None
        return Piece("condition", at, found[1], concept, having(concept, found[0]))
