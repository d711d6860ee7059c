"""Models on sites equal R's on the pooled rows."""

import numpy as np
import pytest
from pytest import approx
from studies import EVERYONE, analysis, column, named, people, release, where

TIGHT = "control = glm.control(epsilon = 1e-14, maxit = 50)"
COX_TIGHT = "control = coxph.control(eps = 1e-12, toler.chol = 1e-14)"
DIED = where("death", "eq", 1)


def agrees(result, table):
    """`table` has a row of estimate, standard error and p for each term."""
    assert result.rows, result.notes
    for key, expected in zip(("estimate", "std_error", "p"), np.atleast_2d(table).T, strict=True):
        assert column(result, key) == approx(expected, rel=1e-6, abs=1e-12)


@pytest.fixture(scope="module")
def rotterdam(r):
    return r.data('transform(rotterdam, grade = paste0("g", grade), site = paste0("s", pid %% 3), pid = NULL)')


@pytest.mark.parametrize(
    ("parameters", "call"),
    [
        (
            {"family": "binomial", "outcome": DIED, "covariates": ["age", "size", "nodes"]},
            "death ~ age + size + nodes, binomial",
        ),
        (
            {"family": "binomial", "outcome": "recur", "covariates": ["grade", "meno"], "site_term": True},
            "recur ~ grade + meno + site, binomial",
        ),
        (
            {"family": "gaussian", "outcome": "nodes", "covariates": ["year", {"interaction": ["age", "size"]}]},
            "nodes ~ year + age * size, gaussian",
        ),
        (
            {"family": "gaussian", "outcome": "age", "covariates": [{"field": "pgr", "transform": "log"}]},
            "age ~ log(pgr), subset = pgr > 0, gaussian",
        ),
        (
            {"family": "poisson", "outcome": "death", "covariates": ["age", "grade"], "exposure": "dtime"},
            "death ~ age + grade + offset(log(dtime)), poisson",
        ),
        ({"family": "gaussian", "outcome": "age", "covariates": []}, "age ~ 1, gaussian"),
    ],
)
def test_glm(r, sites, rotterdam, parameters, call):
    result = sites(rotterdam, levels={"size": ["<=20", "20-50", ">50"]}).one("glm", **parameters)
    relevel = 'd$size <- factor(d$size, c("<=20", "20-50", ">50"))'
    agrees(result, r(f"{relevel}; unname(coef(summary(glm({call}, d, {TIGHT})))[, -3])", rotterdam))


def test_a_spline_fits_as_a_natural_spline_on_the_same_knots(r, sites, rotterdam):
    covariates = ["nodes", {"field": "age", "knots": [35, 50, 60, 78]}]
    result = sites(rotterdam).one("glm", family="binomial", outcome=DIED, covariates=covariates)
    spline = "splines::ns(age, knots = c(50, 60), Boundary.knots = c(35, 78))"
    fit = f"glm(death ~ nodes + {spline}, binomial, d, {TIGHT})"
    nodes, gain = r(f"f <- {fit}; c(coef(f)[[2]], f$null.deviance - f$deviance)", rotterdam)
    assert column(result, "term") == ["(intercept)", "nodes", "age", "age'", "age''"]
    assert column(result, "estimate", term="nodes") == approx([nodes], rel=1e-6)
    assert named(result, "Likelihood").statistic == approx(gain, rel=1e-6)


@pytest.mark.parametrize(
    ("parameters", "formula"),
    [
        ({}, "Surv(months, death) ~ age + size + hormon + strata(site)"),
        ({"strata": ["grade"]}, "Surv(months, death) ~ age + size + hormon + strata(site, grade)"),
        ({"entry": "entered"}, "Surv(entered, months, death) ~ age + size + hormon + strata(site)"),
        ({"horizon": 60}, "Surv(pmin(months, 60), death * (months <= 60)) ~ age + size + hormon + strata(site)"),
    ],
)
def test_cox_and_its_proportional_hazards_test(r, sites, rotterdam, parameters, formula):
    table = rotterdam.assign(months=np.ceil(rotterdam.dtime / 30))  # many ties
    table["entered"] = np.floor(table.months * (table.age % 5) / 8)
    order = {"size": ["<=20", "20-50", ">50"]}
    covariates = ["age", "size", "hormon"]
    result = sites(table, levels=order).one("cox", time="months", event=DIED, covariates=covariates, **parameters)
    truth = r(
        f"""d$size <- factor(d$size, c("<=20", "20-50", ">50")); f <- coxph({formula}, d, {COX_TIGHT})
        list(terms = unname(coef(summary(f))[, c(1, 3, 5)]), zph = unname(cox.zph(f, transform = "identity")$table))""",
        table,
    )
    agrees(result, truth["terms"])
    checks = [[test.statistic, test.df, test.p] for test in result.tests if test.name.startswith("Proportional")]
    assert np.array(checks) == approx(np.array(truth["zph"]), rel=1e-6)


