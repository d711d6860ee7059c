"""What `run` tries next.

A *recipe* is the algorithms to add to the best tree, and a value for each tunable. Proposals come in
kinds: the learning rate, the ready-made algorithms, one tunable at a time, and Optuna over all of
them. A kind is left when it has run out, or on a plateau, and the kinds come round again.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection

from biobank_agent.autofl import algorithms
from biobank_agent.autofl.campaign import Campaign
from biobank_agent.autofl.reading.settings import Value
from biobank_agent.autofl.reading.tunables import Tunable, suggested, tunable_settings
from biobank_agent.autofl.records import BASELINE, Candidate
from biobank_agent.core.errors import UserError

PREFIX = "search-"
_PLATEAU = 5
"""Candidates in a row that do not take the lead."""
_REPEATS_BEFORE_GIVING_UP = 200


@dataclass(frozen=True)
class _Recipe:
    algorithms: list[str]
    values: dict[str, Value]


@dataclass(frozen=True)
class _Leader:
    recipe: _Recipe
    score: float
    ranges: dict[str, Tunable]
    untried: list[str]
    """The algorithms that could still be added to it."""


class Proposer:
    def __init__(self, campaign: Campaign) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._campaign, config = campaign, campaign.config
        self._original = tunable_settings(config.preview(campaign.workspace.sealed(BASELINE)))
        self._seen = [self._key(it.base, it.algorithms, it.parameters) for it in campaign.candidates.values()]
        self.start_from_best()
        ranges = self._leader.ranges
        if strange := [name for name in config.search_space if name not in (*self._original, *ranges)]:
            raise UserError(
                f"The search_space in autofl.yaml has '{strange[0]}'. The job has: {', '.join(self._original)}."
            )
        if not ranges and not self._leader.untried:
            raise UserError(
                "The job has no tunables to search. Give its script options such as --lr, or use the skill."
            )
        self._since_lead = 0
        self._recipes = self._all_kinds()

    def start_from_best(self) -> None:
        self._lead(self._campaign.best, [])

    def next(self) -> str | None:
        """Prepares a candidate, and gives its name. None when the budget, or a small space, is used up."""
        campaign = self._campaign
        for _ in range(0 if campaign.state.is_spent else _REPEATS_BEFORE_GIVING_UP):
            recipe = next(self._recipes)
            if recipe and (key := self._key(campaign.best.name, recipe.algorithms, recipe.values)) not in self._seen:
                self._seen.append(key)
                name = next(it for n in count(1) if (it := f"{PREFIX}{n:03}") not in campaign.candidates)
                words = [algorithms.NAMES[each] for each in recipe.algorithms]
                words += [f"{tunable}={value}" for tunable, value in recipe.values.items()]
                return campaign.prepare(name, ", ".join(words), recipe.values, algorithms=recipe.algorithms).name
        return None

    def learn(self, candidate: Candidate) -> None:
        objective = self._campaign.config.objective
        self._since_lead += 1
        if candidate.status == "pending" and objective.gain(candidate.score or 0, over=self._leader.score) > 0:
            self._lead(candidate, candidate.algorithms)
            self._since_lead = 0

    def _lead(self, candidate: Candidate, added: list[str]) -> None:
        config = self._campaign.config
        reading = config.preview(self._campaign.workspace.sealed(candidate.name))
        ranges, values = {}, {}
        for name, setting in tunable_settings(reading).items():
            # A tunable that a candidate brought in is searched too. One that the user took out of autofl.yaml is not.
            if name in config.search_space or name not in self._original:
                ranges[name], values[name] = config.search_space.get(name) or suggested(setting), setting.value
        untried: list[str] = [name for name in algorithms.available(config, reading) if name in config.algorithms]
        self._leader = _Leader(_Recipe(added, values), candidate.score or 0, ranges, untried)
        self._seen.append(self._key(self._campaign.best.name, added, values))

    def _key(self, base: str | None, added: list[str], values: dict[str, Value]) -> object:
        """The same for the same source, whichever best it was made from."""
        while base and (earlier := self._campaign.candidates[base]).name.startswith(PREFIX):
            base, added = earlier.base, [*added, *earlier.algorithms]
        return base, {*added}, values

    def _all_kinds(self) -> Iterator[_Recipe | None]:
        for kind in cycle([self._rates, self._algorithms, self._neighbours, self._whole_ranges]):
            self._since_lead = 0
            for recipe in kind():
                yield recipe
                if self._since_lead >= _PLATEAU:
                    break
            yield None  # so that a search with nothing left to try can end

    def _changed(self, **changes: Value) -> _Recipe:
        leader = self._leader
        wanted = leader.recipe.values | changes
        values = {name: _within(wanted[name], tunable) for name, tunable in leader.ranges.items()}
        return _Recipe(leader.recipe.algorithms, values)

    def _scaled(self, name: str, factor: float) -> _Recipe:
        value = self._leader.recipe.values[name]
        assert not isinstance(value, str)
        if re.search("momentum|beta", name):  # what matters is how long it remembers
            return self._changed(**{name: 1 - (1 - value) / factor})
        scaled = (value or 0.001) * factor
        return self._changed(**{name: round(scaled) if isinstance(value, int) else scaled})

    def _rates(self) -> Iterator[_Recipe]:
        """The likeliest gain, which a few random draws would miss. It goes down only if going up has not helped."""
        pattern = re.compile(r"(^|_)(lr|learning_rate|eta0?)$", re.IGNORECASE)
        for name in [it for it in self._leader.ranges if pattern.search(it) and not it.startswith("server")][:1]:
            start = self._leader
            rate = float(start.recipe.values[name])
            yield self._changed(**{name: rate * 5})
            if self._leader is not start or self._since_lead == 0:  # that helped, or is still running
                yield self._changed(**{name: rate * 12})
            if self._leader is start:
                yield self._changed(**{name: rate / 4})

    def _algorithms(self) -> Iterator[_Recipe]:
        for name in algorithms.NAMES:
            if name in self._leader.untried:
                recipe = self._changed()
                yield _Recipe([*recipe.algorithms, name], recipe.values)

    def _neighbours(self) -> Iterator[_Recipe]:
        for name in [*self._leader.ranges]:
            for factor in (0.5, 2):
                if (tunable := self._leader.ranges.get(name)) and not tunable.choices:
                    yield self._scaled(name, factor)

    def _whole_ranges(self) -> Iterator[_Recipe]:
        for number in range(3 * _PLATEAU if self._leader.ranges else 0):
            leader = self._leader
            space = {name: _distribution(it, leader.recipe.values[name]) for name, it in leader.ranges.items()}
            # Every third draw is at random, lest a small space be called used up while Optuna repeats itself.
            study = self._study(space) if number % 3 < 2 else optuna.create_study()
            yield self._changed(**study.ask(space).params)

    def _study(self, space: dict[str, BaseDistribution]) -> optuna.Study:
        candidates, higher = self._campaign.candidates, self._campaign.config.objective.direction == "max"
        sampler = optuna.samplers.TPESampler(seed=len(self._seen), n_startup_trials=6)
        direction = StudyDirection.MAXIMIZE if higher else StudyDirection.MINIMIZE
        study = optuna.create_study(direction=direction, sampler=sampler)
        for candidate in list(candidates.values()):
            values = {name: it for name, it in candidate.parameters.items() if name in space}
            if values and (candidate.score is not None or candidate.status in ("crash", "discard")):
                score = (-math.inf if higher else math.inf) if candidate.score is None else candidate.score
                ranges = {name: space[name] for name in values}
                try:
                    study.add_trial(optuna.trial.create_trial(params=values, distributions=ranges, value=score))
                except ValueError:  # outside today's ranges
                    continue
        return study


def _within(value: Value, tunable: Tunable) -> Value:
    if tunable.choices:
        return value if value in tunable.choices else tunable.choices[0]
    assert tunable.low is not None and tunable.high is not None
    within = min(max(float(value), tunable.low), tunable.high)
    return math.ceil(within) if isinstance(value, int) else float(f"{within:.3g}")


def _distribution(tunable: Tunable, current: Value) -> BaseDistribution:
    if tunable.choices:
        return CategoricalDistribution(tunable.choices)
    assert tunable.low is not None and tunable.high is not None
    if isinstance(current, int):
        return IntDistribution(math.ceil(tunable.low), math.ceil(tunable.high), log=tunable.log)
    return FloatDistribution(tunable.low, tunable.high, log=tunable.log)
