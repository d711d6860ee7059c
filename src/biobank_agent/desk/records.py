"""What the desk stores. A later record corrects, decides or revokes an earlier one.

Only the patient's erasing changes a record. A *candidate* is a request that awaits them.
"""

import re
import secrets
from functools import cache
from typing import Any, ClassVar, Literal

from pydantic import AwareDatetime, Field, model_validator

from biobank_agent.core.approvals import Approval
from biobank_agent.core.documents import Model, now
from biobank_agent.desk.arguments import (
    Assignment,
    BriefText,
    ImportGenome,
    NewObservation,
    Request,
    Scope,
    SelectGenome,
    Specialist,
    Statement,
)

DEFAULT_PURPOSE = "To research this question and write a brief for a clinician."
RECORD_ID = re.compile(r"\b(?:observation|evidence|hypothesis|gap|report|brief)-[0-9a-f]{12}\b")


class Record(Model):
    id: str = ""
    at: AwareDatetime = Field(default_factory=now)
    investigation_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_id(cls, plain: Any) -> Any:
        return plain if "id" in plain else {**plain, "id": f"{cls.__name__.lower()}-{secrets.token_hex(6)}"}


class Patient(Record):
    """The passphrase is not stored. It yields the key that signs approvals, whose public half this is."""

    name: str
    salt: str
    key: str


class Settings(Record):
    sources_off: list[str]


class Session(Record):
    agent: str


class Investigation(Record):
    question: str
    session_id: str


class Observation(Record, NewObservation):
    """One revision. Every revision of a fact shares its `first_revision_id`."""

    first_revision_id: str | None = None
    hpo_name: str | None = None
    provenance: Literal["patient_reported"] = "patient_reported"
    session_id: str | None
    """None if the patient typed it in the portal."""
    proposed: bool = False
    """It counts only once an `Adoption` accepts it."""
    withdrawn: bool = False

    @property
    def fact_id(self) -> str:
        return self.first_revision_id or self.id

    @property
    def title(self) -> str:
        name = self.label or self.original_wording or ""
        return f"{name}: not present" if self.assertion == "absent" else f"{name}: {self.value}" if self.value else name

    @property
    def says(self) -> tuple[object, ...]:
        worded = (self.label, self.original_wording, self.assertion, self.value)
        return (self.modality, *worded, self.hpo_id, self.observed_on)

    @property
    def phrases(self) -> list[str]:
        quotable = (self.title, self.label, self.original_wording, self.hpo_name, self.hpo_id)
        return [each for each in quotable if each]

    def is_about_the_same_as(self, other: "Observation") -> bool:
        if self.fact_id == other.fact_id:
            return True
        names = {each.casefold() for each in self.phrases}
        return not names.isdisjoint(each.casefold() for each in other.phrases)

    def mentions(self, other: "Observation") -> bool:
        """As "Keppra 500 mg" does "Keppra"."""
        said = " | ".join(self.phrases)
        return any(re.search(rf"(?<!\w){re.escape(each)}(?!\w)", said, re.I) for each in other.phrases)


class Adoption(Record):
    """The patient's answer to observations that an agent proposed."""

    accepted: list[str]
    rejected: list[str]


class Context(Model):
    """What an agent may read. Only the patient sets `unrelated_findings`."""

    kind: ClassVar[str] = "context"
    question: str
    purpose: str
    observations: list[Observation]
    genome_id: str
    genome_fingerprint: str
    scope: Scope
    unrelated_findings: bool = False


class Disclosure(Model):
    """The exact words for one outside request."""

    kind: ClassVar[str] = "disclosure"
    round_id: str
    request_id: str
    sources: list[str]
    words: str
    also_sent: str


class GenomeChange(Model):
    """A genome to put in use: files to import, or one that is stored."""

    kind: ClassVar[str] = "genome"
    wanted: ImportGenome | SelectGenome


Asks = Context | Disclosure | GenomeChange


class Candidate(Record):
    session_id: str
    agent: str
    expires: AwareDatetime
    asks: Asks
    signature: str = ""


class Decision(Record):
    """With no `approval`, the patient declined. `granted` is the candidate's context after the patient's choices."""

    candidate_id: str
    granted: Context | None = None
    genome_id: str | None = None
    """The genome that an approved change put in use."""
    approval: Approval | None = None


class KeptBack(Record):
    """What the patient had kept back from an investigation that they have since deleted."""

    revision_ids: list[str]


