"""Results as plain text for a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from biobank_agent.genome import api


def table(header: str, rows: Sequence[Sequence[object]]) -> str:
    cells = [header.split(), *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(lines) if rows else "Nothing to list."


def _cited(answer: api.Answer, *body: str) -> str:
    genome = [f"Genome: {answer.genome} ({answer.build})"] if answer.genome else []
    sources = [f"Source: {each.kind} {each.version} (sha256 {each.sha256[:12]})" for each in answer.citations]
    return "\n".join([*body, "", *(f"Gap: {gap}" for gap in answer.gaps), *genome, *sources])


def imported(info: api.GenomeInfo) -> str:
    quality = info.quality
    figures = {
        "confident records": quality.called,
        "uncertain records": quality.uncertain,
        "heterozygous": quality.heterozygous,
        "homozygous": quality.homozygous,
        "bases shown as reference": quality.reference_bases or None,
        "mean depth at variants": quality.mean_depth,
        "transitions per transversion": quality.transition_ratio,
    }
    return "\n".join(
        [
            f"Selected {info.id}: {info.sample or info.source}, {info.records:,} records ({info.kind}).",
            f"Build: {info.build} ({info.build_evidence}).",
            *(f"  {name:<29}{value:>14,}" for name, value in figures.items() if value is not None),
            f"Test: {info.test}.",
            f"Sex: {info.sex} ({info.sex_evidence})." if info.sex else "Sex: not shown by the file; see --sex.",
            *info.limits,
            *info.notes,
        ]
    )


def calls(result: api.QueryResult) -> str:
    rows = [
        (call.target, call.label, call.state, call.zygosity, call.bases, _effect(call) or None, call.reason)
        for call in result.calls
    ]
    more = [
        f"For more of {each.target}, pass --offset {each.next_offset}." for each in result.regions if each.next_offset
    ]
    return _cited(result, table("TARGET VARIANT STATE ZYGOSITY BASES EFFECT NOTE", rows), *more)


def _effect(call: api.Call) -> str:
    change = call.hgvs and call.hgvs.rpartition(":")[2]
    return " ".join(filter(None, [call.gene, call.consequence, change, call.protein]))


def _about(call: api.Call) -> str:
    origins = {
        "mother": "from the mother",
        "father": "from the father",
        "both": "from both parents",
        "neither": "de novo",
    }
    frequency = None if call.frequency is None else f"frequency {call.frequency:g}"
    return ", ".join(
        filter(None, [call.consequence, call.hgvs, call.protein, frequency, origins.get(call.inherited_from or "")])
    )


def annotated(result: api.Annotated) -> str:
    counts = [(term, f"{count:,}") for term, count in result.consequences.items()]
    return _cited(result, f"Wrote {result.variants:,} variants to {result.path}", table("CONSEQUENCE VARIANTS", counts))


def findings(result: api.ClinVarResult) -> str:
    lines = []
    for each in result.findings:
        lines.append(f"{'/'.join(each.genes)} {each.label} {each.zygosity or each.state}")
        lines.append(f"  {each.classification}, {each.stars} of 4 stars (ClinVar {each.clinvar_id})")
        conflicts = ", ".join(f"{name}: {count}" for name, count in each.conflicts.items())
        details = (conflicts, _about(each), "; ".join(each.conditions[:3]), each.reason, each.meaning)
        lines += [f"  {text}" for text in details if text]
    for large in result.structural:
        place = f"{large.chrom}:{large.pos}-{large.end}"
        lines.append(f"{'/'.join(large.genes[:10])} {place} {large.kind}, {large.zygosity or large.state}")
        lines += [f"  {text}" for text in (large.reason, large.meaning) if text]
    screened = any(citation.kind == "clinvar" for citation in result.citations)
    count = f"Findings: {len(result.findings) + len(result.structural)}"
    if result.structural:
        count += f", of which large changes or expansions: {len(result.structural)}"
    count += f". Benign alleles carried: {result.benign}."
    return _cited(result, *lines, count if screened else "Not screened.")


def diplotypes(result: api.PgxResult) -> str:
    def alleles(gene: api.PgxGene) -> str | None:
        if 0 < len(gene.diplotypes) <= 3:
            return " or ".join(gene.diplotypes)
        return f"includes {', '.join(gene.certain_alleles)}" if gene.certain_alleles else None

    def section(genes: list[api.PgxGene], guidance: list[api.Guidance]) -> list[str]:
        rows = [(gene.gene, gene.status, alleles(gene), gene.phenotype_in_words, gene.reason) for gene in genes]
        lines = [table("GENE STATUS DIPLOTYPE PHENOTYPE NOTE", rows)]
        if guidance:
            lines += ["", "CPIC's guidance for prescribers. Change no medicine without yours."]
        for each in guidance:
            lines.append(f"{each.drug}{f' ({each.population})' if each.population else ''}: {each.basis}")
            lines += [f"  {each.recommendation}", f"  {each.source}, {each.url}"]
        return lines

    lines = section(result.genes, result.guidance)
    if assumed := result.if_reference:
        lines += ["", f"ASSUMED, NOT SHOWN. {assumed.assumption}", *section(assumed.genes, assumed.guidance)]
    return _cited(result, *lines)


def score(result: api.ScoreResult) -> str:
    lines = [f"{result.pgs_id or 'Score'}: {result.trait or 'trait not stated'}"]
    lines.append(result.reason or f"Score {result.score:.6g}, from {result.used} of {result.sites} sites.")
    lines.append(f"Read from the other strand: {result.flipped}. Left out as ambiguous: {result.ambiguous}.")
    if result.percentile is not None:
        lines.append(f"Percentile {result.percentile} in the population you gave.")
    if assumed := result.if_reference:
        lines += ["", f"ASSUMED, NOT SHOWN. {assumed.assumption}"]
        lines.append(
            f"The score would be {assumed.in_words}, from {assumed.used} sites, {assumed.assumed_sites} assumed."
        )
    return _cited(result, *lines)


def ranking(result: api.RankResult) -> str:
    lines = [
        f"{'Excluded' if each.excluded else 'Present'}: {each.term.id} {each.term.name}"
        + (f" ({each.note})" if each.note else "")
        for each in result.terms
        if each.term
    ]
    for gene in result.genes:
        lines.append(f"{gene.rank:>3}. {gene.gene}  {gene.score:.1f}  {gene.disease_name or ''} ({gene.disease})")
        names = (m.term.name + ("" if m.term == m.through else f" (as {m.through.name})") for m in gene.matched)
        lines.append(f"     matches: {'; '.join(names) or 'nothing'}")
        if gene.helped_by:
            lines.append(f"     raised by its relative {gene.helped_by}")
        if gene.contradicted:
            lines.append(f"     against: {'; '.join(term.name for term in gene.contradicted)}")
        for variant in gene.variants:
            lines.append(f"     {variant.label} {variant.zygosity or variant.state} [{gene.genotype_fit}]")
            rating = variant.clinvar and f"ClinVar: {variant.clinvar.replace('_', ' ')}"
            lines += [f"       {text}" for text in (_about(variant), rating, variant.reason) if text]
            lines += [f"       {each.code}: {each.reason}" for each in variant.acmg]
    if any(variant.acmg for variant in result.variants):
        lines.append("ACMG codes are evidence for a laboratory to weigh, not a classification.")
    if result.unranked:
        lines.append(f"Unranked, with no HPO annotations: {', '.join(result.unranked)}")
    return _cited(result, *lines)
