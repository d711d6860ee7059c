"""What an agent may send. A key that is not listed here is refused."""

from datetime import date
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from biobank_agent.core.documents import Model
from biobank_agent.core.text import inert

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=160), AfterValidator(inert)]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=700), AfterValidator(inert)]
Passage = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000), AfterValidator(inert)]
FileName = Annotated[str, StringConstraints(min_length=1, max_length=4096), AfterValidator(inert)]
Id = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,64}$")]
Ids = Annotated[list[Id], Field(max_length=200)]
Gene = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][\w.-]{0,30}$", to_upper=True)]
Variant = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9:>._-]{1,100}$")]

Modality = Literal[
    "phenotype",
    "condition",
    "medication",
    "measurement",
    "procedure",
    "demographic",
    "family_history",
    "molecular_finding",
    "exposure",
    "other",
]
MODALITIES: tuple[str, ...] = get_args(Modality)
Boundary = Literal[
    "This is research support, not a diagnosis or medical advice. "
    "Ask a qualified clinician to confirm any finding before you act on it."
]
BOUNDARY: str = get_args(Boundary)[0]


def typed_path(text: str) -> Path:
    """As a person gives it: perhaps in quotes, perhaps from ~."""
    return Path(expanduser(text.strip().strip("\"'")))  # noqa: PTH111 - pathlib's raises for an unknown ~name


class Anchored(Model):
    evidence_record_ids: Ids = []
    profile_revision_ids: Ids = []

    @property
    def anchors(self) -> list[str]:
        return [*self.evidence_record_ids, *self.profile_revision_ids]


class Reasoned(Anchored):
    hypothesis_ids: Ids = []
    gap_ids: Ids = []

    @property
    def anchors(self) -> list[str]:
        return [*super().anchors, *self.hypothesis_ids, *self.gap_ids]


class Statement(Reasoned):
    statement: Sentence


class NewObservation(Model):
    modality: Modality
    label: Label | None = Field(None, description="A short name, such as 'Muscle weakness' or 'HbA1c'.")
    original_wording: Sentence | None = Field(None, description="The patient's own words.")
    assertion: Literal["present", "absent"] = "present"
    value: Label | None = Field(None, description="For a measurement, age or sex: '8.1 %', '58 years', 'female'.")
    hpo_id: str | None = Field(None, pattern=r"^HP:\d{7}$", description="From genomi_find_phenotype_terms.")
    observed_on: date | None = None
    supersedes_observation_revision_id: Id | None = Field(None, description="Only for a correction.")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.label or self.original_wording):
            raise ValueError("an observation needs a label or original_wording")
        return self


class Scope(Model):
    """Genes tied to the approved profile are always in scope while `genome` is true. List only what goes beyond."""

    genome: bool = True
    genes: list[Gene] = Field([], max_length=50)
    variants: list[Variant] = Field([], max_length=20, description="Each as rs123 or chr1:300:A:T.")
    pharmacogenomics: bool = False
    polygenic_scores: list[Id] = Field([], max_length=20, description="Ids that the patient gave you.")


class Specialist(Model):
    specialist_id: Id = Field(description="A stable name of your own, such as specialist-phenotype.")
    role: Label
    task: Sentence


Specialists = Annotated[list[Specialist], Field(min_length=2, max_length=5)]


class Assignment(Model):
    specialist_id: Id
    task: Sentence


class Request(Model):
    id: Id
    capability: str = Field(max_length=100)
    parameters: dict[str, Any] = {}


class Event(Anchored):
    when: Label
    event: Sentence


class Question(Reasoned):
    question: Sentence