class Revocation(Record):
    candidate_ids: list[str]


class Board(Record):
    session_id: str
    specialists: list[Specialist]


class Work(Record):
    """Written under an approval, and readable only under one that is at least as wide."""

    decision_id: str

    @property
    def rests_on(self) -> list[str]:
        return []


class Round(Work):
    number: int
    focus_question: str
    specialist_assignments: list[Assignment]
    requests: list[Request]


class Progress(Work):
    round_id: str
    specialist_id: str
    status: str
    current_work: str


class Report(Work):
    round_id: str
    specialist_id: str
    findings: list[Statement]
    gaps: list[Statement]

    @property
    def rests_on(self) -> list[str]:
        return [anchor for each in (*self.findings, *self.gaps) for anchor in each.anchors]


class Result(Work):
    """What one request gave."""

    round_id: str
    request_id: str
    capability: str
    statement: str
    anchors: list[str] = []

    @property
    def rests_on(self) -> list[str]:
        return self.anchors


class Allele(Model):
    """What the desk knows of one of the person's variants. An agent's claims are held to it."""

    state: Literal["carried", "not_carried", "uncertain", "not_assayed"]
    zygosity: str | None = None
    reason: str | None = None
    """Why the call is doubtful, or what else must be said of it."""
    hgvs: str | None = None
    protein: str | None = None
    consequence: str | None = None
    classification: str | None = None
    """ClinVar's, in its own words."""
    inherited_from: Literal["mother", "father", "both", "neither"] | None = None
    frequency: float | None = None


class Item(Model):
    """One row of evidence. `rating` is the source's own, in its own words."""

    name: str
    text: str
    rating: str | None = None
    gene: str | None = None
    under: str | None = None
    url: str | None = None
    allele: Allele | None = None
    inheritance: list[str] = []
    """How the diseases of this row are inherited."""

    @property
    def standard_name(self) -> str | None:
        """A variant by HGVS, as "c.1694A>C (p.Glu565Ala)"."""
        if self.allele is None:
            return None
        change = self.allele.hgvs and self.allele.hgvs.rpartition(":")[2]
        if change and self.allele.protein:
            return f"{change} ({self.allele.protein})"
        return change or self.allele.protein


class Evidence(Result):
    modality: Literal["patient_reported", "personal_genome", "reference", "literature", "trials"]
    items: list[Item]
    sources: list[str] = []
    limits: list[str] = []
    unassayed: list[str] = []
    """What was asked about and not wholly read. Such evidence cannot count against a hypothesis."""
    shows_absence: bool = False
    """The file positively shows that an allele is not carried, or shows every base of the genes."""
    pathogenic_genes: list[str] = []
    """Genes with a confidently carried variant that ClinVar calls pathogenic."""
    questions: list[str] = []
    lineage: dict[str, Any] | None = None

    @property
    def proposed_by(self) -> str:
        """The specialist who chose its genes, if one did."""
        return str((self.lineage or {}).get("specialist_id", ""))


class Hypothesis(Result):
    status: Literal["candidate", "supported", "weakened", "rejected"]
    against: list[str] = []
    supersedes_hypothesis_id: str | None = None

    @property
    def rests_on(self) -> list[str]:
        return [*self.anchors, *self.against]


class Gap(Result):
    """Something not known. It is never evidence."""

    cause: Literal["source_unavailable", "not_assayed", "nothing_found", "noted_by_agent"]


class Brief(Work):
    version: int
    text: BriefText
    modality_badges: list[str]
    trial_questions: list[str]
    agent: str
    synthetic: bool

    @property
    def rests_on(self) -> list[str]:
        text = self.text
        cited = [
            anchor for each in (*text.timeline, *text.claims, *text.clinician_questions) for anchor in each.anchors
        ]
        return list(dict.fromkeys([*cited, *text.hypothesis_ids, *text.gap_ids]))


KINDS: dict[str, type[Record]] = {
    kind.__name__.lower(): kind
    for kind in (
        *(Patient, Settings, Session, Investigation, Observation, Adoption),
        *(Candidate, Decision, KeptBack, Revocation),
        *(Board, Round, Progress, Report, Evidence, Hypothesis, Gap, Brief),
    )
}


@cache
def kinds_of(kind: type[Record]) -> frozenset[type[Record]]:
    """For picking among thousands of records, where pydantic's `isinstance` is slow."""
    return frozenset(each for each in KINDS.values() if issubclass(each, kind))
