"""Every capability, and those that are usable now."""

from typing import Any

from biobank_agent.core.documents import parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.desk.arguments import Request
from biobank_agent.desk.capabilities import outside, phenotypes, synthesis, traits, variants
from biobank_agent.desk.capabilities.base import Capability
from biobank_agent.desk.casefile import Case
from biobank_agent.trials.session import Session

_ALL: tuple[type[Capability[Any]], ...] = (
    synthesis.ProjectProfile,
    phenotypes.RankGenes,
    variants.FindGeneVariants,
    variants.ResolveVariant,
    variants.ScreenClinVar,
    phenotypes.DiseaseRelations,
    traits.CallPharmacogenes,
    traits.ScorePolygenic,
    outside.SearchPapers,
    outside.SearchTrials,
    outside.MatchTrials,
    synthesis.RegisterHypothesis,
    synthesis.RegisterGap,
)
CAPABILITIES = {each.name: each for each in _ALL}


def catalog(case: Case, session: Session) -> dict[str, Any]:
    available, unavailable = {}, {}
    for name, kind in CAPABILITIES.items():
        capability = kind(case, session)
        if reason := capability.lacking():
            unavailable[name] = reason
        else:
            available[name] = {"summary": kind.summary, "parameters": capability.template()}
    return {"available": available, "unavailable": unavailable}


def admit(case: Case, session: Session, request: Request, round_id: str = "") -> tuple[Capability[Any], Any]:
    """The request's capability and parameters, if the approval allows them now."""
    try:
        if request.capability not in CAPABILITIES:
            raise UserError(f"There is no capability '{request.capability}'. Choose from capability_catalog.available.")
        capability = CAPABILITIES[request.capability](case, session, round_id, request.id)
        if reason := capability.lacking():
            raise UserError(f"{request.capability} is not available. {reason} That is a gap, not a negative result.")
        asked = parse_document(request.parameters, capability.parameters, source="parameters")
        capability.check(asked)
    except UserError as error:
        raise UserError(f"Request '{request.id}': {error}") from None
    return capability, asked
