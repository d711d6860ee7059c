"""What a trial's interventions are called, and which of them it tests."""

import re
import unicodedata

from biobank_agent.trials.records import Intervention, Trial
from biobank_agent.trials.registry import DRUG_TYPES

_INERT = re.compile(
    r"\b(placebos?|sham|dummy|vehicle)\b|^(0\.9 ?% )?(normal )?(saline|sodium chloride)( solution| 0\.9 ?%)?$"
    r"|^(standard of care|usual care|best supportive care|control|no (treatment|intervention))$",
    re.IGNORECASE,
)
_LIST = re.compile(r";|,\s(?:and\s)?|\s\+\s?|\splus\s|\s/\s", re.IGNORECASE)
_ASIDE = re.compile(r"\(([^()]*)\)")
_DOSE = re.compile(r"(?<![\w-])[\d.]{1,9} ?(?:mg|mcg|[µμu]g|g|iu|ml|%)(?:/\w+)*(?!\w)", re.IGNORECASE)
_FORM = re.compile(
    r"\b(oral|intravenous|iv|subcutaneous|topical|injection|infusion|tablets?|capsules?|(low|high)[- ]dose)\b",
    re.IGNORECASE,
)
_CODE_OR_BRAND = re.compile(r"[A-Z]{1,6}[- ]?\d{3,}\w*|\w+[®™]")


def name_key(name: str) -> str:
    """Case, spacing, hyphens and trademark signs do not change a name. A decimal point or a plus sign does."""
    plain = unicodedata.normalize("NFKC", re.sub("[®™©]", "", name)).casefold()
    return "".join(re.findall(r"[^\W_]|(?<=\d)\.(?=\d)|\+", plain))


def is_inert(intervention: Intervention) -> bool:
    return bool(_INERT.search(intervention.name.strip()))


def _other_keys(intervention: Intervention) -> set[str]:
    """A drug without its dose or form, each item of a list, and a code or brand in brackets. Never a part of a name."""
    if intervention.type not in DRUG_TYPES or is_inert(intervention):
        return set()
    names = []
    for written in (intervention.name, *intervention.synonyms):
        names += [aside for aside in _ASIDE.findall(written) if _CODE_OR_BRAND.fullmatch(aside)]
        for item in _LIST.split(_ASIDE.sub(" ", written)):
            bare = _FORM.sub(" ", _DOSE.sub(" ", item))
            names += [item, bare] if bare.strip() else []
    return {key for key in map(name_key, names) if len(key) > 3 and not key.isdecimal()}


def intervention_called(trial: Trial, claimed: str) -> Intervention | None:
    key = name_key(claimed)
    listed = (each for each in trial.interventions if key and key in map(name_key, (each.name, *each.synonyms)))
    return next(listed, None) or next((each for each in trial.interventions if key in _other_keys(each)), None)


def tested(trial: Trial) -> list[Intervention]:
    """What sets the experimental arms apart: no placebo, comparator or shared background. In the title's order."""
    active = [each for each in trial.interventions if not is_inert(each)]
    if any("EXPERIMENTAL" in each.arms for each in trial.interventions):
        active = [each for each in active if "EXPERIMENTAL" in each.arms]
        controls = {"ACTIVE_COMPARATOR", "PLACEBO_COMPARATOR", "SHAM_COMPARATOR"}
    else:
        # Some sponsors call the arm under test an active comparator.
        controls = {"PLACEBO_COMPARATOR", "SHAM_COMPARATOR"}
        active = [each for each in active if not each.arms or set(each.arms) - controls]
    title = name_key(trial.title)

    def place_in_title(each: Intervention) -> int:
        keys = {name_key(each.name), *_other_keys(each)}
        return min((title.index(key) for key in keys if key in title), default=len(title))

    return sorted([each for each in active if not controls & set(each.arms)] or active, key=place_in_title)
