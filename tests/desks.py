"""An agent and a patient at one desk, for tests and benchmarks."""

from contextlib import closing
from functools import cache

import httpx

from biobank_agent.desk import tools
from biobank_agent.desk.arguments import BOUNDARY
from biobank_agent.desk.passphrase import new_patient, unlock

PASSPHRASE = "three plain words"
BOARD = [
    {"specialist_id": "specialist-timeline", "role": "Clinical timeline", "task": "Put the symptoms in order"},
    {"specialist_id": "specialist-variants", "role": "Variant interpretation", "task": "Weigh the variants"},
]
WEAKNESS = {"modality": "phenotype", "label": "Weak muscles", "original_wording": "My legs give way on the stairs"}


@cache
def patient_and_key():
    patient = new_patient("Sam", PASSPHRASE)
    return patient, unlock(patient, PASSPHRASE)


def onboard(store):
    with store.transaction():
        store.add(patient_and_key()[0])


def approve(desk, **choices):
    """What the portal does once the patient has given their passphrase."""
    with desk.store.transaction():
        desk.authority.approve(desk.authority.waiting()[-1], patient_and_key()[1], **choices)


def decline(desk):
    with desk.store.transaction():
        desk.authority.decline(desk.authority.waiting()[-1])


def browser(desk):
    """It has the portal's link, and has not signed in."""
    client = httpx.Client(
        base_url=desk.portal.origin, trust_env=False, follow_redirects=True, timeout=60, headers={"Accept": "text/html"}
    )
    client.get(desk.portal.link)
    return closing(client)


def brief_of(*claims, **more):
    anchors = {key: value for key, value in claims[0].items() if key != "statement"}
    return {
        "title": "Weak legs",
        "summary": "One lead to confirm.",
        "clinical_stage": "research_observation",
        "claims": list(claims),
        "confirmation_needs": ["Confirm the finding in a clinical laboratory."],
        "clinician_questions": [{"question": "Does this fit my examination?", **anchors}],
        "clinical_boundary": BOUNDARY,
    } | more


class Agent:
    """`send(name, arguments)` gives a tool's reply. `agent.submit_plan(...)` calls genomilab_submit_plan."""

    def __init__(self, send, investigation_id=None):
        self.send, self.id = send, investigation_id

    @classmethod
    def at(cls, desk, investigation_id=None):
        return cls(lambda name, arguments: tools.call(desk, name, arguments, "Test agent"), investigation_id)

    @property
    def status(self):
        return self.inspect_investigation()["private_context_status"]

    def __getattr__(self, tool):
        return lambda **arguments: self.send(f"genomilab_{tool}", {"investigation_id": self.id, **arguments})

    def begin(self, *observations, question="Why are my muscles weak?", **scope):
        self.id = self.send("genomilab_create_investigation", {"question": question})["investigation_id"]
        self.facts = self.observe(*observations or [WEAKNESS])["observation_revision_ids"]
        self.form_specialist_board(specialists=BOARD)
        return self.prepare_authorization(**{"genomic_scope": scope} if scope else {})

    def observe(self, *observations):
        return self.record_patient_observations(observations=list(observations))

    def plan(self, *requests, focus="What do the records show?"):
        """Each request is a capability, or a capability and its parameters. Their ids are r0, r1 and so on."""
        pairs = [(each, {}) if isinstance(each, str) else each for each in requests]
        accepted = self.submit_plan(
            focus_question=focus,
            specialist_assignments=[{"specialist_id": each["specialist_id"], "task": each["task"]} for each in BOARD],
            requests=[
                {"id": f"r{at}", "capability": name, "parameters": given} for at, (name, given) in enumerate(pairs)
            ],
        )
        self.round_id = accepted["round_id"]
        return accepted

    def execute(self, request_id="r0"):
        reply = self.execute_request(request_id=request_id)
        while reply["status"] == "in_progress":
            reply = self.check_request(request_id=request_id)
        return reply

    def report(self):
        gaps = [{"statement": "No examination is on record."}]
        reports = [{"specialist_id": each["specialist_id"], "gaps": gaps} for each in BOARD]
        self.record_specialist_report(round_id=self.round_id, reports=reports)

    def round(self, *requests, **options):
        """The record that each request gave."""
        replies = [self.execute(each) for each in self.plan(*requests, **options)["request_ids"]]
        self.report()
        return [each.get("evidence") or each.get("hypothesis") or each["gap"] for each in replies]

    def gene_request(self, *genes):
        name = "genomi.variant.find_gene_variants"
        seen = self.inspect_investigation()
        lineage = {
            "specialist_id": BOARD[1]["specialist_id"],
            "profile_revision_ids": [seen["profile"]["items"][0]["id"]],
        }
        template = seen["capability_catalog"]["available"][name]["parameters"]
        return name, template | {"genes": list(genes), "candidate_set_lineage": lineage}
