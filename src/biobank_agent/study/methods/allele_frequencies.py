"""Allele counts of a panel of variants. bcftools: +fill-tags -- -t AC,AN,AF."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.methods.base import Method, SiteModel, panel
from biobank_agent.study.privacy.groups import Group, Groups
from biobank_agent.study.privacy.steps import Steps, each
from biobank_agent.study.results import Result, Row
from biobank_agent.study.rows import Sample

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool


class AlleleFrequencies(Method):
    """The count and frequency of each variant's alternative allele in each cohort."""

    panel: str = Field(description="A panel of variants, from a VCF or from columns that hold 0, 1 or 2.")

    def title(self, contract: Contract) -> str:
        return f"Allele frequencies of {contract.label(self.panel)}"

    def explain(self, contract: Contract) -> str:
        return f"Alleles of {contract.label(self.panel)} were counted among the people with a confident call."

    def groups(self, contract: Contract) -> Groups:
        measure = panel(contract, self.panel)
        return {cohort: Group(cohort, measure) for cohort in self.cohorts}

    def run(self, pool: Pool) -> Steps[Result]:
        def counted(cohort: str) -> Steps[list[Row]]:
            small = (yield from pool.compute([cohort], "cells")).reshape(2, -1).any(axis=0)
            counts = np.full((2, len(small)), np.nan)
            counts[:, ~small] = (
                yield from pool.compute([cohort], "alleles", at=np.flatnonzero(~small).tolist())
            ).reshape(2, -1)
            return [
                {"cohort": cohort, "member": member}
                | (_NONE if hidden else {"allele_count": int(ac), "allele_number": int(an), "frequency": ac / an})
                for member, hidden, (ac, an) in zip(
                    pool.contract.fields[self.panel].members, small, counts.T, strict=True
                )
            ]

        found = yield from each({cohort: counted(cohort) for cohort in self.cohorts if not pool.why_withheld(cohort)})
        rows, notes = [row for rows in found.values() for row in rows], pool.withheld_notes(self.cohorts)
        if any(row["frequency"] is None for row in rows):
            notes.append(f"A variant is withheld if fewer than {pool.min_cell} people carry one of its two alleles.")
        return Result(rows=rows, notes=notes)

    def at_site(self, contract: Contract, sample: Sample, setup: Any) -> SiteModel:
        (people,) = sample.members
        copies = sample.rows.panels[self.panel][people]
        called = (copies == 0) | (copies == 1) | (copies == 2)
        ploidy = sample.rows.ploidy[self.panel][people] if self.panel in sample.rows.ploidy else np.int8(2)
        alternative = np.where(called, copies, 0).astype(np.int8)
        reference = called * (ploidy - alternative)

        def answer(step: str, at: Numbers) -> Numbers:
            if step == "cells":
                return np.ravel(np.count_nonzero([alternative, reference], axis=1)).astype(float)
            if step == "alleles":
                sums: Numbers = np.sum([alternative, alternative + reference], axis=1, dtype=float)
                return sums[:, at.astype(int)].ravel()
            raise UserError("The method has no such step.")

        return answer


_NONE = dict.fromkeys(["allele_count", "allele_number", "frequency"])
