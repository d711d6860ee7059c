"""A relay that reads, alters, replays, drops and invents. It learns no total, and gets nothing else released."""

import json
import shutil
from base64 import urlsafe_b64decode, urlsafe_b64encode

import numpy as np
import pytest
from every_method import every_method_contract
from studies import Meddling, Recording, analysis, people, release, where

from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.embedded import EmbeddedTransport
from biobank_agent.study.messages import Begin, Collect, Open, Refused, Round, Sign
from biobank_agent.study.pooling import blinded_test, masked_sums
from biobank_agent.study.pooling.rounds import combine
from biobank_agent.study.site.handler import Site
from biobank_agent.study.site.store import Store

MEAN = analysis("numeric_sufficient_statistics", fields=["marker"])


@pytest.fixture
def federation(sites):
    return sites(people()).protect()


@pytest.fixture
def approved(federation):
    return api.approve(federation.contract(MEAN), by="tester")


def events(federation):
    return {entry.event for site in federation.names for entry in Store(federation.root / site).log.entries()}


def test_shares_totals_and_results_look_like_chance_to_the_relay(federation, approved):
    results = release(approved, transport := Recording(federation.root))
    rounds = list(transport.shares())
    totals = [combine(shares).sums for shares in rounds]
    for seen in (totals, [share.sums for shares in rounds for share in shares.values()]):
        words = np.frombuffer(b"".join(seen), "<u8")
        assert len(np.unique(words)) == len(words)
        assert np.unpackbits(words.view(np.uint8)).mean() == pytest.approx(0.5, abs=0.005)
    mean = repr(results.analyses["it"].rows[0]["mean"])[:8].encode()
    assert not any(mean in reply for replies in transport.received for reply in replies.values())


def test_the_blinded_test_shows_the_relay_the_same_whether_or_not_a_count_is_small(sites):
    """Where the zero lies, how long the messages are, and how many rounds there are."""
    places, shapes = {}, set()
    for size in (0, 2, 300):
        table = people().assign(years=lambda t, size=size: 1 * (t.index < size))
        federation = sites(table).protect()
        for _ in range(15):
            contract = federation.contract(analysis("cohort_sizes"), {"all": where("years", "eq", 1)})
            release(contract, transport := Recording(federation.root))
            rounds = list(transport.shares())
            shapes.add(tuple((len(shares["s0"].sums), len(shares["s0"].tests)) for shares in rounds))
            (tested,) = [shares for shares in rounds if shares["s0"].tests]
            total = sum(np.frombuffer(share.tests, "<u4").astype(int) for share in tested.values()) % blinded_test.PRIME
            (zero,) = np.flatnonzero(total[: 2 * tested["s0"].pairs_per_test : 2] == 0)
            places.setdefault(size, set()).add(zero)
    assert len(shapes) == 1
    assert all(len(seen) >= 6 for seen in places.values())


def changed(part, change):
    def meddle(task, transport):
        total = task["body"].get("total")
        if total and total[part] and not getattr(transport, "meddled", False):
            transport.meddled = True
            total[part] = urlsafe_b64encode(change(urlsafe_b64decode(total[part]))).decode()

    return meddle


def added(amount):
    def change(sums):
        words = np.frombuffer(sums, "<u8").copy()
        words[:1] += np.uint64(amount)
        return words.tobytes()

    return change


def replaying(task, transport):
    if total := task["body"].get("total"):
        task["body"]["total"] = transport.__dict__.setdefault("first", total)


@pytest.mark.parametrize(
    "meddle",
    [
        changed("sums", added(1)),
        changed("sums", added(2**63)),
        changed("sums", lambda sums: sums[:-8]),
        changed("sums", lambda sums: bytes(len(sums))),
        changed("tokens", lambda tokens: bytes([tokens[0] ^ 1]) + tokens[1:]),
        changed("tokens", lambda tokens: tokens[4:] + tokens[:4]),
        replaying,
    ],
)
def test_an_altered_or_replayed_total_stops_every_site(federation, approved, meddle):
    with pytest.raises(UserError, match="changed on its way"):
        release(approved, Meddling(federation.root, meddle))
    assert "released" not in events(federation)


def opened(federation, approved, transport=None):
    link = Link(transport or EmbeddedTransport(federation.root))
    offers = {site: ready.offer for site, ready in link.send(Open(contract=approved), federation.names).items()}
    return link, offers


def first_shares(link, offers):
    envelopes = link.send(Begin(offers=offers), offers)["s0"].envelopes
    return {site: answer.share for site, answer in link.send(Round(envelopes=envelopes), offers).items()}


def refused(answers):
    return all(isinstance(answer, Refused) for answer in answers.values())


def test_a_total_without_one_site_or_with_one_twice_is_refused(federation, approved):
    for kept in (["s0", "s1"], ["s0", "s1", "s1"]):
        link, offers = opened(federation, approved)
        shares = first_shares(link, offers)
        assert refused(link.send(Round(total=combine({at: shares[site] for at, site in enumerate(kept)})), offers))


