import shutil
from contextlib import closing

import pytest
from desks import PASSPHRASE, Agent, approve, browser, onboard

from biobank_agent.desk.desk import Desk
from biobank_agent.genome.api import install_demo
from biobank_agent.trials.api import Session


@pytest.fixture(scope="session")
def demo_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIOBANK_AGENT_HOME", str(folder))
        install_demo()
    return folder


@pytest.fixture
def genome(home, demo_home):
    shutil.copytree(demo_home, home, dirs_exist_ok=True)


@pytest.fixture
def desk(genome):
    with closing(Desk(Session(sleep=lambda seconds: None))) as opened:
        onboard(opened.store)
        yield opened


@pytest.fixture
def agent(desk):
    return Agent.at(desk)


@pytest.fixture
def approved(desk, agent):
    agent.begin()
    approve(desk)
    return agent


@pytest.fixture
def patient(desk):
    with browser(desk) as client:
        client.post("/sign-in", data={"passphrase": PASSPHRASE})
        yield client


@pytest.fixture
def other_genome(tmp_path):
    path = tmp_path / "other.vcf"
    columns = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT OTHER\nchr1 1500 rs77 C T . PASS . GT 1/1\n"
    path.write_text("##fileformat=VCFv4.2\n##reference=GRCh38\n" + columns.replace(" ", "\t"))
    return path
