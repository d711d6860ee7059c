"""`run`: a campaign with no coding agent, in which each proposal is an ordinary candidate.

Candidates are tried in *heats*, on the first seed alone. Each builds on the *leader*, the best of
its heat so far, and only the heat's last leader is put to the test of paired seeds. Confirming
every step of a climb would take most of the time.
"""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from biobank_agent.autofl.campaign import Campaign
from biobank_agent.autofl.failures import Stopped
from biobank_agent.autofl.proposals import PREFIX, Proposer
from biobank_agent.autofl.records import Candidate

_HEAT = 6
"""Candidates in a heat, counted from the first that beats the best."""


def search(campaign: Campaign, limit: int | None, hours: float | None, tell: Callable[[Candidate], None]) -> None:
    """With no limit of either kind, it goes on until the campaign is stopped."""
    campaign.heed_stop()
    race = _Search(campaign, limit, hours, tell)
    with ThreadPoolExecutor(race.slots) as threads:
        try:
            while race.run_heat(threads):
                race.confirm_leader()
        except BaseException as error:
            campaign.runner.closing.set()
            if not isinstance(error, Stopped):
                raise


class _Search:
    def __init__(
        self, campaign: Campaign, limit: int | None, hours: float | None, tell: Callable[[Candidate], None]
    ) -> None:
        self._campaign, self._tell, self._left = campaign, tell, limit
        self._deadline = None if hours is None else time.monotonic() + hours * 3600
        self.slots, self._proposer = campaign.runner.workers.count, Proposer(campaign)
        self._unfinished = [name for name in campaign.state.pending if name.startswith(PREFIX)]
        self._promising: list[Candidate] = []

    def run_heat(self, threads: ThreadPoolExecutor) -> bool:
        """Whether any candidate is left to confirm."""
        running: set[Future[Candidate]] = set()
        places = _HEAT - 1
        while True:
            while len(running) < self.slots and places > 0 and (name := self._next()):
                running.add(threads.submit(self._campaign.screen, name))
                places -= bool(self._promising)
            if not running:
                return bool(self._promising)
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for candidate in (each.result() for each in done):
                self._proposer.learn(candidate)
                if candidate.status == "pending":
                    self._promising.append(candidate)
                else:
                    self._tell(candidate)

    def confirm_leader(self) -> None:
        campaign, objective = self._campaign, self._campaign.config.objective
        self._promising.sort(key=lambda each: (objective.gain(each.score or 0, over=0), -each.number))
        while self._promising:
            self._tell(leader := campaign.evaluate(self._promising.pop().name))
            if leader.status in ("keep", "discard"):  # if it broke, the runner-up has its turn
                break
        while self._promising:
            reason = f"On the first seed, {leader.name} scored at least as well, and was tested in its place."
            self._tell(campaign.discard(self._promising.pop(0).name, reason))
        self._proposer.start_from_best()

    def _next(self) -> str | None:
        if self._left == 0 or (self._deadline is not None and time.monotonic() >= self._deadline):
            return None
        name = self._unfinished.pop(0) if self._unfinished else self._proposer.next()
        if name and self._left is not None:
            self._left -= 1
        return name
