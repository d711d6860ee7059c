"""Drawn records and windows, in every layout and storage, against plain Python.

All dates fall within two weeks around a leap day, so that ties and the edges of windows are common.
"""

import random
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from databases import ENGINES
from studies import release

from biobank_agent.study import api
from biobank_agent.study.site.data import open_site

FIRST_DAY, EPOCH = date(2020, 2, 22), date(1970, 1, 1)
TAKES = ["has", "count", "first_date", "last_date", "first_value", "last_value"]
WANTED, OTHER, START, END = 3001, 3002, 4001, 4002
OPERATORS = {"": None, "<": 4171756, "<=": 4171754, ">=": 4171755, ">": 4172704}
SIGNS = ["<", "<=", "", ">=", ">"]  # in order of size, at one limit
DEFINED = {"start": f"first_date(procedures({START}))", "end": f"last_date(procedures({END}))"}


@dataclass
class Result:
    code: int
    time: datetime | None
    sign: str
    value: float | None


@dataclass
class Person:
    id: int
    born: date
    start: date | None
    end: date | None
    results: list[Result]
    periods: list[tuple[date, date]]


def draw_people(seed, size):
    draw = random.Random(seed)

    def day():
        return FIRST_DAY + timedelta(draw.randrange(14))

    def perhaps(value):
        return value if draw.random() < 0.9 else None

    def result():
        time = datetime.combine(day(), datetime.min.time()) + timedelta(minutes=draw.choice([0, 0, 0, 510, 1439]))
        sign, value = draw.choice([*SIGNS, "", "", ""]), perhaps(draw.choice([0.5, 3.0, 5.0, 5.0, 7.25]))
        return Result(draw.choice([WANTED, WANTED, OTHER]), perhaps(time), sign if value else "", value)

    people = []
    for id in draw.sample(range(1, 10 * size), size):
        born = draw.choice([date(1960, 2, 29), day().replace(year=1952), date(1961, 2, 28), date(1961, 3, 1)])
        results = [result() for _ in range(draw.choice([0, 1, 3, 8, 20]))]
        ends = sorted({day() for _ in range(draw.randrange(6))})  # periods do not overlap, and the last may be one day
        periods = [(ends[at], ends[min(at + 1, len(ends) - 1)]) for at in range(0, len(ends), 2)]
        people.append(Person(id, born, perhaps(day()), perhaps(day()), results, periods))
    return people


def frame(rows, **schema):
    rows = list(rows)
    random.Random(0).shuffle(rows)
    return pl.DataFrame(rows, schema, orient="row")


def as_tables(people, layout):
    marks = [(it.id, code, day) for it in people for code, day in ((START, it.start), (END, it.end)) if day]
    periods = [(it.id, *period) for it in people for period in it.periods]
    results = [(it.id, result) for it in people for result in it.results]
    if layout == "plain":
        labs = [(id, it.code, it.time, it.value and f"{it.sign}{it.value}") for id, it in results]
        return {
            "data": frame([(it.id, it.born) for it in people], person_id=int, birth_date=date),
            "labs": frame(labs, person_id=int, code=int, date=datetime, value=str),
            "procedures": frame(marks, person_id=int, code=int, date=date),
            "registrations": frame(periods, person_id=int, start=date, end=date),
        }
    births = [(it.id, it.born.year, it.born.month, it.born.day) for it in people]
    labs = [(id, it.code, it.time and it.time.date(), it.time, OPERATORS[it.sign], it.value) for id, it in results]
    times = {"measurement_date": date, "measurement_datetime": datetime}
    ends = {"observation_period_start_date": date, "observation_period_end_date": date}
    return {
        "person": frame(births, person_id=int, year_of_birth=int, month_of_birth=int, day_of_birth=int),
        "measurement": frame(
            labs, person_id=int, measurement_concept_id=int, **times, operator_concept_id=int, value_as_number=float
        ),
        "procedure_occurrence": frame(marks, person_id=int, procedure_concept_id=int, procedure_date=date),
        "observation_period": frame(periods, person_id=int, **ends),
    }


def plus(day, days):
    return day and day + timedelta(days)


# As a script writes each window, and as Python does. A side that is left out is open.
WINDOWS = {
    "": lambda it: {},
    ", from = start": lambda it: {"first": it.start},
    ", to = end - 1": lambda it: {"last": plus(it.end, -1)},
    ", from = start, to = end": lambda it: {"first": it.start, "last": it.end},
    ", from = start, to = start": lambda it: {"first": it.start, "last": it.start},
    ', from = as.Date("2020-02-29"), to = end + 2': lambda it: {"first": date(2020, 2, 29), "last": plus(it.end, 2)},
}


