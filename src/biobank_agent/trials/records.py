"""A trial as ClinicalTrials.gov describes it, and the registry's spellings."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.trials.fetching import Unavailable

PHASES = {"NA": 0.0, "EARLY_PHASE1": 0.5, "PHASE1": 1.0, "PHASE2": 2.0, "PHASE3": 3.0, "PHASE4": 4.0}
STATUSES = (
    "RECRUITING NOT_YET_RECRUITING ENROLLING_BY_INVITATION ACTIVE_NOT_RECRUITING COMPLETED SUSPENDED TERMINATED "
    "WITHDRAWN AVAILABLE NO_LONGER_AVAILABLE TEMPORARILY_NOT_AVAILABLE APPROVED_FOR_MARKETING WITHHELD UNKNOWN"
).split()
_NUMERALS = {"I": "1", "II": "2", "III": "3", "IV": "4"}


def _upper(written: str) -> str:
    return unicodedata.normalize("NFKC", written).strip().upper()


def nct_id(written: str) -> str:
    if not re.fullmatch(r"NCT[0-9]{8}", tidy := _upper(written)):
        raise UserError(f"{written[:40]!r} is not a trial id. An id is NCT and 8 digits, such as NCT00089427.")
    return tidy


def status_named(written: str) -> str:
    status = "_".join(re.findall(r"[^\W_]+", _upper(written))).removesuffix("_STATUS")
    if status not in STATUSES:
        raise UserError(f"{written[:40]!r} is not a status. The registry's are {', '.join(STATUSES)}.")
    return status


def phases_named(written: str) -> list[str]:
    """From PHASE3, "Phase III" or "phase 1/2"."""
    phases = []
    for part in re.split(r"[/|,;]", re.sub(r"[\s_]", "", _upper(written)).replace("N/A", "NA")):
        number = part.removeprefix("PHASE")
        known = {"NA": "NA", "NOTAPPLICABLE": "NA", "EARLYPHASE1": "EARLY_PHASE1"}
        phases.append(known.get(part, f"PHASE{_NUMERALS.get(number, number)}"))
    if not PHASES.keys() >= set(phases):
        raise UserError(f"{written[:40]!r} is not a phase. The registry's are {', '.join(PHASES)}.")
    return phases


class Intervention(Model):
    name: str
    type: str
    synonyms: list[str]
    arms: list[str]
    """The type of each arm that gets it, such as EXPERIMENTAL."""


class Reference(Model):
    pmid: str
    type: str
    retracted: bool


class Trial(Model):
    nct_id: str
    aliases: list[str]
    title: str
    status: str
    why_stopped: str | None
    phases: list[str]
    conditions: list[str]
    topics: list[str]
    """Keywords, and the MeSH terms of its conditions with their ancestors."""
    interventions: list[Intervention]
    primary_outcomes: list[str]
    secondary_outcomes: list[str]
    references: list[Reference]
    places: list[str]
    sponsor: str | None
    enrollment: int | None
    eligibility: str
    sex: str
    minimum_age: str | None
    maximum_age: str | None
    updated: str | None
    """When the sponsor last changed the record."""
    as_of: datetime
    """When it was read from the registry."""

    @property
    def phase(self) -> str | None:
        return "/".join(self.phases) or None

    @property
    def url(self) -> str:
        return f"https://clinicaltrials.gov/study/{self.nct_id}"


def read_trial(record: Mapping[str, Any], as_of: datetime) -> Trial:
    try:
        return _trial(record, as_of)
    except (LookupError, TypeError, AttributeError, ValueError, UserError):
        raise Unavailable("ClinicalTrials.gov sent a record that is not in the form of its API v2.") from None


def _trial(record: Mapping[str, Any], as_of: datetime) -> Trial:
    def module(name: str) -> Any:
        return record["protocolSection"].get(f"{name}Module", {})

    identity, status, eligibility = module("identification"), module("status"), module("eligibility")
    arms = {arm.get("label"): arm.get("type", "OTHER") for arm in module("armsInterventions").get("armGroups", [])}
    mesh = record.get("derivedSection", {}).get("conditionBrowseModule", {})
    return Trial(
        nct_id=nct_id(identity["nctId"]),
        aliases=identity.get("nctIdAliases", []),
        title=identity.get("briefTitle") or identity.get("officialTitle", ""),
        status=status["overallStatus"],
        why_stopped=status.get("whyStopped"),
        phases=module("design").get("phases", []),
        conditions=module("conditions").get("conditions", []),
        topics=[
            *module("conditions").get("keywords", []),
            *(entry["term"] for entry in (*mesh.get("meshes", []), *mesh.get("ancestors", []))),
        ],
        interventions=[
            Intervention(
                name=entry["name"],
                type=entry.get("type", "OTHER"),
                synonyms=entry.get("otherNames", []),
                arms=[arms[label] for label in entry.get("armGroupLabels", []) if label in arms],
            )
            for entry in module("armsInterventions").get("interventions", [])
            if entry.get("name")
        ],
        primary_outcomes=[entry.get("measure", "") for entry in module("outcomes").get("primaryOutcomes", [])],
        secondary_outcomes=[entry.get("measure", "") for entry in module("outcomes").get("secondaryOutcomes", [])],
        references=[
            Reference(pmid=str(entry["pmid"]), type=entry.get("type", ""), retracted=bool(entry.get("retractions")))
            for entry in module("references").get("references", [])
            if entry.get("pmid")
        ],
        places=list(
            dict.fromkeys(
                ", ".join(site[key] for key in ("facility", "city", "state", "country") if site.get(key))
                for site in module("contactsLocations").get("locations", [])
            )
        ),
        sponsor=module("sponsorCollaborators").get("leadSponsor", {}).get("name"),
        enrollment=module("design").get("enrollmentInfo", {}).get("count"),
        eligibility=eligibility.get("eligibilityCriteria", ""),
        sex=eligibility.get("sex", "ALL"),
        minimum_age=eligibility.get("minimumAge"),
        maximum_age=eligibility.get("maximumAge"),
        updated=status.get("lastUpdatePostDateStruct", {}).get("date"),
        as_of=as_of,
    )
