import pytest
from browsing import Visitor, chromium
from consoles import Console

from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.engines import EmbeddedEngine


@pytest.fixture
def consoles(tmp_path, demo_root):
    """consoles() starts a console, on the demo's sites unless it is given others."""
    started = []

    def start(sites=demo_root, engine=None, **options):
        started.append(Console(tmp_path / "runs", engine or (sites and EmbeddedEngine(sites)), **options))
        return started[-1]

    yield start
    for console in started:
        console.close()
    for state in tmp_path.glob("runs/*/server/state.json"):
        RunFolder(state.parents[1]).request_abort()


@pytest.fixture
def console(consoles):
    return consoles()


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program("chromium")) as started:
        yield started


@pytest.fixture
def visitor(browser):
    visitor = Visitor(browser)
    yield visitor
    visitor.context.close()
