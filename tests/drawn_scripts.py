"""Seeded study scripts over one invented table, and the same scripts as R code."""

import json
import random

import numpy as np
import pandas as pd

from biobank_agent.study.language.printing import printed

NUMBERS = {"age": (35, 50, 62.5), "size": (15, 22, 30), "marker": (-0.5, 0, 0.7)}
FACTORS = {"sex": ["F", "M"], "stage": ["I", "II", "III"], "`study arm`": ["Placebo", "active", "other"]}

# What R needs to run a script: `subset` and `by` on every call, and the few calls that are not its own.
R_RUNNER = r"""
library(splines)
count <- function() NULL
numbers_of <- function(call, d) {
  name <- as.character(call[[1]])
  inner <- if (name %in% c("summary", "chisq.test")) call[[2]] else call
  if (!is.null(inner$subset)) d <- d[which(eval(inner$subset, d, script)), ]
  by <- inner$by
  inner$subset <- inner$by <- NULL
  if (name %in% c("lm", "glm", "coxph", "survdiff", "summary")) inner$data <- d
  if (name %in% c("summary", "chisq.test")) call[[2]] <- inner else call <- inner
  groups <- if (is.null(by)) list(d) else split(d, eval(by, d, script), drop = TRUE)
  unname(unlist(lapply(groups, function(d) {
    if (name == "count") return(nrow(d))
    found <- eval(call, d, script)
    switch(name,
      lm = , glm = coef(summary(found))[, 1:2],
      coxph = na.omit(coef(summary(found))[, c(1, 3), drop = FALSE]),
      survdiff = found$chisq, summary = c(found$surv, found$lower),
      t.test = c(found$statistic, found$p.value), cor.test = found$estimate,
      chisq.test = c(found$statistic, found$observed), found)
  })))
}
run <- function(study, d) {
  for (name in names(study$define)) d[[name]] <- eval(str2lang(study$define[[name]]), d, script)
  if (!is.null(study$where)) d <- d[which(eval(str2lang(study$where), d, script)), ]
  # R fits no model in which a subset leaves a factor one level.
  unfit <- function(error) if (grepl("contrasts|only 1 group", error$message)) NULL else stop(error)
  lapply(study$analyses, function(text) I(c(NA, tryCatch(numbers_of(str2lang(text), d), error = unfit))))
}
script <- new.env()
names(d)[names(d) == "study.arm"] <- "study arm"
invisible(Sys.setlocale("LC_COLLATE", "C"))
"""
MISSING_IN = "script$`%in%` <- function(x, set) ifelse(is.na(x), NA, match(x, set, 0) > 0)\n"


def invented_table(size=2400):
    draw = np.random.default_rng(5)
    table = pd.DataFrame(
        {
            "age": draw.uniform(20, 85, size).round(1),
            "size": draw.lognormal(3.1, 0.4, size).round(0),
            "marker": draw.normal(0, 1, size).round(3),
            "dose": draw.integers(0, 4, size),
            "flag": draw.integers(0, 2, size),
            **{name.strip("`"): draw.choice(levels, size) for name, levels in FACTORS.items()},
            "months": draw.exponential(60, size).round(1) + 0.5,
            "dead": draw.integers(0, 2, size),
            "visits": draw.poisson(2, size),
        }
    )
    table["response"] = (0.05 * table.age + table.flag + draw.normal(0, 2, size)).round(3)
    for name in ("size", "marker", "stage", "flag"):
        table[name] = table[name].mask(draw.random(size) < 0.04)
    return table


def in_r(requests):
    """R code that gives, for each request, each analysis's numbers."""
    studies = [
        {
            "define": {name: printed(node) for name, node in request.define.items()},
            "where": request.where and printed(request.where),
            "analyses": {name: printed(node) for name, node in request.analyses.items()},
        }
        for request in requests
    ]
    return f'lapply(jsonlite::fromJSON(r"---({json.dumps(studies)})---", simplifyVector = FALSE), run, d)'


