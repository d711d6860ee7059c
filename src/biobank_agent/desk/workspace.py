"""The tools that work before any approval.

They only propose. They return ids and counts, and nothing that the patient has said.
"""

from collections.abc import Sequence

from biobank_agent.core.errors import UserError
from biobank_agent.desk import arguments, profile, rounds
from biobank_agent.desk.desk import Desk, Reply
from biobank_agent.desk.records import (
    DEFAULT_PURPOSE,
    Brief,
    Context,
    GenomeChange,
    Investigation,
    Observation,
    Patient,
    Round,
)
from biobank_agent.genome import api as genomes

_LISTED = 30
_SET_UP = (
    "No genome is selected. The patient can add one in the portal, under Set-up. Or ask where their file is and "
    "call genomi_import_genome, or choose one with genomi_select_genome."
)


def _genome(info: genomes.GenomeInfo) -> Reply:
    about = {"agi_id": info.id, "genome_build": info.build, "kind": info.kind, "synthetic": info.synthetic}
    return about | {"imported": info.imported.date(), "selected": info.id == genomes.selected_id()}


def missing_references(genome: genomes.Genome) -> list[str]:
    """Nothing can be added to the demo's."""
    if genome.info.synthetic:
        return []
    usable = genomes.references_for(genome)
    return [kind for kind in genomes.FETCHED_KINDS if kind not in usable]


def open_workspace(desk: Desk, asked: arguments.Nothing) -> Reply:
    portal = {"portal_url": desk.portal.link, "onboarding_needed": desk.store.last(Patient) is None}
    if not genomes.selected_id():
        return {"status": "setup_required", **list_genomes(desk, asked), **portal, "next": _SET_UP}
    genome = genomes.open_genome()
    investigations = [
        {
            "investigation_id": each.id,
            "created": each.at.replace(microsecond=0),
            "rounds": len(desk.store.all(Round, each.id)),
            "brief_versions": len(desk.store.all(Brief, each.id)),
            "private_context_status": desk.authority.access(each.id).status,
        }
        for each in reversed(desk.store.all(Investigation)[-_LISTED:])
    ]
    missing = missing_references(genome)
    steps = [
        "Give the patient portal_url, to choose their passphrase." if portal["onboarding_needed"] else "",
        "The patient can add missing_references in the portal, under Set-up." if missing else "",
        "For a new question, look its symptoms up with genomi_find_phenotype_terms, then call",
        "genomilab_create_investigation with the observations and specialists.",
        "To resume one, call genomilab_inspect_investigation.",
    ]
    return {
        "status": "ready",
        "genome": _genome(genome.info),
        "missing_references": missing,
        "observation_count": len(profile.current(desk.store)),
        "investigations": investigations,
        **portal,
        "next": " ".join(filter(None, steps)),
    }


def list_genomes(desk: Desk, asked: arguments.Nothing) -> Reply:
    found = [_genome(each) for each in genomes.list_genomes()]
    return {"genomes": found, "next": "Call genomi_select_genome, or genomi_import_genome for another."}


def import_genome(desk: Desk, asked: arguments.ImportGenome) -> Reply:
    """No file is touched before the patient agrees: even "no such file" would tell something."""
    paths = list(map(str, asked.paths))
    wanted = asked.model_copy(update={"path": paths[0], "more_paths": paths[1:]})
    return _change_genome(desk, GenomeChange(wanted=wanted), "genomi_import_genome")


def select_genome(desk: Desk, asked: arguments.SelectGenome) -> Reply:
    if genomes.open_genome(asked.genome_id).info.id == genomes.selected_id():
        return _in_use()
    return _change_genome(desk, GenomeChange(wanted=asked), "genomi_select_genome")


def _change_genome(desk: Desk, change: GenomeChange, tool: str) -> Reply:
    """The portal makes the change when the patient approves it. Asking again tells what they decided."""
    candidate = desk.authority.standing(None, change)
    decision = desk.authority.decision_on(candidate) if candidate else None
    if decision and not decision.approval:
        return {"status": "declined", "next": "Nothing changed. The patient can choose a genome under Set-up."}
    if decision and decision.genome_id == genomes.selected_id():
        return _in_use()
    candidate = desk.authority.propose(None, desk.session, change)
    return desk.approval_required(candidate, f"{tool} again with the same arguments")


