"""Who gets which mode, how noise is keyed, and which contracts wait for the steward."""

import shutil
from itertools import product

import numpy as np
import pytest
from every_method import every_method_contract
from in_memory import contract_for
from studies import EVERYONE, HeldForSteward, analysis, column, people, release, where

from biobank_agent.core.approvals import own_key
from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.disclosure.near_copies import questions_in, signs_of_a_series
from biobank_agent.study.site.steward import Steward
from biobank_agent.study.site.store import Store

MEAN = analysis("numeric_sufficient_statistics", fields=["marker"])


@pytest.mark.parametrize(
    ("rules", "mode"),
    [
        ({"min_cell_count": 5}, "exact"),
        ({"results": "protected"}, "protected"),
        ({"trusted_researchers": "me"}, "protected"),
        ({"steward_approval": True}, "protected"),
        ({"trusted_researchers": "me", "results": "exact"}, "exact"),
        ({"trusted_researchers": "me", "results": "protected", "exact_results_for": ["Me"]}, "exact"),
        ({"trusted_researchers": "me", "exact_results_for": ["Another"]}, "protected"),
    ],
)
def test_the_strictest_site_decides_the_mode(sites, rules, mode):
    federation = sites(people())
    if "trusted_researchers" in rules:
        rules = rules | {"trusted_researchers": {"Me": own_key().public, "Another": "0" * 64}}
    federation.policy("s1", **rules)
    review = api.review(federation.contract(MEAN), federation.root)
    assert review.mode == mode
    assert review.as_text().startswith(f"Results are {mode}")
    if "steward_approval" not in rules:
        assert federation.study(MEAN).mode == mode


def test_a_contract_can_ask_for_protection(cli, sites, tmp_path):
    root, run = sites(people()).root, tmp_path / "run"
    assert (
        cli("ask", "Mean marker", "--sites-root", root, "--protected", "--yes", "--output", run, "--json").json["mode"]
        == "protected"
    )
    assert "Results are protected" in (run / "report.md").read_text()[:300]


def test_another_researcher_cannot_run_an_approval_for_its_exact_results(sites, monkeypatch, tmp_path):
    federation = sites(people())
    approved, first = api.approve(federation.contract(MEAN), by="tester"), own_key()
    second = type(first).at(tmp_path / "key.json")
    federation.policy("s0", trusted_researchers={"A": first.public, "B": second.public}, exact_results_for=["A"])
    assert release(approved, federation.root).mode == "exact"
    monkeypatch.setattr("biobank_agent.study.coordinator.link.own_key", lambda: second)
    with pytest.raises(UserError, match="were exact"):
        release(approved, federation.root)
    assert release(api.approve(approved, by="again"), federation.root).mode == "protected"


def test_asking_again_under_other_names_and_orders_gives_the_same_answer(sites):
    federation = sites(people()).protect()
    older, treated = where("years", "ge", 40), where("arm", "eq", "treated")
    model = analysis("glm", family="gaussian", outcome="marker", covariates=["years", "arm"])
    first = federation.study({"mean": MEAN, "model": model}, {"all": {"all": [older, treated]}})
    model["covariates"].reverse()
    reworded = {"all": [{"not": where("arm", "ne", "treated")}, {"not": where("years", "lt", 40)}]}
    again = federation.contract(
        {"m": model | {"cohorts": ["x"]}, "a": MEAN | {"cohorts": ["x"], "fields": ["renamed"]}},
        {"x": reworded, "more": EVERYONE},
    )
    again["fields"]["renamed"] = {"type": "number"}
    for adapters in again["adapters"].values():
        adapters["renamed"] = {"column": "marker"}
    second = release(again, federation.root)
    assert second.cohorts["x"] == first.cohorts["all"]
    assert column(second.analyses["a"], "mean") == column(first.analyses["mean"], "mean")
    for key in ("estimate", "std_error"):
        assert column(second.analyses["m"], key, term="years") == pytest.approx(
            column(first.analyses["model"], key, term="years")
        )


def test_changed_data_draws_new_noise_and_a_restored_ledger_does_not(sites, tmp_path):
    federation, young = sites(people()).protect(), {"all": where("years", "lt", 50)}
    federation.study(analysis("cohort_sizes"))
    records = Store(federation.root / "s0").folder
    backup = shutil.copytree(records, tmp_path / "backup")
    first = federation.study(MEAN, young).analyses
    shutil.rmtree(records)
    shutil.copytree(backup, records)
    assert federation.study(MEAN, young).analyses == first
    # The person is outside the cohort. Equal answers would show that.
    federation.table.loc[federation.table.years.idxmax(), "marker"] += 1
    federation.save(federation.table)
    assert federation.study(MEAN, young).analyses != first


