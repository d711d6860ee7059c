"""One test per member of a panel. R: t.test for each, then p.adjust(method = "BH")."""

from typing import Annotated

from pydantic import Field

from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Signature, Variable
from biobank_agent.study.methods.base import Method
from biobank_agent.study.methods.shared.distributions import t_p, welch
from biobank_agent.study.methods.shared.scans import scan_layout, scan_result, volcano
from biobank_agent.study.model.charts import Chart
from biobank_agent.study.model.contract import Definitions, Inputs, Names
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import Layout
from biobank_agent.study.pooling.tasks import gather


class PanelScan(Method):
    """Welch's t-test between two cohorts for every member of a panel, such as genes, with false-discovery control."""

    cohorts: Annotated[Names, Field(min_length=2, max_length=2)]
    panel: str = Field(description="A panel field.")
    false_discovery_rate: float = Field(0.05, gt=0, lt=1)

    constants = ("false_discovery_rate",)
    examples = ("panel_scan(genes(), by = arm)",)
    keywords = ("differentially expressed", "differential expression", "volcano")
    calls = (Signature("panel_scan", panel=Variable("panel", ("panel",)), group_count=2),)

    def title(self, contract: Definitions) -> str:
        return f"Scan of {contract.label(self.panel)}: {' against '.join(self.cohorts)}"

    def explain(self, contract: Definitions) -> str:
        return (
            f"Each of the {len(contract.fields[self.panel].members):,} members of {contract.label(self.panel)} was "
            "compared by Welch's t-test, and p-values were adjusted by the Benjamini-Hochberg method."
        )

    def parts(self, contract: Definitions) -> list[Inputs]:
        contract.field(self.panel, "panel")
        return [[self.panel]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        groups = [pool.cohort(cohort) for cohort in self.cohorts]
        if await pool.overlap(groups):
            raise Withheld("the two cohorts share people")
        first, second = await gather(
            pool.moments(
                group, pool.identify("moments", group, self.panel), rows.panels[self.panel][pool.members(group)].T
            )
            for group in groups
        )
        difference, error, df = welch(first, second)
        columns = {"difference": difference, "std_error": error, "p": t_p(difference / error, df)}
        members, comparison = pool.contract.fields[self.panel].members, " − ".join(self.cohorts)
        reasons = sorted(set(filter(None, first.reasons + second.reasons)))
        return scan_result(comparison, members, columns, self.false_discovery_rate, reasons)

    def layout(self, result: Result) -> Layout:
        return scan_layout("difference", "Difference")

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        x_label = f"Difference in means, {' − '.join(self.cohorts)}"
        return [volcano(result.rows, "difference", x_label, self.false_discovery_rate)]
