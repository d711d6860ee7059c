"""From the approved features to genes and diseases, through the Human Phenotype Ontology."""

from typing import Any

from pydantic import Field

from biobank_agent.core.documents import Model
from biobank_agent.desk import relevance
from biobank_agent.desk.arguments import Gene
from biobank_agent.desk.capabilities.base import P
from biobank_agent.desk.capabilities.variants import GenomeCapability, rated_item
from biobank_agent.desk.records import Evidence, Item, Observation, Result
from biobank_agent.genome import api as genomes
from biobank_agent.genome.references.hpo import open_hpo
from biobank_agent.genome.references.store import Sources

_RANKED_BEFORE_FILTERING = 100
_DISEASES_PER_GENE = 15


class _OfFeatures(GenomeCapability[P]):
    needs = ("hpo",)

    @property
    def features(self) -> list[Observation]:
        """The patient's own, and not a relative's."""
        return [each for each in self.case.observations if each.hpo_id and each.modality != "family_history"]

    def terms(self, assertion: str) -> list[str]:
        return [each.hpo_id for each in self.features if each.hpo_id and each.assertion == assertion]


class Ranking(Model):
    limit: int = Field(8, ge=1, le=20)


class RankGenes(_OfFeatures[Ranking]):
    name = "genomi.phenotype.rank_genes"
    summary = "Genes ranked by the approved features and the variants carried. Optional: limit."
    parameters = Ranking

    def lacking(self) -> str | None:
        uncoded = "No approved feature has an HPO term. Use genomi_find_phenotype_terms and correct the observations."
        return super().lacking() or (None if self.terms("present") else uncoded)

    def run(self, asked: Ranking) -> Result:
        case, anchors = self.case, [each.id for each in self.features]
        answer = genomes.rank_genes(
            self.terms("present"), self.terms("absent"), genome=case.genome, limit=_RANKED_BEFORE_FILTERING
        )
        related, sources = relevance.related_genes(case), Sources(case.genome)
        genes = [each for each in answer.genes if case.context.unrelated_findings or each.gene.upper() in related]
        if not genes:
            return self.gap("nothing_found", "The reference ties no gene to the shared features.", anchors)
        left_out = [each.title for each in case.observations if each.modality == "phenotype" and not each.hpo_id]
        limits = ["The order is a lead, not a probability or a diagnosis.", *answer.gaps]
        limits.insert(1, "Each gene is shown with one of its diseases. Others of that gene may fit as well.")
        if any(variant.acmg for gene in genes[: asked.limit] for variant in gene.variants):
            limits.append("ACMG codes are the evidence that can be computed. They are not a classification.")
        limits += [f"Not used, for lack of an HPO term: {'; '.join(left_out)[:500]}."] if left_out else []
        return self.evidence(
            answer,
            f"Genes that best fit the features, in order: {', '.join(each.gene for each in genes[: asked.limit])}.",
            [item for place, gene in enumerate(genes[: asked.limit], 1) for item in _gene_items(sources, place, gene)],
            anchors=anchors,
            limits=limits,
            unassayed=["variants that the file does not list"],
        )


def _gene_items(sources: Sources, place: int, gene: genomes.RankedGene) -> list[Item]:
    exact = [each.term.name for each in gene.matched if each.through == each.term]
    loose = [each.term.name for each in gene.matched if each.through != each.term]
    lists = {"shares": exact, "loosely shares": loose, "has, unlike the patient": [t.name for t in gene.contradicted]}
    parts = [f"{gene.disease_name or 'Disease'} ({gene.disease})", ", ".join(gene.inheritance), gene.genotype_fit]
    parts += [f"{words}: {', '.join(names[:10])}" for words, names in lists.items() if names]
    rating = f"Rank {place}, score {gene.score:.1f}"
    items = [Item(name=gene.gene, text="; ".join(filter(None, parts)), rating=rating, inheritance=gene.inheritance)]
    for variant in gene.variants:
        codes = ", ".join(f"{each.code} ({each.reason})" for each in variant.acmg)
        items.append(rated_item(sources, variant, codes and f"ACMG evidence: {codes}", under=gene.gene))
    return items


class Genes(Model):
    genes: list[Gene] = Field(min_length=1, max_length=10)


class DiseaseRelations(_OfFeatures[Genes]):
    name = "investigation.disease_relations"
    summary = "The diseases that HPO ties to 1 to 10 genes, and which approved features each has. Reads no variants."
    parameters = Genes

    def lacking(self) -> str | None:
        return self.missing_reference()

    def template(self) -> dict[str, Any]:
        own = [each for each in self.case.citable(Evidence)[-3:] if each.modality == "personal_genome"]
        named = (item.gene or item.under for each in own for item in each.items)
        genes = dict.fromkeys(gene for gene in named if gene and "," not in gene)
        return {"genes": list(genes)[:3] or ["<SYMBOL>"]}

    def run(self, asked: Genes) -> Result:
        sources = Sources(self.case.genome)
        folder = sources.folder("hpo")
        assert folder
        hpo, anchors = open_hpo(folder), [each.id for each in self.features]
        having = {term: set(hpo.diseases_with(term)[0].tolist()) for term in self.terms("present") if term in hpo.names}
        wanted = [genomes.current_symbol(self.case.genome, each).upper() for each in asked.genes]
        rows = hpo.diseases.filter(hpo.diseases["gene"].str.to_uppercase().is_in(wanted))
        items = []
        for gene in rows.partition_by("gene"):
            found = [
                (row, [hpo.names[term] for term, numbers in having.items() if row["number"] in numbers])
                for row in gene.iter_rows(named=True)
            ]
            for row, shared in sorted(found, key=lambda pair: -len(pair[1]))[:_DISEASES_PER_GENE]:
                features = (
                    f"has {len(shared)} of the {len(having)} shared features"
                    + f": {', '.join(shared[:10])}" * bool(shared)
                )
                text = "; ".join(filter(None, [row["disease"], ", ".join(row["inheritance"]), features]))
                items.append(
                    Item(
                        name=row["name"] or row["disease"], gene=row["gene"], text=text, inheritance=row["inheritance"]
                    )
                )
        unknown = sorted(set(wanted) - {each.upper() for each in rows["gene"]})
        unlisted = f"HPO lists no disease for {', '.join(unknown)}. Its lists are incomplete."
        if not items:
            return self.gap("nothing_found", unlisted, anchors)
        answer = sources.answer().model_copy(update={"genome": None})
        statement = f"Diseases that HPO ties to {', '.join(dict.fromkeys(rows['gene']))}."
        return self.evidence(answer, statement, items, anchors=anchors, limits=answer.gaps + [unlisted] * bool(unknown))