def test_site_agreement_and_meta_analysis(r, sites, rotterdam):
    federation = sites(rotterdam)
    parameters = {"time": "dtime", "event": DIED, "covariates": ["nodes"]}
    assert "site_estimates" not in federation.one("cox", **parameters).tables
    for site in federation.names:
        federation.policy(site, share_site_estimates=True)
    result = federation.one("cox", **parameters)
    truth = r(
        f"""own <- sapply(split(d, d$site), function(s)
            coef(summary(coxph(Surv(dtime, death) ~ nodes, s, {COX_TIGHT}))))
        b <- own[1, ]; w <- 1 / own[3, ]^2; q <- sum(w * (b - weighted.mean(b, w))^2)
        tau2 <- max(0, (q - 2) / (sum(w) - sum(w^2) / sum(w)))
        list(b = unname(b), q = q, i2 = max(0, 1 - 2 / q), pooled = weighted.mean(b, 1 / (1 / w + tau2)))""",
        rotterdam,
    )
    (meta,) = result.tables["meta_analysis"]
    assert named(result, "Agreement").statistic == approx(truth["q"], rel=1e-6)
    assert [row["estimate"] for row in result.tables["site_estimates"]] == approx(truth["b"], rel=1e-6)
    assert (meta["estimate"], meta["i_squared"]) == approx((truth["pooled"], truth["i2"]), rel=1e-6)
    assert [row["without"] for row in result.tables["leave_one_out"]] == federation.names


@pytest.mark.parametrize(
    ("parameters", "weights", "effect"),
    [
        ({"time": "months", "event": DIED}, "ifelse(d$hormon == 1, 1 / p, 1 / (1 - p))", "cox"),
        ({"outcome": DIED, "estimand": "att"}, "ifelse(d$hormon == 1, 1, p / (1 - p))", "death, quasibinomial"),
        ({"outcome": "pgr"}, "ifelse(d$hormon == 1, 1 / p, 1 / (1 - p))", "pgr, gaussian"),
    ],
)
def test_propensity_weighting(r, sites, rotterdam, parameters, weights, effect):
    table = rotterdam.assign(months=np.ceil(rotterdam.dtime / 30))
    treated = where("hormon", "eq", 1)
    result = sites(table).one("propensity_weighting", treatment=treated, covariates=["age", "grade"], **parameters)
    outcome, _, family = effect.partition(", ")
    fit = (
        f"""f <- coxph(Surv(months, death) ~ hormon + strata(site), d, weights = w, robust = TRUE, {COX_TIGHT})
        v <- f$var"""
        if effect == "cox"
        else f"""f <- glm({outcome} ~ hormon, {family}, d, weights = w, {TIGHT}); bread <- summary(f)$cov.unscaled
        v <- bread %*% crossprod(model.matrix(f) * w * (f$y - fitted(f))) %*% bread"""
    )
    estimate, error, balance = r(
        f"""p <- fitted(glm(hormon ~ age + grade, binomial, d, {TIGHT})); w <- {weights}; {fit}; t <- d$hormon == 1
        gap <- weighted.mean(d$age[t], w[t]) - weighted.mean(d$age[!t], w[!t])
        unname(c(tail(coef(f), 1), sqrt(tail(c(v), 1)), gap / sqrt((var(d$age[t]) + var(d$age[!t])) / 2)))""",
        table,
    )
    assert (result.rows[0]["estimate"], result.rows[0]["std_error"]) == approx((estimate, error), rel=1e-6)
    assert result.tables["balance"][0]["smd_after"] == approx(balance, rel=1e-6)


