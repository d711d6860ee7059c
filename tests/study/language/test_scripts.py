"""Scripts as a researcher writes them: what names mean, what is refused and where, and what a run keeps."""

import json

import numpy as np
import pandas as pd
import pytest
from every_method import every_method_contract
from hypothesis import given
from hypothesis import strategies as st
from studies import Sites, column, release

from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.disclosure.crafted import signs_of_crafting
from biobank_agent.study.language.nodes import Binary, BuiltIn, Call, Logical, Name, Number, Text, Unary
from biobank_agent.study.language.parsing import parse_expression
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.script import is_script, parse_script
from biobank_agent.study.methods.registry import METHODS

CATALOG = {"columns": {"fate": {"values": {"1": "alive", "0": "dead"}}, "weeks": {"unit": "week"}}}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    draw, size = np.random.default_rng(3), 900
    table = pd.DataFrame(
        {
            "age": draw.uniform(20, 85, size).round(1),
            "size": draw.lognormal(3, 0.4, size).round(1),
            "sex": draw.choice(["female", "male"], size),
            "arm": draw.choice(["control", "treated"], size),
            "stage": draw.choice(["I", "II", "III"], size),
            "months": draw.exponential(60, size).round(1) + 0.5,
            "weeks": draw.exponential(60, size).round(1) + 0.5,
            "status": draw.choice(["alive", "dead"], size),
            "cause": draw.choice(["cancer", "other", "living"], size),
            "coded": draw.integers(1, 3, size),
            "fate": draw.integers(0, 2, size),
            "visits": draw.poisson(2, size),
            "ESR1": draw.normal(8, 1, size).round(2),
        }
    )
    sites = Sites(tmp_path_factory.mktemp("trial") / "sites", table)
    for site in sites.names:
        described = CATALOG["columns"] | {"ESR1": {"description": "ESR1 expression"}}
        (sites.root / site / "catalog.json").write_text(json.dumps({"columns": described}))
    sites.transport = api.connect(sites.root)
    return sites


def found(sites, script, **options):
    return release(api.plan(script, sites.transport, **options), sites.transport)


words = st.text(min_size=1, max_size=6)
leaves = st.one_of(
    st.builds(Name, words | st.sampled_from(["site", "TRUE", "if", "a.b", ".5"])),
    st.builds(Number, st.floats(min_value=0, allow_nan=False).map(abs)),
    st.builds(Text, st.text(max_size=6)),
    st.builds(Logical, st.sampled_from([True, False, None])),
    st.just(BuiltIn("site")),
)
operators = st.sampled_from("~ | & == != < <= > >= + - * / %in% : ^".split())
nodes = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(Unary, st.sampled_from("~!-+"), inner),
        st.builds(Binary, operators, inner, inner),
        st.builds(
            lambda first, named: Call("f", tuple(first), tuple(named.items())),
            st.lists(inner, max_size=2),
            st.dictionaries(words, inner, max_size=2),
        ),
    ),
)


@given(nodes)
def test_any_expression_parses_back_from_its_print(node):
    assert parse_expression(printed(node)) == node


@given(st.text(alphabet="ab1. ~|&!=<>+-*/^:%,()\"'`\\#;\n", max_size=24))
def test_any_text_is_a_script_or_a_clear_error(text):
    try:
        request = parse_script(f"mean({text})")
    except UserError as error:
        assert "^" in str(error)
    else:
        assert request.analyses


def test_operators_bind_as_in_r(r):
    texts = ["-a^b", "a^-b^c", "!a == b & c", "a | b & !c | d", "-a:b * c %in% d", "a - b - c / d * e", "y ~ a | b"]

    def shape(node):
        if isinstance(node, Name):
            return node.name
        parts = [node.operand] if isinstance(node, Unary) else [node.left, node.right]
        return f"{node.operator}({','.join(map(shape, parts))})"

    code = "shape <- function(e) if (is.name(e)) as.character(e) else "
    code += 'paste0(as.character(e[[1]]), "(", paste(sapply(e[-1], shape), collapse = ","), ")")\n'
    in_r = r(code + f"sapply(parse(text = {json.dumps(';'.join(texts))}), shape)")
    assert [shape(parse_expression(text)) for text in texts] == in_r


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("count()", True),
        ("# Mine\nm <- lm(y ~ x)", True),
        ("coxph(Surv(t, e) ~ age", True),
        ("size ~ age * grade", True),
        ("analyses:\n  n: count()", True),
        ("Survival(months) by grade", False),
        ("Question: does age matter?", False),
        ("Mean age in those with ~5 visits (or more)", False),
    ],
)
def test_scripts_are_told_from_english(text, expected):
    assert is_script(text) == expected


