"""Allele counts of a panel of variants. bcftools: +fill-tags -- -t AC,AN,AF."""

import numpy as np
from pydantic import Field

from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Signature, Variable
from biobank_agent.study.methods.base import Method, withheld_note
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    COHORT,
    MAIN,
    Layout,
    Row,
    count,
    estimate,
    label,
)
from biobank_agent.study.pooling.tasks import attempt, gather, gather_by_key


class AlleleFrequencies(Method):
    """The count and frequency of each variant's alternative allele in each cohort."""

    panel: str = Field(description="A panel of variants, from a VCF or from columns that hold 0, 1 or 2.")

    examples = ('allele_frequencies(variants("chr1:100-900"), by = arm)',)
    keywords = ("allele frequency", "allele count")
    calls = (Signature("allele_frequencies", panel=Variable("panel", ("panel",))),)

    def title(self, contract: Definitions) -> str:
        return f"Allele frequencies of {contract.label(self.panel)}"

    def explain(self, contract: Definitions) -> str:
        return f"Alleles of {contract.label(self.panel)} were counted among the people with a confident call."

    def parts(self, contract: Definitions) -> list[Inputs]:
        contract.field(self.panel, "panel")
        return [[self.panel]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        found = await gather_by_key({cohort: attempt(self._count(rows, pool, cohort)) for cohort in self.cohorts})
        variants, notes = [], []
        for cohort, counted in found.items():
            if isinstance(counted, Withheld):
                notes.append(withheld_note(cohort, counted))
            else:
                variants += counted
        if any(row["frequency"] is None for row in variants):
            notes.append("A variant is withheld if too few people carry one of its two alleles.")
        return Result(rows=variants, notes=notes)

    async def _count(self, rows: Rows, pool: Pool, cohort: str) -> list[Row]:
        group = pool.cohort(cohort)
        people = pool.members(group)
        copies = rows.panels[self.panel][people].T
        called = (copies == 0) | (copies == 1) | (copies == 2)
        ploidy = rows.ploidy[self.panel][people].T if self.panel in rows.ploidy else 2
        key, no_call = pool.identify("alleles", group, self.panel), np.float32(np.nan)
        alternative, places = await gather(
            [
                pool.moments(group, key, np.where(called, copies, no_call)),
                pool.moments(group, f"places {key}", np.where(called, ploidy, no_call)),
            ]
        )
        counts = np.rint(alternative.mean * alternative.n)
        numbers = np.rint(np.fmax(places.mean, places.shared_value) * alternative.n)

        found = []
        for member, alleles, number in zip(pool.contract.fields[self.panel].members, counts, numbers, strict=True):
            row: Row = dict.fromkeys(["allele_count", "allele_number", "frequency"])
            if pool.min_cell <= alleles <= number - pool.min_cell:
                row = {"allele_count": int(alleles), "allele_number": int(number), "frequency": alleles / number}
            found.append({"cohort": cohort, "member": member} | row)
        return found

    def layout(self, result: Result) -> Layout:
        counts = [count("allele_count", "Allele count"), count("allele_number", "Allele number")]
        return {MAIN: [COHORT, label("member", "Variant"), *counts, estimate("frequency", "Frequency")]}
