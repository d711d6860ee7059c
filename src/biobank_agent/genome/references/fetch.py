"""Download references whole from their publishers: a request for a region would tell them what is sought."""

import os
from collections.abc import Generator, Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from biobank_agent.core.errors import UserError
from biobank_agent.core.home import home
from biobank_agent.genome.builds import Build, parse_build
from biobank_agent.genome.folders import draft_folder
from biobank_agent.genome.references import hpo
from biobank_agent.genome.references.install import FOLDER_KINDS, add_reference
from biobank_agent.genome.references.store import BUILD_FREE, Reference

# The largest comes last, so that the others are in place if it fails.
FETCHED_KINDS = ("hpo", "hgnc", "constraint", "genes", "transcripts", "clinvar", "pgx", "guidance", "frequencies")
MAX_DOWNLOAD_BYTES = 6 * 2**30
_GOOGLE = "storage.googleapis.com"
_PHARMCAT = "raw.githubusercontent.com/PharmGKB/PharmCAT/v3.1.0/src/main/resources/org/pharmgkb/pharmcat"
_PHARMACOGENES = (
    "ABCG2 CACNA1S CFTR CYP2B6 CYP2C19 CYP2C9 CYP2D6 CYP3A4 CYP3A5 CYP4F2 DPYD G6PD IFNL3 NAT2 NUDT15 RYR1 SLCO1B1 "
    "TPMT UGT1A1 VKORC1"
)
_WITHOUT_PHENOTYPES = ("CYP2D6", "CYP4F2")  # The first is never called, and PharmCAT has no table for the second.
_ENSEMBL = {"GRCh37": "ftp.ensembl.org/pub/grch37/release-87", "GRCh38": "ftp.ensembl.org/pub/release-113"}
_GTF = {"GRCh37": "Homo_sapiens.GRCh37.87.gtf.gz", "GRCh38": "Homo_sapiens.GRCh38.113.gtf.gz"}
_CHAINS = {"GRCh37": "GRCh38_to_GRCh37.chain.gz", "GRCh38": "GRCh37_to_GRCh38.chain.gz"}
# Genome-wide, since scores need reference bases outside genes. gnomAD's own files are hundreds of gigabytes.
_FREQUENCIES = {
    "GRCh37": "ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/"
    "ALL.wgs.phase3_shapeit2_mvncall_integrated_v5c.20130502.sites.vcf.gz",
    "GRCh38": f"{_GOOGLE}/gatk-best-practices/somatic-hg38/af-only-gnomad.hg38.vcf.gz",
}


def fetch_reference(kind: str, build: str | None = None) -> Reference:
    (fetched,) = fetch_references([kind], build)
    return fetched


def fetch_references(kinds: Sequence[str] = FETCHED_KINDS, build: str | None = None) -> Generator[Reference]:
    """Yield each as it is added. A file that two of them share is downloaded once."""
    wanted = {kind: addresses(kind, parse_build(build)) for kind in kinds}
    with draft_folder(home("genome", "downloads", "-".join(wanted))) as scratch:
        downloaded: dict[str, Path] = {}
        for kind, files in wanted.items():
            for name, address in files.items():
                path = scratch / kind / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if address in downloaded:
                    downloaded[address].rename(path)
                else:
                    _download(address, path)
                downloaded[address] = path
            first, address = next(iter(files.items()))
            path = scratch / kind if kind in FOLDER_KINDS else scratch / kind / first
            source = f"https://{_PHARMCAT if kind == 'pgx' else address}"
            yield add_reference(kind, path, None if kind in BUILD_FREE else build, source=source)


def addresses(kind: str, build: Build | None) -> dict[str, str]:
    """Each file's name, and its host and path."""
    if kind == "hpo":
        return {name: f"purl.obolibrary.org/obo/{'' if name == 'hp.obo' else 'hp/hpoa/'}{name}" for name in hpo.FILES}
    if kind == "pgx":
        names = [f"definition/alleles/{gene}_translation.json" for gene in _PHARMACOGENES.split()]
        names += [f"phenotype/{gene}.json" for gene in _PHARMACOGENES.split() if gene not in _WITHOUT_PHENOTYPES]
        return {name: f"{_PHARMCAT}/{name}" for name in names}
    if kind == "guidance":
        return {"prescribing_guidance.json": f"{_PHARMCAT}/reporter/prescribing_guidance.json"}
    if kind == "hgnc":
        return {"hgnc.txt": f"{_GOOGLE}/public-download-files/hgnc/tsv/tsv/hgnc_complete_set.txt"}
    if kind == "constraint":
        folder = f"{_GOOGLE}/gcp-public-data--gnomad/release/2.1.1/constraint"
        return {"constraint.txt.bgz": f"{folder}/gnomad.v2.1.1.lof_metrics.by_gene.txt.bgz"}
    if kind not in (*FETCHED_KINDS, "exons", "chain"):
        raise UserError(f"'{kind}' is not a kind of reference. Choose from: {', '.join(FETCHED_KINDS)}, exons, chain.")
    if build is None:
        raise UserError(f"The {kind} reference depends on the build. Pass --build GRCh37 or --build GRCh38.")
    if kind == "clinvar":
        return {"clinvar.vcf.gz": f"ftp.ncbi.nlm.nih.gov/pub/clinvar/vcf_{build}/clinvar.vcf.gz"}
    if kind == "frequencies":
        return {"frequencies.vcf.gz": _FREQUENCIES[build]}
    if kind == "chain":
        return {"lift.chain.gz": f"ftp.ensembl.org/pub/assembly_mapping/homo_sapiens/{_CHAINS[build]}"}
    files = {"genes.gtf.gz": f"{_ENSEMBL[build]}/gtf/homo_sapiens/{_GTF[build]}"}
    if kind == "transcripts":
        files["cds.fa.gz"] = f"{_ENSEMBL[build]}/fasta/homo_sapiens/cds/Homo_sapiens.{build}.cds.all.fa.gz"
    return files


def _download(address: str, path: Path) -> None:
    mirror = os.environ.get("BIOBANK_AGENT_REFERENCE_MIRROR")
    url = f"{mirror.rstrip('/')}/{address}" if mirror else f"https://{address}"
    try:
        with urlopen(url, timeout=60) as reply, path.open("wb") as file:
            while block := reply.read(2**20):
                file.write(block)
                if file.tell() > MAX_DOWNLOAD_BYTES:
                    raise UserError(f"{url} is larger than the limit of {MAX_DOWNLOAD_BYTES >> 30} GB.")
            if file.tell() != int(reply.headers.get("Content-Length", file.tell())):
                raise OSError("the download broke off")
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(
            f"Could not download {url} ({error}). Try again. Or add a copy with `genome reference add`."
        ) from None
