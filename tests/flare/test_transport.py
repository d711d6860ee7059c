"""The real transport, courier and executor, joined by a stand-in for NVFlare's network that can be made to fail."""

import json
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.shareable import ReservedHeaderKey, Shareable, make_reply

from biobank_agent.flare.courier import Courier
from biobank_agent.flare.executor import BiobankAnalysisExecutor
from biobank_agent.flare.local import prepare_simulator
from biobank_agent.flare.transport import JobTransport, Lost
from biobank_agent.flare.wire import ANALYSIS, DISCOVERY, GOODBYE, HELLO, Limits
from biobank_agent.study import api
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.machine import Coordinator
from biobank_agent.study.coordinator.run_folder import Decision, RunFolder, State
from biobank_agent.study.embedded import site_folders
from biobank_agent.study.site.handler import Site
from biobank_agent.study.site.steward import Steward

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("flare")]


class Network:
    """Both a job's host and its server's engine. `meddle(client, task, reply)` is what the server receives."""

    def __init__(self, sites: Path, folder: Path):
        self.clients = {site: site for site in site_folders(sites)}
        self.online, self.tasks, self.jobs, self.open_jobs = list(self.clients), [], 0, 0
        self.meddle = lambda client, task, reply: reply
        self.run, self._workspace = RunFolder.create(folder / "run"), folder / "workspace"
        prepare_simulator(self._workspace, site_folders(sites), [])

    def drive(self, request=None, until=(), **limits):
        if request:
            (self.run.submit_brief if isinstance(request, Brief) else self.run.submit_proposal)(request)
        self.limits = Limits(**limits)
        with JobTransport(self, self.limits, self.run) as transport:
            return Coordinator(self.run, transport).drive(until)

    def launch(self):
        self.jobs, self.open_jobs = self.jobs + 1, self.open_jobs + 1
        self._executors = {client: BiobankAnalysisExecutor() for client in self.online}
        courier = Courier(self, self.clients, self.limits)

        def close():
            courier.say_goodbye()
            self.open_jobs -= 1

        return SimpleNamespace(id=str(self.jobs), definition={}, clients=self.online, call=courier.call, close=close)

    def get_clients(self):
        return [SimpleNamespace(name=client) for client in self._executors]

    def new_context(self):
        return nullcontext()

    def send_aux_request(self, targets, topic, request, timeout, context, optional):
        (client,), task = targets, request.get_header(ReservedHeaderKey.TASK_NAME)
        self.tasks.append(task)
        engine = SimpleNamespace(get_workspace=lambda: SimpleNamespace(get_root_dir=lambda: self._workspace))
        context = SimpleNamespace(get_engine=lambda: engine, get_identity_name=lambda: client)
        return {client: self.meddle(client, task, self._executors[client].execute(task, request, context, None))}


@pytest.fixture
def network(sites, tmp_path):
    return Network(sites, tmp_path)


@pytest.fixture
def stuck_site(monkeypatch):
    handle, freed = Site.handle, threading.Event()
    monkeypatch.setattr(
        Site, "handle", lambda site, *args: (site.name != "site_b" or freed.wait()) and handle(site, *args)
    )
    yield
    freed.set()


def test_tasks_carry_their_names_in_order(network, approved):
    assert network.drive(approved).state is State.COMPLETED
    assert list(dict.fromkeys(network.tasks)) == [HELLO, DISCOVERY, ANALYSIS, GOODBYE]
    assert (network.jobs, network.open_jobs) == (1, 0)


def test_one_connection_serves_several_calls(network, tmp_path):
    network.limits = Limits()
    with JobTransport(network, network.limits) as sites:
        proposal = api.plan("Mean age", sites)
        approved = api.approve(proposal, by="tester", shown=api.review(proposal, sites))
        assert api.run(approved, sites, tmp_path / "out").analyses
    assert network.jobs == 1


def test_a_lost_reply_is_asked_for_again_and_not_computed_again(network, approved, sites):
    dropped = set()

    def drop_each_once(client, task, reply):
        if client == "site_a" and "reply" in reply and reply["reply"] not in dropped:
            dropped.add(reply["reply"])
            return make_reply(ReturnCode.TIMEOUT)
        return reply

    network.meddle = drop_each_once
    assert network.drive(approved).state is State.COMPLETED
    assert len(dropped) > 5
    assert [entry.event for entry in Steward(sites / "site_a").log()] == ["reviewed", "asked", "released"]


