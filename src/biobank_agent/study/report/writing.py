"""A report's files: Markdown, one self-contained HTML page, SVG figures and CSV tables."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from biobank_agent.study.contract import Contract
from biobank_agent.study.model.results import Results, SiteSummary
from biobank_agent.study.model.tables import Row
from biobank_agent.study.report import document
from biobank_agent.study.report.document import Document, Figure
from biobank_agent.study.report.names import file_stems
from biobank_agent.study.report.tables import as_csv, printed
from biobank_agent.study.templating import render

_OWN_FILES = ["cohorts", "cohort_flow"]


def write_report(folder: Path, contract: Contract, results: Results, sites: Mapping[str, SiteSummary]) -> None:
    from biobank_agent.study.report import figures
    from biobank_agent.study.report.flow_chart import Box

    # The leading newline keeps the report's own names apart from any analysis's.
    stems = file_stems([*contract.analyses, *(f"{name}\n" for name in _OWN_FILES)])
    cohorts_stem, flow_stem = (name if name not in stems.values() else stems[f"{name}\n"] for name in _OWN_FILES)
    cohorts = document.cohort_table(contract, results)
    tables: dict[str, list[Row]] = {
        cohorts_stem: list(cohorts.rows),
        flow_stem: [it.model_dump() for it in results.flow],
    }
    sections = []
    for name, result in results.analyses.items():
        method, stem = contract.analyses[name], stems[name]
        tables |= {stem: result.rows, f"{stem}.tests": [test.model_dump() for test in result.tests]}
        tables |= {f"{stem}.{title}": rows for title, rows in result.tables.items()}
        charts = method.charts(contract, result) if result.rows else []
        svgs = filter(None, map(figures.draw, charts))
        drawn = [
            Figure(f"figures/{stem}{f'.{at + 1}' * bool(at)}.svg", svg, method.title(contract))
            for at, svg in enumerate(svgs)
        ]
        section = document.section(contract, results, name, stem, drawn)
        sections.append(replace(section, notes=[*filter(None, map(figures.left_out, charts)), *section.notes]))
    flow = figures.draw_flow(
        [Box(site.display_name, f"{document.about(site.rows)} rows") for site in sites.values()],
        results.flow,
        [Box.of_people(document.cohort_label(contract, results, name), it.n) for name, it in results.cohorts.items()],
    )
    report = Document(
        contract=contract,
        results=results,
        flow=Figure(f"figures/{flow_stem}.svg", flow, document.flow_in_words(results)),
        cohorts=printed("", cohorts, contract, results.few, len(cohorts.rows)),
        sections=sections,
        sites=document.site_table(contract, sites),
        exclusions=document.exclusions(contract, sites),
        methods=document.methods_paragraph(contract, results, sites),
    )
    for name in ("figures", "tables"):
        (folder / name).mkdir()
    for figure in [report.flow, *(figure for section in sections for figure in section.figures)]:
        (folder / figure.file).write_bytes(figure.svg)
    for stem, rows in tables.items():
        if rows:
            (folder / "tables" / f"{stem}.csv").write_bytes(as_csv(rows).encode())
    for name in ("report.md", "report.html"):
        (folder / name).write_bytes(render(name, report=report, embed=_data_url).encode())


def _data_url(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{b64encode(figure.svg).decode()}"