class BriefText(Model):
    title: Label
    summary: Passage
    clinical_stage: Literal["research_observation", "candidate_explanation", "needs_clinical_confirmation"]
    timeline: list[Event] = Field([], max_length=30)
    claims: list[Statement] = Field(min_length=1, max_length=30)
    hypothesis_ids: Ids = []
    gap_ids: Ids = []
    confirmation_needs: list[Sentence] = Field([], max_length=15)
    clinician_questions: list[Question] = Field(min_length=1, max_length=15)
    clinical_boundary: Boundary
    change_summary: Passage | None = Field(None, description="From version 2: what changed, and what did not.")


class Nothing(Model):
    pass


class OfInvestigation(Model):
    investigation_id: Id


class CreateInvestigation(Model):
    question: Sentence = Field(description="The patient's question, in their words.")
    observations: list[NewObservation] = Field([], max_length=50, description="Facts that they told you.")
    specialists: Specialists | None = Field(None, description="The board, to form it in this call.")


class Inspect(OfInvestigation):
    section: Literal["profile", "board", "requests", "evidence", "hypotheses", "gaps", "reports", "briefs"] | None = (
        Field(None, description="One list, newest first. Leave out for the overview.")
    )
    record_id: Id | None = Field(None, description="One evidence record, report or brief in full.")
    offset: int = Field(0, ge=0, description="A next_offset from an earlier reply.")


class RecordObservations(OfInvestigation):
    observations: list[NewObservation] = Field(min_length=1, max_length=50)


class PrepareAuthorization(OfInvestigation):
    observation_revision_ids: Ids | None = Field(None, description="Leave out to renew what was last approved.")
    purpose: Sentence | None = None
    genomic_scope: Scope | None = None
    use_selected_genome: bool = Field(False, description="Ask to move the investigation to a newly selected genome.")


class FormBoard(OfInvestigation):
    specialists: Specialists


class SubmitPlan(OfInvestigation):
    focus_question: Sentence
    specialist_assignments: list[Assignment] = Field(max_length=5)
    requests: list[Request] = Field(min_length=1, max_length=25)
    execute: bool = Field(False, description="Also run every request, and return the results.")


class OfRequests(OfInvestigation):
    """With neither key, every request of the current round."""

    request_id: Id | None = None
    request_ids: list[Id] | None = Field(None, min_length=1, max_length=25)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.request_id and self.request_ids:
            raise ValueError("give request_id or request_ids, not both")
        return self


class OfRound(OfInvestigation):
    round_id: Id


class ReportProgress(OfRound):
    specialist_id: Id
    status: Literal["working", "blocked", "completed"]
    current_work: Label


class Findings(Model):
    findings: list[Statement] = Field([], max_length=15)
    gaps: list[Statement] = Field([], max_length=15)


class SpecialistReport(Findings):
    specialist_id: Id


class RecordReports(OfRound, Findings):
    """Several as `reports`, or one as `specialist_id`, `findings` and `gaps`."""

    reports: list[SpecialistReport] = Field([], max_length=5)
    specialist_id: Id | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        single = self.specialist_id or self.findings or self.gaps
        if single if self.reports else not self.specialist_id:
            raise ValueError("give reports, or else specialist_id with its findings and gaps")
        return self


class SubmitBrief(OfInvestigation):
    brief: BriefText


class ImportGenome(Model):
    path: FileName = Field(description="A VCF, gVCF or array file on this computer.")
    more_paths: list[FileName] = Field(
        [], max_length=9, description="Other files of the same test, such as its indels or CNVs."
    )
    sample: Label | None = Field(None, description="Whose genome, if the file holds several.")
    build: Literal["GRCh37", "GRCh38"] | None = Field(None, description="Only if the file does not show it.")
    mother: Label | None = None
    father: Label | None = None
    sex: Literal["female", "male"] | None = Field(None, description="Only if the patient said so.")

    @property
    def paths(self) -> list[Path]:
        return [typed_path(each).absolute() for each in (self.path, *self.more_paths)]


class SelectGenome(Model):
    genome_id: Id


class FindTerms(Model):
    phrases: list[Label] = Field(min_length=1, max_length=30)
