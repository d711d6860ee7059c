"""Add a reference from a local copy. With a chain, it also stands in for the other build's."""

from collections.abc import Callable
from pathlib import Path

from biobank_agent.core.digests import digest, file_digest
from biobank_agent.core.documents import now, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic, write_json
from biobank_agent.genome.builds import Build, parse_build
from biobank_agent.genome.folders import MANIFEST, discard, draft_folder, publish
from biobank_agent.genome.index import Genome
from biobank_agent.genome.references import chain, constraint, genes, guidance, hpo, names, pharmcat, sites, transcripts
from biobank_agent.genome.references.lifting import LIFTERS
from biobank_agent.genome.references.store import (
    Converted,
    Reference,
    current_folder,
    list_references,
    references_folder,
    references_for,
    slot,
)

_CONVERTERS: dict[str, Callable[[Path, Path, Build | None], Converted]] = {
    "clinvar": sites.convert_clinvar,
    "genes": genes.convert_genes,
    "exons": transcripts.convert_exons,
    "transcripts": transcripts.convert_transcripts,
    "frequencies": sites.convert_frequencies,
    "constraint": constraint.convert_constraint,
    "hgnc": names.convert_hgnc,
    "hpo": hpo.convert_hpo,
    "pgx": pharmcat.convert_pharmcat,
    "guidance": guidance.convert_guidance,
    "chain": chain.convert_chain,
}
FOLDER_KINDS = {"hpo": hpo.hpo_files, "pgx": pharmcat.pharmcat_files, "transcripts": transcripts.transcript_files}
_WAIT_SECONDS = 600  # A finished download is worth waiting for another reference's turn.


def add_reference(
    kind: str, path: Path, build: str | None = None, *, source: str | None = None, synthetic: bool = False
) -> Reference:
    if kind not in _CONVERTERS:
        raise UserError(f"'{kind}' is not a kind of reference. Choose one of: {', '.join(_CONVERTERS)}.")
    if kind not in FOLDER_KINDS and not path.is_file():
        raise UserError(f"{path} is not a file. The {kind} reference is one file.")
    files = FOLDER_KINDS[kind](path) if kind in FOLDER_KINDS else [path]
    checksums = [file_digest(file) for file in files]
    checksum = checksums[0] if len(checksums) == 1 else digest(checksums)
    root = references_folder(synthetic)
    with draft_folder(root, _WAIT_SECONDS) as draft:
        converted = _CONVERTERS[kind](path, draft, parse_build(build))
        reference = Reference(
            kind=kind,
            version=converted.version or f"undated ({checksum[:8]})",
            sha256=checksum,
            source=source or path.resolve().name,
            build=converted.build,
            added=now(),
            records=converted.records,
        )
        added = _install(draft, reference)
    if not synthetic:
        _lift_what_is_missing(root)
    return added


def wrong_build(reference: Reference, genome: Genome) -> str | None:
    """What to tell someone who has just added a reference of another build than their genome's."""
    build, kind = genome.info.build, reference.kind
    if reference.build in (None, build) or genome.info.synthetic:
        return None
    if kind == "chain":
        return f"This chain leads to {reference.build} and the genome is on {build}, which needs the other direction."
    clash = f"This {kind} reference is on {reference.build} and the genome is on {build}"
    used = references_for(genome).get(kind)
    if used is None:
        return (
            f"{clash}, so it is not used. Add the {build} version, or a chain to lift this one over. "
            f"Run `biobank-agent genome reference fetch chain --build {build}`."
        )
    if used.lifted_from:
        return f"{clash}, so it was lifted over: {used.records:,} of its {reference.records:,} records have a place."
    return f"{clash}, so the one on {build} stays in use."


def _install(draft: Path, reference: Reference) -> Reference:
    """A folder's name says all that its content depends on, so that nothing cached by that name goes stale."""
    write_json(draft / MANIFEST, reference)
    root, name = draft.parent, slot(reference.kind, reference.build)
    folder = root / f"{name}-{digest([reference.schema_version, reference.sha256, reference.chain])[:12]}"
    publish(draft, folder)
    write_atomic(root / f"{name}.current", folder.name)
    for earlier in set(root.glob(f"{name}-*")) - {folder}:
        discard(earlier)
    return read_document(folder / MANIFEST, Reference)


def _lift_what_is_missing(root: Path) -> None:
    """A build's own reference is never replaced by a lifted one."""
    stored = {(each.kind, each.build): each for each in list_references()}
    for (kind, build), original in stored.items():
        if kind not in LIFTERS or build is None or original.lifted_from:
            continue
        target = chain.other_build(build)
        link, present = stored.get(("chain", target)), stored.get((kind, target))
        if link is None or (present and not present.lifted_from):
            continue
        if present and (present.sha256, present.chain) == (original.sha256, link.sha256):
            continue
        with draft_folder(root, _WAIT_SECONDS) as draft:
            source, chain_folder = current_folder(root, kind, build), current_folder(root, "chain", target)
            assert source and chain_folder
            lifted = Reference(
                kind=kind,
                version=f"{original.version}, lifted from {build}",
                sha256=original.sha256,
                source=original.source,
                build=target,
                added=now(),
                records=LIFTERS[kind](source, draft, chain.open_chain(chain_folder)),
                lifted_from=build,
                chain=link.sha256,
            )
            if lifted.records:
                _install(draft, lifted)
