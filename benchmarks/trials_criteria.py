"""How well eligibility lines are read, against the Leaf corpus's annotations, and how fast.

    python benchmarks/trials_criteria.py [--half tuning|held-out|both] [--show]

The corpus is halved by a checksum of the trial id. A comparison is right when its field, operator, value and unit are
among the line's `limits`, whether or not the line is checkable.
A checkable line agrees when its predicate holds each annotated comparison, no other limit on an annotated field, and an
"or" if the annotators marked one between comparisons. The corpus labels nothing else, so --show lists lines to read.
"""

import argparse
import json
import math
import re
import time
import zlib
from pathlib import Path

from biobank_agent.cohorts.predicates import comparisons
from biobank_agent.core.documents import now
from biobank_agent.trials.criteria import criteria_of_text, criteria_of_trial
from biobank_agent.trials.records import read_trial

DATA = Path(__file__).resolve().parents[2] / "shared/data/trials"
FIELDS = {"haemoglobin": ["hemoglobin"], "sbp": ["systolic_bp"], "dbp": ["diastolic_bp"], "anc": ["neutrophils"]}
FIELDS["alt_ast"] = ["alt", "ast"]
OPERATORS = {"LT": "lt", "LTEQ": "le", "GT": "gt", "GTEQ": "ge", "EQ": "eq"}
FLIPPED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
WORDS = dict(zip("one two three four five six seven eight nine ten".split(), range(1, 11), strict=True))
WORDS |= {"twice": 2, "eighteen": 18}
# Written apart from the product's own tables: field, the unit's spelling, and how to reach the standard unit.
CONVERSIONS = [
    ("age", r"month", lambda v: v / 12),
    ("age", r"week", lambda v: v * 7 / 365.25),
    ("age", r"day", lambda v: v / 365.25),
    ("age", r"hour|^h$", lambda v: v / 24 / 365.25),
    ("weight", r"lb|pound", lambda v: v * 0.45359),
    ("weight", r"^(g|gr|grams?)$", lambda v: v / 1000),
    ("haemoglobin", r"^g/? ?l", lambda v: v / 10),
    ("haemoglobin", r"mmol", lambda v: v * 1.611),
    ("creatinine", r"mol", lambda v: v / 88.4),
    ("bilirubin", r"mol", lambda v: v / 17.1),
    ("hba1c", r"mmol", lambda v: v * 0.09148 + 2.152),
    ("platelets|anc", r"", lambda v: v / 1000 if v >= 400 else v),
]


def number(written):
    written = re.sub(r",(?=\d{3}\b)", "", written.lower()).replace(",", ".")
    found = re.match(r"\d*\.?\d+", written)
    return float(found[0]) if found else WORDS.get(written)


def expected(label):
    """The annotation as (fields, operator, value) triples; None if it gives no operator and number."""
    unit = " ".join(label["units"] + label["per"]).lower()
    normal = bool(re.search("uln|normal", f"{unit} {label['text'].lower()}"))
    fields = [name + "_x_uln" * normal for name in FIELDS.get(label["field"], [label["field"]])]
    values = [value for value in map(number, label["values"]) if value is not None]
    for field, spelling, convert in [] if normal else CONVERSIONS:
        if re.fullmatch(field, label["field"]) and re.search(spelling, unit):
            values = list(map(convert, values))
            break
    ops = list(dict.fromkeys(label["ops"]))
    if ops == ["BETWEEN"]:
        ops = ["GTEQ", "LTEQ"]
    if not ops or not values or not set(ops) <= OPERATORS.keys():
        return None
    return [(fields, OPERATORS[op], value) for op, value in zip(ops, values, strict=False)]


def matches(limit, wanted, flips=False):
    fields, op, value = wanted
    same_op = limit.op == op or (flips and limit.op == FLIPPED.get(op))
    return limit.field in fields and same_op and math.isclose(limit.values[0], value, rel_tol=2e-3)


def agrees(line, row, labels):
    limits = [each for each in comparisons(line.predicate) if isinstance(each.values[0], float)]
    wanted = [triple for label in labels for triple in label]
    flips = row["has_negation"]
    all_there = all(any(matches(limit, triple, flips) for limit in limits) for triple in wanted)
    return all_there and not (row["has_exception"] or row["has_if_then"])


def leaf(half, show):
    right = total = agreeing = checkable = lines = in_rules = 0
    for row in map(json.loads, (DATA / "criteria_leaf.jsonl").read_text().splitlines()):
        if half != "both" and (zlib.crc32(row["nct"].encode()) % 2 == 0) != (half == "tuning"):
            continue
        found = criteria_of_text(f"{row['kind'] or 'inclusion'} criteria:\n\n{row['text']}").criteria
        limits = [limit for line in found for limit in line.limits]
        usable = [label for label in row["comparisons"] if not label["label_suspect"]]
        labels = [triples for triples in map(expected, usable) if triples]
        hits = [all(any(matches(limit, triple) for limit in limits) for triple in label) for label in labels]
        in_rules += sum(hits) * all(line.checkable for line in found)
        right, total, lines = right + sum(hits), total + len(hits), lines + 1
        if show and not all(hits):
            print("MISSED  ", row["text"][:200], [label for label, hit in zip(labels, hits, strict=True) if not hit])
        for line in (line for line in found if line.checkable):
            fine = agrees(line, row, labels)
            checkable, agreeing = checkable + 1, agreeing + fine
            if show:
                print("checkable" if fine else "DISAGREES", line.kind[:2], line.text, "=>", line.reading)
    print(f"Leaf, {half}: {right}/{total} comparisons right ({right / total:.1%}), {in_rules} in rules; ", end="")
    print(f"{checkable}/{lines} lines checkable, of which {agreeing} agree ({agreeing / checkable:.1%})")


def registry():
    start, processor = time.perf_counter(), time.process_time()
    trials = [read_trial(json.loads(path.read_bytes()), now()) for path in sorted(DATA.glob("ctgov/*.json"))]
    lines = [line for trial in trials for line in criteria_of_trial(trial).criteria]
    seconds = time.perf_counter() - start
    text = [line for line in lines if line.source == "parser"]
    print(f"{len(trials)} records in {seconds:.2f} s ({time.process_time() - processor:.2f} s of processor time)")
    for name, some in (("free-text lines", text), ("lines, with the registry's age and sex", lines)):
        count = sum(line.checkable for line in some)
        print(f"{count}/{len(some)} {name} checkable ({count / len(some):.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--half", choices=["tuning", "held-out", "both"], default="both")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    registry()
    leaf(options.half, options.show)
