"""Check that a run folder is exactly what its study wrote."""

from pathlib import Path

from biobank_agent.core.approvals import own_key
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.core.seals import check_manifest
from biobank_agent.study.coordinator.run_folder import RunFolder, State


class Verified(Model):
    ok: bool = True
    files: int
    audit_entries: int
    contract_digest: str
    approved_by: str
    approver_key: str
    sealed_by_key: str
    sealed_by_you: bool


def verify(path: Path) -> Verified:
    if not (path / "manifest.json").exists():
        status = RunFolder.open(path).status()
        if status.state is not State.COMPLETED:
            raise UserError(f"This study has no results to verify: it is {status.state}. {status.detail}".strip())
    run = RunFolder(path)
    entries = run.audit.entries()
    manifest = check_manifest(path, closed=["figures", "tables", "sites", "server/attempts"])
    contract = run.contract()
    if contract.status != "approved" or contract.approval is None:
        raise UserError(f"{path / 'contract.json'} is not approved.")
    contract.approval.check_signature(contract.digest)
    if {manifest.facts.get("contract"), run.results().contract_digest} != {contract.digest}:
        raise UserError("The results are not those of the approved contract.")
    if not entries or entries[-1].digest != manifest.facts.get("audit"):
        raise UserError(f"{run.audit.path} does not end where the study left it.")
    return Verified(
        files=len(manifest.files),
        audit_entries=len(entries),
        contract_digest=contract.digest,
        approved_by=contract.approval.by,
        approver_key=contract.approval.key,
        sealed_by_key=manifest.key,
        sealed_by_you=manifest.key == own_key().public,
    )
