import json

import pytest
from pytest import approx
from studies import Recording, analysis, column, people, release, where

from biobank_agent.core.approvals import own_key
from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.site.policy import read_policy

MEAN = analysis("numeric_sufficient_statistics", fields=["marker"])


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({"min_sites": 3}, "among 3 or more sites"),
        ({"allowed_tools": ["cox", "noised_*"]}, "does not allow the tool numeric_sufficient_statistics"),
        ({"exposed_columns": ["years"]}, "marker"),
        ({"trusted_researchers": {"Somebody else": "0" * 64}}, "does not list your key"),
        ({"trusted_researchers": None}, "does not list your key"),
        ({"require_purpose": True}, "purpose and an ethics reference"),
        ({"studies_per_researcher": 0}, "budget of 0 studies"),
    ],
)
def test_a_refusal_comes_at_review_and_holds_if_review_is_skipped(sites, rules, reason):
    federation = sites(people(), sites=2)
    federation.policy("s1", **rules)
    review = api.review(federation.contract(MEAN), federation.root)
    assert any("s1" in blocker and reason in blocker for blocker in review.blockers), review.blockers
    with pytest.raises(UserError, match=f"s1.*{reason}"):
        release(federation.contract(MEAN), transport := Recording(federation.root))
    assert list(transport.shares()) == []


def test_a_site_that_sits_out_does_not_count_toward_the_minimum_of_sites(sites):
    federation = sites(people())
    federation.policy("s0", min_sites=3)
    contract = federation.contract(MEAN)
    contract["adapters"]["s2"] = {}
    with pytest.raises(UserError, match="has 2"):
        release(contract, federation.root)


def test_the_strictest_minimum_cell_wins(sites):
    federation = sites(people())
    federation.policy("s0", min_cell_count=1)
    federation.policy("s2", min_cell_count=40)
    results = federation.study(analysis("federated_histogram", field="years"), privacy={"min_cell": 3})
    assert results.min_cell == 40
    assert min(column(results.analyses["it"], "n")) >= 40


def test_patients_who_opted_out_are_in_nothing(sites):
    federation = sites(people())
    gone = federation.table.query("site == 's0'").patient_id[:20]
    federation.policy("s0", opted_out=gone.tolist())
    (row,) = federation.study(MEAN).analyses["it"].rows
    assert (row["n"], row["mean"]) == (580, approx(federation.table.drop(gone.index).marker.mean()))


def test_the_budget_counts_studies_and_not_replays(sites):
    federation = sites(people())
    federation.policy("s0", studies_per_researcher=1, trusted_researchers={"Me": own_key().public})
    approved = api.approve(federation.contract(MEAN), by="tester")
    assert release(approved, federation.root) == release(approved, federation.root)
    with pytest.raises(UserError, match="budget of 1 studies"):
        federation.study(MEAN, {"all": where("years", "gt", 50)})


def test_a_profile_goes_only_to_models_that_the_site_allows(sites):
    federation = sites(people(), sites=1)
    federation.policy("s0", allowed_models=["ollama:*"])
    with pytest.raises(UserError, match="does not let codex see its profile"):
        api.plan("Describe marker", federation.root, planner="codex", consent=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("policy.yaml", b"min_cell_count: 11\r\n"),
        ("Policy.YML", b"\xef\xbb\xbf# ours\n\nMin Cell Count : 11\n"),
        ("policy.yaml", "min-cell-count: '11'\n".encode("utf-16")),
        ("policy.yaml", json.dumps({"min_cell_count": 11.0}).encode()),
    ],
)
def test_a_policy_as_people_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_policy(tmp_path).min_cell == 11


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("policy.yaml", "min_cell_count:11", "space after the colon"),
        ("policy.yaml", "min_cel_count: 11", "min_cel_count.*not known"),
        ("policy.yaml", "min_cell_count: many", "min_cell_count"),
        ("policy.yaml", "min_cell_count: 5\nmin_cell_count: 11", "twice"),
        ("policy.yaml", "", "holds no rules"),
        ("policy.yaml", "a: [\n", "line 2"),
        ("policy.yaml", "opted_out: [007]", "quotes"),
        ("policy.yaml", "schema_version: 2", "Upgrade"),
        ("policy.yaml.txt", "min_cell_count: 11", "named policy.yaml"),
    ],
)
def test_a_broken_policy_stops_the_site_and_names_the_fault(tmp_path, name, content, reason):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=reason) as error:
        read_policy(tmp_path)
    assert "policy.yaml" in str(error.value)
