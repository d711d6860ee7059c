from itertools import count

import pytest
from studies import R, Sites

from biobank_agent.study.demo import write_demo_sites


@pytest.fixture
def sites(tmp_path):
    """sites(table) deals a table out to three new sites."""
    numbers = count()
    return lambda table, **options: Sites(tmp_path / f"sites-{next(numbers)}", table, **options)


@pytest.fixture(scope="session")
def r(program, tmp_path_factory):
    return R(program("Rscript"), tmp_path_factory.mktemp("r"))


@pytest.fixture(scope="session")
def demo_root(tmp_path_factory):
    write_demo_sites(root := tmp_path_factory.mktemp("demo") / "sites")
    return root
