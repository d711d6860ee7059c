import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "autofl"


@pytest.fixture(scope="session")
def edit():
    def replace(path, *changes):
        text = path.read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text, old
            text = text.replace(old, new)
        path.write_text(text)

    return replace


@pytest.fixture(scope="session")
def library():
    def need(name):
        if not find_spec(name):  # CI installs them all, so there a gap is a failure
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}, which `make frameworks` installs")

    return need


@pytest.fixture
def example(tmp_path):
    """A copy of the example's job.py, in a folder whose name has a space."""
    return shutil.copytree(EXAMPLE, tmp_path / "my job", ignore=shutil.ignore_patterns("__pycache__", ".*")) / "job.py"