@pytest.mark.parametrize(
    ("script", "reason", "underlined"),
    [
        ("mean(agee)", "Did you mean age?", "agee"),
        ("cox(Surv(months, fate) ~ age)", "Did you mean coxph?", "cox(Surv(months, fate) ~ age)"),
        ("lm(size ~ age, weights = visits)", "the argument weights of lm() is not supported", "visits"),
        ("lm(size ~ age - 1)", "without an intercept", "age - 1"),
        ("lm(size ~ age^2)", "write I(x^2)", "age^2"),
        ("lm(size ~ age + (1 | arm))", "random effects", "1 | arm"),
        ("lm(size ~ ns(age, df = 3))", "knots stated", "ns(age, df = 3)"),
        ('glm(fate ~ age, binomial(link = "log"))', "only the logit link", '"log"'),
        ('count(subset = arm == "treatd")', 'Did you mean "treated"?', '"treatd"'),
        ("count(subset = arm == treated)", "put it in quotes", "treated"),
        ("count(subset = age > 50 && size > 3)", "Write one &", "&"),
        ("count(subset = 40 < age < 50)", "two comparisons", "<"),
        ("count(subset = age == NA)", "is.na()", "NA"),
        ("count(by = age)", "many values", "age"),
        ("mean(d$age)", "Name the column alone", "$"),
        ("mean(stage)", "stage is a category", "stage"),
        ("mean(patient_id)", "identifies people", "patient_id"),
        ("hist(age, breaks = c(40, 60))", "right = FALSE", "c(40, 60)"),
        ("t.test(age ~ stage)", "two groups", "t.test(age ~ stage)"),
        ("t.test(age ~ arm, var.equal = TRUE)", "only FALSE", "TRUE"),
        ("count(by = cut(age, 3))", "three or more different breaks", "3"),
        ('mean(system("ls"))', "system() is not supported", 'system("ls")'),
    ],
)
def test_a_fault_is_named_and_pointed_at(trial, script, reason, underlined):
    with pytest.raises(UserError) as raised:
        api.plan(script, trial.transport)
    message, line, marks = str(raised.value).splitlines()
    assert reason in message
    assert line[marks.index("^") : len(marks)] == underlined


def test_deep_and_long_scripts_are_refused(trial):
    for script in ("mean(" + "-(" * 5000 + "age" + ")" * 5001, "lm(size ~ " + " * ".join("abcdefghijklmnop") + ")"):
        with pytest.raises(UserError, match=r"150 deep|100 terms"):
            api.plan(script, trial.transport)


@pytest.mark.parametrize(
    ("tool", "example"), [(tool, it) for tool, method in METHODS.items() for it in method.examples]
)
def test_each_methods_examples_plan_it(trial, tool, example):
    contract = api.plan(example, trial.transport)
    if "variants(" in example:
        assert contract.unavailable[0].reason == "No site shares genotypes."
    else:
        assert [type(analysis) for analysis in contract.analyses.values()] == [METHODS[tool]]


def test_any_contract_prints_as_a_script_that_plans_it_again(demo_root):
    contract = api.load(every_method_contract())
    again = api.plan(api.script(contract), demo_root)
    assert (again.cohorts, again.analyses) == (contract.cohorts, contract.analyses)
    assert again.fields == {name: contract.fields[name] for name in again.fields}
    for site, adapters in again.adapters.items():
        assert adapters.items() <= contract.adapters[site].items()


def test_a_very_wide_contract_prints_and_plans_again(trial):
    names = [f"age{number}" for number in range(400)]
    ages = [{"field": "age0", "op": "ne", "value": number} for number in range(100, 900)]
    some = {"not": {"field": "age1", "op": "in", "value": list(range(1000))}}
    contract = api.load(
        {
            "question": "Wide",
            "purpose": "Short",
            "fields": {name: {"type": "number"} for name in names},
            "adapters": {"s0": {name: {"column": "age"} for name in names}},
            "cohorts": {"some": {"all": [*ages, some]}},
            "analyses": {"it": {"tool": "table_one", "cohorts": ["some"], "fields": names}},
        }
    )
    again = api.plan(api.script(contract), trial.transport)
    assert (again.cohorts, again.analyses) == (contract.cohorts, contract.analyses)


