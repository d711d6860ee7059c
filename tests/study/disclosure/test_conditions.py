"""Reasoning about predicates, against their truth on rows that hold every combination of values."""

from itertools import product

import numpy as np
from pydantic import TypeAdapter

from biobank_agent.cohorts.predicates import Not, Predicate
from biobank_agent.study.disclosure.conditions import exclusive
from biobank_agent.study.model.rows import Rows


def drawn(random, depth):
    if depth and (kind := random.choice(["all", "any", "not", ""])):
        parts = [drawn(random, depth - 1) for _ in range(2)]
        return {str(kind): parts[0] if kind == "not" else parts}
    op, value = str(random.choice(["eq", "ne", "in", "lt", "le", "gt", "ge", "missing"])), float(random.integers(3))
    return {
        "field": str(random.choice(["x", "y"])),
        "op": op,
        "value": {"in": [value, 1.0], "missing": None}.get(op, value),
    }


def test_exclusive_predicates_share_nobody():
    random, read = np.random.default_rng(0), TypeAdapter(Predicate).validate_python
    x, y = np.array(list(product([np.nan, *np.arange(-0.5, 3, 0.5)], repeat=2))).T
    rows, found = Rows(size=len(x), columns={"x": x, "y": y}), 0
    for _ in range(500):
        first, second = read(drawn(random, 2)), read(drawn(random, 2))
        assert exclusive(first, Not(negated=first))
        if exclusive(first, second):
            found += 1
            assert not (rows.truth(first).true & rows.truth(second).true).any()
    assert found > 30
