"""A site checks for itself, whatever a coordinator sends and whatever has happened to its files."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx
from studies import Meddling, Recording, analysis, people, release, where

from biobank_agent.core.errors import UserError
from biobank_agent.study import api, messages
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.embedded import EmbeddedTransport
from biobank_agent.study.site.data import SiteData
from biobank_agent.study.site.handler import Site
from biobank_agent.study.site.records import Records
from biobank_agent.study.site.store import Store

MEAN = analysis("numeric_sufficient_statistics", fields=["marker"])


@pytest.fixture
def federation(sites):
    return sites(people())


@pytest.fixture
def approved(federation):
    return api.approve(federation.contract(MEAN), by="tester")


def at(kind, change, after=0):
    """Change one message of this kind, after letting some pass."""

    def meddle(task, transport):
        if task["body"]["kind"] == kind:
            transport.passed = getattr(transport, "passed", 0) + 1
            return change(task, transport) if transport.passed == after + 1 else None

    return meddle


def logged(federation, site="s0"):
    return [(entry.event, entry.details.get("reason", "")) for entry in Store(federation.root / site).log.entries()]


def setting(*path, to):
    def change(task, _):
        for key in path[:-1]:
            task = task[key]
        task[path[-1]] = to

    return change


@pytest.mark.parametrize(
    ("meddle", "reason"),
    [
        (at("open", setting("body", "contract", "status", to="proposed")), "only proposed"),
        (at("open", setting("body", "contract", "cohorts", "all", to=where("marker", "gt", 90))), "since been changed"),
        (at("open", setting("body", "contract", "approval", "by", to="Somebody else")), "edited or forged"),
        (at("open", setting("signature", to="00" * 64)), "not signed for this session"),
        (at("open", setting("version", to="9.9")), "Install the same"),
        (at("open", lambda *_: b"{not json"), "malformed"),
        (at("open", lambda *_: b" " * (messages.MAX_MESSAGE_BYTES + 1)), "larger than the limit"),
        (at("begin", setting("body", "offers", "s1", "standing", "min_cell", to=3)), "not signed by that site"),
        (at("begin", setting("body", "offers", "s1", "public", to="11" * 32)), "not signed by that site"),
        (at("round", setting("sequence", to=1), 1), "repeated"),
        (at("round", setting("body", "total", to=None), 1), "out of order"),
        (at("round", setting("body", "requests", to=[{"ask": "rows"}]), 1), "malformed"),
    ],
)
def test_a_bad_message_is_refused_and_logged(federation, approved, meddle, reason):
    with pytest.raises(UserError, match=reason):
        release(approved, Meddling(federation.root, meddle))
    assert any(event == "refused" and reason in text for event, text in logged(federation))
    assert release(approved, federation.root).cohorts["all"].n == 600


def test_an_expired_approval_is_refused_by_the_site_itself(federation):
    expired = api.approve(federation.contract(MEAN), by="tester", days=0)
    (answer,) = Link(EmbeddedTransport(federation.root)).send(messages.Open(contract=expired), ["s0"]).values()
    assert "expired" in answer.reason


def test_a_replayed_approval_gives_the_same_release_even_on_new_data(federation, approved):
    first = release(approved, federation.root)
    federation.save(federation.table.assign(marker=federation.table.marker + 1)[:500])
    assert release(approved, federation.root) == first
    assert [event for event, _ in logged(federation)] == ["asked", "released", "replayed"]


def test_a_site_cut_off_at_the_very_end_finishes_on_the_next_run(federation, approved):
    def restart(_, transport):
        transport.handlers["s1"].close()
        transport.handlers["s1"] = Site(federation.root / "s1")

    with pytest.raises(UserError, match="s1.*restarted"):
        release(approved, Meddling(federation.root, at("collect", restart)))
    assert release(approved, federation.root).cohorts["all"].n == 600
    assert [event for event, _ in logged(federation, "s1")].count("released") == 1
    assert [study.state for study in Records(Store(federation.root / "s1")).studies()] == ["finished"]


def test_a_moved_or_renamed_site_keeps_its_ledger_and_a_copy_gets_its_own(federation, approved, tmp_path):
    first, identity = release(approved, federation.root), Store(federation.root / "s0").identity.public
    federation.root = federation.root.rename(tmp_path / "moved")
    assert release(approved, federation.root) == first
    assert [event for event, _ in logged(federation)] == ["asked", "released", "replayed"]
    renamed = (federation.root / "s0").rename(tmp_path / "north")
    assert Store(renamed).identity.public == identity
    assert Store(shutil.copytree(renamed, tmp_path / "copy")).identity.public != identity


def test_a_site_that_restarts_releases_once(federation, approved):
    def restart(_, transport):
        transport.handlers["s1"].handle(b"")  # its process is gone, and with it its lock
        transport.handlers["s1"] = Site(federation.root / "s1")

    with pytest.raises(UserError, match="s1.*restarted"):
        release(approved, Meddling(federation.root, at("round", restart, 2)))
    (row,) = release(approved, federation.root).analyses["it"].rows
    assert row["mean"] == approx(federation.table.marker.mean())
    assert [event for event, _ in logged(federation, "s1")].count("released") == 1


def test_a_slow_site_finishes_and_a_silent_one_is_named(federation, approved):
    def delayed(timeout):
        def delay(_, transport):
            handle = transport.handlers["s2"].handle

            def slowly(*arguments):
                transport.handlers["s2"].handle = handle
                time.sleep(1)
                return handle(*arguments)

            transport.handlers["s2"].handle, transport._timeout = slowly, timeout

        return Meddling(federation.root, at("round", delay, 1))

    assert release(approved, delayed(60)).cohorts["all"].n == 600
    with pytest.raises(UserError, match=r"No answer came from .*s2"):
        release(federation.contract(MEAN), delayed(0.5))


def test_two_studies_at_once_both_finish(federation):
    with ThreadPoolExecutor() as pool:
        sizes = pool.map(
            lambda age: federation.study(MEAN, {"all": where("years", "gt", age)}).cohorts["all"].n, [40, 60]
        )
        assert list(sizes) == [(federation.table.years > age).sum() for age in (40, 60)]


def test_a_long_fit_reads_each_file_once_and_writes_nothing_there(federation, monkeypatch):
    reads, harmonise = [], SiteData.harmonise
    monkeypatch.setattr(SiteData, "harmonise", lambda *arguments: reads.append(1) or harmonise(*arguments))
    before = sorted(federation.root.rglob("*"))
    model = analysis("glm", family="binomial", outcome=where("arm", "eq", "treated"), covariates=["years", "marker"])
    release(federation.contract(model), transport := Recording(federation.root))
    assert len(list(transport.shares())) >= 8
    assert len(reads) == 3
    assert sorted(federation.root.rglob("*")) == before


@pytest.mark.parametrize("damage", ["deleted", "emptied", "cut", "edited"])
def test_a_damaged_ledger_stops_releases_and_is_not_reset(federation, damage):
    federation.policy("s1", studies_per_researcher=50)
    federation.study(MEAN)
    path = Store(federation.root / "s1").path
    whole = path.read_bytes()
    path.write_bytes(
        {"cut": whole[: len(whole) // 2], "edited": whole.replace(b"finished", b"rejected")}.get(damage, b"")
    )
    if damage == "deleted":
        path.unlink()
    for _ in range(2):
        with pytest.raises(UserError, match="s1.*ledger.*damaged"):
            federation.study(MEAN)
    path.write_bytes(whole)
    assert federation.study(MEAN).cohorts["all"].n == 600
