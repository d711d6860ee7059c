"""Check that a run folder, or its benchmark bundle, is exactly what its study wrote."""

from pathlib import Path

from biobank_agent.core.approvals import Approval, own_key
from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.seals import Manifest, check_manifest
from biobank_agent.study.contract import Contract
from biobank_agent.study.coordinator import bundle
from biobank_agent.study.coordinator.run_folder import RunFolder, State
from biobank_agent.study.model.results import Signatures, SiteSummary
from biobank_agent.study.report.names import file_stems
from biobank_agent.study.review import Review


class Verified(Model):
    ok: bool = True
    files: int
    audit_entries: int
    contract_digest: str
    approved_by: str
    approver_key: str
    sealed_by_key: str
    sealed_by_you: bool
    mode: str | None
    site_keys: dict[str, str]
    """Of the sites that signed the results. Empty for a run from before sites signed."""


def verify(path: Path) -> Verified:
    """A run's bundle may be moved away, but while it is there it must be that run's."""
    found, seal = _verify_one(path)
    for copy in (path / bundle.FOLDER, path / bundle.ARCHIVE):
        if copy.exists() and _verify_one(copy)[1] != seal:
            raise UserError(f"{copy} is the bundle of another study.")
    return found


def _verify_one(path: Path) -> tuple[Verified, tuple[str, str]]:
    """Also gives what tells one study from another: the key that sealed it and the end of its log."""
    if path.is_file():
        with bundle.unpacked(path) as folder:
            return _verify_one(folder)
    if not (path / "manifest.json").exists():
        status = RunFolder.open(path).status()
        if status.state is not State.COMPLETED:
            raise UserError(f"This study has no results to verify: it is {status.state}. {status.detail}".strip())
    run = RunFolder(path)
    entries = run.audit.entries()
    is_bundle = read_document(path / "manifest.json", Manifest).kind == bundle.KIND
    manifest = check_manifest(path, closed=["."] if is_bundle else ["figures", "tables", "sites", "server/attempts"])
    contract = run.contract()
    if contract.status != "approved" or contract.approval is None:
        raise UserError(f"{path / 'contract.json'} is not approved.")
    contract.approval.check_signature(contract.digest)
    if {manifest.facts.get("contract"), run.results().contract_digest} != {contract.digest}:
        raise UserError("The results are not those of the approved contract.")
    if not entries or entries[-1].digest != manifest.facts.get("audit"):
        raise UserError(f"{run.audit.path} does not end where the study left it.")
    found = Verified(
        files=len(manifest.files),
        audit_entries=len(entries),
        contract_digest=contract.digest,
        approved_by=contract.approval.by,
        approver_key=contract.approval.key,
        sealed_by_key=manifest.key,
        sealed_by_you=_is_yours(manifest.key),
        mode=run.results().mode,
        site_keys=_signers(run, contract, contract.approval),
    )
    return found, (manifest.key, entries[-1].digest)


def _signers(run: RunFolder, contract: Contract, approval: Approval) -> dict[str, str]:
    results, path = run.results(), run.path / "signatures.json"
    reviews = [*run.path.glob("feasibility.json"), *run.path.glob("server/attempts/*/review.json")]
    approved = [it for it in (read_document(each, Review) for each in reviews) if it.digest == approval.review_digest]
    reviewed_keys = approved[0].site_keys if approved else {}
    if results.schema_version == 1 and not path.exists() and not reviewed_keys:
        return {}
    signatures = read_document(path, Signatures)
    stems = file_stems(sorted(contract.adapters))
    summaries = {site: read_document(run.path / "sites" / f"{stem}.json", SiteSummary) for site, stem in stems.items()}
    signatures.check(approval.release, stems, results, summaries)
    keys = {site: signatures.sites[site].key for site in stems}
    for site, key in reviewed_keys.items():
        if keys.get(site) != key:
            raise UserError(f"The results are signed with another key than {site} had in the approved review.")
    return keys


def _is_yours(key: str) -> bool:
    try:
        return key == own_key().public
    except OSError:  # an auditor may have no key, and nowhere to make one
        return False
