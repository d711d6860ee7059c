"""Relay a release: open it at every site, add up their shares round by round, and collect what all have signed."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from biobank_agent.core.errors import UserError
from biobank_agent.study import messages as m
from biobank_agent.study.contract import Contract
from biobank_agent.study.coordinator.link import Link, expect
from biobank_agent.study.model.results import Results, Signatures, SiteSignature, SiteSummary
from biobank_agent.study.pooling.rounds import combine, require_in_step

Watch = Callable[[dict[str, str]], None]
"""Called before each round and each wait, with whom the study waits for at which site. It may raise to stop it."""
_LONGEST_PAUSE = 60.0


@dataclass(frozen=True)
class Outcome:
    results: Results
    sites: dict[str, SiteSummary]
    signatures: Signatures


def dispatch(link: Link, contract: Contract, watch: Watch = lambda waiting: None) -> Outcome:
    approval, sites = contract.check_approved(), sorted(contract.adapters)
    try:
        ready = _open(link, contract, watch)
        signatures = _earlier_signatures(ready) or _compute(link, ready, watch)
        released = link.ask(m.Collect(signatures=signatures), sites, m.Released)
    except Exception:
        with suppress(UserError):
            link.send(m.Close(), sites)
        raise
    findings = {site: link.unsealed(answer) for site, answer in released.items()}
    results, summaries = findings[sites[0]].results, {site: it.summary for site, it in findings.items()}
    if results is None:
        raise UserError(f"Site {sites[0]} sent no results.")
    signed = Signatures(sites=signatures)
    signed.check(approval.release, sites, results, summaries)
    return Outcome(results, summaries, signed)


def _earlier_signatures(ready: dict[str, m.Ready]) -> dict[str, SiteSignature]:
    """If every site has already signed the same results for this approval, nothing is computed again."""
    signed = {site: answer.signed for site, answer in ready.items() if answer.signed}
    if len(signed) == len(ready) and len({it.results_digest for it in signed.values()}) == 1:
        return signed
    return {}


def _compute(link: Link, ready: dict[str, m.Ready], watch: Watch) -> dict[str, SiteSignature]:
    offers = {site: answer.offer for site, answer in ready.items() if answer.offer}
    if len(offers) < len(ready):
        raise UserError("This approval has had its release, but not every site holds the same. Approve again.")
    sites = sorted(offers)
    round_ = m.Round(envelopes=link.ask(m.Begin(offers=offers), sites, m.Begun)[sites[0]].envelopes)
    while True:
        watch({})
        answers = link.ask(round_, sites, m.Shared)
        require_in_step({site: answer.share is None for site, answer in answers.items()})
        shares = {site: answer.share for site, answer in answers.items() if answer.share}
        if not shares:
            break
        round_ = m.Round(total=combine(shares))
    signed = link.ask(m.Sign(proposal=answers[sites[0]].proposal), sites, m.Signed)
    return {site: answer.signature for site, answer in signed.items()}


def _open(link: Link, contract: Contract, watch: Watch) -> dict[str, m.Ready]:
    """A site serves one release at a time. Unless all are ready, all let go, so two studies cannot block each other."""
    pause, began = 0.05, time.monotonic()
    while True:
        answers = link.send(m.Open(contract=contract), contract.adapters)
        waiting = {site: answer.on for site, answer in answers.items() if isinstance(answer, m.Wait)}
        ready = expect({site: answer for site, answer in answers.items() if site not in waiting}, m.Ready)
        watch(dict(waiting))
        if not waiting:
            return ready
        link.ask(m.Close(), ready, m.Closed)
        # A steward may take days, so sites are asked ever less often. The study can be stopped meanwhile.
        ask_again = time.monotonic() + pause * random.uniform(0.5, 1)
        while (left := ask_again - time.monotonic()) > 0:
            time.sleep(min(left, 1))
            watch(dict(waiting))
        pause = min(1.5 * pause, 2 + (time.monotonic() - began) / 100, _LONGEST_PAUSE)
