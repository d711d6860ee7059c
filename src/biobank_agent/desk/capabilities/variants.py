"""Reads of the person's own variants: one allele, a few genes, or those that ClinVar has classified."""

import re
from typing import Any, ClassVar

from pydantic import Field

from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.desk import relevance
from biobank_agent.desk.arguments import Anchored, Gene, Id, Label
from biobank_agent.desk.capabilities.base import Capability, P
from biobank_agent.desk.citing import NOT_CARRIED
from biobank_agent.desk.plain import without_commands
from biobank_agent.desk.records import Allele, Evidence, Item, Result
from biobank_agent.genome import api as genomes
from biobank_agent.genome.clinvar import HARMFUL
from biobank_agent.genome.references.store import Kind, Sources

MOST_PER_GENE = 50
MOST_FINDINGS = 100
_COPIES = {"heterozygous": "one copy", "homozygous": "both copies", "hemizygous": "the only copy"}
_PARENTS = {
    "mother": "inherited from the mother",
    "father": "inherited from the father",
    "both": "in both parents",
    "neither": "in neither parent (de novo)",
}
_STATES = {"not_carried": NOT_CARRIED, "uncertain": "Uncertain call", "not_assayed": "Not assayed"}


class GenomeCapability(Capability[P]):
    needs: ClassVar[tuple[Kind, ...]] = ()
    """References, any one of which will do."""

    def lacking(self) -> str | None:
        if not self.case.context.scope.genome:
            return "The approval does not include the genome."
        return self.missing_reference()

    def missing_reference(self) -> str | None:
        sources = Sources(self.case.genome)
        if self.needs and not any(map(sources.folder, self.needs)):
            return f"The {self.needs[0]} reference is missing. The patient can add it in the portal, under Set-up."
        return None

    def evidence(self, answer: genomes.Answer, statement: str, items: list[Item], **more: Any) -> Evidence:
        cited = [f"{each.kind} {each.version}" for each in answer.citations]
        genome = [f"genome {answer.genome} ({answer.build})"] if answer.genome else []
        fixed = {"modality": "personal_genome" if genome else "reference", "sources": genome + cited}
        limits = [without_commands(each) for each in more.pop("limits", answer.gaps)]
        return Evidence(**self.origin, **fixed | more, statement=statement, items=items, limits=limits)


def call_item(
    call: genomes.Call,
    *more: str | None,
    classification: str | None = None,
    stars: int | None = None,
    **row: Any,
) -> Item:
    """One variant's row, in words for its readers and in fields for checking claims."""
    if classification:
        classification = classification.replace("_", " ").replace("|", "; ")
        row["rating"] = f"ClinVar: {classification}" + ("" if stars is None else f" ({stars} of 4 stars)")
    known = call.model_dump(include=set(Allele.model_fields)) | {"classification": classification}
    return Item(name=call.label, text=_call_in_words(call, *more), allele=Allele(**known), **row)


def _call_in_words(call: genomes.Call, *more: str | None) -> str:
    if call.state != "carried":
        state = _STATES[call.state]
    elif call.heteroplasmy is not None:
        state = "Carried"  # its reason gives the share
    elif call.zygosity:
        state = f"Carried, {_COPIES[call.zygosity]} ({call.zygosity})"
    else:
        state = "Carried, at least one copy"
    parts = [state, call.reason, call.hgvs, call.protein, (call.consequence or "").replace("_", " "), call.id]
    if call.depth:
        parts.append(f"depth {call.depth}")
    if call.frequency is not None:
        parts.append(f"population frequency {call.frequency:.3g}")
    if call.inherited_from:
        parts.append(_PARENTS[call.inherited_from])
    return "; ".join(filter(None, [*parts, *more]))


def rated_item(sources: Sources, call: genomes.Call, *more: str | None, **row: Any) -> Item:
    """With ClinVar's record if that spells it alike, or else the category that the call has."""
    table = sources.table("clinvar")
    if table is not None and call.chrom and call.pos:
        for record in table.overlapping(call.chrom, call.pos, call.pos).iter_rows(named=True):
            if (record["pos"], record["ref"], record["alt"] or record["ref"]) == (call.pos, call.ref, call.alt):
                rated = {"classification": record["classification"], "stars": record["stars"]}
                return call_item(call, *more, url=_clinvar_page(record["clinvar_id"]), **rated, **row)
    category = "uncertain significance" if call.clinvar == "uncertain" else call.clinvar
    return call_item(call, *more, classification=category, **row)


