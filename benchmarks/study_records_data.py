"""Three invented OMOP sites, with records in no order. Usage: study_records_data.py SITES_ROOT PEOPLE"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

CELECOXIB, DICLOFENAC, BLEEDING = 1118084, 1124300, 192671
OTHER_CONCEPTS = 5000
RECORDS_EACH = 25
"""In each of two tables."""


def dates(days):
    return pl.Series(days, dtype=pl.Int32).cast(pl.Date)


def family(concept):
    """It and its descendants."""
    return [concept, *range(concept * 10, concept * 10 + 9)]


def records(random, ids, starts, ends, table, prefix, shares):
    """`shares` are those of the study's concepts. The others' fall off with their rank, as real codes' do."""
    size = RECORDS_EACH * len(ids)
    others = 1 / np.arange(10, 10 + OTHER_CONCEPTS)
    concepts = [*range(40_000_000, 40_000_000 + OTHER_CONCEPTS)]
    weights = list(others / others.sum() * (1 - sum(shares.values())))
    for concept, share in shares.items():
        concepts += family(concept)
        weights += [share / len(family(concept))] * len(family(concept))
    owners = random.integers(len(ids), size=size)
    days = random.integers(starts[owners] - 100, ends[owners] + 1)  # some are from before observation began
    stem = table if prefix == "drug" else prefix
    return {
        f"{table}_id": np.arange(size),
        "person_id": ids[owners],
        f"{prefix}_concept_id": random.choice(concepts, size, p=weights),
        f"{stem}_start_date": dates(days),
        f"{stem}_end_date": dates(days + random.integers(90, size=size)),
        f"{prefix}_type_concept_id": np.full(size, 32817),
    }


def site_tables(random, ids):
    starts = random.integers(10_000, 16_000, len(ids))
    ends = starts + random.integers(400, 4000, len(ids))
    person = {
        "person_id": ids,
        "gender_concept_id": random.choice([8507, 8532], len(ids)),
        "year_of_birth": random.integers(1930, 1990, len(ids)),
    }
    yield "person", person
    periods = {"observation_period_start_date": dates(starts), "observation_period_end_date": dates(ends)}
    yield "observation_period", {"person_id": ids, **periods}
    people = random, ids, starts, ends
    yield "drug_exposure", records(*people, "drug_exposure", "drug", {CELECOXIB: 0.012, DICLOFENAC: 0.008})
    yield "condition_occurrence", records(*people, "condition_occurrence", "condition", {BLEEDING: 0.01})
    pairs = [(concept, member) for concept in (CELECOXIB, DICLOFENAC, BLEEDING) for member in family(concept)]
    ancestors, descendants = map(list, zip(*pairs, strict=True))
    yield "concept_ancestor", {"ancestor_concept_id": ancestors, "descendant_concept_id": descendants}


if __name__ == "__main__":
    root, people = Path(sys.argv[1]), int(sys.argv[2])
    for site in range(3):
        (folder := root / f"site_{site}").mkdir(parents=True)
        for name, columns in site_tables(np.random.default_rng(site), np.arange(1 + site, people + 1, 3)):
            pl.DataFrame(columns).write_csv(folder / f"{name}.csv")
