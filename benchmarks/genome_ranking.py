"""How often the true gene of a solved case beats 99 random disease genes, averaged exactly over every draw."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import hypergeom

from biobank_agent.genome import api

DATA = Path(__file__).resolve().parents[2] / "shared/data/genome"

with tempfile.TemporaryDirectory() as home:
    os.environ["BIOBANK_AGENT_HOME"] = home
    api.add_reference("hpo", DATA / "hpo")
    ahead = []
    for case in map(json.loads, (DATA / "phenopackets/solved_cases.jsonl").read_text().splitlines()):
        if not case["pmid_in_hpoa"]:
            ranked = api.rank_genes(case["observed"], case["excluded"], limit=10**6).genes
            scores = {gene.gene: gene.score for gene in ranked}
            if case["gene"] in scores:
                ahead.append(sum(score >= scores[case["gene"]] for score in scores.values()) - 1)
    print(f"{len(ahead)} cases, with ties counted against the true gene")
    for top in (1, 10):
        print(f"top {top:<3}{hypergeom.cdf(top - 1, len(scores) - 1, np.array(ahead), 99).mean():>7.1%}")
