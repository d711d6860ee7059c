"""One test over every member of a panel: its table, with false-discovery control, and its volcano plot."""

from collections.abc import Mapping, Sequence

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.model.charts import Scatter
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.tables import COHORT, MAIN, STD_ERROR, Column, Layout, P, Row, estimate, label

_LABELLED = 10


def scan_layout(effect: str, heading: str) -> Layout:
    q = Column(key="q", kind="p", heading="q")
    return {MAIN: [COHORT, label("member", "Member"), estimate(effect, heading), STD_ERROR, P, q]}


def scan_result(
    cohort: str, members: Sequence[str], columns: Mapping[str, Numbers], rate: float, reasons: Sequence[str]
) -> Result:
    """Rows in order of `columns["p"]`. `reasons` are those for which members may have no numbers."""
    p = columns["p"]
    columns = {**columns, "q": _benjamini_hochberg(p)}
    values = np.column_stack(list(columns.values())).tolist()
    rows = [
        {"cohort": cohort, "member": members[at], **dict(zip(columns, values[at], strict=True))}
        # Equal members' p values may differ in their last bits, and must come in one order at every site.
        for at in np.argsort(np.log(p).round(8), kind="stable").tolist()
    ]
    found, tested = (columns["q"] <= rate).sum(), np.isfinite(p).sum()
    notes = [f"{found:,} of {tested:,} tested members differ at a false discovery rate of {rate:g}."]
    if tested < len(members):
        notes.append(f"Members without numbers are withheld: {'; or '.join(reasons) or 'they do not vary'}.")
    return Result.model_construct(rows=rows, notes=notes)  # the driver validates it; once is enough


def volcano(rows: Sequence[Row], effect: str, x_label: str, rate: float) -> Scatter:
    rows = sorted((row for row in rows if row["p"] is not None), key=lambda row: row["q"])
    points = [(row[effect], -np.log10(max(row["p"], 1e-300))) for row in rows]
    found = sum(row["q"] <= rate for row in rows)
    labels = [(row["member"], *point) for row, point in zip(rows[: min(found, _LABELLED)], points, strict=False)]
    return Scatter({f"q ≤ {rate:g}": points[:found], "others": points[found:]}, x_label, "−log10 p", labels)


def _benjamini_hochberg(p: Numbers) -> Numbers:
    order = np.argsort(p)[: np.isfinite(p).sum()]
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate((p[order] * len(order) / np.arange(1, len(order) + 1))[::-1])[::-1].clip(max=1)
    return q