def with_adapter(contract, site, **adapter):
    contract["adapters"][site] = contract["adapters"][site] | {"marker": {"column": "marker", **adapter}}
    return contract


def derived(**derive):
    return {"type": "number", "derive": derive}


SPIKE = {
    "gap": derived(kind="sum", weights={"years": 1}, offset=-50),
    "square": derived(kind="product", powers={"gap": 2}, multiplier=1e12),
    "below": derived(kind="sum", weights={"square": 1}, offset=1),
    "spike": derived(kind="product", powers={"marker": 1, "below": -1}),
}
CRAFTED = {
    "unusual formula": lambda it: it.contract(MEAN | {"fields": ["spike"]}, fields=SPIKE),
    "called missing": lambda it: with_adapter(it.contract(MEAN), "s0", missing=[it.table.marker[0]]),
    "no change of unit": lambda it: with_adapter(it.contract(MEAN), "s1", offset=1000),
    "this precise": lambda it: it.contract(MEAN, {"all": where("years", "gt", 50.123)}),
    "61 groups": lambda it: it.contract(
        MEAN, {"all": EVERYONE} | {f"c{at}": where("years", "eq", at) for at in range(60)}
    ),
    "nearly identical": lambda it: it.contract(
        MEAN | {"cohorts": [f"c{at}" for at in range(11)]},
        {f"c{at}": where("years", "gt", 40 + at) for at in range(11)},
    ),
}


@pytest.mark.parametrize("sign", CRAFTED)
def test_a_crafted_contract_waits_until_the_steward_has_read_why(cli, sites, sign):
    federation = sites(people(), sites=2)
    approved = api.approve(CRAFTED[sign](federation), by="tester")
    assert release(api.approve(approved, by="owner"), federation.root).mode == "exact"
    federation.policy("s0", results="protected")
    assert any(sign in warning for warning in api.review(approved, federation.root).warnings)
    with pytest.raises(HeldForSteward):
        release(approved, federation.root)
    steward = Steward(federation.root / "s0")
    assert sign in " ".join(steward.pending().studies[0].signs)
    steward.decide(approved.digest, allow=True)
    assert release(approved, federation.root).mode == "protected"


def test_a_series_of_near_copies_waits_and_a_plain_repeat_does_not(sites):
    federation = sites(people(), sites=1).protect()
    for age in [*range(40, 50), 40, 45]:
        federation.study(MEAN, {"all": where("years", "gt", age)})
    with pytest.raises(HeldForSteward):
        federation.study(MEAN, {"all": where("years", "gt", 51)})


def test_bands_that_share_nobody_are_one_question(sites):
    bands = {f"{age}s": {"all": [where("years", "ge", age), where("years", "lt", age + 5)]} for age in range(20, 90, 5)}
    treated = analysis("prevalence", bands, condition=where("arm", "eq", "treated"))
    assert sites(people(), sites=1).protect().study(treated, bands).mode == "protected"


def test_reruns_on_changed_data_are_near_copies(sites):
    federation = sites(people(90), sites=1)
    with pytest.raises(HeldForSteward):
        for gone in range(11):
            federation.protect(opted_out=federation.table.patient_id[:gone].tolist())
            federation.study(MEAN)
    assert gone == 10


def test_no_ordinary_method_waits_and_each_gives_numbers(demo_root):
    results = release(every_method_contract(noised=False), demo_root)
    assert results.mode == "protected"
    assert [name for name, result in results.analyses.items() if not result.rows] == []


def test_a_table_by_site_needs_each_site_s_consent(sites):
    federation = sites(people().assign(hospital=lambda t: [f"h{row % 3}" for row in t.index])).protect()
    by_site = [
        analysis("categorical_contingency", field="hospital"),
        analysis("glm", family="gaussian", outcome="marker", covariates=[], site_term=True),
        MEAN | {"sites": ["s0"]},
    ]
    for asked in by_site:
        assert "share_site_estimates" in api.review(federation.contract(asked), federation.root).blockers[0]
        with pytest.raises(UserError, match="share_site_estimates"):
            federation.study(asked)
    federation.protect(share_site_estimates=True)
    assert all(federation.study(asked).analyses["it"].rows for asked in by_site)


