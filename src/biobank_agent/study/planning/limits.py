"""The question of what number stands in for a result such as "<5"."""

from collections.abc import Mapping

from biobank_agent.core.text import listed
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.fields import Adapter
from biobank_agent.study.model.limits import STAND_INS, question_id, used_as_numbers
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.findings import Findings

_ONLY_FOR_LOWER_LIMITS = ("half", "root_2")


def with_stand_ins(
    contract: Definitions, profiles: Mapping[str, Profile], findings: Findings
) -> dict[str, dict[str, Adapter]]:
    """The contract's adapters, with the researcher's choice for each field whose limits are needed as numbers."""
    by_site = {site: dict(adapters) for site, adapters in contract.adapters.items()}
    for name in sorted(used_as_numbers(contract)):
        undecided = [site for site, adapters in by_site.items() if name in adapters and not adapters[name].limits]
        limits = sorted({limit for site in undecided for limit in _limits_read(profiles[site], by_site[site][name])})
        # An answer also holds for limits that are too rare for any profile.
        is_answered = findings.answers.get(question_id(name)) in STAND_INS
        if not limits and not (undecided and is_answered):
            continue
        answer = ask_for_a_stand_in(contract, name, limits, findings)
        for site in undecided:
            if not by_site[site][name].vcf:
                by_site[site][name] = by_site[site][name].model_copy(update={"limits": answer})
    return by_site


def ask_for_a_stand_in(contract: Definitions, name: str, limits: list[str], findings: Findings) -> str | None:
    choices = {str(key): words.capitalize() for key, words in STAND_INS.items()}
    if findings.answers.get(question_id(name)) not in STAND_INS and not any(it.startswith("<") for it in limits):
        choices = {key: words for key, words in choices.items() if key not in _ONLY_FOR_LOWER_LIMITS}
    examples = [limit for limit in limits if limit not in ("<", ">")]
    text = f"Some values of {contract.label(name)} are only known to be beyond a limit"
    text += f" ({listed(examples[:4])})" if examples else ""
    return findings.ask(question_id(name), f"{text}. Where a number is needed, how are they treated?", choices)


def _limits_read(profile: Profile, adapter: Adapter) -> list[str]:
    lookup = adapter.lookup
    if lookup is None:
        found = [limit for column in profile.columns if column.name in adapter.columns for limit in column.limits]
    else:
        tables = [it for it in profile.tables if it.name == lookup.table and it.value_column in adapter.columns]
        found = [limit for table in tables for code in lookup.codes for limit in table.limits.get(code, [])]
    return [limit for limit in found if limit not in adapter.missing]
