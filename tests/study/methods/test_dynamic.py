import numpy as np
import pytest
from pytest import approx
from studies import analysis, column, people, release

from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.methods.shared import sandbox
from biobank_agent.study.site.records import Records
from biobank_agent.study.site.steward import Steward

TOTALS = "def combine(totals):\n    return totals"
GEOMETRIC = {
    "row": "return person['arm'], [math.log(person['marker'])]",
    "groups": ["control", "treated"],
    "bounds": [3, 6],
    "server": "def combine(totals):\n"
    "    return [{'cohort': t['cohort'], 'group': t['group'], 'mean': math.exp(t['x'] / t['n'])} for t in totals]",
}


def tool(row, bounds=(0, 200), groups=("all",), server=TOTALS, source=None):
    return analysis(
        "dynamic_it",
        description="A test",
        fields=["years", "marker", "arm"],
        groups=list(groups),
        values=[{"name": "x", "bounds": list(bounds)}],
        row_source=source or f"def row(person):\n    {row}",
        server_source=server,
    )


def run(federation, dynamic, trusted_at=()):
    contract = api.load(federation.contract(dynamic))
    for site in trusted_at:
        Steward(federation.root / site).trust_tool(contract.analyses["it"].source_digest)
    return release(contract, federation.root).analyses["it"]


def test_a_geometric_mean_is_exact_only_when_every_steward_trusts_it(sites):
    table = people(3000)
    federation, truth = sites(table), np.exp(np.log(table.marker).groupby(table.arm).mean()).tolist()
    noised = column(run(federation, tool(**GEOMETRIC), federation.names[:2]), "mean")
    assert noised == approx(truth, rel=0.1)
    assert noised != approx(truth, rel=1e-9)
    assert column(run(federation, tool(**GEOMETRIC), federation.names), "mean") == approx(truth, rel=1e-12)


@pytest.mark.parametrize(
    ("expression", "bounds", "decode"),
    [
        ("person['marker'] if target else 0", (0, 200), lambda x: x),
        ("1e9 * person['marker'] if target else 0", (0, 2e11), lambda x: x / 1e9),
        ("1e6 + (person['marker'] if target else 0)", (1e6, 1e6 + 200), lambda x: x % 1e6),
    ],
    ids=["alone", "scaled", "hidden in a large sum"],
)
def test_one_patients_value_is_lost_in_the_noise(sites, expression, bounds, decode):
    table = people(300)
    row = f"target = person['years'] == {table.years[7]}\n    return 'all', [{expression}]"
    errors = [decode(column(run(sites(table), tool(row, bounds)), "x")[0]) - table.marker[7] for _ in range(5)]
    # Guessing the population's mean would be better.
    assert np.sqrt(np.mean(np.square(errors))) > table.marker.std()


def test_even_a_trusted_source_cannot_release_one_patient(sites):
    table = people(300)
    federation = sites(table)
    row = f"return 'all', [person['marker'] if person['years'] == {table.years[7]} else 0]"
    result = run(federation, tool(row), federation.names)
    assert result.rows == []
    assert "withheld" in " ".join(result.notes)


@pytest.mark.parametrize("fault", ["1 / 0", "math.inf", "1e300", "'text'", "None", "[1]", "person['id']", "10 ** 400"])
def test_a_row_that_goes_wrong_is_left_out_without_a_signal(sites, fault):
    table = people(120)
    results = []
    for outcome in (f"'all', [{fault}]", "None"):
        federation = sites(table, sites=1)
        row = f"if person['years'] < 40:\n        return {outcome}\n    return 'all', [person['marker']]"
        results.append(run(federation, tool(row), federation.names))
    assert results[0] == results[1]
    assert column(results[0], "x") == approx([table.marker[table.years >= 40].sum()])


@pytest.mark.parametrize(
    "source",
    [
        "import os\ndef row(person):\n    return None",
        "def row(person):\n    import os",
        "def row(person):\n    return open('data.csv')",
        "def row(person):\n    return getattr(person, 'x')",
        "def row(person):\n    return person.__class__",
        "def row(person):\n    return eval('1')",
        "def row(person, seen=[]):\n    seen.append(person)",
        "def row(person):\n    global seen",
        "def row(person):\n    row.seen = person",
        "def row(person):\n    math.pi = person['marker']",
        "def row(person):\n    __out.append(1)",
        "def row(person):\n    def inner():\n        pass",
        "def row(person):\n    return lambda: 1",
        "def row(person:\n",
    ],
)
def test_code_that_could_reach_out_or_keep_state_is_refused_at_review(sites, source):
    federation = sites(people(30))
    with pytest.raises(UserError, match=r"analyses\.it.*row\(\)"):
        api.review(federation.contract(tool(None, source=source)))


@pytest.mark.parametrize("row", ["while True:\n        pass", "x = [0]\n    while True:\n        x = x + x"])
def test_code_that_runs_out_is_stopped_and_spends_budget(sites, monkeypatch, row):
    monkeypatch.setattr(sandbox, "SECONDS", 0.5)
    federation = sites(people(30), sites=1)
    with pytest.raises(UserError, match="ran out of time or memory"):
        run(federation, tool(row))
    assert [study.epsilon for study in Records(Steward(federation.root / "s0").store).studies()] == [1]


def test_review_and_report_show_the_source_and_label_it(sites, tmp_path):
    federation = sites(people())
    contract = federation.contract(tool(**GEOMETRIC))
    api.run(api.approve(contract, by="tester"), federation.root, tmp_path / "run")
    for text in (api.review(contract, federation.root).as_text(), (tmp_path / "run" / "report.md").read_text()):
        assert "AGENT-GENERATED" in text
        assert "unvalidated" in text
        assert GEOMETRIC["row"] in text
