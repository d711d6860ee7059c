"""The edit form: what is left alone stays as it was, and what is changed means what it says."""

import json
from itertools import product
from zipfile import ZipFile

import pytest
from consoles import FormValues
from every_method import every_method_contract
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from biobank_agent.cohorts.predicates import All, AnyOf, Not, Predicate
from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.console.context import pages
from biobank_agent.study.console.editing import conditions, mappings, parameters, typed
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.study.contract import Contract
from biobank_agent.study.coordinator import bundle
from biobank_agent.study.engines import EmbeddedEngine
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.web.forms import Form

MODEL = "Does chemotherapy affect survival, adjusted for age?"
LEVELS = ["low", 'a "b", c', " <i>"]
FIELDS = {"x": {"type": "number"}, "kind": {"type": "category", "levels": LEVELS}}
NUMBERS = [-1.5, 0.1 + 0.2, 1e21]


def comparisons(field, values, operators):
    one = st.sampled_from(values)
    return st.one_of(
        st.fixed_dictionaries({"field": st.just(field), "op": st.sampled_from(operators), "value": one}),
        st.lists(one, min_size=1, max_size=3).map(lambda some: {"field": field, "op": "in", "value": some}),
        st.just({"field": field, "op": "missing"}),
    )


predicates = st.recursive(
    comparisons("x", NUMBERS, ["eq", "ne", "lt", "le", "gt", "ge"]) | comparisons("kind", LEVELS, ["eq", "ne"]),
    lambda inner: st.one_of(
        st.dictionaries(
            st.sampled_from(["all", "any"]), st.lists(inner, min_size=1, max_size=3), min_size=1, max_size=1
        ),
        inner.map(lambda part: {"not": part}),
    ),
    max_leaves=6,
).map(TypeAdapter(Predicate).validate_python)


def truth(predicate, person):
    """0, 1, or one half for unknown."""
    match predicate:
        case All() | AnyOf():
            parts = predicate.all if isinstance(predicate, All) else predicate.any
            return (min if isinstance(predicate, All) else max)(truth(part, person) for part in parts)
        case Not():
            return 1 - truth(predicate.negated, person)
    value = person[predicate.field]
    if predicate.op == "missing" or value is None:
        return value is None if predicate.op == "missing" else 0.5
    return value in predicate.value if predicate.op == "in" else getattr(value, f"__{predicate.op}__")(predicate.value)


@settings(max_examples=60)
@given(predicates)
def test_a_condition_means_the_same_after_a_trip_through_the_form(predicate):
    variables = Variables(Contract(question="", fields=FIELDS, adapters={}, cohorts={}, analyses={}), None)
    parts = pages.templates.get_template("edit/parts.html").make_module(
        {"variables": variables, "conditions": conditions, "pieces": ""}
    )
    form = Form(FormValues(parts.group("k", conditions.shown(predicate), "")).values)
    assert conditions.read(form, "k", variables, "", was=predicate) is predicate
    rebuilt = conditions.read(form, "k", variables, "")
    for x, kind in product([*NUMBERS, 0.0, None], [*LEVELS, None]):
        assert truth(rebuilt, {"x": x, "kind": kind}) == truth(predicate, {"x": x, "kind": kind})


def test_an_untouched_form_changes_no_method_and_no_mapping(consoles, demo_root, tmp_path):
    engine, contract = EmbeddedEngine(demo_root), api.load(every_method_contract())
    (run := engine.create(tmp_path / "runs" / "given")).submit_proposal(contract)
    engine.start(run)
    console = consoles(attached=run)
    console.wait_for("review")
    assert "AGENT-GENERATED" in (page := console.page()) and "def row(person)" in page
    form = console.form("edit") | {"by": "Tester"}
    for name in contract.fields:
        form |= console.form(f"edit/1/mapping?choice={name}")
    assert console.post("edit", form) == {"error": "Nothing is changed yet."}
    for tool in parameters.addable_tools():
        assert f'value="{tool}"' in console.page(f"edit/1/analysis?choice={tool}")


