import subprocess
import sys

import pytest

FAILING_COMMAND = """
import resource
from biobank_agent.cli import main

def app(prog_name):
    if {limited}:
        resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))
    raise {error}

main.app = app
main.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")
@pytest.mark.parametrize(
    ("error", "limited", "message"),
    [
        ("MemoryError", False, "too little memory"),
        ("ImportError('lib.so: failed to map segment from shared object')", False, "too little memory"),
        ("NameError", True, "too little memory"),
        ("NameError", False, "unexpected fault"),
    ],
)
def test_too_little_memory_is_named_however_it_shows(error, limited, message):
    script = FAILING_COMMAND.format(error=error, limited=limited)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
