"""A contract for the demo sites that uses every registered method.

Parameters are filled in by their names, so a new method is covered as soon as it is registered.
"""

import json
from itertools import product
from pathlib import Path

from biobank_agent.study.contract import Contract
from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.methods.shared.noised import Noised

EXAMPLE = Path(__file__).parents[1] / "examples" / "tnbc_contract.proposed.json"
DEAD = {"field": "vital_status", "op": "eq", "value": "dead"}
TREATED = {"field": "chemotherapy", "op": "eq", "value": "yes"}

CANDIDATES = {
    "field": ["age", "menopause"],
    "fields": [["age", "tumour_size"]],
    "time": ["follow_up"],
    "times": [[24, 60]],
    "horizon": [60],
    "event": [DEAD],
    "competing": [{"all": [{"not": DEAD}, TREATED]}],
    "condition": [TREATED],
    "treatment": [TREATED],
    "outcome": [DEAD],
    "family": ["binomial"],
    "covariates": [["age", "menopause"]],
    "coefficients": [{"age": 0.03, "menopause=post": 0.2}],
    "criteria": [[{"text": "Treated", "meets": TREATED}, {"text": "Alive", "meets": {"not": DEAD}}]],
    "panel": ["genes"],
    "bounds": [[20, 100]],
    "description": ["Geometric mean of age"],
    "values": [[{"name": "log_age", "bounds": [0, 5]}]],
    "row_source": ["def row(person):\n    return 'all', [math.log(person['age'])]"],
    "server_source": [
        "def combine(totals):\n"
        "    return [{'cohort': t['cohort'], 'geometric_mean': math.exp(t['log_age'] / t['n'])} for t in totals]"
    ],
}


def every_analysis(base, noised=True):
    """One valid analysis of each tool for the contract `base`, which must have the example's fields."""
    tools = [tool for tool, method in METHODS.items() if noised or not issubclass(method, Noised)]
    return {tool.strip("*"): _valid_analysis(base, tool) for tool in tools}


def every_method_contract(noised=True):
    base = json.loads(EXAMPLE.read_text())
    return base | {"analyses": every_analysis(base, noised)}


def _valid_analysis(base, tool):
    fields = {field.alias or name: field for name, field in METHODS[tool].model_fields.items()}
    required = [name for name, field in fields.items() if field.is_required() and name not in ("tool", "cohorts")]
    optional = [name for name in fields if name in CANDIDATES and name not in required]
    for names in (required, *([*required, name] for name in optional)):
        for values in product(*(CANDIDATES[name] for name in names)):
            analysis = {"tool": tool.replace("*", "example"), "cohorts": list(base["cohorts"])[:2]}
            analysis |= dict(zip(names, values, strict=True))
            try:
                Contract.model_validate(base | {"analyses": {"one": analysis}})
            except ValueError:
                continue
            return analysis
    raise AssertionError(f"no combination of the usual parameters suits {tool}")
