"""Small studies for tests: sites made from data frames, and R as the outside truth."""

import json
import subprocess
from itertools import count

import numpy as np
import pandas as pd

from biobank_agent.study import api
from biobank_agent.study.coordinator.dispatch import dispatch
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.embedded import EmbeddedTransport
from biobank_agent.study.messages import Reply

EVERYONE = {"all": []}


def where(field, op, value=None):
    return {"field": field, "op": op} | ({} if value is None else {"value": value})


def analysis(tool, cohorts=("all",), **parameters):
    return {"tool": tool, "cohorts": list(cohorts), **parameters}


def column(result, key, **matching):
    return [row[key] for row in result.rows if all(row[name] == value for name, value in matching.items())]


def named(result, name):
    (test,) = [test for test in result.tests if test.name.startswith(name)]
    return test


class Recording(EmbeddedTransport):
    """Keeps every message in both directions."""

    def __init__(self, root):
        super().__init__(root)
        self.sent, self.received = [], []

    def exchange(self, message, sites, progress):
        replies = super().exchange(message, sites, progress)
        self.sent.append(message)
        self.received.append(replies)
        return replies

    def shares(self):
        """For each round, every site's share."""
        for replies in self.received:
            answers = {site: Reply.model_validate_json(reply).body for site, reply in replies.items()}
            if all(getattr(answer, "share", None) for answer in answers.values()):
                yield {site: answer.share for site, answer in answers.items()}


class Meddling(EmbeddedTransport):
    """Passes each message, as a dict, through `meddle` on its way to the sites."""

    def __init__(self, root, meddle, **options):
        super().__init__(root, **options)
        self._meddle = meddle

    def exchange(self, message, sites, progress):
        task = json.loads(message)
        return super().exchange(self._meddle(task, self) or json.dumps(task).encode(), sites, progress)


class HeldForSteward(Exception):
    pass


def _never_wait_for_a_steward(waiting):
    if "steward" in waiting.values():
        raise HeldForSteward


def release(contract, root_or_transport):
    """The results of an approved or a proposed contract, without a run folder or a report."""
    contract = api.load(contract)
    contract = contract if contract.approval else api.approve(contract, by="tester")
    return dispatch(Link(api.connect(root_or_transport)), contract, _never_wait_for_a_steward).results


class Sites:
    """A table dealt out to sites. Text columns become categories, and the rest numbers."""

    def __init__(self, root, table, sites=3, levels=None, ids=True):
        self.root, self.levels = root, levels or {}
        table = pd.DataFrame(table).reset_index(drop=True)
        if "site" not in table:
            table["site"] = [f"s{row % sites}" for row in range(len(table))]
        if ids and "patient_id" not in table:
            table["patient_id"] = [f"P-{row:06}" for row in range(len(table))]
        self.save(table)

    def save(self, table):
        self.table = table
        for site, rows in table.groupby("site"):
            (self.root / site).mkdir(parents=True, exist_ok=True)
            rows.drop(columns="site").to_csv(self.root / site / "data.csv", index=False)

    @property
    def names(self):
        return sorted(self.table["site"].unique())

    def policy(self, site, **rules):
        (self.root / site / "policy.yaml").write_text(json.dumps(rules))

    def protect(self, **rules):
        for site in self.names:
            self.policy(site, results="protected", **rules)
        return self

    def contract(self, analyses, cohorts=None, **more):
        text = json.dumps([analyses, cohorts, more])
        used = [name for name in self.table.drop(columns=["site", "patient_id"], errors="ignore") if name in text]
        fields = {name: self._field(name) for name in used}
        adapters = {site: {name: {"column": name} for name in used} for site in self.names}
        if "tool" in analyses:
            analyses = {"it": analyses}
        return {
            "question": "A test",
            "adapters": adapters,
            "cohorts": cohorts or {"all": EVERYONE},
            "analyses": analyses,
            **more,
            "fields": fields | more.get("fields", {}),
        }

    def study(self, analyses, cohorts=None, **more):
        return release(self.contract(analyses, cohorts, **more), self.root)

    def one(self, tool, cohorts=None, **parameters):
        return self.study(analysis(tool, cohorts or ["all"], **parameters), cohorts).analyses["it"]

    def _field(self, name):
        if pd.api.types.is_numeric_dtype(self.table[name]):
            return {"type": "number"}
        return {"type": "category", "levels": self.levels.get(name) or sorted(self.table[name].dropna().unique())}


class R:
    def __init__(self, rscript, folder):
        self._rscript, self._folder, self._numbers = rscript, folder, count()

    def __call__(self, code, table=None):
        """The value of the last expression, with `table` as the data frame `d`."""
        setup = "suppressMessages(library(survival))\n"
        if table is not None:
            path = self._folder / f"{next(self._numbers)}.csv"
            table.to_csv(path, index=False)
            setup += f'd <- read.csv({json.dumps(str(path))}, na.strings = "")\n'
        script = f'{setup}cat(jsonlite::toJSON(local({{{code}}}), digits = NA, auto_unbox = TRUE, na = "null"))'
        done = subprocess.run([self._rscript, "-"], input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def data(self, code):
        return pd.DataFrame(self(code))


def people(size=600, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "years": random.uniform(20, 90, size).round(3),
            "marker": random.normal(100, 15, size).round(3),
            "arm": random.choice(["control", "treated"], size),
        }
    )
