"""The variables that a script reads from genotypes: carrier(), copies(), variants(), polygenic_score() and genes()."""

import re
from collections.abc import Callable
from pathlib import Path

from biobank_agent.core.text import listed
from biobank_agent.study.language import binding
from biobank_agent.study.language.nodes import Call, ScriptError
from biobank_agent.study.language.printing import printed
from biobank_agent.study.model.fields import MAX_PANEL_MEMBERS, MAX_VARIANTS, VARIANT, Adapter, Field, Genotype
from biobank_agent.study.planning.columns.genes import shared_genes
from biobank_agent.study.planning.columns.variables import SiteVariables, Variable
from biobank_agent.study.planning.findings import Findings, Lacking
from biobank_agent.study.planning.genetics import references
from biobank_agent.study.planning.genetics.mentions import region_of

_CARRIER_ASSUMPTION = (
    "A non-carrier has calls in the gene, and a confident reference call at each of these variants that their site's "
    "VCF lists. An array that reads few of them will miss carriers."
)


def genetic_variable(node: Call, variables: SiteVariables) -> Variable:
    if node.function == "genes":
        binding.bind(node, [])
        return _gene_expression(variables)
    targets = list(map(binding.text, node.positional))
    if node.named or not targets or (len(targets) > 1 and node.function in ("copies", "polygenic_score")):
        raise ScriptError(f'write it as in {node.function}("…").', node)
    genotypes = _Genotypes(variables, listed(targets, "or"))
    makers = {
        "carrier": genotypes.carrier,
        "copies": genotypes.copies,
        "variants": genotypes.panel,
        "polygenic_score": genotypes.score,
    }
    name, field = makers[node.function](targets)
    adapters = {site: Adapter(vcf=True) for site in genotypes.sites}
    name = re.sub(r"\W+", "_", name.lower())[:100]
    return Variable(name, field, printed(node), adapters, findings=genotypes.findings)


def _gene_expression(variables: SiteVariables) -> Variable:
    members, columns = shared_genes(variables.holdings)
    if not members:
        raise Lacking("Gene expression", "The sites have no panel of genes in common.")
    adapters = {
        site: Adapter(panel={gene: own[gene] for gene in members if own[gene] != gene}) for site, own in columns.items()
    }
    return Variable("genes", Field(type="panel", label="Gene expression", members=members), "genes()", adapters)


class _Genotypes:
    def __init__(self, variables: SiteVariables, subject: str) -> None:
        self.findings, self.subject = Findings(variables.answers), subject
        self.held = {site: profile.genotypes for site, profile in variables.profiles.items() if profile.genotypes}
        if not self.held:
            raise Lacking(subject, "No site shares genotypes.")
        by_build = {one.build: [s for s in self.held if self.held[s].build == one.build] for one in self.held.values()}
        self.build = max(by_build, key=lambda build: len(by_build[build]))
        if len(by_build) > 1:
            text = "The sites' genotypes are on different builds, which are never mixed. Which sites should take part?"
            choices: dict[str, str] = {build: f"{listed(sites)} ({build})" for build, sites in by_build.items()}
            chosen = self.findings.ask("build", text, choices)
            self.build = next((build for build in by_build if build == chosen), self.build)
        self.sites = by_build[self.build]

    def carrier(self, targets: list[str]) -> tuple[str, Field]:
        """Of any of these variants, or of any pathogenic variant in these genes."""
        variants, sources = [], []
        for target in targets:
            if _is_variant(target):
                variants.append(self._variant(target))
                continue
            pathogenic, source = references.pathogenic_variants(target, self.build)
            if not pathogenic:
                raise Lacking(f"{target} carriers", source)
            variants += pathogenic
            sources.append(source)
            self.findings.assume(_CARRIER_ASSUMPTION)
        genotype = Genotype(build=self.build, variants=list(dict.fromkeys(variants)), source="; ".join(sources) or None)
        field = Field(type="category", label=f"{self.subject} carrier", levels=["no", "yes"], genotype=genotype)
        return f"{'_'.join(targets)}_carrier", field

    def copies(self, targets: list[str]) -> tuple[str, Field]:
        genotype = Genotype(build=self.build, variants=[self._variant(targets[0])])
        return f"copies_{targets[0]}", Field(type="number", label=f"copies of {targets[0]}", genotype=genotype)

    def panel(self, targets: list[str]) -> tuple[str, Field]:
        members = []
        for target in targets:
            members += [self._variant(target)] if _is_variant(target) else self._in_region(target)
        members = list(dict.fromkeys(members))
        if not 0 < len(members) <= MAX_PANEL_MEMBERS:
            reason = (
                f"A scan takes 1 to {MAX_PANEL_MEMBERS:,} common variants, and the sites have {len(members):,} there."
            )
            raise Lacking(self.subject, reason)
        label = listed(targets) if all(map(_is_variant, targets)) else f"variants in {listed(targets)}"
        field = Field(type="panel", label=label, members=members, genotype=Genotype(build=self.build))
        return f"locus_{'_'.join(targets)}", field

    def score(self, targets: list[str]) -> tuple[str, Field]:
        path = Path(targets[0]).expanduser()
        # A model may write this call, so it opens only what is named as a scoring file.
        if not (re.search(r"(?i)PGS\d{6}", path.name) and path.is_file()):
            raise Lacking(targets[0], "Download its harmonised scoring file from the PGS Catalog, and name that file.")
        name, genotype = references.polygenic_score(path, MAX_VARIANTS)
        if genotype.build != self.build:
            reason = f"The scoring file is on {genotype.build} and the sites on {self.build}. Use the matching file."
            raise Lacking(targets[0], reason)
        return f"{name}_value", Field(type="number", label=f"polygenic score {name}", genotype=genotype)

    def _variant(self, written: str) -> str:
        variants = [written] if re.fullmatch(VARIANT, written) else self._common(lambda _, id: id == written.lower())
        if len(variants) != 1:
            raise Lacking(written, "It is not one common variant at these sites. Write it as chrom:pos:ref:alt.")
        return variants[0]

    def _in_region(self, locus: str) -> list[str]:
        region = region_of(locus) or references.gene_region(locus, self.build)
        if region is None:
            raise Lacking(locus, references.no_such_gene(locus, self.build))
        chrom, start, end = region
        self.findings.assume(f"The variants in {locus} are those that enough people carry at one site or more.")
        return self._common(lambda variant, _: variant.startswith(f"{chrom}:") and start <= _position(variant) <= end)

    def _common(self, keep: Callable[[str, str], bool]) -> list[str]:
        found = {it for site in self.sites for it, id in self.held[site].variants.items() if keep(it, id)}
        return sorted(found, key=lambda variant: (_position(variant), variant))


def _is_variant(target: str) -> bool:
    return bool(re.fullmatch(rf"{VARIANT}|[rR][sS]\d+", target))


def _position(variant: str) -> int:
    return int(variant.split(":")[1])