def test_three_formulas_are_three_models(demo_root):
    terms = []
    for right in ("age * grade", "age:grade", "age - grade"):
        (result,) = release(api.plan(f"tumor_size ~ {right}", demo_root), demo_root).analyses.values()
        terms.append(column(result, "term")[1:])
    assert terms == [
        ["age", "grade=2", "grade=3", "age:grade=2", "age:grade=3"],
        ["age:grade=1", "age:grade=2", "age:grade=3"],
        ["age"],
    ]


def test_yaml_neither_drops_a_negation_nor_reads_a_name_as_a_truth_value(trial):
    script = 'define:\n  no: ! (age > 50)  # the young\nwhere: `sex` == "male"\nanalyses:\n  yes: count(subset = no)\n'
    assert column(found(trial, script).analyses["yes"], "n") == [len(trial.table.query("age <= 50 and sex == 'male'"))]


@pytest.mark.parametrize("event", ["coded", "status", "fate"])
def test_an_event_that_is_not_0_and_1_is_asked_about(trial, event):
    script = f"incidence_rate(Surv(months, {event}) ~ 1)"
    (question,) = api.plan(script, trial.transport).questions
    answer = {"coded": "2"}.get(event, "dead")
    (result,) = found(trial, script, answers={question.id: answer}).analyses.values()
    assert column(result, "events") == [trial.table[event].isin([2, "dead", 0]).sum()]


def test_a_code_or_its_meaning_matches(trial):
    results = found(trial, 'count(subset = fate == 0); count(subset = fate == "Dead"); mean(fate)').analyses
    assert column(results["count"], "n") == column(results["count_2"], "n") == [(trial.table.fate == 0).sum()]
    assert column(results["mean"], "mean") == pytest.approx([trial.table.fate.mean()])


def test_a_column_of_one_site_keeps_its_unit_at_all(shared_data):
    root = shared_data / "sites" / "metabric"
    results = release(api.plan("mean(overall_survival_years); mean(os_time)", root), root).analyses
    assert results["mean"].sites == ["site_a", "site_b", "site_c"]
    assert column(results["mean_2"], "mean") == pytest.approx([12 * column(results["mean"], "mean")[0]])


def test_one_of_a_levels_codes_does_not_stand_for_all(sites):
    root = sites({"vital_status": ["Living", "Died of disease", "Died of other causes"] * 40}, sites=2).root
    (result,) = release(api.plan('count(subset = vital_status == "Died of disease")', root), root).analyses.values()
    assert column(result, "n") == [40]
    with pytest.raises(UserError, match="is not a level"):
        api.plan('count(subset = harmonised(vital_status) == "Died of disease")', root)


def test_site_groups_and_filters_unless_a_steward_forbids_it(trial, tmp_path):
    results = found(trial, 'mean(age, by = site); count(subset = site != "s1" & age > 50)').analyses
    assert column(results["mean"], "mean") == pytest.approx(list(trial.table.groupby("site").age.mean()))
    assert column(results["count"], "n") == [len(trial.table.query("site != 's1' and age > 50"))]

    guarded = Sites(tmp_path / "sites", trial.table).protect()
    for script in (
        "mean(age, by = site)",
        'count(subset = site == "s1" | age > 80)',
        'mean(ifelse(site == "s0", age, NA))',
    ):
        assert "share_site_estimates" in api.review(api.plan(script, guarded.root), guarded.root).blockers[0]
    assert api.review(api.plan('coxph(Surv(months, status == "dead") ~ age + strata(site))', guarded.root)).approvable


@pytest.mark.parametrize(
    ("expression", "is_crafted"),
    [
        ("log(size)", False),
        ("size - age", False),
        ("(age - 60) / 10", False),
        ("size / (age / 100)^2", False),
        ("pmin(months, 60)", False),
        ("weeks / 52.1775", False),
        ("I(age^2)", False),
        ("ifelse(age > 50, 1, 0)", False),
        ("size + visits / (1 + 1e12 * (age - 47.3)^2)", True),
        ("size + ifelse(age == 47.3, visits, 0)", True),
        ("ifelse(age > 47.31, size, 0)", True),
        ("1 / (age - 47.3)", True),
        ("size + 0.37 * age", True),
    ],
)
def test_only_odd_arithmetic_waits_for_a_steward(trial, expression, is_crafted):
    for script in (f"mean({expression})", f"step <- {expression}; mean(abs(step))"):
        assert bool(signs_of_crafting(api.plan(script, trial.transport), [])) == is_crafted