def test_a_site_cannot_be_dropped_or_an_old_offer_reused(federation, approved):
    link, old = opened(federation, approved)
    assert refused(link.send(Begin(offers={site: old[site] for site in ("s0", "s1")}), old))
    link, offers = opened(federation, approved)
    assert refused(link.send(Begin(offers=offers | {"s2": old["s2"]}), offers))


def test_an_invented_peer_is_refused_by_a_served_site(federation, approved, tmp_path):
    keys = {site: Store(federation.root / site).identity.public for site in federation.names}
    transport = EmbeddedTransport(federation.root)
    transport.handlers["s0"] = Site(federation.root / "s0", peer_keys=keys)
    transport.handlers["s1"] = Site(shutil.copytree(federation.root / "s1", tmp_path / "forged" / "s1"))
    with pytest.raises(UserError, match="s0 refuses.*key relayed for s1"):
        release(approved, transport)


def test_results_leave_only_when_all_have_signed_them(federation, approved):
    link, offers = opened(federation, approved)
    first_shares(link, offers)
    assert refused(link.send(Sign(proposal=b"x" * 64), ["s0"]) | link.send(Collect(signatures={}), ["s1", "s2"]))

    def without_one(task, _):
        task["body"].get("signatures", {}).pop("s2", None)

    def other_results(task, _):
        if "proposal" in task["body"]:
            task["body"]["proposal"] = task["body"]["proposal"][::-1].replace("=", "") + "AAAA"

    for meddle in (other_results, without_one):
        transport = Meddling(federation.root, meddle)
        with pytest.raises(UserError, match="stopped"):
            release(approved, transport)
    assert release(approved, federation.root).mode == "protected"


def test_a_site_that_falls_out_of_step_is_named(federation, approved):
    transport = EmbeddedTransport(federation.root)
    handle = transport.handlers["s1"].handle

    def astray(message, progress):
        reply = json.loads(handle(message, progress))
        if reply["body"].get("share"):
            reply["body"]["share"]["step"] = "AAAA"
        return json.dumps(reply).encode()

    transport.handlers["s1"].handle = astray
    with pytest.raises(UserError, match="^s1 fell out of step"):
        release(approved, transport)


def numbers_in(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif isinstance(value, int | float):
        yield value


@pytest.mark.parametrize("mode", ["exact", "protected"])
@pytest.mark.parametrize("odd_site", ["site_a", "site_b"])
def test_sites_stay_in_step_when_one_s_arithmetic_differs_in_its_last_bits(
    demo_root, tmp_path, monkeypatch, mode, odd_site
):
    root = shutil.copytree(demo_root, tmp_path / "sites")
    for site in root.iterdir():
        (site / "policy.yaml").write_text(f"results: {mode}")
    contract = every_method_contract(noised=False)
    plain = release(contract, root).model_dump()

    def nudged(function):
        def off_by_a_bit(*arguments, **options):
            found = function(*arguments, **options)
            if isinstance(found, tuple):
                return tuple(part * (1 + 4e-16) for part in found)
            if "out" in options:
                return found
            return found * (1 + 4e-16)

        return off_by_a_bit

    transport = EmbeddedTransport(root)
    handle = transport.handlers[odd_site].handle

    def on_another_processor(message, progress):
        with monkeypatch.context() as patch:
            for module, name in [
                (np, "exp"),
                (np, "log"),
                (np, "cos"),
                (np, "vecdot"),
                (np.linalg, "eigh"),
                (np.linalg, "inv"),
            ]:
                patch.setattr(module, name, nudged(getattr(module, name)))
            return handle(message, progress)

    transport.handlers[odd_site].handle = on_another_processor
    transport.exchange = lambda message, sites, progress: {
        site: transport.handlers[site].handle(message, lambda code: None) for site in sites
    }
    found = release(contract, transport).model_dump()
    assert found != plain
    assert list(numbers_in(found)) == pytest.approx(list(numbers_in(plain)), rel=1e-6, abs=1e-9)


def test_reals_of_any_size_travel_exactly():
    random = np.random.default_rng(0)
    parts = random.normal(size=(3, 500)) * 10.0 ** random.integers(-25, 30, 500)
    total = masked_sums.to_reals(sum(map(masked_sums.to_words, parts)))
    assert total == pytest.approx(parts.sum(axis=0), rel=1e-12)
    assert np.isnan(masked_sums.to_reals(masked_sums.to_words(np.array([np.inf, np.nan, 1e40])))).all()


def test_a_dozen_sites_pool_through_their_neighbours_alone(sites):
    federation = sites(people(), sites=12)
    assert federation.one("numeric_sufficient_statistics", fields=["marker"]).rows[0]["mean"] == pytest.approx(
        federation.table.marker.mean()
    )
    assert federation.protect().study(MEAN).cohorts["all"].n == pytest.approx(600, abs=7)
