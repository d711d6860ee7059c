"""Finding the groups that a phrase contrasts: "ER-positive and ER-negative women", "TNBC versus the rest"."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from biobank_agent.cohorts.bounds import Text
from biobank_agent.cohorts.concepts import Concept
from biobank_agent.cohorts.phrases import all_of, conditions_in
from biobank_agent.cohorts.pieces import Piece, opposite
from biobank_agent.cohorts.predicates import AnyOf, Predicate, fields_of

MOST_PIECES = 80
Side = Sequence[Piece]


class GroupFinder:
    def __init__(self, text: Text, known: Mapping[str, Concept]) -> None:
        self.text, self.known = text, known

    def conditions(self, side: Side) -> tuple[list[Predicate], list[Piece]]:
        plain = [replace(piece, role="filler") if piece.role == "to" else piece for piece in side]
        return conditions_in(plain, self.known)

    def sides(self, run: Side, eager: bool = False) -> list[Side]:
        """One side if nothing is contrasted. With `eager`, groups need not have a variable in common."""
        if len(run) > MOST_PIECES:
            return [run]
        for at, piece in enumerate(run[1:-1], 1):
            # "With and without diabetes", "who did versus did not".
            denial = next((i for i in range(at + 1, len(run)) if run[i].role not in ("filler", "have")), at)
            elided = run[at - 1].role in ("with", "have") or self.text.word(run[at - 1].start) in ("did", "do")
            if piece.role in ("and", "versus") and elided and run[denial].role == "not":
                return [[*run[:at], *run[denial + 1 :]], [*run[:at], *run[at + 1 :]]]
        if cuts := [at for at, piece in enumerate(run) if piece.role == "versus"]:
            return [run[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(run)], strict=True)]
        joints = [at for roles in (("and", "comma"), ("to",), ("with",)) for at in _last_first(run, roles)]
        for at in joints:
            if self._contrasted(run[:at], run[at + 1 :]):
                return [*self.sides(run[:at]), run[at + 1 :]]
        for at in joints if eager else ():
            describes = run[at].role == "with" and _is_noun(run[at - 1])
            if not describes and all(any(piece.predicate for piece in side) for side in (run[:at], run[at + 1 :])):
                return [run[:at], run[at + 1 :]]
        return [run]

    def _contrasted(self, left: Side, right: Side) -> bool:
        first, (second, unread) = self.conditions(left)[0], self.conditions(right)
        if first and any(piece.role in ("rest", "not") for piece in unread):
            return True
        shared = {name for part in first for name in fields_of(part)} & {n for part in second for n in fields_of(part)}
        return any(_about(first, name) != _about(second, name) for name in shared)

    def groups(self, sides: list[Side]) -> tuple[list[Predicate], list[Piece]]:
        """Each side's predicate, and the pieces that were not captured."""
        groups: list[list[Predicate]] = []
        left: list[Piece] = []
        for side in sides:
            parts, unread = self.conditions(side)
            others = [piece for piece in unread if piece.role in ("rest", "not")]
            if groups and others and len(unread) == len(others):
                echoed = {name for part in groups[0] for name in fields_of(part)}
                named = parts and not all(set(fields_of(part)) <= echoed for part in parts)
                parts = (
                    parts
                    if named and others[0].role == "rest" and len(sides) > 2
                    else self._rest(groups, parts, others[0])
                )
            else:
                left += unread if parts or unread else side
            groups.append(parts)
        if not all(groups):
            return [], left or [piece for side in sides for piece in side]
        return [all_of(parts) for parts in _with_shared(groups)], left

    def _rest(self, groups: list[list[Predicate]], parts: list[Predicate], word: Piece) -> list[Predicate]:
        """ "Those without" denies the last thing said; "the others" denies all that it does not repeat."""
        distinct = [[part for part in group if part not in parts] for group in groups]
        if not all(distinct):
            return []
        if word.role == "not" and len(groups) == 1:
            *kept, last = distinct[0]
            return [*parts, *kept, opposite(last, self.known)]
        earlier = [all_of(group) for group in distinct]
        return [opposite(earlier[0] if len(earlier) == 1 else AnyOf(any=earlier), self.known), *parts]


def _last_first(run: Side, roles: tuple[str, ...]) -> list[int]:
    return [at for at in range(len(run) - 2, 0, -1) if run[at].role in roles]


def _is_noun(piece: Piece) -> bool:
    return piece.role == "person" or (piece.concept is not None and piece.concept.name in ("sex", "adult", "child"))


def _about(parts: list[Predicate], name: str) -> list[Predicate]:
    return [part for part in parts if name in fields_of(part)]


def _with_shared(groups: list[list[Predicate]]) -> list[list[Predicate]]:
    """Words before the first contrast, or after the last, apply to every group: "diabetic men and women over 50"."""
    names = [{name for part in group for name in fields_of(part)} for group in groups]

    def unshared(parts: list[Predicate], others: list[set[str]]) -> list[Predicate]:
        taken = set().union(*others)
        stop = next((at for at, part in enumerate(parts) if taken.intersection(fields_of(part))), 0)
        return parts[:stop]

    leading, trailing = unshared(groups[0], names[1:]), unshared(groups[-1][::-1], names[:-1])[::-1]
    if not set.intersection(*names):
        # "Diabetic and hypertensive women": only the noun is shared.
        trailing = [part for part in groups[-1][1:] if fields_of(part) == ["sex"] and "sex" not in names[0]]
    return [[*leading, *group, *trailing] for group in groups]
