"""Columns that say who a person is."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import polars as pl

from biobank_agent.cohorts.concepts import YES_NO
from biobank_agent.cohorts.vocabulary import level_of
from biobank_agent.study.site.readers.spelling import looks_numeric, name_words

_PERSON = "(patient|participant|person|subject|subj|pat|pt|individual|donor)"
_NUMBER = "(id|identifier|no|nr|num|number|code|key)"
# Best first. These are taken at their word.
_PLAIN_PATIENT_NAMES = (
    rf"usubjid|(bcr)?{_PERSON}(id|identifier|barcode)|id{_PERSON}",
    rf"{_PERSON}({_NUMBER}|uuid)|(f|n|participant)?eid|seqn|mrn|nhs{_NUMBER}|recordid|casesubmitterid",
)
# These can also name a study, a matched set or a kind of patient, so the first rows must differ too.
_POSSIBLE_PATIENT_NAMES = (
    r"rid|ptid|patient|participant|subject|subj",  # beside these, a bare "id" numbers the rows
    rf"id|pid|iid|{_PERSON}|study{_NUMBER}|pseudonym|pseudoid",
    "caseid",
    rf"sample{_NUMBER}",
)
_ID_WORDS = {"id", "ids", "identifier", "uuid", "guid", "barcode", "accession", "pseudonym"}
_PERSONAL = re.compile(
    r".*(first|last|middle|given|family|full|maiden|sur|fore)names?([xy]|\d+)?"
    r"|(patient|pat|pt|participant|subject|doctor|physician|gp|consultant|surgeon|mother|father|kin)?s?names?([xy]|\d+)?"
    r"|initials|.*(address|postcode|postalcode|zipcode|email|telephone|phonenumber|passport).*|zip|phone|mobile|street"
    r"|ssn|mrn|nhs(no|number)|socialsecurity.*|medicalrecord(no|number)|hospital(no|number)|unnamed0|rownames?"
    r"|[flm]name|nickname|(vor|nach|familien|geburts)name|pr[eé]nom|nom(defamille)?|apellidos?|(cog)?nome|achternaam"
    r"|(spouse|partner|husband|wife|guardian|carer|contact|nurse|clinician|provider|child|baby|user)s?names?|(next)?ofkin"
    r"|.*(latitude|longitude|easting|northing|coordinates?|postalarea|licen[cs]e(no|number)|insurance(no|number))"
    r"|drivers|birthplace|placeofbirth|(home|work|cell|mobile)phone|tel|fax|iban"
)
# These may also name a measurement, a side of the body or a family history, so the first rows decide.
_PERHAPS_NAMES = {"first", "last", "middle", "maiden", "given", "family", "nombre", "naam"}
_PERHAPS_PLACES = {"lat", "lon", "long", "lng", "gps", "geo"}


def patient_column(names: Sequence[str], sample: Callable[[str], list[str]]) -> str | None:
    joined = {name: re.sub(r"[\W_]", "", name.casefold()) for name in names}
    for pattern in (*_PLAIN_PATIENT_NAMES, *_POSSIBLE_PATIENT_NAMES):
        for name in (name for name, letters in joined.items() if _compiled[pattern].fullmatch(letters)):
            if pattern in _PLAIN_PATIENT_NAMES or len(set(sample(name))) > max(2, len(sample(name)) / 50):
                return name
    return None


def is_plainly_a_patient(name: str) -> bool:
    return any(_compiled[pattern].fullmatch("".join(name_words(name))) for pattern in _PLAIN_PATIENT_NAMES)


_compiled = {pattern: re.compile(pattern) for pattern in (*_PLAIN_PATIENT_NAMES, *_POSSIBLE_PATIENT_NAMES)}


@lru_cache(maxsize=2**16)
def is_personal(name: str) -> bool:
    """A name, address or the like: a common surname is no category, however many hold it."""
    return _PERSONAL.fullmatch("".join(name_words(name))) is not None


def holds_personal_values(name: str, sample: Callable[[], list[str]]) -> bool:
    words = [word for word in name_words(name) if word not in ("patient", "pt", "home", "x", "y")]
    if len(words) == 1 and words[0] in _PERHAPS_NAMES:
        cells = sample()
        plain = [cell for cell in cells if cell[0].isdigit() or looks_numeric(cell) or level_of(cell, YES_NO)]
        return len(plain) <= len(cells) / 2
    if words and words[-1] in _PERHAPS_PLACES:
        cells = sample()
        return sum(re.search(r"\d[.,]\d\d|°", cell) is not None for cell in cells) >= len(cells) / 2
    return False


def is_named_as_id(name: str) -> bool:
    words = name_words(name)
    plain = any(_compiled[pattern].fullmatch("".join(words)) for pattern in _compiled)
    return plain or (bool(_ID_WORDS.intersection(words[-1:])) and "concept" not in words)


def loose_ids(ids: pl.Series) -> pl.Series:
    """Ids as a spreadsheet may have changed them: without case, leading zeros or a trailing .0."""
    return ids.str.strip_chars().str.to_lowercase().str.replace(r"^0*(\d+)(\.0+)?$", "$1")
