"""Questions about genotypes. Each mention becomes a stand-in column, so that any planner can treat it as one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from biobank_agent.core.documents import parse_document
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.fields import MAX_PANEL_MEMBERS, MAX_VARIANTS, Field, Genotype
from biobank_agent.study.model.profile import ColumnProfile
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.genetics import references
from biobank_agent.study.planning.genetics.mentions import (
    CARRIERS,
    FREQUENCY,
    SCORE,
    VARIANT,
    genes_in,
    in_usual_words,
    region_of,
    scans,
)
from biobank_agent.study.planning.request import PlanRequest

_CARRIER_ASSUMPTION = (
    "A non-carrier has calls in the gene, and a confident reference call at each of these variants that their site's "
    "VCF lists. An array that reads few of them will miss carriers."
)


class _Lacking(Exception):
    """The reason why a mention cannot become a field."""


def plan_with_genotypes(request: PlanRequest, plan: Callable[[PlanRequest], Contract]) -> Contract:
    genetics = _Genetics(request)
    question, *guidance = map(genetics.reworded, [request.question, *request.guidance])
    columns = [
        ColumnProfile(name=name, kind="category", codes=made.levels, filled="most")
        if made.levels
        else ColumnProfile(name=name, kind="number", filled="most")
        for name, made in genetics.fields.items()
    ]
    profiles = [
        profile.model_copy(update={"columns": [*profile.columns, *columns]})
        if profile.site in genetics.sites
        else profile
        for profile in request.profiles
    ]

    def verify(draft: Contract) -> Any:
        return request.verify(genetics.restored(draft))

    return genetics.restored(
        plan(replace(request, question=question, guidance=guidance, profiles=profiles, verify=verify))
    )


@dataclass
class _Genetics:
    request: PlanRequest
    fields: dict[str, Field] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.findings = Findings(self.request.answers)
        self.held = {profile.site: profile.genotypes for profile in self.request.profiles if profile.genotypes}
        by_build = {one.build: [s for s in self.held if self.held[s].build == one.build] for one in self.held.values()}
        self.build = max(by_build, key=lambda build: len(by_build[build]))
        if len(by_build) > 1:
            text = "The sites' genotypes are on different builds, which are never mixed. Which sites should take part?"
            chosen = self.findings.ask("build", text, {b: f"{listed(sites)} ({b})" for b, sites in by_build.items()})
            self.build = next((build for build in by_build if build == chosen), self.build)
        self.sites = by_build[self.build]

    def reworded(self, text: str) -> str:
        text = in_usual_words(text, [column.name for one in self.request.profiles for column in one.columns])
        text = FREQUENCY.sub(lambda found: self._stand_in(found, self._one_variant_panel, "mean {}"), text)
        for pattern, wording in scans():
            text = pattern.sub(partial(self._stand_in, make=self._region, wording=wording), text)
        text = SCORE.sub(lambda found: self._stand_in(found, self._score), text)
        text = VARIANT.sub(lambda found: self._stand_in(found, self._variant), text)
        text = CARRIERS.sub(lambda found: self._stand_in(found, self._carrier, "no {}" if found["non"] else "{}"), text)
        flags = [name for name, made in self.fields.items() if made.levels]
        nothing = " and ".join(f"no {name}" for name in [name for name in flags if name in text] or flags[-1:])
        return re.sub(r"\bnon-? ?carriers?\b", nothing, text, flags=re.I) if flags else text

    def restored(self, contract: Contract) -> Contract:
        """With each stand-in column replaced by its genotype, and this module's findings added."""
        plain = contract.model_dump(mode="json")
        for adapters in plain["adapters"].values():
            for name, adapter in adapters.items():
                if made := self.fields.get(str(adapter.get("column"))):
                    plain["fields"][name], adapters[name] = made.model_dump(), {"vcf": True}
        panels = {name for name, one in plain["fields"].items() if one["genotype"] and one["members"]}
        plain["analyses"] = dict(self._as_scans(plain["analyses"], panels))
        plain["question"] = self.request.question
        plain["assumptions"] += self.findings.assumptions
        plain["questions"] += self.findings.questions.values()
        plain["unavailable"] += self.findings.gaps
        return parse_document(plain, Contract, source="The plan for this question")

    def _as_scans(self, analyses: dict[str, dict[str, Any]], panels: set[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        """A model with a region as covariate is a scan of it, and a region's description is its allele frequencies."""
        for name, analysis in analyses.items():
            covariates = analysis.get("covariates", [])
            used = [
                one for one in [*covariates, *analysis.get("fields", []), analysis.get("field")] if str(one) in panels
            ]
            if not used:
                yield name, analysis
            elif analysis["tool"] == "glm" and analysis["family"] != "poisson":
                others = [one for one in covariates if one != used[0]]
                yield (
                    "association_scan",
                    analysis | {"tool": "association_scan", "panel": used[0], "covariates": others},
                )
            elif not covariates:
                kept = {key: analysis[key] for key in ("cohorts", "sites")}
                yield f"{used[0]}_frequencies", kept | {"tool": "allele_frequencies", "panel": used[0]}
            else:
                self.findings.unavailable["A scan of this outcome"] = "A scan takes a number or a yes/no outcome."

    def _stand_in(
        self, found: re.Match[str], make: Callable[[re.Match[str]], tuple[str, Field]], wording: str = "{}"
    ) -> str:
        try:
            name, made = make(found)
        except _Lacking as reason:
            self.findings.unavailable[found[0].strip()] = str(reason)
            return found[0]
        self.fields[name] = made
        return found.expand(wording.format(name))

    def _carrier(self, found: re.Match[str]) -> tuple[str, Field]:
        genes = genes_in(found["gene"] or found["gene_after"])
        known = [references.pathogenic_variants(gene, self.build) for gene in genes]
        if reason := next((source for variants, source in known if not variants), None):
            raise _Lacking(reason)
        variants = list(dict.fromkeys(variant for variants, _ in known for variant in variants))
        source = "; ".join(source for _, source in known)
        self.findings.assume(_CARRIER_ASSUMPTION)
        genotype = Genotype(build=self.build, variants=variants, source=source)
        return f"{'_'.join(genes).lower()}_carrier", Field(
            type="category", label=f"{' or '.join(genes)} carrier", levels=["no", "yes"], genotype=genotype
        )

    def _variant(self, found: re.Match[str]) -> tuple[str, Field]:
        written = found["variant"]
        genotype, name = Genotype(build=self.build, variants=self._named(written)), re.sub(r"\W", "_", written).lower()
        if found["carriers"] or found["carriers_of"]:
            return f"v{name}_carrier", Field(
                type="category", label=f"{written} carrier", levels=["no", "yes"], genotype=genotype
            )
        return f"v{name}_copies", Field(type="number", label=f"copies of {written}", genotype=genotype)

    def _one_variant_panel(self, found: re.Match[str]) -> tuple[str, Field]:
        written = found["variant"]
        made = Field(type="panel", label=written, members=self._named(written), genotype=Genotype(build=self.build))
        return f"locus_{re.sub(r'[^a-z0-9]+', '_', written.lower())}", made

    def _named(self, written: str) -> list[str]:
        variants = [written] if ":" in written else self._common(lambda _, rsid: rsid == written.lower())
        if len(variants) != 1:
            raise _Lacking("It is not one common variant at these sites. Write it as chrom:pos:ref:alt.")
        return variants

    def _region(self, found: re.Match[str]) -> tuple[str, Field]:
        locus = found["locus"]
        if (region := region_of(locus) or references.gene_region(locus, self.build)) is None:
            raise _Lacking(references.no_such_gene(locus, self.build))
        chrom, start, end = region
        members = self._common(
            lambda variant, _: variant.startswith(f"{chrom}:") and start <= int(variant.split(":")[1]) <= end
        )
        if not 0 < len(members) <= MAX_PANEL_MEMBERS:
            raise _Lacking(
                f"A scan takes 1 to {MAX_PANEL_MEMBERS:,} common variants, and the sites have {len(members):,} there."
            )
        self.findings.assume(f"The variants in {locus} are those that enough people carry at one site or more.")
        made = Field(type="panel", label=f"variants in {locus}", members=members, genotype=Genotype(build=self.build))
        return f"locus_{re.sub(r'[^a-z0-9]+', '_', locus.lower())}", made

    def _score(self, found: re.Match[str]) -> tuple[str, Field]:
        path = Path(found["file"]).expanduser()
        if not path.is_file():
            raise _Lacking("Download its harmonised scoring file from the PGS Catalog, and name that file.")
        name, genotype = references.polygenic_score(path, MAX_VARIANTS)
        if genotype.build != self.build:
            raise _Lacking(
                f"The scoring file is on {genotype.build} and the sites on {self.build}. Use the matching file."
            )
        return f"{name.lower()}_value", Field(type="number", label=f"polygenic score {name}", genotype=genotype)

    def _common(self, keep: Callable[[str, str], bool]) -> list[str]:
        found = {
            variant for site in self.sites for variant, rsid in self.held[site].variants.items() if keep(variant, rsid)
        }
        return sorted(found, key=lambda variant: (int(variant.split(":")[1]), variant))
