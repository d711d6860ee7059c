"""The terms of a release, worked out from what each site says of itself. The strictest site wins.

Every site does this for itself, from the others' signed offers. A review does it too, so that the
researcher hears of a refusal before approving.
"""

from collections.abc import Mapping

from pydantic import Field

from biobank_agent.core.documents import Model
from biobank_agent.study.disclosure.pool import Terms
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.fields import OwnSite
from biobank_agent.study.model.participation import Participation, fields_in


class Standing(Model):
    """A site's rules for one researcher, and what its profile says of one contract's fields."""

    key: str
    min_cell: int = Field(ge=3, le=1000)
    protected: bool = False
    min_sites: int = 1
    shares_estimates: bool = False
    trusted_sources: list[str] = []
    empty: list[str] = []
    """The fields whose column has few or no values."""
    levels: dict[str, list[str]] = {}
    """By category, the levels that the codes in its profile are mapped to."""


def settle(contract: Definitions, standings: Mapping[str, Standing]) -> Terms:
    sources = [set(standing.trusted_sources) for standing in standings.values()]
    return Terms(
        min_cell=max([contract.privacy.min_cell, *(standing.min_cell for standing in standings.values())]),
        protected=contract.privacy.results is not None or any(it.protected for it in standings.values()),
        trusted_sources=sorted(set.intersection(*sources)) if sources else [],
        sharing_sites=sorted(site for site, standing in standings.items() if standing.shares_estimates),
        participation=Participation(contract, {site: standing.empty for site, standing in standings.items()}),
    )


def objections(site: str, contract: Definitions, terms: Terms, standings: Mapping[str, Standing]) -> list[str]:
    """Those of a site's refusals that depend on who else takes part."""
    own, participation = standings[site], terms.participation
    keeps_its_own = own.protected and not own.shares_estimates
    by_site = "It does not share its own figures (share_site_estimates)"
    found = []
    for name in participation.counted_cohorts(terms.trusted_sources):
        sites = participation.contributing_to_cohort(name)
        if site in sites and len(sites) < own.min_sites:
            found.append(_too_few_sites(own, f"the cohort '{name}'", sites))
    read = fields_in(list(contract.cohorts.values()))
    for name, analysis in contract.analyses.items():
        for part in analysis.parts(contract):
            sites = participation.contributing(analysis, part)
            if site not in sites:
                continue
            read += fields_in(part)
            if len(sites) < own.min_sites:
                found.append(_too_few_sites(own, f"the analysis '{name}'", sites))
            if keeps_its_own and analysis.singles_out_sites():
                found.append(f"{by_site}, and the analysis '{name}' picks out sites.")
    if keeps_its_own:
        for field in contract.sources_of(read):
            others = {level for other, it in standings.items() if other != site for level in it.levels.get(field, [])}
            has_own_levels = others and own.levels.get(field) and others.isdisjoint(own.levels[field])
            if has_own_levels or isinstance(contract.fields[field].derive, OwnSite):
                found.append(f"{by_site}, and {contract.label(field)} tells its patients from all others.")
    return list(dict.fromkeys(found))


def _too_few_sites(own: Standing, what: str, sites: list[str]) -> str:
    return f"It takes part only among {own.min_sites} or more sites, and {what} has {len(sites)}."
