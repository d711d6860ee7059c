import shutil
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


@pytest.fixture
def example(tmp_path):
    """A copy of the example's job.py, in a folder whose name has a space."""
    return shutil.copytree(EXAMPLE, tmp_path / "my job", ignore=shutil.ignore_patterns("__pycache__", ".*")) / "job.py"
