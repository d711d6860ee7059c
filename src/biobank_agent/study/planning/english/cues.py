"""Some cues mean one thing or another, by the cues around them: "on" in "effect on" and in "patients on"."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from biobank_agent.study.planning.english.conditions import as_condition
from biobank_agent.study.planning.english.sentence import Span
from biobank_agent.study.planning.english.wording import word_list

_MENTION = "mention"
_STARTS_A_NOUN = (_MENTION, "have", "of", "share", "logistic", "cox", "incidence", "quantiles", "log", "any")


@dataclass
class _Around:
    cue: str
    before: list[Span]
    after: list[Span]

    def __post_init__(self) -> None:
        self.earlier = [it.cue or _MENTION for it in self.before if it.cue not in ("filler", "unread")]
        self.later = [it.cue or _MENTION for it in self.after if it.cue not in ("filler", "unread", "prevalence")]
        self.last = self.earlier[-1] if self.earlier else ""
        self.next = self.later[0] if self.later else "stop"
        self.last_mention = next((it for it in reversed(self.before) if it.entry), None)
        self.next_mention = next((it for it in self.after if it.entry), None)

    @property
    def opens_a_list(self) -> bool:
        return self.later[:2] in ([_MENTION, "comma"], [_MENTION, "and"])

    def follows(self, *cues: str) -> bool:
        return any(cue in self.earlier for cue in cues)

    def is_of_an_effect(self, *effects: str) -> bool:
        """As "differ" is in "Does the effect of A on B differ by C?"."""
        needed = 1 if self.follows("effect_of", "effect") else 2
        return self.follows(*effects) and self.earlier.count(_MENTION) >= needed and _MENTION in self.later


def with_their_senses(spans: list[Span]) -> list[Span]:
    found: list[Span] = []
    for at, span in enumerate(spans):
        if sense_of := _SENSES.get(span.cue):
            span = replace(span, cue=sense_of(_Around(span.cue, found, spans[at + 1 :])))
        found.append(span)
    return found


def _differ(around: _Around) -> str:
    if around.next in (*_STARTS_A_NOUN, "numeric_sufficient_statistics"):
        return "more"
    return "modified_by" if around.is_of_an_effect(*word_list("effect_cues")) else "differs"


def _depends(around: _Around) -> str:
    if around.is_of_an_effect("effect", "effect_of", "associated", "affects"):
        return "modified_by"
    if around.last_mention and around.next_mention and around.last_mention.entry is around.next_mention.entry:
        return "versus"
    return "using" if around.follows("glm", "model") else "depends"


def _on(around: _Around) -> str:
    if around.last == "differs" and around.opens_a_list:
        return "on"
    is_of_a_comparison = around.follows("compare") and around.follows(_MENTION)
    is_taken = around.last in ("person", "people", "have", "who", "versus", "differs", "prevalence", "cohort_sizes")
    if is_taken and not around.follows("effect_of") and (around.last == "versus" or not is_of_a_comparison):
        return "with"
    return "using" if around.follows("glm", "model") and not around.follows("effect_of", "effect") else "on"


def _from(around: _Around) -> str:
    return "using" if around.follows("glm", "model") or around.earlier[:1] == ["affects"] else "from"


def _between(around: _Around) -> str:
    nearest = around.earlier[-2:]
    if "interaction" in nearest:
        return "filler"
    return "pair" if "associated" in nearest or "correlation" in nearest else "between"


def _and(around: _Around) -> str:
    """In "the association between A and B", it is "associated with"."""
    if "pair" not in around.earlier or around.follows("associated_with", "correlation"):
        return "and"
    since = around.earlier[around.earlier.index("pair") :]
    return "and" if "comma" in since else "associated_with"


def _with(around: _Around) -> str:
    is_of_people = around.last in ("person", "people")
    is_a_list = around.cue == "with" and around.opens_a_list
    if around.cue == "with" and not is_of_people and _leads_to(around, "adjusted_for_these", "as_outcome"):
        return "filler"  # As in "taking age into account".
    if is_a_list and around.follows("table_one") and not is_of_people:
        return "on"
    is_open = not around.follows("pair", "associated_with") and around.last == _MENTION
    if around.follows("correlation", "categorical_contingency") and not around.follows("pair") and not is_of_people:
        return "and"
    if around.follows("associated") and is_open:
        return "associated_with"
    is_contrasted = {"versus", "between", "both_ways"} & {*around.earlier, *around.later}
    if around.follows("compare") and not is_contrasted and _is_the_other_side(around):
        return "versus"
    is_of_a_model = around.follows("glm", "model") and not is_of_people and not around.follows("among")
    return "using" if is_of_a_model and around.cue == "with" and around.next != "interaction" else around.cue


def _leads_to(around: _Around, *cues: str) -> bool:
    return next((it for it in around.later if it not in (_MENTION, "and", "comma")), "") in cues


def _is_the_other_side(around: _Around) -> bool:
    """As in "compare smokers with former smokers", and not in "compare age in women with diabetes"."""
    one, other = around.last_mention, around.next_mention
    if not (one and other and as_condition(one) and as_condition(other)):
        return False
    if one.entry is other.entry:
        return True
    is_qualified = around.last in ("person", "people") and "person" in around.earlier[:-1]
    return around.next == "person" or not (is_qualified or around.follows("by", "in", "among", "versus"))


def _balanced(sense: Callable[[_Around], str]) -> Callable[[_Around], str]:
    """What weights are "for" or built "from" is adjusted for."""

    def sense_of(around: _Around) -> str:
        return "adjusted" if around.last == "propensity_weighting" and around.opens_a_list else sense(around)

    return sense_of


def _colon(around: _Around) -> str:
    return "on" if around.follows("table_one", "compare") and around.follows(_MENTION) else "colon"


def _open(around: _Around) -> str:
    return "on" if around.follows("table_one") and around.later[:2] == [_MENTION, "comma"] else "open"


def _by(around: _Around) -> str:
    """In "compare A with B by age", age is what is compared."""
    are_groups = all(as_condition(span) for span in around.before if span.entry)
    return "on" if around.follows("compare") and around.follows("versus") and are_groups else "by"


def _strata(around: _Around) -> str:
    is_timed = any(span.is_timed for span in around.before)
    is_a_cox_model = "cox" in (*around.earlier, *around.later) or (is_timed and around.follows("adjusted", "glm"))
    return "strata" if is_a_cox_model else "by"


def _given(around: _Around) -> str:
    """It is people who are given a drug, and an effect that is "given age and sex"."""
    return "adjusted" if around.last == "comma" and around.later[1:2] in (["comma"], ["and"]) else "with"


def _affects(around: _Around) -> str:
    return "model" if around.last in word_list("model_cues") else "affects"


def _only(around: _Around) -> str:
    return "only" if around.next in ("stop", "comma", "colon", "ask", "does") else "among"


def _how_many(around: _Around) -> str:
    """The "number of visits" is a variable, and no count of people."""
    is_an_amount = around.next == _MENTION and around.next_mention and around.next_mention.is_number
    is_its_name = around.last == _MENTION and around.last_mention and around.last_mention.is_number
    return "filler" if is_an_amount or is_its_name else "cohort_sizes"


def _per(around: _Around) -> str:
    """In "per 1,000 person-years", nothing is compared."""
    return "filler" if next((it for it in around.later if it != "amount"), "") == "incidence_rate" else "per"


def _rate(around: _Around) -> str:
    """A rate of something with no time of follow-up is modelled as a count."""
    mention = around.next_mention
    return "poisson" if mention and mention.is_number and mention.variable.is_one_of("counted") else around.cue


_SENSES: dict[str, Callable[[_Around], str]] = {
    "differ": _differ,
    "depends": _depends,
    "on": _balanced(_on),
    "for": _balanced(lambda around: around.cue),
    "using": _balanced(lambda around: around.cue),
    "from": _balanced(_from),
    "between": _between,
    "and": _and,
    "with": _balanced(_with),
    "to": _with,
    "given": _given,
    "colon": _colon,
    "open": _open,
    "by": _by,
    "strata": _strata,
    "affects": _affects,
    "only": _only,
    "per": _per,
    "cohort_sizes": _how_many,
    "incidence_rate": _rate,
}
