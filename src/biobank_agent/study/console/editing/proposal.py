"""The whole form, read back as the next proposal. The coordinator and the sites then check it like any other."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from pydantic_core import to_jsonable_python

from biobank_agent.cohorts.predicates import EVERYONE, Predicate
from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing import conditions, mappings, parameters
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.study.console.submissions import min_cell_from
from biobank_agent.study.contract import Contract, parse_contract
from biobank_agent.study.model.fields import Adapter
from biobank_agent.web.forms import Form

_BY_HAND = ", then edited by hand"


def edited(contract: Contract, form: Form, variables: Variables, site_names: dict[str, str]) -> Contract:
    cohorts, cohort_names = _cohorts(contract, form, variables)
    adapters = _adapters(contract, form, site_names)
    analyses = _analyses(contract, form, variables, cohort_names, list(adapters))
    document: dict[str, Any] = contract.model_dump() | {
        "fields": dict(contract.fields),
        "cohorts": cohorts,
        "adapters": adapters,
        "analyses": analyses,
        "privacy": contract.privacy.model_dump() | {"min_cell": min_cell_from(form) or contract.privacy.min_cell},
    }
    used = _names_in([cohorts, analyses])
    variables.add_to(document, [name for name in variables if name in used])
    _drop_fields(document, _names_in([contract.cohorts, contract.analyses]) - used)
    untrue = set(_assumptions_overturned(contract, adapters, site_names))
    document["assumptions"] = [line for line in document["assumptions"] if line not in untrue]
    proposal = parse_contract(to_jsonable_python(document, by_alias=True), "This edit does not hold together")
    if proposal.digest == contract.digest:
        raise UserError("Nothing is changed yet.")
    planner = (contract.planner or "a file").removesuffix(_BY_HAND) + _BY_HAND
    # The planner's advice was about the earlier proposal.
    return proposal.model_copy(update={"planner": planner, "recommendation": None, "revisions": []})


def _cohorts(contract: Contract, form: Form, variables: Variables) -> tuple[dict[str, Predicate], dict[str, str]]:
    """Also gives each cohort's name by its id in the form."""
    before = {str(at): name for at, name in enumerate(contract.cohorts)}
    cohorts: dict[str, Predicate] = {}
    names = {}
    for id in form.all("cohort"):
        name = names[id] = before.get(id) or form.text(f"cohort.{id}.name", "A cohort's name", 200)
        if not name or name in cohorts:
            raise UserError("Give each cohort a name of its own.")
        was = contract.cohorts.get(before.get(id, ""))
        cohorts[name] = conditions.read(form, f"cohort.{id}", variables, f"Cohort {name}", was) or EVERYONE
    return cohorts, names


def _adapters(contract: Contract, form: Form, site_names: dict[str, str]) -> dict[str, dict[str, Adapter]]:
    adapters: dict[str, dict[str, Adapter]] = {}
    for site_at, (site, before) in enumerate(contract.adapters.items()):
        if str(site_at) in form.all("site"):
            adapters[site] = {}
            for at, (name, field) in enumerate(contract.fields.items()):
                place = f"{contract.label(name)} at {site_names.get(site, site)}"
                if adapter := mappings.read(form, f"mapping.{at}.{site_at}", field, before.get(name), place):
                    adapters[site][name] = adapter
    if not adapters:
        raise UserError("Keep at least one site.")
    return adapters


def _analyses(
    contract: Contract, form: Form, variables: Variables, cohort_names: dict[str, str], sites: list[str]
) -> dict[str, Any]:
    before = {str(at): name for at, name in enumerate(contract.analyses)}
    analyses: dict[str, Any] = {}
    for id in dict.fromkeys(form.all("analysis")):
        key, was = f"analysis.{id}", contract.analyses.get(before.get(id, ""))
        tool = was.tool if was else form.choice(f"{key}.tool")
        if not was and tool not in parameters.addable_tools():
            raise UserError("Choose a method for the new analysis.")
        numbered = (tool if number == 1 else f"{tool}_{number}" for number in count(1))
        name = before.get(id) or next(it for it in numbered if it not in analyses and it not in contract.analyses)
        place = f"'{was.title(contract)}'" if was else f"The new analysis ({tool.replace('_', ' ')})"
        ticked = [cohort_names[it] for it in dict.fromkeys(form.all(f"{key}.cohorts")) if it in cohort_names]
        if not ticked:
            raise UserError(f"{place}: tick at least one cohort, or remove the analysis.")
        analysis = (was.model_dump() if was else {}) | parameters.read(form, key, tool, variables, place, was)
        analyses[name] = analysis | {"tool": tool, "cohorts": ticked}
        if was and was.sites:
            analyses[name]["sites"] = [site for site in was.sites if site in sites]
            if not analyses[name]["sites"]:
                raise UserError(f"{place} runs only at sites that you left out. Remove it, or keep one of them.")
    if not analyses:
        raise UserError("Keep at least one analysis.")
    return analyses


def _names_in(parts: Any) -> set[str]:
    """Every text that could name a field. To keep a field needlessly is harmless; to drop a used one is not."""

    def texts(value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            yield from (text for item in value for text in texts(item))
        elif isinstance(value, dict):
            yield from texts([item for key, item in value.items() if key not in ("tool", "cohorts", "sites", "op")])

    return set(texts(to_jsonable_python(parts)))


def _drop_fields(document: dict[str, Any], unused: set[str]) -> None:
    """Sites should not be asked for what no analysis reads any more."""
    needed = {name for field in document["fields"].values() if field.derive for name in field.derive.inputs()}
    needed |= {term.partition("=")[0] for it in document["analyses"].values() for term in it.get("coefficients") or ()}
    for holder in (document["fields"], *document["adapters"].values()):
        for name in unused - needed:
            holder.pop(name, None)


def _assumptions_overturned(
    contract: Contract, adapters: dict[str, dict[str, Adapter]], site_names: dict[str, str]
) -> Iterator[str]:
    """Those about a column whose mapping is no longer the planner's."""
    for site, before in contract.adapters.items():
        changed = [adapter for name, adapter in before.items() if adapters.get(site, {}).get(name) != adapter]
        marks = [f"'{column}'" for adapter in changed for column in adapter.columns]
        marks += [
            f"{contract.label(name)} " for name in adapters.get(site, {}) if name in contract.fields.keys() - before
        ]
        for line in contract.assumptions:
            if site_names.get(site, site) in line and any(mark in line for mark in marks):
                yield line