def test_a_run_keeps_its_script_which_runs_again(cli, trial, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "question: Does the arm matter?\ndefine:\n  large: size >= 20\nwhere: age >= 30\nanalyses:\n"
        '  baseline: table1(~ age + large | arm)\n  main: coxph(Surv(months, status == "dead") ~ arm * large)\n'
    )
    common = ["--sites-root", trial.root, "--yes", "--json", "--output"]
    first = cli("ask", "--file", tmp_path / "study.yaml", *common, tmp_path / "first")
    assert first.stderr.index("arm * large + strata(site))") < first.stderr.index("FIELDS AT EACH SITE")
    assert "Large is whether size is at least 20." in first.stderr
    second = cli("ask", "--file", tmp_path / "first" / "study.yaml", *common, tmp_path / "second")
    assert (second.json["cohorts"], second.json["analyses"]) == (first.json["cohorts"], first.json["analyses"])
    cli("verify", tmp_path / "second")


def test_a_faulty_revision_changes_nothing_and_loses_nothing(cli, trial, tmp_path):
    run = tmp_path / "run"
    cli("ask", "lm(size ~ age)", "--sites-root", trial.root, "--output", run, "--min-cell", 8, code=1)
    revise = ["approve-run", run, "--decision", "revise", "--by", "tester", "--file", tmp_path / "edit.yaml"]
    (tmp_path / "edit.yaml").write_text("analyses:\n  lm: lm(size ~ age + sx)")
    assert "Did you mean sex?" in cli(*revise).stderr
    (tmp_path / "edit.yaml").write_text("sites: [s0, s2]\nanalyses:\n  lm: lm(size ~ age + sex)")
    told = cli(*revise).stderr
    for sentence in (
        "Added covariate: sex.",
        "Removed site: s1.",
        "now 5. It was 8.",
        "This change takes s1 out of the",
    ):
        assert sentence in told


def test_variables_are_harmonised_once(cli, sites, tmp_path):
    table = pd.DataFrame({"sex": [1, 2, 2] * 60, "age": np.linspace(20, 80, 180).round(1)})
    root = sites(table, sites=2).root
    script = 'mean(age, subset = sex == "female")'
    questions = api.plan(script, root).questions
    assert [question.id for question in questions] == ["coding.s0.sex", "coding.s1.sex"]
    api.save(api.plan(script, root, answers={"coding.*.sex": "1=male"}), tmp_path / "plan.json")
    cli("variables", tmp_path / "plan.json", "--output", tmp_path / "ours.yaml")

    (tmp_path / "later.yaml").write_text("variables: ours.yaml\nanalyses:\n  n: table(sex)")
    for later in (
        api.plan(tmp_path / "later.yaml", root),
        api.plan("n <- table(sex)", root, variables=tmp_path / "ours.yaml"),
    ):
        assert column(release(later, root).analyses["n"], "n", level="female") == [120]
    with pytest.raises(UserError, match="only a script that is itself a file"):
        api.plan(f"variables: {tmp_path / 'ours.yaml'}\nanalyses:\n  n: table(sex)", root)


def test_words_that_were_not_understood_block_approval_until_they_are_let_go(trial):
    script = "not_understood: [rectal]\nanalyses:\n  n: count()"
    (question,) = api.plan(script, trial.transport).questions
    for answers, is_approvable in (({}, False), ({question.id: "keep"}, False), ({question.id: "skip"}, True)):
        assert api.review(api.plan(script, trial.transport, answers=answers)).approvable == is_approvable


def test_a_notebook_shows_html_and_gets_frames(trial, tmp_path):
    contract = api.plan('question: "<b>Size</b>"\nanalyses:\n  main: lm(size ~ age + stage)', trial.transport)
    review = api.review(contract, trial.transport)
    assert "&lt;b&gt;Size" in review._repr_html_()
    assert "main: lm(size ~ age + stage)" in review._repr_html_()
    results = api.run(api.approve(contract, by="tester", shown=review), trial.transport, tmp_path / "run")
    assert '<img src="data:image/svg+xml' in results._repr_html_()
    assert "<style" not in results._repr_html_()
    model = api.results(tmp_path / "run").analyses["main"]
    assert model.to_polars()["estimate"].to_list() == list(model.to_pandas()["estimate"]) == column(model, "estimate")
    assert model.to_polars("tests")["name"][0] == "Wald test of stage"