def test_mapping_every_code_to_one_level_at_the_other_sites_waits(sites):
    federation = sites(people()).protect(min_sites=3)
    contract = federation.contract(analysis("cohort_sizes"), {"all": where("arm", "eq", "treated")})
    for site in ("s1", "s2"):
        contract["adapters"][site] = {"arm": {"column": "arm", "values": {"control": None, "treated": None}}}
    with pytest.raises(UserError, match="3 or more sites"):
        release(contract, federation.root)
    table = federation.table.assign(ward=np.resize(["p", "p", "p", "q", "q", "q"], 600))
    federation.save(table)
    for site in ("s1", "s2"):
        contract["adapters"][site] = {"arm": {"column": "ward", "values": {"p": "control", "q": "control"}}}
    with pytest.raises(HeldForSteward):
        release(contract, federation.root)


def test_a_review_is_logged_and_counts_nobody(sites):
    federation = sites(
        people(200).assign(ward=["a"] * 183 + ["b"] * 17), sites=1, levels={"ward": ["a", "c"]}
    ).protect()
    asked = analysis("categorical_contingency", field="ward")
    reviews = [
        api.review(federation.contract(asked, privacy={"min_cell": k}), federation.root) for k in (5, 17, 18, 500)
    ]
    assert len({repr([review.fields, review.blockers, review.warnings]) for review in reviews}) == 1
    assert [entry.event for entry in Steward(federation.root / "s0").log()] == ["reviewed"] * 4


def test_nested_cohorts_and_funnel_steps_never_increase(sites):
    limits = [20, 20.1, 20.2, 30, 30.1]
    cohorts = {"all": EVERYONE} | {f"over {limit}": where("years", "gt", limit) for limit in limits}
    criteria = [{"text": name, "meets": cohort} for name, cohort in list(cohorts.items())[1:]]
    for seed in range(4):
        results = sites(people(seed=seed)).protect().study(analysis("eligibility_funnel", criteria=criteria), cohorts)
        for counts in ([size.n for size in results.cohorts.values()], column(results.analyses["it"], "possibly")):
            assert counts == sorted(counts, reverse=True)


@pytest.mark.parametrize(
    ("limits", "waits"),
    [
        ([where("years", "ne", 55)], True),
        ([where("years", "gt", 55), where("years", "gt", 55.1)], True),
        ([where("years", "le", 64), where("years", "ge", 65)], False),
        ([where("years", "ge", 18), where("years", "ge", 65)], False),
    ],
)
def test_idle_conditions_do_not_hide_a_series_about_a_thin_slice(limits, waits):
    idle = ["a", "b", "c", "d"]
    table = people().assign(**dict.fromkeys(idle, 1))
    analyses = {
        f"q{at}": analysis(
            "prevalence", condition={"all": [where("arm", "eq", "treated"), limit, where(name, "gt", 0)]}
        )
        for at, (limit, name) in enumerate(product(limits, idle))
    }
    assert bool(signs_of_a_series(questions_in(contract_for(table, analyses), "s", "", []), [])) == waits


def test_a_panel_whose_members_read_one_column_waits(sites):
    federation = sites(people()).protect()
    cohorts = {arm: where("arm", "eq", arm) for arm in ("control", "treated")}
    fields = {"copies": {"type": "panel", "members": ["marker", "again"]}}
    contract = federation.contract(analysis("panel_scan", cohorts, panel="copies"), cohorts, fields=fields)
    for adapters in contract["adapters"].values():
        adapters["copies"] = {"panel": {"again": "Marker"}}
    with pytest.raises(HeldForSteward):
        release(contract, federation.root)


def test_limits_that_everyone_meets_make_near_copies():
    idle = [f"n{at}" for at in range(11)]
    table = people().assign(**dict.fromkeys(idle, 9))
    conditions = [{"all": [where("arm", "eq", "treated"), where(name, "gt", 0)]} for name in idle]
    asked = [contract_for(table, analysis("prevalence", condition=condition)) for condition in conditions]
    questions = [question for contract in asked for question in questions_in(contract, "s", "", [])]
    assert not signs_of_a_series(questions[:-1], [])
    assert signs_of_a_series(questions[-1:], questions[:-1])


def test_an_optional_field_does_not_get_round_min_sites(sites):
    federation = sites(people()).protect(min_sites=2)
    fields = {"years": {"type": "number", "optional": True}}
    contract = federation.contract(MEAN, {"all": where("years", "gt", 0)}, fields=fields)
    for site in ("s1", "s2"):
        del contract["adapters"][site]["years"]
    with pytest.raises(UserError, match="2 or more sites"):
        release(contract, federation.root)


def test_a_steward_is_told_when_a_study_would_get_exact_results(sites):
    federation = sites(people(), sites=1)
    federation.policy("s0", steward_approval=True, results="exact")
    with pytest.raises(HeldForSteward):
        federation.study(MEAN)
    (pending,) = Steward(federation.root / "s0").pending().studies
    assert pending.review.mode == "exact"
