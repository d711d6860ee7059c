"""The three-valued logic, against pandas' nullable booleans."""

import operator
from functools import reduce

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from biobank_agent.cohorts.evaluation import evaluate
from biobank_agent.cohorts.predicates import Predicate, possibly

TABLE = pd.DataFrame([(a, b) for a in (0, 1, 2, np.nan) for b in (0, 1, 2, np.nan)], columns=["a", "b"])
FIELDS = st.sampled_from(["a", "b"])
LEAVES = st.fixed_dictionaries(
    {"field": FIELDS, "op": st.sampled_from("eq ne lt le gt ge".split()), "value": st.sampled_from([0, 1, 2])}
) | st.fixed_dictionaries({"field": FIELDS, "op": st.just("missing")})
PREDICATES = st.recursive(
    LEAVES,
    lambda inner: (
        st.fixed_dictionaries({"not": inner})
        | st.dictionaries(
            st.sampled_from(["all", "any"]), st.lists(inner, min_size=1, max_size=3), min_size=1, max_size=1
        )
    ),
    max_leaves=6,
)


def expected(predicate):
    if "not" in predicate:
        return ~expected(predicate["not"])
    if "field" not in predicate:
        ((joint, parts),) = predicate.items()
        return reduce(operator.and_ if joint == "all" else operator.or_, map(expected, parts))
    values = TABLE[predicate["field"]].astype("Float64")
    found = (
        values.isna()
        if predicate["op"] == "missing"
        else getattr(operator, predicate["op"])(values, predicate["value"])
    )
    return found.astype("boolean")


def ours(predicate):
    true, false = evaluate(predicate, {name: TABLE[name].to_numpy() for name in TABLE}, len(TABLE))
    return [True if yes else False if no else pd.NA for yes, no in zip(true, false, strict=True)]


@given(PREDICATES)
def test_unknown_values_follow_kleenes_logic(plain):
    predicate, truth = TypeAdapter(Predicate).validate_python(plain), expected(plain)
    assert pd.array(ours(predicate), "boolean").equals(truth.array)
    assert ours(possibly(predicate)) == truth.fillna(True).tolist()
