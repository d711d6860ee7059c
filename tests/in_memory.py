"""Studies on one table in memory, for tests and benchmarks that need thousands of them.

The analysis and its noise keys are the product's own. Only the files, the ledger and the relay are left out.
"""

import numpy as np
import pandas as pd
from studies import EVERYONE

from biobank_agent.cohorts.evaluation import Categories
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.pooling.tasks import run_alone
from biobank_agent.study.site.analysis import analyse
from biobank_agent.study.site.harmonising.deriving import add_derived
from biobank_agent.study.site.patients import Patients
from biobank_agent.study.terms import settle


def contract_for(table, analyses, cohorts=None, protected=True, fields=None):
    own = {
        name: {"type": "number"}
        if pd.api.types.is_numeric_dtype(values)
        else {"type": "category", "levels": sorted(values.dropna().unique())}
        for name, values in table.items()
    }
    return Contract.model_validate(
        {
            "question": "A test",
            "fields": own | (fields or {}),
            "adapters": {"s": {name: {"column": name} for name in own}},
            "cohorts": cohorts or {"all": EVERYONE},
            "analyses": {"it": analyses} if "tool" in analyses else analyses,
            "privacy": {"results": "protected" if protected else None},
        }
    )


def results_of(contract, table, seed):
    """`seed` stands for the site's secret."""
    columns = {}
    for name in contract.adapters["s"]:
        levels = contract.fields[name].levels
        if levels:
            columns[name] = Categories(pd.Categorical(table[name], levels).codes.astype(np.int16), levels)
        else:
            columns[name] = table[name].to_numpy(float)
    add_derived(
        contract.fields, columns, {name: np.zeros(len(table), bool) for name in columns}, len(table), "s", {}, {}
    )
    patients = Patients(Rows(len(table), columns, site="s"), None, {}, {}, {}, "s")
    keys = patients.noise_keys(contract, b"%d" % seed)
    return run_alone(analyse(contract, settle(contract, {}), patients.rows, keys, lambda _, draw: draw())).results


def study(table, analyses, cohorts=None, *, seed, protected=True, fields=None):
    return results_of(contract_for(table, analyses, cohorts, protected, fields), table, seed)
