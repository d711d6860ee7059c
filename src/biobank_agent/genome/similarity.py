"""How much likelier a set of features is under each disease than under a disease picked at random."""

import math
from dataclasses import dataclass

import polars as pl

from biobank_agent.genome.references.hpo import Hpo
from biobank_agent.genome.terms import ancestors

UNEXPLAINED = 0.3  # The likelihood ratio of a feature that a disease does nothing to explain.
BROADER_MATCH = 0.5  # The discount for matching only through a broader term.
EXCLUSION_TRUST = 0.3  # Features are often called absent before they appear.


@dataclass(frozen=True)
class Similarity:
    scores: pl.DataFrame  # disease, score (a natural log)
    matches: pl.DataFrame  # disease, asked, term (the most telling shared one), excluded


def compare(hpo: Hpo, present: list[str], excluded: list[str]) -> Similarity:
    lineages = {term: ancestors(hpo, term) for term in present}
    specific = [term for term in lineages if not any(term in others[1:] for others in lineages.values())]
    pairs = pl.DataFrame(
        [(term, each) for term in specific for each in lineages[term]], ["asked", "term"], orient="row"
    )
    diseases = hpo.diseases.select("disease").unique()
    features = hpo.features.filter(pl.col("term").is_in([*pairs["term"], *excluded]))
    frequency = pl.col("frequency").sqrt()
    background = (frequency.sum().over("term") + 1) / diseases.height
    ratio = pl.col("ratio") * pl.when(pl.col("asked") == pl.col("term")).then(1.0).otherwise(BROADER_MATCH)
    explained = (
        features.with_columns(ratio=frequency / background)
        .join(pairs, on="term")
        .with_columns(ratio=ratio)
        .group_by("disease", "asked")
        .agg(pl.col("term").get(pl.col("ratio").arg_max()), pl.col("ratio").max())
        .select("disease", "asked", "term", "ratio", gain=(pl.col("ratio") / UNEXPLAINED).log1p(), excluded=False)
    )
    contradicted = features.filter(pl.col("term").is_in(excluded)).select(
        "disease", "term", asked="term", gain=(1 - EXCLUSION_TRUST * pl.col("frequency")).log(), excluded=True
    )
    evidence = pl.concat([explained, contradicted], how="diagonal")
    gains = evidence.group_by("disease").agg(pl.col("gain").sum())
    score = (pl.col("gain").fill_null(0) + len(specific) * math.log(UNEXPLAINED)).round(4)
    telling = evidence.filter(pl.col("excluded") | (pl.col("ratio") > 2)).select("disease", "asked", "term", "excluded")
    return Similarity(diseases.join(gains, on="disease", how="left").select("disease", score=score), telling)
