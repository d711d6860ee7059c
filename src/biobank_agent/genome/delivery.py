"""A delivery is the files that a laboratory hands over for one person: often SNVs, indels and CNVs apart."""

from collections.abc import Sequence
from filecmp import cmp
from pathlib import Path

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import Build, BuildEvidence
from biobank_agent.genome.vcf import VcfReader, meta_fields

MAX_FILES = 100
_VCF_ENDINGS = (".vcf", ".vcf.gz", ".vcf.bgz", ".gvcf", ".gvcf.gz")


def delivery_files(given: Path | Sequence[Path]) -> list[Path]:
    """In order of name, each once. A folder stands for the VCFs in it."""
    paths: list[Path] = []
    for path in [given] if isinstance(given, Path) else given:
        if path.is_dir():
            inside = [file for file in path.glob("[!.]*") if file.name.lower().endswith(_VCF_ENDINGS)]
            if not inside:
                raise UserError(f"{path} is not a file, nor a folder with VCFs in it.")
            paths += inside
        elif path.is_file():
            paths.append(path)
        else:
            raise UserError(f"{path} is not a file.")
    if not 0 < len(paths) <= MAX_FILES:
        raise UserError(f"A genome is made of 1 to {MAX_FILES} files, not {len(paths)}.")
    distinct: list[Path] = []
    for path in sorted(paths, key=lambda path: path.name):
        if not any(cmp(path, other, shallow=False) for other in distinct):
            distinct.append(path)
    return distinct


def choose_people(reader: VcfReader, named: dict[str, str]) -> dict[str, str]:
    """The file's samples for the person and those parents whom it has."""
    samples = reader.samples
    listed = ", ".join(samples[:10]) + (", ..." if len(samples) > 10 else "")
    if not samples:
        raise UserError(f"{reader.path} has no sample column: it lists sites, and nobody's genotypes.")
    if "sample" not in named and len(samples) > 1:
        raise UserError(
            f"{reader.path} has {len(samples)} samples. Whose genome is it: {listed}? Pass --sample with one."
        )
    own = [name for name in _spellings(named.get("sample", samples[0])) if name in samples]
    if len(own) != 1:
        raise UserError(f"{reader.path} has no sample '{named['sample']}'. It has: {listed}.")
    people = {"sample": own[0]}
    for line in reader.meta:
        if line.startswith("##PEDIGREE="):
            family = {key.lower(): name for key, name in meta_fields(line).items()}
            if own[0] in (family.get("id"), family.get("child")):
                people |= {role: family[role] for role in ("mother", "father") if role in family}
    people |= {role: name for role, name in named.items() if role != "sample"}
    people = {role: name for role, name in people.items() if name in samples}
    if len(set(people.values())) < len(people):
        raise UserError("The sample, the mother and the father must be different samples.")
    return people


def same_people(by_file: dict[Path, dict[str, str]], named: dict[str, str]) -> dict[str, str]:
    """The people of the whole delivery. Files that name different samples may be different people's."""
    people: dict[str, str] = {}
    for path, own in by_file.items():
        people = own | people
        if not named.get("sample") and own["sample"] != people["sample"]:
            names = f"{people['sample']},{own['sample']}"
            raise UserError(
                f"{path} is of sample {own['sample']}, and {next(iter(by_file)).name} of {people['sample']}, so they "
                f"may be two people's. If they are one person's, pass --sample {names}."
            )
    for role in named.keys() - people.keys():
        raise UserError(f"{next(iter(by_file))} has no sample '{named[role]}', given as the {role}.")
    return people


def delivery_build(files: list[BuildEvidence], stated: Build | None) -> tuple[Build, str]:
    """A file with no sign of its build takes that of the others."""
    shown = {each.path: each.decide(stated) for each in files if each.labels or each.proofs}
    if len({build for build, _ in shown.values()}) > 1:
        builds = ", ".join(f"{path.name} is on {build}" for path, (build, _) in shown.items())
        raise UserError(f"The files are on different builds: {builds}. Import those of one build.")
    build, reason = next(iter(shown.values())) if shown else files[0].decide(stated)
    for each in files:
        each.decide(build)
    return build, reason


def _spellings(sample: str) -> set[str]:
    """One person can have another name in each file, given with commas between."""
    return {sample, *(name.strip() for name in sample.split(","))}
