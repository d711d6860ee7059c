"""Submit a job with the user's kit, wait for it, and download its result."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from nvflare.fuel.flare_api.api_spec import InvalidJobDefinition
from nvflare.fuel.flare_api.flare_api import Session, new_secure_session

from biobank_agent.autofl.harness.steps import finish, last_reports
from biobank_agent.flare.endings import why_ended

# The federation would not run these, or a person ended them. They say nothing about the candidate.
_NOT_RUN = ("CAN_NOT_SCHEDULE", "FAILED_TO_RUN", "ABANDONED", "ABORTED")


def federate(folder: str, kit: str, user: str, study: str, download: str) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        session = new_secure_session(user, kit, study=study, timeout=30)
        job_id = session.submit_job(folder)
        print(f"Submitted as {job_id}")
        _await_completion(session, job_id)
        result = Path(session.download_job_result(job_id, download))
        session.close()
    except InvalidJobDefinition:
        raise
    except Exception as error:
        finish(hindrance=f"The federation did not serve {user}: {str(error).rstrip('.') or type(error).__name__}.")
    finish(**last_reports(result))


def _await_completion(session: Session, job_id: str) -> None:
    started = time.monotonic()
    try:
        while not (meta := session.get_job_meta(job_id))["status"].startswith("FINISHED"):
            time.sleep(min(10, 0.2 + (time.monotonic() - started) / 50))
    except BaseException:  # a job that is given up must not hold the sites
        with suppress(Exception):
            session.abort_job(job_id)
        raise
    if (ending := meta["status"].removeprefix("FINISHED:")) != "COMPLETED":
        finish(**{"hindrance" if ending in _NOT_RUN else "error": why_ended(job_id, meta)})