def _clinvar_page(clinvar_id: str) -> str | None:
    return f"https://www.ncbi.nlm.nih.gov/clinvar/variation/{clinvar_id}/" if clinvar_id.isdecimal() else None


def _citing_too(answer: genomes.Answer, sources: Sources) -> genomes.Answer:
    more = [each for each in sources.citations if each not in answer.citations]
    return answer.model_copy(update={"citations": answer.citations + more})


class OneVariant(Model):
    variant: Label


class ResolveVariant(GenomeCapability[OneVariant]):
    name = "genomi.variant.resolve"
    summary = "Whether one exact variant is carried."
    parameters = OneVariant

    def template(self) -> dict[str, Any]:
        return {"variant": f"<rs123 or chr1:300:A:T, on {self.case.genome.info.build}>"}

    def check(self, asked: OneVariant) -> None:
        if not re.fullmatch(r"(?i)rs\d+|[\w.]+[:-]\d+[:-][ACGT]+[:>-][ACGT]+", asked.variant):
            raise UserError("Write the variant as rs123 or chr1:300:A:T.")
        relevance.check_variant(self.case, asked.variant)

    def run(self, asked: OneVariant) -> Result:
        answer = genomes.query(self.case.genome, [asked.variant])
        read = [call for call in answer.calls if call.state in ("carried", "not_carried")]
        if not read:
            why = _call_in_words(answer.calls[0])
            return self.gap("not_assayed", f"Whether {asked.variant} is carried is not known. {why}.")
        sources = Sources(self.case.genome)
        gene = read[0].gene or next(iter(genomes.genes_at(self.case.genome, read[0])), None)
        carried = any(call.state == "carried" for call in read)
        unread = [call.label for call in answer.calls if call not in read]
        # An rsID names a site, and which of its alleles matters is not for the rsID to say.
        states = "; ".join(f"{call.label} is {call.state.replace('_', ' ')}" for call in read)
        site = "" if read[0].label == asked.variant else f"{asked.variant}: "
        items = [rated_item(sources, call, gene=gene) for call in read]
        return self.evidence(
            _citing_too(answer, sources),
            f"{site}{states}." + " Other forms were not read." * bool(unread),
            items,
            unassayed=unread,
            shows_absence=not carried and not unread,
        )


class Lineage(Anchored):
    specialist_id: Id


class GeneSet(Model):
    genes: list[Gene] = Field(min_length=1, max_length=10)
    agi_id: Id
    genome_build: Id
    candidate_set_lineage: Lineage
    offset: int = Field(0, ge=0, le=1_000_000)


class FindGeneVariants(GenomeCapability[GeneSet]):
    name = "genomi.variant.find_gene_variants"
    summary = (
        f"The variants carried in 1 to 10 candidate genes, most damaging first, {MOST_PER_GENE} for each gene. "
        "Optional: offset, for the next."
    )
    parameters = GeneSet
    needs = ("genes", "transcripts")

    def template(self) -> dict[str, Any]:
        lineage = {"specialist_id": "<who proposed them>", "profile_revision_ids": ["<id>"], "evidence_record_ids": []}
        info = self.case.genome.info
        return {"genes": ["<SYMBOL>"], "agi_id": info.id, "genome_build": info.build, "candidate_set_lineage": lineage}

    def check(self, asked: GeneSet) -> None:
        case, info = self.case, self.case.genome.info
        if (asked.agi_id, asked.genome_build) != (info.id, info.build):
            raise UserError(f"The approved genome is agi_id {info.id}, genome_build {info.build}. Use exactly those.")
        if asked.candidate_set_lineage.specialist_id not in [each["specialist_id"] for each in case.members(None)]:
            raise UserError("candidate_set_lineage.specialist_id must name a specialist on the board.")
        case.check_anchors(asked.candidate_set_lineage, "parameters.candidate_set_lineage")
        relevance.check_genes(case, asked.genes)

    def run(self, asked: GeneSet) -> Result:
        genes, lineage = sorted(set(asked.genes)), asked.candidate_set_lineage
        answer = genomes.query(self.case.genome, genes, limit=MOST_PER_GENE, offset=asked.offset)
        sources = Sources(self.case.genome)
        items: list[Item] = []
        limits, counts, partly = list(answer.gaps), [], []
        for gene in genes:
            # An array's marker can be carried with no count of copies, since its allele is not known.
            calls = [call for call in answer.calls if call.target == gene and (call.copies or call.state == "carried")]
            items += [rated_item(sources, call, gene=gene) for call in calls]
            regions = [each for each in answer.regions if each.target == gene]
            listed = str(len(calls))
            if any(each.carried is None for each in regions):  # an array's markers are not counted ahead
                is_part = asked.offset > 0 or any(each.next_offset for each in regions)
                counts.append(f"{'at least ' if is_part else ''}{listed} in {gene}")
            else:
                total = sum(each.carried or 0 for each in regions)
                is_part, listed = total > len(calls), f"{listed} of {total}"
                counts.append(f"{total} in {gene}")
            if is_part:
                partly.append(gene)
                limits.append(f"{gene}: {listed} are listed, most damaging first, from offset {asked.offset}.")
        whole = {each.target for each in answer.regions}
        whole -= {each.target for each in answer.regions if each.read_bases <= each.end - each.start}
        unread = [gene for gene in genes if gene not in whole or gene in partly]
        if not items and unread and not partly:
            statement = f"The file lists no variant in {', '.join(genes)}, which does not show that there is none."
            return self.gap("not_assayed", " ".join([statement, *answer.gaps]), lineage.anchors)
        traced = {
            "genes": genes,
            "genome": self.case.context.genome_fingerprint,
            "specialist_id": lineage.specialist_id,
        }
        return self.evidence(
            _citing_too(answer, sources),
            f"Variants that the file lists: {', '.join(counts)}.",
            items,
            anchors=lineage.anchors,
            limits=limits,
            unassayed=unread,
            shows_absence=not unread,
            lineage=traced | {"fingerprint": digest([traced, sorted(lineage.anchors)])},
        )