class Drawing:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def script(self):
        define = {"score": self.number(), "high": self.condition(), "band": self.factor()}
        if self.random.random() < 0.3:
            define["age"] = "age + 2"
        analyses = {f"a{number}": self.analysis() for number in range(5)}
        where = {"where": self.pick(["age > 25", "!is.na(size)", "size >= 10 | flag"])} if self.pick([0, 1]) else {}
        return "# drawn\n" + "\n".join(
            f"{key}: {json.dumps(value)}" for key, value in {"define": define, **where, "analyses": analyses}.items()
        )

    def number(self):
        one, other = self.random.sample(list(NUMBERS), 2)
        return self.pick(
            [
                f"{one} / 10 - {other}",
                f"-{one}^2 + 3 * {other}",
                f"pmin({one}, {self.pick(NUMBERS[one])}) * 2",
                f"pmax({one}, {other} - 1, 0)",
                f"ifelse({self.test()}, {one}, {other} + 1)",
                f"({self.test()}) + dose",
                "log(size) / sqrt(age)",
                "log(size, 2) + abs(marker)",
            ]
        )

    def test(self):
        number, factor = self.pick(list(NUMBERS)), self.pick(list(FACTORS))
        level = json.dumps(self.pick(FACTORS[factor]))
        return self.pick(
            [
                f"{number} {self.pick(['<', '<=', '>', '>='])} {self.pick(NUMBERS[number])}",
                f"{self.pick(NUMBERS[number])} < {number}",
                f"{factor} {self.pick(['==', '!='])} {level}",
                'stage %in% c("I", "III")',
                "dose %in% 1:2",
                "size * 2 > age",
                "flag == 1",
            ]
        )

    def condition(self):
        shape = self.pick(["{}", "!({})", "{} | {}", "{} & !is.na(marker)", "!({} | dose == 0)", "is.na(size) | {}"])
        return shape.format(self.test(), "visits > 3")

    def factor(self):
        return self.pick(
            [
                "cut(age, c(-Inf, 40, 60, Inf))",
                "cut(size, c(15, 20, 30), right = FALSE, include.lowest = TRUE)",
                'cut(size, c(10, 20, 25, 40), labels = c("small", "middle", "large"))',
                "factor(dose)",
                'relevel(factor(dose), ref = "2")',
                'relevel(factor(stage), ref = "II")',
                'factor(stage, levels = c("III", "I"))',
                'factor(dose, levels = 0:3, labels = c("none", "low", "low", "high"))',
                f'ifelse({self.test()}, "yes", "no")',
                'ifelse(marker > 0.5, "up", ifelse(marker < -0.5, "down", "level"))',
            ]
        )

    def terms(self):
        pool = ["log(size)", "I(marker^2)", "sex", "flag", "`study arm`", "score", "high", "band", "I(visits > 1)"]
        pool.append(self.pick(["age", "ns(age, knots = c(45, 60), Boundary.knots = c(30, 75))"]))
        if self.random.random() < 0.2:
            pool[-1] = "bs(age, knots = 50, Boundary.knots = c(15, 90))"
        a, b, c = self.random.sample(pool, 3)
        shapes = ["A + B + C", "A * B", "A:B + C", "A + A:B", "(A + B + C)^2", "A * B * C", "A * B - A", "A / B + C"]
        return "".join({"A": a, "B": b, "C": c}.get(letter, letter) for letter in self.pick(shapes))

    def analysis(self):
        subset = f", subset = {self.condition()}" if self.random.random() < 0.4 else ""
        number, group = self.pick([*NUMBERS, "score"]), self.pick([*FACTORS, "band", "high"])
        arms = self.pick(["stage", "band", "high", "sex + flag"])
        by, follow_up = self.pick(["", f", by = {group}"]), self.pick(["Surv(months, dead)", "Surv(months, dead == 0)"])
        return self.pick(
            [
                f"lm({self.pick(['response', 'sqrt(months)'])} ~ {self.terms()}{subset})",
                f"glm({self.pick(['dead', 'response > 3'])} ~ {self.terms()}, family = binomial{subset})",
                f"glm(visits ~ sex * age + offset(log(months)), family = poisson(){subset})",
                f"coxph({follow_up} ~ {self.terms()} + strata(site){subset})",
                f"survdiff({follow_up} ~ {arms} + strata(site){subset})",
                f"summary(survfit({follow_up} ~ {arms}{subset}), times = c(12, 36))",
                f"mean({number}, na.rm = TRUE{by}{subset})",
                f"quantile({number}, c(0.1, 0.5), na.rm = TRUE{by}{subset})",
                f"t.test(response ~ {self.pick(['sex', 'high', 'flag'])})",
                f"cor.test(response, {number}{subset})",
                f"chisq.test(table({group}, dead{subset}), correct = FALSE)",
                f"count({f'{by}{subset}'.removeprefix(', ')})",
            ]
        )
