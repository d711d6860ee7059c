"""A scripted investigation of the synthetic genome. The script plays agent and patient; the desk is the real one."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from biobank_agent.desk import tools
from biobank_agent.desk.arguments import BOUNDARY
from biobank_agent.desk.desk import Desk, Reply
from biobank_agent.desk.passphrase import new_patient, unlock
from biobank_agent.desk.portal.brief import standalone
from biobank_agent.desk.records import Brief
from biobank_agent.genome.demo import install_demo

PASSPHRASE = "scripted demo"
LABEL = "SCRIPTED DEMO: no model is running, and the patient, genes and references are invented."
_QUESTION = "Why are my muscles weak?"
_BOARD = {"specialist-phenotype": "Symptoms and their course", "specialist-variants": "Variant interpretation"}


@contextmanager
def scratch_desk() -> Iterator[Desk]:
    """Moves this process to a home of its own, since the script approves its own requests."""
    with TemporaryDirectory() as folder:
        os.environ["BIOBANK_AGENT_HOME"] = folder
        with closing(Desk(patience=60)) as desk:
            yield desk


class _Script:
    def __init__(self, desk: Desk, tell: Callable[[str], None]) -> None:
        self.desk, self.tell = desk, tell
        self.about: dict[str, str] = {}
        patient = new_patient("Demo patient", PASSPHRASE)
        self.key = unlock(patient, PASSPHRASE)
        with desk.store.transaction():
            desk.store.add(patient)

    def call(self, tool: str, **arguments: Any) -> Reply:
        return tools.call(self.desk, f"genomilab_{tool}", self.about | arguments, "Scripted demo, not a model")

    def observe(self, label: str, wording: str, **more: str) -> str:
        self.tell(f'Patient: "{wording}"')
        observation = {"modality": "phenotype", "label": label, "original_wording": wording, **more}
        return str(self.call("record_patient_observations", observations=[observation])["observation_revision_ids"][0])

    def approve(self) -> None:
        self.tell(f"Desk: {self.call('inspect_investigation')['private_context_status']}. The patient approves.")
        with self.desk.store.transaction():
            self.desk.authority.approve(self.desk.authority.waiting()[0], self.key)

    def round(self, focus: str, *requests: tuple[str, dict[str, Any]]) -> list[Reply]:
        accepted = self.call(
            "submit_plan",
            focus_question=focus,
            specialist_assignments=[
                {"specialist_id": name, "task": f"{role}: {focus}"} for name, role in _BOARD.items()
            ],
            requests=[
                {"id": f"r{at}", "capability": name, "parameters": given} for at, (name, given) in enumerate(requests)
            ],
            execute=True,
        )
        self.tell(f"\nRound {accepted['round_number']}: {focus}")
        kinds = {"evidence": "evidence_record_ids", "hypothesis": "hypothesis_ids", "gap": "gap_ids"}
        results = [(kind, reply[kind]) for reply in accepted["results"] for kind in kinds if kind in reply]
        for kind, record in results:
            self.tell(f"  {kind}: {record['statement']}")
        reports = []
        for name, (kind, record) in zip(_BOARD, (results[0], results[-1]), strict=True):
            said = [{"statement": record["statement"], kinds[kind]: [record["id"]]}]
            reports.append({"specialist_id": name, "gaps" if kind == "gap" else "findings": said})
        self.call("record_specialist_report", round_id=accepted["round_id"], reports=reports)
        return [record for _, record in results]

    def conclude(self, onset: str, weakness: str, earlier: str | None) -> str:
        ranking, screen, unread = self.round(
            "Which genes and variants fit the symptoms?",
            ("genomi.phenotype.rank_genes", {}),
            ("genomi.clinvar.screen", {}),
            ("genomi.variant.resolve", {"variant": "3:1900:A:G"}),
        )
        finding = screen["items"][0]
        gene, variant = finding["gene"], finding["name"]
        cited = {"evidence_record_ids": [ranking["id"], screen["id"]], "profile_revision_ids": [weakness]}
        idea = {"statement": f"The {gene} variant {variant} may explain weakness that began {onset}.", **cited}
        (hypothesis,) = self.round(
            "What could explain it?",
            ("investigation.register_hypothesis", idea | {"supersedes_hypothesis_id": earlier}),
        )
        brief = {
            "title": f"Muscle weakness and a variant in {gene}",
            "summary": f"{gene} fits the symptoms best, and the file has a variant in it. This is a lead to confirm.",
            "clinical_stage": "needs_clinical_confirmation",
            "timeline": [
                {"when": onset.capitalize(), "event": "The weakness began.", "profile_revision_ids": [weakness]}
            ],
            "claims": [
                {
                    "statement": f"The file shows {variant} in {gene}. {finding['rating']}.",
                    "evidence_record_ids": [screen["id"]],
                },
                {"statement": f"{gene} ranks first for the reported symptoms.", "evidence_record_ids": [ranking["id"]]},
            ],
            "hypothesis_ids": [hypothesis["id"]],
            "gap_ids": [unread["id"]],
            "confirmation_needs": [f"A clinical laboratory should confirm {variant} in a new sample."],
            "clinician_questions": [
                {"question": f"Does weakness that began {onset} fit {gene}?", "hypothesis_ids": [hypothesis["id"]]}
            ],
            "clinical_boundary": BOUNDARY,
            "change_summary": earlier and f"The weakness began {onset}. The gene and the variant are unchanged.",
        }
        published = self.call("submit_brief", brief=brief)["investigation_response"]
        self.tell(f"\nBrief, version {published['version']}: {published['title']}\n")
        return str(hypothesis["id"])


def play(desk: Desk, tell: Callable[[str], None]) -> str:
    """The last brief, as a page that stands alone."""
    tell(f'{LABEL}\n\nPatient: "{_QUESTION}"')
    install_demo()
    script = _Script(desk, tell)
    investigation_id = script.call("create_investigation", question=_QUESTION)["investigation_id"]
    script.about = {"investigation_id": investigation_id}
    weakness = script.observe("Weak muscles", "My legs have been weak since last year.")
    script.observe("Tiredness", "I am tired all the time.")
    board = [{"specialist_id": name, "role": role, "task": f"Review: {role.lower()}"} for name, role in _BOARD.items()]
    script.call("form_specialist_board", specialists=board)
    script.call("prepare_authorization")
    script.approve()
    first = script.conclude("last year", weakness, None)
    correction = "I was wrong: my legs were already weak at school."
    weakness = script.observe("Weak muscles", correction, supersedes_observation_revision_id=weakness)
    script.approve()
    script.conclude("in childhood", weakness, first)
    tell(LABEL)
    with desk.store.transaction():
        return standalone(desk.store, desk.store.all(Brief, investigation_id)[-1])