def _in_use() -> Reply:
    genome = _genome(genomes.open_genome().info)
    return {"status": "completed", "genome": genome, "next": "Call genomilab_open_workspace."}


def find_phenotype_terms(desk: Desk, asked: arguments.FindTerms) -> Reply:
    read = genomes.find_terms(asked.phrases, genomes.selected_genome())
    return {
        "terms": [each.model_dump(exclude_defaults=True) for each in read],
        "next": "Give a term's id as an observation's hpo_id. Use a suggestion only if it "
        "means what the patient said; otherwise look up the clinical name.",
    }


def create_investigation(desk: Desk, asked: arguments.CreateInvestigation) -> Reply:
    if not genomes.selected_id():
        return {"status": "setup_required", "next": _SET_UP}
    own = (each for each in desk.store.all(Investigation) if each.session_id == desk.session.id)
    investigation = next((each for each in own if each.question == asked.question), None)
    if investigation is None:
        investigation = desk.store.add(Investigation(question=asked.question, session_id=desk.session.id))
        desk.note("opened", investigation.id)
    reply: Reply = {"status": "created", "investigation_id": investigation.id}
    steps = []
    if asked.observations:
        reply |= _told(_suggest(desk, investigation, asked.observations))
    else:
        steps.append("Record the patient's facts with genomilab_record_patient_observations.")
    if asked.specialists:
        board = arguments.FormBoard(investigation_id=investigation.id, specialists=asked.specialists)
        rounds.form_specialist_board(desk, board)
    else:
        steps.append("Call genomilab_form_specialist_board.")
    return reply | {"next": " ".join([*steps, "Call genomilab_prepare_authorization."])}


def record_patient_observations(desk: Desk, asked: arguments.RecordObservations) -> Reply:
    investigation = desk.investigation(asked.investigation_id)
    base = _last_asked(desk, investigation)
    told = _suggest(desk, investigation, asked.observations)
    reply = {"status": "recorded", **_told(told)}
    if base is None or base.genome_id != genomes.selected_id():
        steps = "Call genomilab_prepare_authorization. These become the patient's facts when they approve."
        return reply | {"next": steps}
    facts = _renewed(desk, investigation, base) | {each.fact_id: each for each in told}
    return reply | _ask(desk, investigation, base.model_copy(update={"observations": list(facts.values())}))


def _suggest(desk: Desk, investigation: Investigation, news: Sequence[arguments.NewObservation]) -> list[Observation]:
    granted = desk.authority.last_granted(investigation.id)
    shared = {each.id for each in granted.observations} if granted else set()
    for new in news:
        old = desk.store.find(Observation, new.supersedes_observation_revision_id)
        if old and old.id not in shared and old.session_id != desk.session.id:
            raise UserError(
                f"{old.id} has not been shared with this investigation, so only the patient can correct it. "
                "Ask for it with genomilab_prepare_authorization."
            )
    told = profile.suggest(desk.store, news, investigation.id, desk.session.id)
    desk.note("facts_suggested", investigation.id, records=[each.id for each in told])
    return told


def _told(told: Sequence[Observation]) -> Reply:
    reply: Reply = {"observation_revision_ids": [each.id for each in told]}
    # A correction may inherit its term, and whether it did would tell something of the old wording.
    new = [each for each in told if not each.supersedes_observation_revision_id]
    if uncoded := [each.id for each in new if each.modality == "phenotype" and not each.hpo_id]:
        reply["without_hpo_term"] = uncoded
        reply["note"] = (
            "These will not lead to genes. Use genomi_find_phenotype_terms, and correct them with an hpo_id."
        )
    return reply


