"""Columns that say who a person is."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import polars as pl

from biobank_agent.study.site.readers.spelling import name_words

_PERSON = "(patient|participant|person|subject|subj|pat|pt|individual|donor)"
_NUMBER = "(id|identifier|no|nr|num|number|code|key)"
# Best first. These are taken at their word.
_PLAIN_PATIENT_NAMES = (
    rf"usubjid|(bcr)?{_PERSON}(id|identifier|barcode)|id{_PERSON}",
    rf"{_PERSON}({_NUMBER}|uuid)|eid|feid|mrn|nhs{_NUMBER}|recordid|casesubmitterid",
)
# These can also name a study, a matched set or a kind of patient, so the first rows must differ too.
_POSSIBLE_PATIENT_NAMES = (rf"id|pid|iid|{_PERSON}|study{_NUMBER}|pseudonym|pseudoid", "caseid", rf"sample{_NUMBER}")
_ID_WORDS = {"id", "ids", "identifier", "uuid", "guid", "barcode", "accession", "pseudonym"}
_PERSONAL = re.compile(
    r".*(first|last|middle|given|family|full|maiden|sur|fore)names?([xy]|\d+)?"
    r"|(patient|pat|pt|participant|subject|doctor|physician|gp|consultant|surgeon|mother|father|kin)?s?names?([xy]|\d+)?"
    r"|initials|.*(address|postcode|postalcode|zipcode|email|telephone|phonenumber|passport).*|zip|phone|mobile|street"
    r"|ssn|mrn|nhs(no|number)|socialsecurity.*|medicalrecord(no|number)|hospital(no|number)|unnamed0|rownames?"
)


def patient_column(names: Sequence[str], sample: Callable[[str], list[str]]) -> str | None:
    joined = {name: re.sub(r"[\W_]", "", name.casefold()) for name in names}
    for pattern in (*_PLAIN_PATIENT_NAMES, *_POSSIBLE_PATIENT_NAMES):
        for name in (name for name, letters in joined.items() if _compiled[pattern].fullmatch(letters)):
            if pattern in _PLAIN_PATIENT_NAMES or len(set(sample(name))) > max(2, len(sample(name)) / 50):
                return name
    return None


_compiled = {pattern: re.compile(pattern) for pattern in (*_PLAIN_PATIENT_NAMES, *_POSSIBLE_PATIENT_NAMES)}


@lru_cache(maxsize=2**16)
def is_personal(name: str) -> bool:
    """A name, address or the like: a common surname is no category, however many hold it."""
    return _PERSONAL.fullmatch("".join(name_words(name))) is not None


def is_named_as_id(name: str) -> bool:
    words = name_words(name)
    plain = any(_compiled[pattern].fullmatch("".join(words)) for pattern in _compiled)
    return plain or (bool(_ID_WORDS.intersection(words[-1:])) and "concept" not in words)


def loose_ids(ids: pl.Series) -> pl.Series:
    """Ids as a spreadsheet may have changed them: without case, leading zeros or a trailing .0."""
    return ids.str.strip_chars().str.to_lowercase().str.replace(r"^0*(\d+)(\.0+)?$", "$1")
