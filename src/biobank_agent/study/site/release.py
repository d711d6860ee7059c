"""One approved contract's release at a site: from its offer, through the rounds, to the signed results."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.approvals import is_signed
from biobank_agent.core.digests import digest
from biobank_agent.core.errors import UserError
from biobank_agent.study import messages as m
from biobank_agent.study.contract import Contract
from biobank_agent.study.disclosure.modes import THRESHOLD_SPREAD
from biobank_agent.study.disclosure.near_copies import questions_in
from biobank_agent.study.disclosure.pool import Terms
from biobank_agent.study.model.profile import rounded_count
from biobank_agent.study.model.results import Results, SiteSignature, SiteSummary, signed_digest
from biobank_agent.study.pooling.keys import KeyPair, ReleaseKeys, seal, subkey, unseal
from biobank_agent.study.pooling.rounds import Rounds
from biobank_agent.study.site.analysis import Computed, analyse
from biobank_agent.study.site.patients import Patients
from biobank_agent.study.site.policy import Policy, PolicyRefusal, epsilon_spent
from biobank_agent.study.site.records import Records, StudyRecord
from biobank_agent.study.terms import Standing, objections, settle


@dataclass(frozen=True)
class Admitted:
    """What a site brings to a release that has yet to be computed."""

    patients: Patients
    standing: Standing
    data: str
    """The fingerprint of its files."""


@dataclass(frozen=True)
class _Running:
    keys: ReleaseKeys
    terms: Terms
    rounds: Rounds[Computed]


class Release:
    def __init__(
        self,
        site: str,
        session: str,
        contract: Contract,
        policy: Policy,
        records: Records,
        record: StudyRecord,
        admitted: Admitted | None,
    ) -> None:
        """`admitted` is None when the approval has had its release, whose results can only be collected again."""
        self._site = site
        self._session = session
        self._contract = contract
        self._policy = policy
        self._records = records
        self._record = record
        self._admitted = admitted
        self._identity = records.store.identity
        self._own_keys = KeyPair()
        self._running: _Running | None = None
        self._computed: Computed | None = None
        self._findings = records.findings(record.release)
        self._signature = self._findings and self._sign(*self._findings)
        self._signed_now = False

    def ready(self) -> m.Ready:
        return m.Ready(offer=self._admitted and self._offer(self._admitted.standing), signed=self._signature)

    def begin(self, begin: m.Begin) -> m.Begun:
        admitted, contract, site = self._admitted, self._contract, self._site
        if admitted is None:
            raise UserError("This approval has had its release, and nothing new is computed. Approve again.")
        if self._running:
            raise UserError("The release has already begun.")
        if self._record.has_begun and self._record.data != admitted.data:
            raise UserError(
                "Its data changed after this approval's release was interrupted. Approve the contract again."
            )
        self._check_offers(begin.offers, admitted.standing)
        standings = {name: offer.standing for name, offer in begin.offers.items()}
        terms = settle(contract, standings)
        self._spend(terms, standings, admitted.data)

        public_keys = {name: offer.public for name, offer in begin.offers.items()}
        context = digest(
            [self._session, self._record.release, {name: it.signature for name, it in begin.offers.items()}]
        )
        keys = ReleaseKeys(site, self._own_keys, public_keys, context.encode())
        noise_keys = []
        if terms.protected:
            # Made from the site's key and not kept in the ledger, so that restoring an older ledger changes no noise.
            noise_keys = admitted.patients.noise_keys(contract, bytes.fromhex(self._identity.sign("noise secret", "")))
        analysis = analyse(contract, terms, admitted.patients.rows, noise_keys, self._draw_once)
        self._running = _Running(
            keys, terms, Rounds(keys, analysis, terms.min_cell + THRESHOLD_SPREAD, terms.protected)
        )
        return m.Begun(envelopes=keys.envelopes())

    def next_round(self, round_: m.Round) -> m.Shared:
        running = self._running
        if running is None or self._computed:
            raise UserError("A round came out of order.")
        if running.rounds.number == 0:
            running.keys.open_envelope(round_.envelopes)
        if share := running.rounds.next_share(round_.total):
            return m.Shared(share=share)
        self._computed = running.rounds.outcome()
        if not running.keys.leads:
            return m.Shared(share=None)
        results = self._computed.results.model_dump_json().encode()
        return m.Shared(share=None, proposal=seal(subkey(running.keys.secret, b"results"), results))

    def sign(self, sign: m.Sign) -> m.Signed:
        """The results are on disk and in the log before the signature leaves."""
        if not (self._running and self._computed and self._admitted) or self._signed_now:
            raise UserError("It was asked to sign out of order.")
        proposed, results = unseal(subkey(self._running.keys.secret, b"results"), sign.proposal), self._computed.results
        if proposed != (own := results.model_dump_json().encode()):
            if not _nearly_equal(from_json(proposed), from_json(own)):
                raise UserError("Its own results differ from the leading site's. Check that both run the same version.")
            results = Results.model_validate_json(proposed)
        summary = self._summary(self._admitted, self._running.terms, self._computed)
        self._records.keep_findings(self._record.release, results, summary)
        signature = self._sign(results, summary)
        if signature != self._signature:
            self._log(
                "released", mode=results.mode, results=signature.results_digest, rounds=self._running.rounds.number
            )
        self._findings, self._signature, self._signed_now = (results, summary), signature, True
        return m.Signed(signature=signature)

    def collect(self, collect: m.Collect) -> m.Released:
        """Only once every site has signed the same."""
        if not (self._findings and self._signature):
            raise UserError("It has signed no results for this approval.")
        for site in self._contract.adapters:
            signed = collect.signatures.get(site)
            if not signed or signed.results_digest != self._signature.results_digest:
                raise UserError(f"The site {site} has not signed the same results.")
            if not signed.is_valid(self._record.release, site):
                raise UserError(f"The signature relayed for {site} is not valid.")
            self._check_peer(site, signed.key)
        if self._record.state == "finished":
            self._log("replayed")
        self._record = self._records.save(self._record, state="finished")
        results, summary = self._findings
        findings = m.Findings(summary=summary, results=results if self._site == min(self._contract.adapters) else None)
        key = self._own_keys.shared_with(self._session, b"findings")
        return m.Released(public=self._own_keys.public, sealed_findings=seal(key, findings.model_dump_json().encode()))

    def close(self) -> None:
        if self._running:
            self._running.rounds.close()
            if not self._signed_now:
                self._log("stopped")

    def _offer(self, standing: Standing) -> m.Offer:
        unsigned = m.Offer(standing=standing, public=self._own_keys.public, signature="")
        signature = self._identity.sign("offer", unsigned.statement(self._session, self._record.release, self._site))
        return unsigned.model_copy(update={"signature": signature})

    def _check_offers(self, offers: Mapping[str, m.Offer], standing: Standing) -> None:
        if set(offers) != set(self._contract.adapters) or offers[self._site] != self._offer(standing):
            raise UserError("The offers relayed are not those of the contract's sites.")
        for site, offer in offers.items():
            statement = offer.statement(self._session, self._record.release, site)
            if not is_signed(offer.standing.key, offer.signature, "offer", statement):
                raise UserError(f"The offer relayed for {site} is not signed by that site.")
            self._check_peer(site, offer.standing.key)

    def _check_peer(self, site: str, key: str) -> None:
        pinned = self._policy.peer_keys
        if pinned is not None and site != self._site and pinned.get(site) != key:
            raise PolicyRefusal(f"The key relayed for {site} is not the one in its peer_keys.")

    def _spend(self, terms: Terms, standings: Mapping[str, Standing], data: str) -> None:
        """Budgets are spent as a release begins, whether or not it ends."""
        site, contract, record = self._site, self._contract, self._record
        epsilon = max(record.epsilon, epsilon_spent(site, contract, terms.trusted_sources))
        refusals = objections(site, contract, terms, standings)
        refusals += self._policy.objections(site, contract, terms.trusted_sources)
        refusals += self._records.budget_objections(self._policy, record.release, record.researcher, epsilon)
        if refusals:
            raise PolicyRefusal(" ".join(refusals))
        if record.protected:
            self._records.keep_questions(record, questions_in(contract, site, data, terms.trusted_sources))
        self._record = self._records.save(record, state="begun", epsilon=epsilon, data=data)

    def _draw_once(self, key: str, draw: Callable[[], Numbers]) -> Numbers:
        """Fresh Laplace noise on the same question could be averaged away."""
        store, kind = self._records.store, f"noise {self._record.release}"
        if (drawn := store.get(kind, key)) is None:
            store.put(kind, key, drawn := draw().tobytes())
            store.commit()
        return np.frombuffer(drawn)

    def _summary(self, admitted: Admitted, terms: Terms, computed: Computed) -> SiteSummary:
        patients, min_cell = admitted.patients, terms.min_cell
        unusable = {} if terms.protected else {name: n for name, n in patients.unusable.items() if n >= min_cell}
        held = self._contract.fields_at(self._site) - set(admitted.standing.empty)
        return SiteSummary(
            site=self._site,
            display_name=patients.display_name,
            rows=rounded_count(patients.rows.size, self._policy.min_cell),  # as in its profile, and so no probe
            usable_rows={name: rounded_count(n, min_cell) for name, n in computed.usable_rows.items()},
            not_collected=[name for name in self._contract.fields if name not in held],
            unusable_values={name: rounded_count(n, min_cell) for name, n in unusable.items()},
        )

    def _sign(self, results: Results, summary: SiteSummary) -> SiteSignature:
        digests = {"results_digest": signed_digest(results), "summary_digest": signed_digest(summary)}
        unsigned = SiteSignature(key=self._identity.public, signature="", **digests)
        signature = self._identity.sign("results", unsigned.statement(self._record.release, self._site))
        return unsigned.model_copy(update={"signature": signature})

    def _log(self, event: str, **details: Any) -> None:
        record = self._record
        self._records.store.log.append(event, digest=record.digest, release=record.release, by=record.by, **details)


def _nearly_equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_nearly_equal(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_nearly_equal, first, second))
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-9)
    return bool(first == second)