@pytest.mark.parametrize(
    "fault", [make_reply(ReturnCode.EXECUTION_EXCEPTION), make_reply(ReturnCode.TASK_DATA_FILTER_ERROR), Shareable()]
)
def test_an_executor_that_fails_is_never_a_success(network, approved, fault):
    network.meddle = lambda client, task, reply: fault if (client, task) == ("site_c", ANALYSIS) else reply
    status = network.drive(approved)
    assert status.state is State.FAILED
    assert "Site site_c stopped. Its executor failed" in status.detail
    assert not (network.run.path / "results.json").exists()


def test_an_exception_leaves_the_site_without_its_text(network, approved, monkeypatch):
    class Panic(BaseException):
        pass

    def panic(*arguments):
        raise Panic("patient P-17")

    monkeypatch.setattr(Site, "handle", panic)
    status = network.drive(approved)
    assert status.state is State.FAILED
    assert status.detail.endswith("It could not answer (Panic).")


def test_another_version_is_named_before_any_profile_is_asked_for(network):
    def older(client, task, reply):
        if (client, task) == ("site_b", HELLO) and "reply" in reply:
            reply["reply"] = json.dumps(json.loads(reply["reply"]) | {"version": "0.0.7"})
        return reply

    network.meddle = older
    status = network.drive(Brief(question="Mean age"))
    assert "Site site_b stopped. It runs biobank-agent 0.0.7, and the coordinator" in status.detail
    assert DISCOVERY not in network.tasks


def test_only_known_progress_codes_are_kept_and_not_without_end(network, approved):
    def chatter(client, task, reply):
        reply["progress"] = [*reply["progress"], "age=47", {}, *["catalog_started"] * 1000] if task == DISCOVERY else []
        return reply

    network.meddle = chatter
    assert network.drive(approved).state is State.COMPLETED
    assert "age=47" not in (network.run.server / "workflow_events.json").read_text()
    assert len(network.run.events()) < 100


def test_planning_names_a_site_that_is_down(network):
    network.online.remove("site_c")
    assert network.drive(Brief(question="Mean age"), [State.WAITING_FOR_APPROVAL]).state is State.WAITING_FOR_APPROVAL
    assert set(network.run.proposal().adapters) == {"site_a", "site_b"}
    assert "site_c" in network.run.review().as_text()
    assert "not connected" in network.run.review().as_text()


def test_a_contract_does_not_run_without_one_of_its_sites(network, approved):
    network.online.remove("site_c")
    assert network.drive(approved).detail.startswith("site_c is not connected")


def test_a_site_that_is_alive_but_too_slow_is_named(network, approved, stuck_site):
    status = network.drive(approved, answer=3)
    assert status.state is State.FAILED
    assert "site_b" in status.detail
    assert "within 3 seconds" in status.detail


def test_a_job_that_nvflare_ends_names_the_site_that_had_not_answered(network, approved, stuck_site, monkeypatch):
    call, last = Courier.call, []

    def end_when_only_one_is_awaited(courier, command):
        if command.op == "poll" and last[-1].working == ["site_b"] and DISCOVERY in network.tasks:
            raise Lost("NVFlare ended the job.")
        last.append(call(courier, command))
        return last[-1]

    monkeypatch.setattr(Courier, "call", end_when_only_one_is_awaited)
    assert network.drive(approved).detail == "NVFlare ended the job. It was waiting for site_b."


def test_stopping_does_not_wait_for_a_slow_site(network, approved, stuck_site):
    network.meddle = lambda client, task, reply: (task == DISCOVERY and network.run.request_abort()) or reply
    assert network.drive(approved).state is State.ABORTED
    assert network.open_jobs == 0


@pytest.mark.parametrize("cause", ["a long wait", "a restarted site"])
def test_a_decision_outlives_the_job_that_planned_it(network, proposal, eventually, cause):
    def decide():
        eventually(lambda: network.run.status().state is State.WAITING_FOR_APPROVAL)
        if cause == "a long wait":
            eventually(lambda: network.open_jobs == 0)
        else:
            gone = make_reply(ReturnCode.COMMUNICATION_ERROR)
            network.meddle = lambda client, task, reply: gone if (client, network.jobs) == ("site_a", 1) else reply
        network.run.submit_decision(Decision.approving(network.run.review(), "tester"))

    threading.Thread(target=decide, daemon=True).start()
    status = network.drive(proposal, lost=1, **({"idle": 2} if cause == "a long wait" else {}))
    assert (status.state, status.detail) == (State.COMPLETED, "")
    assert json.loads((network.run.server / "job" / "parties.json").read_text())["job_id"] == str(network.jobs) != "1"