def prepare_authorization(desk: Desk, asked: arguments.PrepareAuthorization) -> Reply:
    investigation = desk.investigation(asked.investigation_id)
    if not genomes.selected_id():
        return {"status": "setup_required", "next": _SET_UP}
    genome, base = genomes.open_genome().info, _last_asked(desk, investigation)
    if base and base.genome_fingerprint != genome.fingerprint and not asked.use_selected_genome:
        raise UserError(
            f"This investigation was approved for the genome {base.genome_id}, and another is selected. Ask for that "
            "one with genomi_select_genome, or pass use_selected_genome to ask the patient for the change."
        )
    if asked.observation_revision_ids is not None:
        facts = _named(desk, asked.observation_revision_ids)
    elif base:
        facts = _renewed(desk, investigation, base)
    else:
        facts = _first_asked(desk, investigation)
    if not facts:
        raise UserError(
            "An approval needs at least one observation. Ask the patient for one fact, invent none, "
            "and call genomilab_record_patient_observations."
        )
    scope = asked.genomic_scope or (base.scope if base else arguments.Scope())
    context = Context(
        question=investigation.question,
        purpose=asked.purpose or (base.purpose if base else DEFAULT_PURPOSE),
        observations=list(facts.values()),
        genome_id=genome.id,
        genome_fingerprint=genome.fingerprint,
        scope=scope,
        unrelated_findings=bool(base and base.unrelated_findings and base.genome_id == genome.id and scope.genome),
    )
    return _ask(desk, investigation, context)


def _last_asked(desk: Desk, investigation: Investigation) -> Context | None:
    """What a new request starts from: the one that awaits the patient, or else what they last granted."""
    pending = desk.authority.access(investigation.id).pending
    if pending and isinstance(pending.asks, Context):
        return pending.asks
    return desk.authority.last_granted(investigation.id)


def _named(desk: Desk, ids: list[str]) -> dict[str, Observation]:
    latest = profile.Profile(desk.store).latest()
    if unknown := set(ids) - latest.keys():
        raise UserError(
            f"'{min(unknown)}' is not the latest revision of an observation. "
            "genomilab_inspect_investigation lists them as current_observation_revision_ids."
        )
    return {each.fact_id: each for each in latest.values() if each.id in ids}


def _first_asked(desk: Desk, investigation: Investigation) -> dict[str, Observation]:
    """What was told for this question or typed by the patient; failing that, the whole profile."""
    facts = profile.Profile(desk.store)
    own = {}
    for each in facts.latest().values():
        if each.investigation_id in (None, investigation.id):
            own[each.fact_id] = each
    return own or facts.current


def _renewed(desk: Desk, investigation: Investigation, base: Context) -> dict[str, Observation]:
    """The same facts as they now stand, and what this session has suggested since."""
    facts = profile.Profile(desk.store)
    renewed = {each.fact_id: facts.current[each.fact_id] for each in base.observations if each.fact_id in facts.current}
    answered: set[str] = set()
    for candidate, _ in desk.authority.decided(investigation.id):
        if isinstance(candidate.asks, Context):
            answered.update(each.id for each in candidate.asks.observations)
    for each in facts.suggested.values():
        own = (each.session_id, each.investigation_id) == (desk.session.id, investigation.id)
        if each in base.observations or (own and each.id not in answered):
            renewed[each.fact_id] = each
    return renewed


def _ask(desk: Desk, investigation: Investigation, context: Context) -> Reply:
    grant = desk.authority.access(investigation.id).grant
    if grant and grant.granted == context:
        return {
            "private_context_status": "approved_for_session",
            "status": "approved",
            "next": "Call genomilab_inspect_investigation.",
        }
    candidate = desk.authority.propose(investigation.id, desk.session, context)
    return {
        "private_context_status": "awaiting_approval",
        **desk.approval_required(candidate, "genomilab_inspect_investigation"),
    }


def revoke_authorization(desk: Desk, asked: arguments.OfInvestigation) -> Reply:
    desk.authority.revoke(desk.investigation(asked.investigation_id).id, by=desk.agent)
    return {"status": "revoked", "next": "Nothing more can be read until genomilab_prepare_authorization is approved."}
