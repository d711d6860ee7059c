"""A study from Python: `plan`, `review`, `approve`, `run`, `verify`. The command line calls these too."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from biobank_agent.core import approvals
from biobank_agent.core.documents import parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic, write_json
from biobank_agent.core.home import home
from biobank_agent.study.contract import Contract, parse_contract, read_contract
from biobank_agent.study.coordinator import proposing, verification
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.coordinator.machine import Coordinator, keep_prompts_in
from biobank_agent.study.coordinator.run_folder import RunFolder, State, Status, new_name
from biobank_agent.study.language.request import Request
from biobank_agent.study.language.script import read_script, read_variables, script_text
from biobank_agent.study.language.understood import as_understood
from biobank_agent.study.messages import Transport
from biobank_agent.study.model.results import Results
from biobank_agent.study.review import Review, build_review

__all__ = [
    "Contract",
    "Results",
    "Review",
    "approve",
    "load",
    "plan",
    "review",
    "run",
    "save",
    "save_variables",
    "verify",
]

Sites = str | Path | Transport
"""A sites root, or a transport."""
ContractLike = Contract | dict[str, Any] | str | Path


def plan(question: str, sites: Sites, *, prompts: Path | None = None, **options: Any) -> Contract:
    """`options` are planner, consent, guidance, answers, purpose, ethics_reference, min_cell and protected."""
    brief, link = parse_document({"question": question, **options}, Brief, source="The request"), Link(connect(sites))
    keep_prompt = keep_prompts_in(prompts or home("prompts") / new_name())
    return proposing.propose(link, brief, proposing.discover_for(link, brief), keep_prompt).contract


def review(contract: ContractLike, sites: Sites | None = None) -> Review:
    """With `sites`, each also tries the adapters on its own columns and applies its policy."""
    contract = load(contract).model_copy(update={"status": "proposed", "approval": None})
    return build_review(contract) if sites is None else proposing.review(Link(connect(sites)), contract)


def approve(contract: ContractLike, *, by: str, shown: Review | None = None, days: float = 30) -> Contract:
    """Sign the contract with your key. `shown` is the review that you read."""
    contract = load(contract).stamped()
    shown = shown or build_review(contract)
    if contract.status == "rejected":
        raise UserError("This contract was rejected. Plan the study again.")
    if shown.contract_digest != contract.digest:
        raise UserError("That review is of another contract. Review this one first.")
    if shown.blockers:
        raise UserError(f"This proposal cannot be approved. {' '.join(shown.blockers)}")
    approval = approvals.approve(contract.digest, by=by, review_digest=shown.digest, valid_for=timedelta(days=days))
    return contract.model_copy(update={"status": "approved", "approval": approval})


def run(
    contract: ContractLike, sites: Sites, output: str | Path, on_status: Callable[[Status], None] = lambda status: None
) -> Results:
    contract = load(contract)
    contract.check_approved()
    transport = connect(sites)
    folder = RunFolder.create(Path(output), Path(sites) if isinstance(sites, str | Path) else None)
    folder.submit_proposal(contract)
    require_completed(Coordinator(folder, transport, on_status=on_status).drive())
    return folder.results()


def verify(run_folder: str | Path) -> verification.Verified:
    return verification.verify(Path(run_folder))


def load(contract: ContractLike) -> Contract:
    if isinstance(contract, str | Path):
        return read_contract(Path(contract))
    return contract if isinstance(contract, Contract) else parse_contract(contract, "The contract")


def save(contract: Contract, path: str | Path) -> None:
    try:
        write_json(Path(path), contract.as_document(), overwrite=False)
    except FileExistsError:
        raise UserError(f"{path} already exists and will not be overwritten. Choose another name.") from None


def script_from(file: str | Path | None, variables: str | Path | None) -> str | None:
    """The text of a study script, with the variables of both files written into it."""
    if not (file or variables):
        return None
    request = read_script(Path(file)) if file else Request()
    if file and not (request.analyses or request.question):
        raise UserError(f"{file} has no analyses. Under `analyses:`, add a line such as `main: count()`.")
    saved = read_variables(Path(variables)) if variables else {}
    return script_text(request.changed(variables=saved | request.variables))


def save_variables(study: ContractLike, path: str | Path) -> list[str]:
    """Save the variables of a contract or of a run's folder, with each site's mappings. Gives their names."""
    is_run = isinstance(study, str | Path) and Path(study).is_dir()
    contract = RunFolder.open(Path(str(study))).proposal() if is_run else load(study)
    if contract.questions:
        raise UserError("This study has open questions, so its mappings are not settled. Answer them first.")
    variables = as_understood(contract).variables
    try:
        write_atomic(Path(path), script_text(Request(variables=variables)), overwrite=False)
    except FileExistsError:
        raise UserError(f"{path} already exists and will not be overwritten. Choose another name.") from None
    return list(variables)


def connect(sites: Sites) -> Transport:
    from biobank_agent.study.embedded import EmbeddedTransport

    return EmbeddedTransport(Path(sites)) if isinstance(sites, str | Path) else sites


def require_completed(status: Status) -> None:
    if status.state is not State.COMPLETED:
        raise UserError(status.detail or f"The study is {status.state}.")


def new_run_path() -> Path:
    return home("runs") / new_name()
