"""Submit a job with the user's kit, wait for it, and download its result."""

import json
import signal
import time
from pathlib import Path
from typing import NoReturn

from nvflare.fuel.flare_api.flare_api import new_secure_session

from biobank_agent.autofl.harness.steps import finish, numbers


def federate(folder: str, kit: str, user: str, study: str, download: str) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    session = new_secure_session(user, kit, study=study, timeout=30)
    job_id, started = session.submit_job(folder), time.monotonic()
    print(f"Submitted as {job_id}")
    try:
        while not (meta := session.get_job_meta(job_id))["status"].startswith("FINISHED"):
            time.sleep(min(10, 0.2 + (time.monotonic() - started) / 50))
    except KeyboardInterrupt:  # a job that is given up must not hold the sites
        session.abort_job(job_id)
        raise
    if meta["status"] != "FINISHED:COMPLETED":
        finish(error=f"NVFlare ended the job {job_id} as {meta['status']}. {meta.get('job_deploy_detail', '')}")
    result = Path(session.download_job_result(job_id, download))
    session.close()
    rounds = [json.loads(line) for log in result.rglob("round_metrics.jsonl") for line in log.read_text().splitlines()]
    sites = rounds[-1].get("sites", []) if rounds else []
    finish(
        metrics={site["name"]: numbers({each["name"]: each["value"] for each in site["metrics"]}) for site in sites},
        weights={site["name"]: site.get("weight") or 1 for site in sites},
        rounds=len(rounds),
    )
