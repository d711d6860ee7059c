"""A site's own rules: `policy.yaml`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from biobank_agent.core.documents import Model, parse_document, read_plain, with_plain_keys
from biobank_agent.core.errors import UserError
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.participation import Participation
from biobank_agent.study.site.data import SiteData, open_site
from biobank_agent.study.site.readers.databases.database import Database


def _as_texts(value: Any) -> Any:
    """A key that is present and blank allows nothing, and must never be read as "no rule"."""
    items = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError('put each entry in quotes, as in "007": YAML would read it as another value')
    return items


Texts = Annotated[list[str] | None, BeforeValidator(_as_texts)]
PublicKey = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Keys = Annotated[dict[str, PublicKey] | None, BeforeValidator(lambda value: value or {})]


class PolicyRefusal(UserError):
    """The site's own decision, as against a fault."""


class Policy(Model):
    schema_version: Literal[1] = 1
    min_cell_count: int = Field(5, ge=1, le=1000)
    min_sites: int = Field(1, ge=1)
    allowed_tools: Texts = None
    exposed_columns: Texts = None
    opted_out: Texts = None
    trusted_researchers: Keys = None
    allowed_models: Texts = None
    own_model: str | None = None
    studies_per_researcher: int | None = Field(None, ge=0)
    require_purpose: bool = False
    steward_approval: bool = False
    results: Literal["exact", "protected"] | None = None
    exact_results_for: Texts = None
    noise: Literal["optional", "required"] = "optional"
    epsilon_budget: float = Field(10, ge=0)
    share_site_estimates: bool = False
    allow_training: bool = False
    peer_keys: Keys = None

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, rules: Any) -> Any:
        if not isinstance(rules, dict):
            raise ValueError("write one rule per line, as in `min_cell_count: 5`, with a space after the colon")
        return with_plain_keys(rules)

    @model_validator(mode="after")
    def _names_only_listed_researchers(self) -> Self:
        for name in self.exact_results_for or []:
            if name not in (self.trusted_researchers or {}):
                raise ValueError(f"exact_results_for names '{name}', who is not in trusted_researchers")
        return self

    @property
    def min_cell(self) -> int:
        return max(self.min_cell_count, 3)

    def open_data(self, folder: Path, database: Database | None = None) -> SiteData:
        """Only the exposed columns, and nobody who opted out."""
        return open_site(folder, exposed=self.exposed_columns, opted_out=self.opted_out or (), database=database)

    def check_researcher(self, key: str) -> None:
        if self.trusted_researchers is not None and key not in self.trusted_researchers.values():
            raise PolicyRefusal(f"It does not list your key. Ask its steward to add {key} to trusted_researchers.")

    def protects_from(self, key: str, served: bool) -> bool:
        """Exact results go only to someone who may see the rows, as the owner of a folder with no steward may."""
        listed = self.trusted_researchers or {}
        if key in [listed[name] for name in self.exact_results_for or []]:
            return False
        if self.results:
            return self.results == "protected"
        return served or self.trusted_researchers is not None or self.steward_approval

    def allows_model(self, planner: str) -> bool:
        return planner == "builtin" or _allows(self.allowed_models, planner)

    def purpose_objections(self, contract: Contract) -> list[str]:
        if not self.require_purpose or ((contract.purpose or "").strip() and (contract.ethics_reference or "").strip()):
            return []
        return ["It needs a purpose and an ethics reference (--purpose and --ethics-reference)."]

    def objections(self, site: str, contract: Contract, trusted_sources: Sequence[str]) -> list[str]:
        participation = Participation(contract, {})
        found = self.purpose_objections(contract)
        is_counted = any(
            site in participation.in_cohort(name) for name in participation.counted_cohorts(trusted_sources)
        )
        for analysis in contract.analyses.values():
            if site in participation.contributing_to_any_part(analysis):
                is_counted |= not analysis.spends(trusted_sources)
                if not _allows(self.allowed_tools, analysis.tool):
                    found.append(f"It does not allow the tool {analysis.tool}.")
        if is_counted and self.noise == "required":
            found.append("It releases only noised results: use noised_count, noised_histogram or noised_mean.")
        return list(dict.fromkeys(found))


def epsilon_spent(site: str, contract: Contract, trusted_sources: Sequence[str]) -> float:
    participation = Participation(contract, {})
    noised = [analysis for analysis in contract.analyses.values() if analysis.spends(trusted_sources)]
    return sum(it.spends(trusted_sources) for it in noised if site in participation.contributing_to_any_part(it))


def policy_path(folder: Path) -> Path | None:
    # A policy that is overlooked for its spelling would leave the site open.
    found = [
        path for path in folder.iterdir() if path.name.lower().removesuffix(".txt") in ("policy.yaml", "policy.yml")
    ]
    if len(found) > 1 or (found and found[0].suffix.lower() == ".txt"):
        raise UserError(f"{folder} has {' and '.join(path.name for path in found)}. Keep one, named policy.yaml.")
    return found[0] if found else None


def read_policy(folder: Path) -> Policy:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    if (path := policy_path(folder)) is None:
        return Policy()
    if (rules := read_plain(path)) is None:  # as a failed save leaves it, which must not open the site
        raise UserError(f"{path} holds no rules. Restore it, or write one such as `min_cell_count: 5`.")
    return parse_document(rules, Policy, source=str(path))


def _allows(patterns: list[str] | None, name: str) -> bool:
    return patterns is None or any(fnmatchcase(name, pattern.strip()) for pattern in patterns)
