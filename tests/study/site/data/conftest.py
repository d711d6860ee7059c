import json
from itertools import count

import numpy as np
import pytest
from studies import release

from biobank_agent.study import api
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.site.check import check_site
from biobank_agent.study.site.data import open_site


@pytest.fixture
def site(tmp_path):
    """site(table, catalog, other_file=text) writes a site's folder. A table is text, bytes, or a dict of columns."""
    numbers = count()

    def content(table):
        if isinstance(table, dict):
            rows = [list(table), *zip(*table.values(), strict=True)]
            table = "".join(",".join(map(str, row)) + "\n" for row in rows)
        return table if isinstance(table, bytes) else table.encode()

    def write(table=None, catalog=None, name="data.csv", **others):
        folder = tmp_path / f"root_{next(numbers)}" / "site"
        folder.mkdir(parents=True)
        if table is not None:
            (folder / name).write_bytes(content(table))
        for stem, other in others.items():
            (folder / f"{stem}.csv").write_bytes(content(other))
        if catalog:
            (folder / "catalog.json").write_text(json.dumps(catalog))
        return folder

    return write


def _one_field(levels, unit, adapter):
    field = Field(type="category", levels=levels) if levels else Field(type="number", unit=unit)
    return field, Adapter(**adapter)


@pytest.fixture
def read():
    """One field's values as a list, with None for missing and "invalid" for unusable."""

    def values(folder, column=None, levels=None, opted_out=(), **adapter):
        field, adapter = _one_field(levels, None, adapter | {"column": column})
        result = open_site(folder, opted_out=opted_out).harmonise({"x": field}, {"x": adapter})
        if levels:
            found = [[*levels, "unnamed"][code] if code >= 0 else None for code in result.rows.categories("x").codes]
        else:
            found = [None if np.isnan(number) else number for number in result.rows.numbers("x").tolist()]
        return ["invalid" if bad else value for value, bad in zip(found, result.invalid["x"], strict=True)]

    return values


@pytest.fixture
def verdict():
    def check(folder, column=None, levels=None, unit=None, name="x", exposed=None, **adapter):
        field, adapter = _one_field(levels, unit, adapter | {"column": column})
        return open_site(folder, exposed=exposed).verify({name: field}, {name: adapter}, 5)[name]

    return check


@pytest.fixture
def ask():
    """The result of one R call on one site, as a user gets it."""

    def result(folder, call, **answers):
        contract = api.plan(f"it <- {call}", folder.parent, answers=answers)
        review = api.review(contract, folder.parent)
        return release(api.approve(contract, by="tester", shown=review), folder.parent).analyses["it"]

    return result


@pytest.fixture
def check():
    return lambda folder, **options: check_site(open_site(folder, **options), 5)