def test_a_model_fitted_in_rotterdam_validates_in_gbsg(r, sites):
    table = r.data(
        """a <- subset(rotterdam, nodes > 0); kept <- c("age", "meno", "nodes", "hormon")
        a <- cbind(a[kept], site = "rotterdam",
            days = ifelse(a$recur == 1, a$rtime, a$dtime), rfs = pmax(a$recur, a$death))
        b <- cbind(gbsg[kept], site = "gbsg", days = gbsg$rfstime, rfs = gbsg$status)
        `rownames<-`(transform(rbind(a, b), months = days / (365.25 / 12)), NULL)"""
    )
    endpoint = {"time": "months", "event": where("rfs", "eq", 1), "horizon": 84}
    covariates = ["age", "meno", {"field": "nodes", "transform": "log"}, "hormon"]
    analyses = {
        "check": analysis("model_validation", fitted_by="model", sites=["gbsg"], **endpoint),
        "model": analysis("cox", covariates=covariates, sites=["rotterdam"], **endpoint),
    }
    found = sites(table).study(analyses).analyses
    truth = r(
        f"""d <- transform(d, rfs = rfs * (months <= 84), months = pmin(months, 84)); test <- subset(d, site == "gbsg")
        f <- coxph(Surv(months, rfs) ~ age + meno + log(nodes) + hormon, subset(d, site != "gbsg"), {COX_TIGHT})
        test$score <- predict(f, test); c <- concordance(Surv(months, rfs) ~ score, test, reverse = TRUE)
        c(c$concordance, sqrt(c$var), coef(coxph(Surv(months, rfs) ~ score, test, {COX_TIGHT}))[[1]],
          1 - mean(summary(survfit(f, test), times = 84)$surv))""",
        table,
    )
    concordance, slope = found["check"].rows
    groups = found["check"].tables["calibration"]
    predicted = np.average([row["predicted_risk"] for row in groups], weights=[row["n"] for row in groups])
    assert found["model"].tables["model"] == [
        {"cohort": "all", "n": 1546, "events": 965, "rows_dropped": None, "small": "rows_dropped"}
    ]
    assert [concordance["estimate"], concordance["std_error"], slope["estimate"], predicted] == approx(truth, rel=1e-6)


def test_concordance_of_a_stated_score_is_within_sites_and_counts_ties(r, sites, rotterdam):
    table = rotterdam.assign(years=np.ceil(rotterdam.dtime / 365))
    stated = {"grade=g3": 0.4, "nodes": 0.1}
    (found, _) = sites(table).one("model_validation", time="years", event=DIED, coefficients=stated).rows
    call = 'concordance(Surv(years, death) ~ I(0.4 * (grade == "g3") + 0.1 * nodes) + strata(site), d, reverse = TRUE)'
    assert found["estimate"] == approx(r(f"{call}$concordance", table), rel=1e-6)


def test_logistic_regression_on_the_datashield_studies(shared_data):
    # glm(DIS_DIAB ~ GENDER + PM_BMI_CONTINUOUS + LAB_HDL, binomial)
    names = ["DIS_DIAB", "GENDER", "PM_BMI_CONTINUOUS", "LAB_HDL"]
    contract = {
        "question": "Diabetes",
        "fields": {name: {"type": "number"} for name in names},
        "adapters": {f"study{n}": {name: {"column": name} for name in names} for n in (1, 2, 3)},
        "cohorts": {"all": EVERYONE},
        "analyses": {"it": analysis("glm", family="binomial", outcome=names[0], covariates=names[1:])},
    }
    result = release(contract, shared_data / "sites" / "cnsim").analyses["it"]
    assert column(result, "estimate") == approx([-6.7325682, -0.3861379, 0.1303195, -0.7735948], abs=1e-7)


def test_a_level_that_one_site_lacks_gives_the_pooled_fit(sites):
    table = people().assign(stage=lambda t: np.where(t.index % 3 == 0, "a", np.where(t.index % 4 == 0, "b", "c")))
    table.loc[table.index % 6 == 0, "stage"] = "b"
    result = sites(table).one("glm", family="gaussian", outcome="marker", covariates=["stage"])
    means = table.groupby("stage").marker.mean()
    assert column(result, "estimate") == approx([means.a, means.b - means.a, means.c - means.a])