class SomeGenes(Model):
    genes: list[Gene] = Field([], max_length=50)


class ScreenClinVar(GenomeCapability[SomeGenes]):
    name = "genomi.clinvar.screen"
    summary = "Carried variants that ClinVar has classified, in all genes within scope. Optional: genes."
    parameters = SomeGenes
    needs = ("clinvar",)

    def check(self, asked: SomeGenes) -> None:
        relevance.check_genes(self.case, asked.genes)

    def run(self, asked: SomeGenes) -> Result:
        case = self.case
        answer = genomes.screen_clinvar(case.genome, genes=asked.genes)
        findings, where, anchors = answer.findings, ", ".join(asked.genes) or "the whole file", []
        open_genes = None if case.context.unrelated_findings else relevance.related_genes(case)
        if open_genes is not None and not asked.genes:
            where, anchors = "the genes tied to the shared facts", [each.id for each in case.observations]
            findings = [each for each in findings if open_genes.intersection(map(str.upper, each.genes))]
        structural = list(filter(None, (_structural_item(each, open_genes) for each in answer.structural)))
        if not (findings or structural):
            statement = f"ClinVar flags none of the variants listed in {where}."
            return self.gap("nothing_found", " ".join([statement, *answer.gaps]), anchors)
        sure = [
            each for each in findings if each.category in HARMFUL and each.state == "carried" and not each.often_false
        ]
        return self.evidence(
            answer,
            f"Variants in {where} that ClinVar has classified as other than benign: {len(findings)}."
            + (f" Larger changes over its genes: {len(structural)}." if structural else ""),
            structural[:MOST_FINDINGS] + [_finding_item(each) for each in findings[:MOST_FINDINGS]],
            anchors=anchors,
            limits=answer.gaps + [f"Only the first {MOST_FINDINGS} are listed."] * (len(findings) > MOST_FINDINGS),
            unassayed=["variants that ClinVar or the file does not list"],
            pathogenic_genes=sorted({gene for each in sure for gene in each.genes[:1]}),
        )


def _finding_item(finding: genomes.Finding) -> Item:
    split = ", ".join(f"{name} ({count})" for name, count in finding.conflicts.items())
    about = (", ".join(finding.conditions[:3]), ", ".join(finding.inheritance), split and f"submissions: {split}")
    item = call_item(
        finding,
        *about,
        classification=finding.classification,
        stars=finding.stars,
        gene=", ".join(finding.genes[:3]) or None,
        inheritance=finding.inheritance,
        url=_clinvar_page(finding.clinvar_id),
    )
    return item.model_copy(update={"text": f"{item.text}. {finding.meaning or ''}".strip()})


def _structural_item(finding: genomes.StructuralFinding, open_genes: frozenset[str] | None) -> Item | None:
    """A deletion may span genes that are closed. Only the open ones are named."""
    genes = [each for each in finding.genes if open_genes is None or each.upper() in open_genes]
    if not genes:
        return None
    meaning = finding.meaning if genes == finding.genes else "it also spans other genes"
    return call_item(finding, f"{finding.kind} up to position {finding.end}", meaning, gene=", ".join(genes[:10]))
