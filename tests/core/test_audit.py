from concurrent.futures import ThreadPoolExecutor

import pytest

from biobank_agent.core.audit import AuditLog
from biobank_agent.core.errors import UserError


@pytest.fixture
def log(tmp_path):
    log = AuditLog(tmp_path / "log.jsonl")
    for number in range(3):
        log.append("step", number=number, padding="x" * 5000)
    return log


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: lines[1:],
        lambda lines: lines[::-1],
        lambda lines: [lines[0].replace(b"step", b"stop"), *lines[1:]],
    ],
    ids=["removed", "reordered", "edited"],
)
def test_a_changed_log_is_refused(log, change):
    log.path.write_bytes(b"".join(change(log.path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(UserError, match="line 1"):
        log.entries()


def test_a_line_torn_by_a_crash_is_dropped(log):
    log.path.write_bytes(log.path.read_bytes()[:-100])
    log.append("after")
    assert [entry.event for entry in log.entries()] == ["step", "step", "after"]


def test_many_writers_keep_one_chain(log):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: AuditLog(log.path).append("parallel", number=number), range(24)))
    assert len(log.entries()) == 27