@pytest.mark.parametrize("deaths", [0, 1])
@pytest.mark.parametrize("tool", ["glm", "cox"])
def test_a_rare_level_is_withheld_and_the_other_terms_are_r_s(r, sites, tool, deaths):
    table = people().assign(death=lambda t: 1 * (t.marker > 100), stage=["a"] * 300 + ["b"] * 3 + ["c"] * 297)
    table.loc[300:302, "death"] = [deaths, 0, 0]
    federation = sites(table)
    if tool == "glm":
        result = federation.one("glm", family="binomial", outcome=DIED, covariates=["stage", "arm"])
        fit = f"glm(death ~ stage + arm, binomial, d, {TIGHT})"
    else:
        result = federation.one("cox", time="years", event=DIED, covariates=["stage", "arm"])
        fit = f"coxph(Surv(years, death) ~ stage + arm + strata(site), d, {COX_TIGHT})"
        if not deaths:  # the limit that R nears is the fit without these three, whose hazard is nil
            fit = fit.replace(", d,", ', subset(d, stage != "b"),')
    truth = r(f"f <- suppressWarnings({fit}); unname(tail(cbind(coef(f), sqrt(diag(vcov(f)))), 2))", federation.table)
    assert column(result, "estimate", term="stage=b") == [None]
    assert np.array([[row["estimate"], row["std_error"]] for row in result.rows[-2:]]) == approx(
        np.array(truth), rel=1e-6
    )


@pytest.mark.parametrize(
    ("covariates", "term", "reason"),
    [
        (["years", "doubled"], "doubled", "collinear"),
        (["marker"], "marker", "separation"),
        (["years", "fixed"], "fixed", "constant"),
        (["years", "flagged"], "flagged", "fewer than 5"),
        (["arm", "spike"], "spike", "no estimate"),
        ([{"interaction": ["arm", "lopsided"]}], "arm=treated:lopsided=yes", "no estimate"),
    ],
)
def test_a_term_that_cannot_be_given_says_why(sites, covariates, term, reason):
    table = people().assign(doubled=lambda t: 2 * t.years + 1, fixed=7, flagged=lambda t: (t.index < 3) * 1)
    table["spike"] = np.where(table.index == 0, 1e9, table.years)
    table["lopsided"] = np.where((table.arm == "treated") & (table.years > 50), "yes", "no")
    result = sites(table).one("glm", family="binomial", outcome=where("marker", "gt", 100), covariates=covariates)
    assert column(result, "estimate", term=term) == [None]
    assert reason in " ".join(result.notes)


@pytest.mark.parametrize(
    ("outcome", "reason"), [(where("marker", "gt", 1000), "fewer than 5 cases"), ("marker", "0 or 1")]
)
def test_a_model_that_cannot_be_fitted_says_why_and_the_rest_finish(sites, outcome, reason):
    model = analysis("glm", family="binomial", outcome=outcome, covariates=["years"])
    found = sites(people()).study({"model": model, "count": analysis("cohort_sizes")}).analyses
    assert not found["model"].rows
    assert reason in found["model"].notes[0]
    assert column(found["count"], "n") == [600]


def test_a_model_without_three_outliers_is_the_model_of_the_rest(r, sites):
    table = people(500)
    table.loc[:2, "marker"] = 400
    federation, model = sites(table), {"family": "gaussian", "outcome": "marker", "covariates": ["years"]}
    federation.one("glm", **model)
    result = federation.one("glm", {"typical": where("marker", "lt", 300)}, **model)
    assert result.tables["model"][0]["n"] == 497
    agrees(result, r("unname(coef(summary(lm(marker ~ years, subset(d, marker < 300))))[, -3])", table))


def test_the_mayo_model_of_biliary_cirrhosis_from_a_plain_question(r, cli, sites):
    federation = sites(r.data("pbc"), ids=False)
    question = "Cox model of survival on age, edema, log bilirubin, log albumin and log protime"
    # The table does not say that time is in days, or that only status 2 is death. Each is answered for all sites.
    answers = ["--answer", "unit.*.time=day"]
    done = cli("ask", question, "--sites-root", federation.root, *answers, "--yes", "--json", input="1*\n1*\n2*\n")
    (result,) = done.json["analyses"].values()
    formula = "Surv(time, status == 2) ~ age + edema + log(bili) + log(albumin) + log(protime) + strata(site)"
    truth = r(f"unname(coef(coxph({formula}, d, {COX_TIGHT})))", federation.table)
    assert [row["estimate"] for row in result["rows"]] == approx(truth, rel=1e-6)
