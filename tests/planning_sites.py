"""Small sites for planner tests, read through the real data layer."""

import csv
import json
from itertools import cycle, islice

import numpy as np

from biobank_agent.cohorts.evaluation import evaluate
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.request import Request
from biobank_agent.study.planning import PlannerInputs, propose
from biobank_agent.study.site.data import open_site


def write_table(path, columns, rows=120):
    """Each column's values repeat to fill the rows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *islice(zip(*map(cycle, columns.values()), strict=False), rows)])


def write_site(folder, columns, catalog=None):
    write_table(folder / "data.csv", columns)
    if catalog:
        (folder / "catalog.json").write_text(json.dumps(catalog))


class Sites:
    def __init__(self, root):
        self.data = {folder.name: open_site(folder) for folder in sorted(root.iterdir())}
        self.profiles = [site.profile(5) for site in self.data.values()]

    def verify(self, contract):
        return {
            site: self.data[site].verify(contract.fields, adapters, 5) for site, adapters in contract.adapters.items()
        }

    def proposal(self, question, planner="builtin", answers=None, **inputs):
        request = Request(question=question, answers=answers or {})
        return propose(PlannerInputs(request, self.profiles, self.verify, **inputs), planner)

    def plan(self, question, planner="builtin", **options):
        return self.proposal(question, planner, **options).contract

    def calls(self, question, **options):
        return [printed(node) for node in self.proposal(question, **options).request.analyses.values()]

    def problems(self, contract):
        return [
            text for checks in self.verify(contract).values() for check in checks.values() for text in check.problems
        ]

    def rows(self, contract, site):
        return self.data[site].harmonise(contract.fields, contract.adapters[site], site).rows

    def sizes(self, contract, sites=None):
        tables = [self.rows(contract, site) for site in sites or contract.adapters]
        return [
            sum(int(evaluate(cohort, rows.columns, rows.size).true.sum()) for rows in tables)
            for cohort in contract.cohorts.values()
        ]

    def median(self, contract, site, field):
        return float(np.nanmedian(self.rows(contract, site).numbers(field)))
