"""Fill the sites' ledgers with earlier releases. Usage: study_ledger.py SITES_ROOT RELEASES

Each records a different cohort and the rows behind its mean age, as a release does. They are written directly,
since a thousand real studies of three million rows would take most of an hour.
"""

import sys
from pathlib import Path

import numpy as np
from biobank_agent.study.privacy.catalogue import Catalogue
from biobank_agent.study.site.ledger import Ledger
from study_data import SITES, contract

from biobank_agent.study import api
from biobank_agent.study.site.data import open_site
from biobank_agent.study.site.store import Store

root, releases = Path(sys.argv[1]), int(sys.argv[2])
mean_age = api.load(contract({"it": {"tool": "numeric_sufficient_statistics", "cohorts": ["all"], "fields": ["age"]}}))
catalogue = Catalogue(mean_age)
for site in SITES:
    harmonised, store = open_site(root / site).harmonise(mean_age.fields, mean_age.adapters[site]), Store(root / site)
    ledger, size = Ledger(store), harmonised.rows.size
    ledger.enrol(harmonised.patients, size)
    chance = np.random.default_rng(0).random(size)
    for release in range(releases):
        members = chance < (release + 1) / (releases + 1)
        for group in range(len(catalogue.entries)):
            bits = np.packbits(members).tobytes()
            ledger.add_set(f"{release:012x}.{group}", catalogue.topic(group, site), int(members.sum()), bits)
    store.commit()
