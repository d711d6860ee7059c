"""A study from Python: `plan`, `review`, `approve`, `run`, `verify`. The command line calls these too."""

from collections.abc import Callable, Mapping, Sequence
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
from biobank_agent.study.notebook import RunResults
from biobank_agent.study.review import Review, build_review

__all__ = [
    "Contract",
    "Results",
    "Review",
    "approve",
    "dummy_data",
    "load",
    "plan",
    "results",
    "review",
    "run",
    "save",
    "save_variables",
    "script",
    "verify",
]

Sites = str | Path | Transport
"""A sites root, or a transport."""
ContractLike = Contract | dict[str, Any] | str | Path


def plan(
    question: str | Path,
    sites: Sites,
    *,
    variables: str | Path | None = None,
    guidance: Sequence[str] = (),
    answers: Mapping[str, str] | None = None,
    planner: str = "builtin",
    consent: bool = False,
    purpose: str | None = None,
    ethics_reference: str | None = None,
    min_cell: int | None = None,
    protected: bool = False,
    registry: Mapping[str, object] | None = None,
    prompts: Path | None = None,
) -> Contract:
    """Propose a contract. Nothing runs until it is approved.

    Args:
        question: A question in English, R calls, the text of a study script, or the Path of one.
        sites: A folder with one folder for each site, or a federation's transport.
        variables: A file of harmonised variables, from `save_variables`.
        guidance: Revisions in plain words, such as "only women over 50".
        answers: For each open question's id, the id of your choice.
        planner: What reads English: "builtin", "codex" or "provider:model".
        consent: Let a model planner see the sites' profiles.
        purpose: Why the study is done, for the sites' stewards.
        ethics_reference: That of the study's ethics approval.
        min_cell: No count below this is released. By default 5; a site may demand more.
        protected: Ask for protected results even where the sites would give exact ones.
        registry: How a trial that the question names is looked up: `http` and `cache`.
        prompts: The folder that keeps a model's prompts. By default, one in your home folder.
    """
    file = question if isinstance(question, Path) else None
    stated = {
        "question": "" if file else question,
        "script": script_from(file, variables),
        "guidance": [guidance] if isinstance(guidance, str) else guidance,
        "answers": answers or {},
        "planner": planner,
        "consent": consent,
        "purpose": purpose,
        "ethics_reference": ethics_reference,
        "min_cell": min_cell,
        "protected": protected,
        "registry": registry or {},
    }
    return plan_brief(parse_document(stated, Brief, source="The request"), sites, prompts)


def plan_brief(brief: Brief, sites: Sites, prompts: Path | None = None) -> Contract:
    link, keep_prompt = Link(connect(sites)), keep_prompts_in(prompts or home("prompts") / new_name())
    return proposing.propose(link, brief, proposing.discover_for(link, brief), keep_prompt).contract


def script(contract: ContractLike) -> str:
    """The contract as a study script, with every default and each site's mappings spelled out."""
    return script_text(as_understood(load(contract)))


def review(contract: ContractLike, sites: Sites | None = None) -> Review:
    """The contract in words. With `sites`, each also tries the adapters on its own columns and applies its policy."""
    contract = load(contract).model_copy(update={"status": "proposed", "approval": None})
    return build_review(contract) if sites is None else proposing.review(Link(connect(sites)), contract)


def approve(contract: ContractLike, *, by: str, shown: Review | None = None, days: float = 30) -> Contract:
    """Sign the contract with your key, under the name `by`, for so many `days`. `shown` is the review that you read."""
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
) -> RunResults:
    """Run an approved contract, and write its results and report to the new folder `output`.

    `on_status` is told of each step, and of whom the study waits for.
    """
    contract = load(contract)
    contract.check_approved()
    transport = connect(sites)
    folder = RunFolder.create(Path(output), Path(sites) if isinstance(sites, str | Path) else None)
    folder.submit_proposal(contract)
    require_completed(Coordinator(folder, transport, on_status=on_status).drive())
    return RunResults.of(folder)


def results(run_folder: str | Path) -> RunResults:
    """Those of a finished run."""
    folder = RunFolder.open(Path(run_folder))
    require_completed(folder.status())
    return RunResults.of(folder)


def dummy_data(sites: Sites, output: str | Path, *, rows: int | None = None, seed: int = 0) -> list[str]:
    """Write invented sites to the new folder `output`, from the real sites' profiles alone.

    Each has `rows` people, or about as many as the real one. Gives a sentence for each site that is left out.
    """
    from biobank_agent.study.dummy_data import write_dummy_sites

    found = proposing.discover(Link(connect(sites)))
    left_out = write_dummy_sites(found.profiles, Path(output), rows, seed)
    return left_out + [f"{site} does not take part. {reason}" for site, reason in found.declined.items()]


def verify(run_folder: str | Path) -> verification.Verified:
    """Check a run's digests, checksums, audit chain and signatures. A fault is a UserError."""
    return verification.verify(Path(run_folder))


def load(contract: ContractLike) -> Contract:
    """From a file, or from a dict."""
    if isinstance(contract, str | Path):
        return read_contract(Path(contract))
    return contract if isinstance(contract, Contract) else parse_contract(contract, "The contract")


def save(contract: Contract, path: str | Path) -> None:
    """To a new JSON file."""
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
