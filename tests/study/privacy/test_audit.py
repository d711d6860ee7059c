"""An integer program, given all that the coordinator saw of a table, tries to pin its small cells."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, milp
from studies import Recording, analysis, release, where

from biobank_agent.study import api
from biobank_agent.study.privacy import requests as ask
from biobank_agent.study.privacy.catalogue import Catalogue

K = 5
ARMS = ["a", "b"]


class Auditor:
    """The unknowns are the table's cells: arms by levels, with a last column for missing values."""

    def __init__(self, table):
        self.table, self.known = table, []
        self.arm, self.level = np.indices(table.shape).reshape(2, -1)

    def learn(self, cells, low, high):
        assert low <= self.table.ravel()[cells].sum() <= high, "the auditor misread a message"
        self.known.append(LinearConstraint(cells.astype(float), low, high))

    def pinned(self):
        small = np.flatnonzero((self.table.ravel() < K) & (self.level < self.table.shape[1] - 1))

        def extreme(cell, sign):
            return milp(sign * (np.arange(self.table.size) == cell), constraints=self.known, integrality=1).fun

        return [cell for cell in small if (most := extreme(cell, -1)) is not None and extreme(cell, 1) + most > -0.5]

    def read(self, contract, seen):
        entries = Catalogue(api.load(contract)).entries
        swapped = {}

        def whole(number):
            return self.level < self.table.shape[1] - bool(entries[number].group.measure)

        def group(number):
            arm = ARMS.index(entries[number].group.cohort)
            return swapped.get(number, self.arm == arm if number < len(ARMS) else group(arm) & whole(number))

        def named(name):
            return (group if name[0] == "g" else whole)(int(name[1:]))

        def united(union):
            return np.any([named(name) for name in union.of], axis=0)

        def sliced(part):
            return np.all([*map(group, part.include), *(~group(number) for number in part.exclude)], axis=0)

        for request, answers in seen:
            match request:
                case ask.Count() | ask.IsSmall():
                    sets = map(sliced, request.slices)
                case ask.CountBetween() | ask.IsSmallBetween():
                    sets = (sliced(request.slice) & (self.level >= a) & (self.level < b) for a, b in request.ranges)
                case ask.Compare():
                    pairs = product(map(united, request.sets), map(named, request.others))
                    sets = ({"either": a ^ b, "both": a & b, "first": a & ~b}[request.count] for a, b in pairs)
                case ask.Substitute():
                    swapped |= {union.group: united(union) & whole(union.group) for union in request.sets}
                    continue
                case _:
                    assert request.channel is ask.Channel.OPEN, f"the auditor cannot read {request.ask}"
                    continue
            limit = request.threshold(K)
            for cells, answer in zip(sets, answers, strict=True):
                tested = (0, limit - 1) if answer else (limit, np.inf)
                self.learn(cells, *(tested if isinstance(request, ask.Test) else (answer, answer)))


def drawn(seed):
    random = np.random.default_rng(seed)
    shape = len(ARMS), random.integers(2, 7) + 1
    table = np.where(random.random(shape) < 0.5, random.integers(0, K + 2, shape), random.integers(K, 30, shape))
    table[:, -1] *= random.random() < 0.4
    table[:, random.integers(shape[1] - 1)] += K
    return table


@pytest.mark.parametrize("seeds", np.arange(60).reshape(4, -1).tolist(), ids=range(4))
def test_no_small_cell_can_be_pinned(sites, seeds):
    for seed in seeds:
        table = drawn(seed)
        levels = [f"level {at}" for at in range(table.shape[1] - 1)]
        rows = pd.DataFrame(product(ARMS, [*levels, None]), columns=["arm", "kind"])
        federation = sites(
            rows.loc[rows.index.repeat(table.ravel())].sample(frac=1, random_state=0), sites=2, levels={"kind": levels}
        )
        cohorts = {arm: where("arm", "eq", arm) for arm in ARMS}
        contract = federation.contract(analysis("categorical_contingency", ARMS, field="kind"), cohorts)
        transport, auditor = Recording(federation.root), Auditor(table)
        release(contract, transport)
        auditor.read(contract, transport.seen())
        assert auditor.pinned() == [], (seed, table)


def test_the_same_program_defeats_naive_suppression():
    defeated = 0
    for table in map(drawn, range(20)):
        auditor = Auditor(table)
        for cell, count in enumerate(table.ravel()):
            auditor.learn(np.arange(table.size) == cell, *((0, K - 1) if count < K else (count, count)))
        for arm, total in enumerate(table[:, :-1].sum(axis=1)):
            auditor.learn((auditor.arm == arm) & (auditor.level < table.shape[1] - 1), total, total)
        defeated += bool(auditor.pinned())
    assert defeated >= 10
