"""`scaffold`: an approved study's cohort, fields and adapters as an NVFlare training job."""

import json
from collections.abc import Mapping
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from string import Template

from biobank_agent.autofl.study_model import Seat, Seats
from biobank_agent.core.approvals import approve, own_key
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import new_folder, write_atomic, write_json
from biobank_agent.flare.local import client_names
from biobank_agent.study.embedded import site_folders
from biobank_agent.study.site.policy import PolicyRefusal
from biobank_agent.study.site.training import METRICS, admit, check_policy
from biobank_agent.study.training import Training


def willing_sites(plan: Training, sites_root: Path) -> dict[str, Path]:
    """Asked before the researcher approves, so that nobody signs what a site would refuse."""
    folders, refusals = site_folders(sites_root), dict[str, list[str]]()
    for site in plan.sites:
        if site not in folders:
            raise UserError(f"{sites_root} has no folder for {site}.")
        try:
            check_policy(folders[site], plan, own_key().public)
        except PolicyRefusal as refusal:
            refusals.setdefault(str(refusal), []).append(site)
    if refusals:
        reasons = " ".join(f"Refused by {', '.join(sites)}. {reason}" for reason, sites in refusals.items())
        raise UserError(f"{reasons} To go on without a site, name the others with --site.")
    return {site: folders[site].resolve() for site in plan.sites}


def scaffold(plan: Training, folders: Mapping[str, Path], output: Path, by: str, days: float) -> list[str]:
    """Signs the plan, puts it to the sites and writes the job. Returns the sites that wait for their stewards."""
    plan = plan.model_copy(update={"approval": approve(plan.digest, by=by, valid_for=timedelta(days=days))})
    seats = {client: Seat(site=site, folder=folders[site]) for site, client in client_names(folders).items()}
    metric = METRICS[plan.outcome.kind]
    # Only names that NVFlare accepts for clients go into code. The study's own words stay in the JSON.
    blanks = {"clients": json.dumps(list(seats)), "terms": len(plan.terms), "metric": metric}
    blanks["mode"] = "min" if metric == "rmse" else "max"
    with new_folder(output) as draft:
        for name in ("job.py", "client.py", "newton.py"):
            template = files("biobank_agent.autofl").joinpath("templates", f"{name}.txt").read_text()
            write_atomic(draft / name, Template(template).substitute(blanks))
        write_json(draft / "training.json", plan.as_document())
        write_json(draft / "sites.json", Seats(clients=seats, terms=plan.terms))
        return [site for site, folder in folders.items() if not admit(folder, site, plan)]
