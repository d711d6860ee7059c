"""Chromosome names, and the evidence for which reference build a file is on."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast

import polars as pl

from biobank_agent.core.errors import UserError

Build = Literal["GRCh37", "GRCh38"]
CHROMOSOMES = [*map(str, range(1, 23)), "X", "Y", "MT"]
_LENGTHS = {
    "GRCh37": "249250621 243199373 198022430 191154276 180915260 171115067 159138663 146364022 141213431 135534747 "
    "135006516 133851895 115169878 107349540 102531392 90354753 81195210 78077248 59128983 63025520 48129895 "
    "51304566 155270560 59373566",
    "GRCh38": "248956422 242193529 198295559 190214555 181538259 170805979 159345973 145138636 138394717 133797422 "
    "135086622 133275309 114364328 107043718 101991189 90338345 83257441 80373285 58617616 64444167 46709983 "
    "50818468 156040895 57227415",
}
LENGTHS = {build: dict(zip(CHROMOSOMES, map(int, text.split()), strict=False)) for build, text in _LENGTHS.items()}
_NAMES = {
    "GRCh38": r"grch_?38|hg38|hs38|assembly38|(?<![a-z0-9])b38|build[ _:]*38",
    "GRCh37": r"grch_?37|hg19|hs37|assembly19|g1k_v37|(?<![a-z0-9])b37|build[ _:]*37",
    "build 36": r"ncbi_?36|hg18|(?<![a-z0-9])b36|build[ _:]*36",
    "T2T-CHM13": r"chm13",
    "a mouse build": r"grcm3\d|(?<![a-z0-9])mm(9|10|39)(?![a-z0-9])",
}
# Common SNPs at their places on GRCh37, GRCh38 and, for some, build 36.
_LANDMARKS: dict[str, tuple[int, ...]] = {
    "rs3094315": (752566, 817186, 742429),
    "rs11928389": (50927009, 50889578, 50908372),
    "rs6025": (169519049, 169549811, 167785673),
    "rs78540526": (69331418, 69516650),
    "rs7726159": (1282319, 1282204),
    "rs2588809": (68660428, 68193711),
    "rs10759243": (110306115, 107543834),
    "rs2981579": (123337335, 121577821),
    "rs13387042": (217905832, 217041109),
    "rs11552449": (114448389, 113905767),
    "rs4973768": (27416013, 27374522),
    "rs12662670": (151918856, 151597721),
    "rs13281615": (128355618, 127343372),
    "rs10771399": (28155080, 28002147),
    "rs3803662": (52586341, 52552429),
    "rs6504950": (53056471, 54979110),
    "rs8170": (17389704, 17278895),
    "rs2823093": (16520832, 15148511),
    "rs17879961": (29121087, 28725099),
    "rs9790517": (106084778, 105163621),
    "rs720475": (144074929, 144377836),
    "rs11571833": (32972626, 32398489),
    "rs527616": (24337424, 26757460),
    "rs9923231": (31107689, 31096368),
    "rs776746": (99270539, 99672916),
    "rs4244285": (96541616, 94781859),
    "rs1142345": (18130918, 18130687),
    "rs1799853": (96702047, 94942290),
    "rs4149056": (21331549, 21178615),
    "rs1045642": (87138645, 87509329),
}


def chromosome(name: str) -> str:
    """One spelling for `chr1`, `1` and `NC_000001.11`. Other contigs keep their names."""
    short = name.upper().removeprefix("CHR")
    if accession := re.fullmatch(r"NC_0000(\d\d)\.\d+", short):
        short = str(int(accession[1]))
    short = {"23": "X", "24": "Y", "M": "MT", "NC_012920.1": "MT"}.get(short, short)
    return short if short in CHROMOSOMES else name


def chromosomes(names: pl.Series, special: dict[str, str] | None = None) -> pl.Series:
    spelling = {name: (special or {}).get(name) or chromosome(name) for name in names.drop_nulls().unique()}
    return names.replace_strict(spelling, default=None, return_dtype=pl.String)


def builds_named(text: str) -> list[str]:
    return [build for build, pattern in _NAMES.items() if re.search(pattern, text, re.IGNORECASE)]


def parse_build(text: str | None) -> Build | None:
    if text is None:
        return None
    named = builds_named(f"b{text}" if text.isdigit() else text)
    if len(named) != 1 or named[0] not in LENGTHS:
        raise UserError(f"The build must be GRCh37 or GRCh38, not '{text}'.")
    return cast(Build, named[0])


@dataclass
class BuildEvidence:
    """A label is what a header says, which can be stale. Proof is what lengths and positions show."""

    path: Path
    labels: dict[str, str] = field(default_factory=dict)
    proofs: dict[str, str] = field(default_factory=dict)
    ruled_out: dict[str, str] = field(default_factory=dict)

    def see_label(self, text: str, line: int) -> None:
        for build in builds_named(text):
            self.labels.setdefault(build, f"line {line} names {build}")

    def see_contig(self, name: str, length: int, line: int) -> None:
        chrom = chromosome(name)
        if chrom in LENGTHS["GRCh38"] and length > 10**7:
            build = next((build for build in LENGTHS if LENGTHS[build][chrom] == length), "another build or species")
            self.proofs.setdefault(build, f"line {line} gives chromosome {chrom} the length it has in {build}")

    def see_records(self, records: pl.DataFrame) -> None:
        """`records` has line, chrom, pos and id."""
        for name, pos, line in records.select("id", "pos", "line").filter(pl.col("id").is_in(list(_LANDMARKS))).rows():
            for build, place in zip(("GRCh37", "GRCh38", "build 36"), _LANDMARKS[name], strict=False):
                if pos == place:
                    self.proofs.setdefault(build, f"line {line} has a known SNP at its place in {build}")
        for chrom, pos in records.group_by("chrom").agg(pl.col("pos").max()).rows():
            for build, lengths in LENGTHS.items():
                if build not in self.ruled_out and pos > lengths.get(chrom, pos) + 1:
                    line = records.filter(pl.col("chrom") == chrom, pl.col("pos") > lengths[chrom] + 1)["line"][0]
                    self.ruled_out[build] = f"line {line} lies past the end of chromosome {chrom} in {build}"

    def decide(self, stated: Build | None = None) -> tuple[Build, str]:
        """The build and the reason for it. The user settles missing or clashing labels, but cannot overrule proof."""
        found = self.labels | self.proofs
        reasons = "; ".join(found.values())
        if len(self.proofs) > 1:
            raise UserError(f"{self.path} mixes builds: {'; '.join(self.proofs.values())}. Export it on one build.")
        shown = self.proofs or found
        if shown and not shown.keys() & LENGTHS.keys():
            raise UserError(f"{self.path} is not on GRCh37 or GRCh38: {reasons}. Get or lift it to one of those.")
        if stated and shown and stated not in shown:
            raise UserError(f"{self.path} is not on {stated}: {reasons}. Correct or drop --build.")
        if not stated and len(found) != 1:
            problem = f"has conflicting signs of its build: {reasons}" if found else "does not show its human build"
            raise UserError(f"{self.path} {problem}. Ask whoever made it, then pass --build GRCh37 or --build GRCh38.")
        build = stated or cast(Build, next(iter(found)))
        if build in self.ruled_out:
            raise UserError(f"{self.path} mixes builds or is not on {build}: {self.ruled_out[build]}.")
        return build, found.get(build, "stated by the user")
