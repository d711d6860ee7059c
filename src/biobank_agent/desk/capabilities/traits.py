"""Response to medicines and polygenic scores. Each must be named in the approval."""

from typing import Any

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.desk import scoring_files
from biobank_agent.desk.arguments import Id
from biobank_agent.desk.capabilities.variants import GenomeCapability, SomeGenes
from biobank_agent.desk.records import Item, Result
from biobank_agent.genome import api as genomes

_ASSUMED = "If unlisted sites are reference"


class CallPharmacogenes(GenomeCapability[SomeGenes]):
    name = "genomi.pharmacogenomics.call"
    summary = "Star alleles, CPIC phenotypes and CPIC's guidance for them. Optional: genes."
    parameters = SomeGenes
    needs = ("pgx",)

    def lacking(self) -> str | None:
        approved = self.case.context.scope.pharmacogenomics or self.case.context.unrelated_findings
        return super().lacking() or (None if approved else "It needs genomic_scope.pharmacogenomics to be approved.")

    def run(self, asked: SomeGenes) -> Result:
        answer = genomes.call_pgx(self.case.genome, asked.genes)
        settled = [each for each in answer.genes if each.gene not in answer.unsettled]
        items = [_gene_item(each) for each in settled]
        for each in answer.genes:
            if each.gene in answer.unsettled and each.certain_alleles:
                text = f"Not settled, but includes {', '.join(each.certain_alleles)}; {each.reason}"
                items.append(Item(name=each.gene, text=text))
        items += [_guidance_item(each) for each in answer.guidance]
        if assumed := answer.if_reference:
            rows = [_gene_item(each) for each in assumed.genes if each.gene in answer.unsettled and each.diplotypes]
            items += _assumed(assumed.assumption, rows + [_guidance_item(each) for each in assumed.guidance])
        if not items:
            return self.gap("not_assayed", " ".join(answer.gaps))
        statement = (
            f"Medicine-related genes that the file settles: {', '.join(each.gene for each in settled) or 'none'}."
        )
        return self.evidence(answer, statement, items, unassayed=answer.unsettled)


def _gene_item(gene: genomes.PgxGene) -> Item:
    text = " or ".join(gene.diplotypes[:6]) + " or others" * (len(gene.diplotypes) > 6) or "Several fit"
    return Item(name=gene.gene, text=text, rating=gene.phenotype and f"CPIC: {gene.phenotype}")


def _guidance_item(guidance: genomes.Guidance) -> Item:
    applies = guidance.basis
    if guidance.population:
        applies += f" ({guidance.population})"
    return Item(
        name=guidance.drug,
        text=f"For {applies}: {guidance.recommendation} Source: {guidance.source}",
        rating=guidance.strength and f"CPIC: {guidance.strength}",
        url=guidance.url,
    )


def _assumed(assumption: str, rows: list[Item]) -> list[Item]:
    """Kept apart from what is certain, and each marked, since a brief may print one row alone."""
    items = [Item(name=_ASSUMED, text=assumption)] if rows else []
    for row in rows:
        rating = f"{_ASSUMED}: {row.rating}" if row.rating else _ASSUMED
        items.append(row.model_copy(update={"under": _ASSUMED, "rating": rating}))
    return items


class OneScore(Model):
    score_id: Id


class ScorePolygenic(GenomeCapability[OneScore]):
    name = "genomi.polygenic.score"
    summary = "One polygenic score."
    parameters = OneScore

    @property
    def approved(self) -> list[str]:
        context, added = self.case.context, scoring_files.usable_with(self.case.genome)
        return [name for name in added if name in context.scope.polygenic_scores]

    def lacking(self) -> str | None:
        unapproved = "It needs a score that the patient added in the portal, and ticked when they approved."
        return super().lacking() or (None if self.approved else unapproved)

    def template(self) -> dict[str, Any]:
        return {"score_id": self.approved[0]}

    def check(self, asked: OneScore) -> None:
        if asked.score_id not in self.approved:
            raise UserError(f"The approved scores are: {', '.join(self.approved)}.")

    def run(self, asked: OneScore) -> Result:
        genome = self.case.genome
        answer = genomes.score_genome(genome, scoring_files.usable_with(genome)[asked.score_id])
        name = " ".join(filter(None, [asked.score_id, answer.trait and f"({answer.trait})"]))
        assumed = answer.if_reference
        if answer.score is None and assumed:
            text = f"Raw score {assumed.in_words}, with {assumed.assumed_sites:,} of {answer.sites:,} sites assumed"
            return self.evidence(
                answer,
                f"The file does not settle the polygenic score {name}: {answer.reason}",
                _assumed(assumed.assumption, [Item(name=name, text=text)]),
                unassayed=[f"{assumed.assumed_sites:,} of the score's sites"],
            )
        if answer.score is None:
            return self.gap("not_assayed", f"The score {name} could not be computed: {answer.reason}")
        item = Item(name=name, text=f"Raw score {answer.score:.4g}, from {answer.used:,} of {answer.sites:,} sites")
        unread = [f"{answer.sites - answer.used:,} of the score's sites"] * (answer.used < answer.sites)
        return self.evidence(answer, f"The polygenic score {name}.", [item], unassayed=unread)