def taken(take, person, window):
    if None in window.values():
        return None
    results = [it for it in person.results if it.code == WANTED]
    dated = [it for it in results if it.time]
    dated = [it for it in dated if window.get("first", date.min) <= it.time.date() <= window.get("last", date.max)]
    if take in ("has", "count"):
        number = len(dated if window else results)
        return number if take == "count" else number > 0
    pick = min if take.startswith("first") else max
    if take.endswith("date"):
        return pick((it.time.date() for it in dated), default=None)
    valued = [it for it in dated if it.value]
    time = pick((it.time for it in valued), default=None)
    tied = [it for it in valued if it.time == time]
    return max(tied, key=lambda it: (it.value, SIGNS.index(it.sign)), default=None)


def is_below(result, threshold):
    """None where the limit does not settle it."""
    if result is None:
        return None
    if result.sign == "<":
        return result.value <= threshold or None
    if result.sign == "<=":
        return result.value < threshold or None
    if result.sign:
        return False if result.value >= threshold else None
    return result.value < threshold


def halved(result):
    return result and (result.value / 2 if result.sign.startswith("<") else result.value)


def expected(person):
    """Each expression's value."""
    values = {}
    for written, window in WINDOWS.items():
        for take in TAKES:
            call, value = f"{take}(labs({WANTED}){written})", taken(take, person, window(person))
            if take.endswith("value"):
                values[f"{call} < 5"], value = is_below(value, 5), halved(value)
            values[call] = value
    day, born = person.start, person.born
    holding = [period for period in person.periods if day and period[0] <= day <= period[1]]
    values["observed_from(start)"], values["observed_to(start)"] = holding[0] if holding else (None, None)
    values["age_at(start)"] = day and day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return values


EXPRESSIONS = {f"x{at}": text for at, text in enumerate(expected(draw_people(0, 1)[0]))}


def as_number(value):
    return (value - EPOCH).days if isinstance(value, date) else value


def found_at(folder, contract):
    """By person, each expression's value."""
    with closing(open_site(folder)) as data:
        site = data.harmonise(contract.fields, contract.adapters["site"])
    found = {int(id): {} for id in site.patients}
    for name, text in EXPRESSIONS.items():
        if contract.fields[name].type == "category":
            cells = [None if code < 0 else bool(code) for code in site.rows.categories(name).codes]
        else:
            cells = [None if np.isnan(number) else number for number in site.rows.numbers(name)]
        for values, cell in zip(found.values(), cells, strict=True):
            values[text] = cell
    return found


def planned(root, script, stand_in=None):
    contract = api.plan(script, root)
    if stand_in:
        (question,) = contract.questions
        contract = api.plan(script, root, answers={question.id: stand_in})
    assert not contract.questions
    return contract


@pytest.fixture(scope="module", params=["plain", "omop"])
def study(request, tmp_path_factory):
    """A layout, and a contract with every expression."""
    folder = tmp_path_factory.mktemp("planned") / "site"
    folder.mkdir()
    for name, table in as_tables(draw_people(0, 200), request.param).items():
        table.write_csv(folder / f"{name}.csv")
    lines = [f"{name} <- {text}" for name, text in (DEFINED | EXPRESSIONS).items()]
    a_value = next(name for name, text in EXPRESSIONS.items() if "value" in text and "<" not in text)
    lines += [f"mean({a_value})", *(f"count(subset = is.na({name}))" for name in EXPRESSIONS)]
    return request.param, planned(folder.parent, "\n".join(lines), "half")


@pytest.mark.parametrize("storage", ["csv", *ENGINES])
@pytest.mark.parametrize(("seed", "size"), [(1, 600), (2, 3)])
def test_every_site_agrees_with_plain_python(study, storage, seed, size, write_site, tmp_path):
    layout, contract = study
    people = draw_people(seed, size)
    found = found_at(write_site(tmp_path / "site", storage, as_tables(people, layout)), contract)
    assert len(found) == size
    for person in people:
        assert found[person.id] == {text: as_number(value) for text, value in expected(person).items()}, person


@pytest.mark.parametrize("layout", ["plain", "omop"])
def test_a_comparison_needs_no_stand_in_and_a_mean_asks_for_one(layout, write_site, tmp_path):
    people = draw_people(3, 300)
    write_site(tmp_path / "site", "csv", as_tables(people, layout))
    last = [taken("last_value", person, {}) for person in people]
    define = f"crp <- last_value(labs({WANTED}))\n"

    counted = release(planned(tmp_path, define + "main <- count(subset = crp < 5)"), tmp_path)
    assert counted.analyses["main"].rows[0]["n"] == sum(is_below(it, 5) is True for it in last)

    assert [it.id.partition(".")[0] for it in api.plan(define + "mean(crp)", tmp_path).questions] == ["limits"]
    for stand_in, values in {
        "half": [halved(it) for it in last if it],
        "at_limit": [it.value for it in last if it],
        "missing": [it.value for it in last if it and not it.sign],
    }.items():
        (row,) = release(planned(tmp_path, define + "main <- mean(crp)", stand_in), tmp_path).analyses["main"].rows
        assert (row["n"], row["mean"]) == (len(values), pytest.approx(np.mean(values)))