def test_a_covariate_a_mapping_a_cohort_and_an_analysis_are_changed_and_run(console):
    console.review(MODEL)
    before, form = console.run.proposal(), console.form("edit")
    cox = next(at for at, method in enumerate(before.analyses.values()) if method.tool == "cox")
    chemotherapy = f"mapping.{list(before.fields).index('chemotherapy')}.1"
    form |= console.form("edit/1/mapping?choice=chemotherapy")
    form |= {f"{chemotherapy}.level0": "1", f"{chemotherapy}.level1": "0"}
    kept = str(before.analyses[list(before.analyses)[cox]].covariates.index("chemotherapy"))
    form |= {f"analysis.{cox}.covariates.kept": kept, f"analysis.{cox}.covariates": "grade"}
    form |= {"cohort": [*form["cohort"], "n"], "cohort.n.name": "large", "cohort.n.part": "r"}
    form |= {"cohort.n.r.field": "tumor_size", "cohort.n.r.op": "ge", "cohort.n.r.value": "20.5"}
    form |= {"analysis": [*form["analysis"], "m"], "analysis.m.tool": "quantiles", "analysis.m.cohorts": "n"}
    form |= {"analysis.m.field": "tumor_size"}

    for wrong, said in [
        ({"cohort.n.r.value": "20,5"}, "'20,5' is not a number"),
        ({"cohort.n.r.value": ""}, "needs one number"),
        ({"cohort.n.r.field": "shoe_size"}, "hold no variable"),
        ({"cohort.n.name": next(iter(before.cohorts))}, "name of its own"),
        ({"analysis.m.field": "grade"}, "a number is needed"),
        ({"analysis.m.field": ""}, "fill in 'Variable'"),
        ({"analysis.m.cohorts": ""}, "at least one cohort"),
        ({"analysis.m.tool": "dynamic_own"}, "Choose a method"),
        ({f"{chemotherapy}.level0": "0"}, "cannot mean both no and yes"),
        ({"site": ""}, "at least one site"),
    ]:
        assert said in console.post("edit", form | wrong)["error"]
    assert console.post("edit", form) == console.post("edit", form) == {"location": console.url}

    console.wait_for("review", 2)
    after, changes = console.run.proposal(), " ".join(console.run.review().changes)
    assert list(after.analyses.values())[cox].covariates == ["chemotherapy", "grade"] and "age" not in after.fields
    assert "Added cohort large: tumour size is at least 20.5 mm" in changes and "(1 → no; 0 → yes)" in changes
    assert all("grade" in adapters for adapters in after.adapters.values())
    assert "1 = yes" in " ".join(before.assumptions) and "1 = yes" not in " ".join(after.assumptions)
    console.decide("approve")
    console.wait_for("report")
    assert len(console.run.results().analyses["quantiles"].rows) == 3
    with ZipFile(console.run.path / bundle.ARCHIVE) as archive:
        record = json.loads(archive.read("adapters/site_b.json"))
    assert record["proposed_adapter"]["chemotherapy"]["values"]["1"] == "yes"
    assert record["authorised_mapping"]["chemotherapy"]["values"]["1"] == "no"


def test_changing_one_box_of_a_mapping_keeps_the_others():
    def change(field, adapter, **typed_in):
        boxes = {name: text for name, (_, text) in mappings.shown(field, adapter).items()} | typed_in
        return mappings.read(Form({f"k.{name}": [text] for name, text in boxes.items()}), "k", field, adapter, "")

    number, category = Field(type="number"), Field(type="category", levels=["low", "high"])
    dated = Adapter(column=["died, on", "seen"], since="born", multiplier=1 / 365.25, missing=["NA"])
    assert change(number, dated, offset="−2") == dated.model_copy(update={"offset": -2})
    assert change(number, dated, column="") is None
    assert change(category, Adapter(column="a"), column="b").values == {"low": "low", "high": "high"}
    coded = change(category, Adapter(column="a", values={'1, "one"': "low", "2": "high", "9": None}), level1="2, 3")
    assert (coded.values, coded.missing) == ({'1, "one"': "low", "2": "high", "3": "high"}, ["9"])


@pytest.mark.parametrize("text", ["1,5", "1,500", "nan", "inf", "ten", "1 500"])
def test_a_number_with_two_readings_or_none_is_refused(text):
    with pytest.raises(UserError):
        typed.read_number(text, "Age")
