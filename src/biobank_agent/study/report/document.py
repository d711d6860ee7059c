"""What a report says, whatever it is rendered as."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from biobank_agent import __version__
from biobank_agent.cohorts.predicates import all_of, conjuncts
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.disclosure.modes import MODE_WORDS
from biobank_agent.study.language.cohort_names import cohort_name
from biobank_agent.study.methods.dynamic import Dynamic
from biobank_agent.study.model.flow import shared_conditions
from biobank_agent.study.model.results import Results, SiteSummary
from biobank_agent.study.model.tables import COHORT, N, Table, label
from biobank_agent.study.report.tables import Printed, printed, sentence_case, table_of_tests

ROWS_SHOWN = 40
_PROTECTION = (
    "To protect individuals, counts were given noise with an SD of 1.5, the most extreme few values and the most "
    "influential few people were pulled in, and sums and estimates were given noise as large as one person's "
    "remaining influence. Where few people lacked a value, they were counted with the rest. Protection replaced "
    "the exact methods: Kaplan-Meier curves by life tables of noised counts, whose points are joined by lines; "
    "quantiles by interpolation in noised bins; "
    "binomial intervals by Wilson's; and Fisher's test by chi-square. Variances include the noise."
)


@dataclass(frozen=True)
class Figure:
    file: str
    svg: bytes
    alt: str


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    explanation: str
    figures: list[Figure]
    tables: list[Printed]
    notes: list[str]
    sites: str
    source: str | None


@dataclass(frozen=True)
class Document:
    contract: Contract
    results: Results
    flow: Figure
    cohorts: Printed
    sections: list[Section]
    sites: Printed
    exclusions: list[str]
    methods: str
    version: str = __version__

    @property
    def mode_words(self) -> str:
        if self.results.mode is None:
            return "These results were released before results were exact or protected, and may rest on nearby groups."
        return MODE_WORDS[self.results.mode]


def cohort_table(contract: Contract, results: Results) -> Table:
    rows = [
        {"cohort": name, "definition": contract.in_words(contract.cohorts[name]), "n": size.n}
        | ({"note": size.note} if size.note else {})
        for name, size in results.cohorts.items()
    ]
    return Table([COHORT, label("definition", "Definition"), N, label("note", "Note")], rows)


def cohort_label(contract: Contract, results: Results, name: str) -> str:
    """Below the flow, a cohort is told by what it adds to the conditions above it."""
    cohort = contract.cohorts[name]
    if not results.flow or name != cohort_name(cohort, contract.fields):
        return name
    own = conjuncts(cohort)[len(shared_conditions(contract)) :]
    return sentence_case(contract.in_words(all_of(own))) if own else "In the study"


def flow_in_words(results: Results) -> str:
    steps = (f"{step.condition}, {'withheld' if step.n is None else f'{step.n:,}'}" for step in results.flow)
    return ": ".join(filter(None, ["From the sites to the cohorts", "; ".join(steps)]))


def section(contract: Contract, results: Results, name: str, stem: str, figures: list[Figure]) -> Section:
    method, result = contract.analyses[name], results.analyses[name]
    if not result.columns:  # results of version 1, collected again
        result = result.model_copy(update={"columns": method.layout(result)})
    tables = [
        printed(title, table, contract, results.few, ROWS_SHOWN, f"tables/{stem}{title and '.' + title}.csv")
        for title, table in method.display(contract, result, results).items()
        if table.rows
    ]
    if result.tests:
        tables.append(printed("Tests", table_of_tests(result.tests), contract, results.few, len(result.tests)))
    source = method.source if isinstance(method, Dynamic) else None
    title, explanation = sentence_case(method.title(contract)), method.explain(contract)
    everywhere = len(result.sites) == len(contract.adapters) > 3
    sites = f"all {len(result.sites)}" if everywhere else ", ".join(result.sites) or "none"
    tables.sort(key=lambda table: table.total_rows > ROWS_SHOWN / 2)
    return Section(stem, title, explanation, figures, tables, result.notes, sites, source)


def site_table(contract: Contract, sites: Mapping[str, SiteSummary]) -> Printed:
    def usable(site: SiteSummary) -> str:
        counts = sorted(set(site.usable_rows.values()), key=lambda count: count or 0)
        return " to ".join(dict.fromkeys(map(about, counts[:1] + counts[-1:]))) or "–"

    rows = [[_site_name(site), about(site.rows), usable(site)] for site in sites.values()]
    shown = 3 if any(site.usable_rows for site in sites.values()) else 2
    headings = ["Site", "Total rows", "Usable rows, by analysis"][:shown]
    return Printed("", headings, [False, True, True][:shown], [row[:shown] for row in rows], len(rows))


def exclusions(contract: Contract, sites: Mapping[str, SiteSummary]) -> list[str]:
    lines = [
        "Rows outside the cohorts, and rows with a missing, unreadable or invalid value of a field that an analysis "
        "needs (such as a negative time), are excluded from that analysis. People whose code is too rare to be named "
        'stay in, as one unnamed level. Site counts are rounded; "Minimal" stands for a count too small to show.'
    ]
    for site in sites.values():
        if site.not_collected:
            lines.append(f"Not collected at {site.site}: {listed(map(contract.label, site.not_collected))}.")
        if unusable := [f"{contract.label(name)} ({about(n)})" for name, n in site.unusable_values.items()]:
            lines.append(f"Values that could not be read at {site.site}: {listed(unusable)}.")
    return lines


def methods_paragraph(contract: Contract, results: Results, sites: Mapping[str, SiteSummary]) -> str:
    cohorts = "; ".join(f"{name}, {contract.in_words(predicate)}" for name, predicate in contract.cohorts.items())
    explanations = (method.explain(contract) for method in contract.analyses.values())
    sentences = [sentence for text in explanations for sentence in re.split(r"(?<=\.) (?=[A-Z])", text)]
    return " ".join(
        [
            f"Data from {listed(site.display_name for site in sites.values())} were analysed in place, under a "
            f"contract that was approved before any analysis ran (biobank-agent {__version__}).",
            f"The cohorts were: {cohorts}. People whose values left a cohort's definition unknown were not in it.",
            *dict.fromkeys(sentences),
            "The sites pooled only masked sums, and each signed the results.",
            f"No count below {results.min_cell} is shown.",
            *([_PROTECTION] if results.mode == "protected" else []),
        ]
    )


def about(count: int | None) -> str:
    return "Minimal" if count is None else f"≈{count:,}"


def _site_name(site: SiteSummary) -> str:
    return site.site if site.display_name == site.site else f"{site.display_name} ({site.site})"
