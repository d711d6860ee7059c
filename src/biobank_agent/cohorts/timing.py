"""When something happened: "within 6 months of screening", "4 weeks since"."""

from biobank_agent.cohorts.bounds import Text
from biobank_agent.cohorts.concepts import Concept
from biobank_agent.cohorts.lexicon import Phrases, longest
from biobank_agent.cohorts.units import conversion
from biobank_agent.cohorts.words import Words, words_of

_EPISODES = frozenset(
    "myocardial_infarction stroke tia unstable_angina venous_thrombosis pulmonary_embolism ketoacidosis pneumonia "
    "sepsis".split()
)


def _phrases(*choices: str) -> Phrases[bool]:
    """Every way to take one phrase from each choice, whose phrases are separated by ;."""
    phrases: list[Words] = [()]
    for choice in choices:
        phrases = [start + words_of(more) for start in phrases for more in choice.split(";")]
    return Phrases((phrase, True) for phrase in phrases)


_WINDOWS = _phrases("within;within the;in the;during the", ";last;past;previous;preceding;prior", ";<=")
_WINDOWS |= _phrases("in;during", "last;past;previous")
# A trial's first days count as the present: whoever is screened today would start within them.
_ENDS = _phrases(
    "of;before;prior to;preceding",
    ";the",
    "screening;screening visit;enrollment;enrolment;study enrollment;randomization;study entry;baseline;inclusion;"
    "registration;study;study start;start of the study;signing informed consent;informed consent;first dose;day 1;"
    "first dose of study drug;first dose of study intervention;first study dose;initiation of study drug;"
    "first dose of study treatment;start of study treatment;study treatment",
)
_SINCE = _phrases(";must have elapsed;have elapsed;elapsed", "since", ";any;the", ";prior;last;previous")


def is_dated(concept: Concept) -> bool:
    return bool(concept.traits & {"condition", "drug", "treatment"})


def is_episode(concept: Concept) -> bool:
    return concept.name in _EPISODES or bool(concept.traits & {"drug", "treatment"})


def window_at(text: Text, at: int) -> tuple[float, int] | None:
    """A window's length in days, and where it ends."""
    window = longest(_WINDOWS, text.words, at)
    if window is None:
        return None
    count, unit, end = text.amount(window[1]) or (1, text.word(window[1]), window[1] + 1)
    change = conversion(unit, "day") if unit else None
    moment = longest(_ENDS, text.words, end)
    return change and (change.apply(count), moment[1] if moment else end)


def since_at(text: Text, at: int) -> int | None:
    found = longest(_SINCE, text.words, at)
    return found and found[1]
