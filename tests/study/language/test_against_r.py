"""Drawn scripts give R's numbers on the pooled table, both as they were written and as they are printed."""

import numpy as np
import pytest
from drawn_scripts import MISSING_IN, R_RUNNER, Drawing, in_r, invented_table
from studies import Sites, release

from biobank_agent.study import api
from biobank_agent.study.language.script import parse_script, script_text
from biobank_agent.study.language.understood import as_understood

SEEDS = range(40)
COMPARED = {
    "glm": ("estimate", "std_error"),
    "cox": ("estimate", "std_error"),
    "survival_at": ("survival", "lower"),
    "quantiles": ("value",),
    "correlation": ("r",),
    "cohort_sizes": ("n",),
    "categorical_contingency": ("n",),
}


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    return Sites(tmp_path_factory.mktemp("pooled") / "sites", invented_table())


@pytest.fixture(scope="module")
def contracts(pooled):
    transport = api.connect(pooled.root)
    return [api.plan(Drawing(seed).script(), transport) for seed in SEEDS]


def numbers_of(call, analysis, result):
    if call.function == "t.test":
        return [result.tests[0].statistic, result.tests[0].p]
    if call.function == "survdiff":
        return [test.statistic for test in result.tests[:1]]
    found = [row[key] for row in result.rows for key in COMPARED.get(analysis.tool, ("mean",))]
    found += [test.statistic for test in result.tests if test.name == "Pearson's chi-square"]
    return [number for number in found if number is not None]


def test_results_equal_those_of_r(pooled, contracts, r):
    written = [parse_script(Drawing(seed).script()) for seed in SEEDS]
    understood = [parse_script(api.script(contract)) for contract in contracts]
    transport = api.connect(pooled.root)
    results = [release(contract, transport) for contract in contracts]

    # The printed text must need none of the ways in which a script differs from R.
    for requests, differences in ((written, MISSING_IN), (understood, "")):
        in_order = zip(
            requests, contracts, results, r(R_RUNNER + differences + in_r(requests), pooled.table), strict=True
        )
        given, wanted, wrong = 0, 0, []
        for request, contract, found, truth in in_order:
            for name, analysis in contract.analyses.items():
                ours = numbers_of(request.analyses[name], analysis, found.analyses[name])
                if theirs := [number for number in truth[name] if number is not None]:
                    # glm() takes its errors from before its last step. The methods' own tests are tighter.
                    if not all(np.isclose(number, theirs, rtol=1e-3, atol=1e-8).any() for number in ours):
                        wrong.append(f"{name} in\n{script_text(request.changed(variables={}))}{ours}\n{theirs}")
                    given, wanted = given + len(ours), wanted + len(theirs)
        assert not wrong, "\n\n".join(wrong)
        assert 0.9 * wanted < given <= wanted


def test_printing_and_parsing_give_the_same_request(contracts):
    for request in [*(parse_script(Drawing(seed).script()) for seed in range(300)), *map(as_understood, contracts)]:
        assert parse_script(script_text(request)) == request


def test_the_printed_script_plans_the_same_study(pooled, contracts):
    transport = api.connect(pooled.root)
    for contract in contracts:
        again = api.plan(api.script(contract), transport)
        assert api.script(again).splitlines() == api.script(contract).splitlines()
        assert (again.fields, again.cohorts, again.analyses) == (contract.fields, contract.cohorts, contract.analyses)
