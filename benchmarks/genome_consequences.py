"""Annotate 5M records, then chromosome 20 beside `bcftools csq`, and compare their answers.

Chromosome 20 is rebuilt from the shared transcripts: real coding sequences in their places, random bases between.
"""

import gzip
import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from timing import COMMAND, best_of_each, timed

from biobank_agent.genome import api
from biobank_agent.genome.alleles import reverse_complement
from biobank_agent.genome.builds import LENGTHS
from biobank_agent.genome.consequences.effect import in_order
from biobank_agent.genome.references import gtf

TRANSCRIPTS = Path(__file__).resolve().parents[2] / "shared/data/genome/transcripts_GRCh37"
SIZES = LENGTHS["GRCh37"]
BASES = np.frombuffer(b"ACGT", np.uint8)
DRAW = np.random.default_rng(0)


def rebuild_chromosome(folder):
    """Write its FASTA and its transcripts as GFF3. Return its bases, and the coding exons' spans."""
    bases = DRAW.choice(BASES, SIZES["20"])
    entries = gzip.decompress(next(TRANSCRIPTS.glob("*.fa.gz")).read_bytes()).decode().split(">")[1:]
    sequences = {entry.split()[0]: "".join(entry.split("\n")[1:]) for entry in entries}
    rows = pl.concat(gtf.read_features(next(TRANSCRIPTS.glob("*.gtf.gz")), ["exon", "CDS", "stop_codon"]))
    rows = rows.filter(chrom="20").with_columns(id=gtf.attribute("transcript_id"), gene=gtf.attribute("gene_name"))
    lines, spans = ["##gff-version 3"], []
    for (name, gene, strand), own in rows.sort("pos").group_by("id", "gene", "strand", maintain_order=True):
        coding = [
            pos
            for start, end in own.filter(pl.col("feature") != "exon")["pos", "end"].rows()
            for pos in range(start, end + 1)
        ]
        if len(sequences.get(name, "")) != len(coding):
            continue
        sequence = sequences[name] if strand == "+" else reverse_complement(sequences[name])
        bases[np.array(coding) - 1] = np.frombuffer(sequence.encode(), np.uint8)
        exons = own.filter(feature="exon")["pos", "end"].rows()
        cores = [(max(a, coding[0]), min(b, coding[-1])) for a, b in exons if b >= coding[0] and a <= coding[-1]]
        parts = [("gene", exons[0][0], exons[-1][1], ".", f"ID=gene:G{name};biotype=protein_coding;Name={gene}")]
        parts.append(("transcript", *parts[0][1:4], f"ID=transcript:{name};Parent=gene:G{name};biotype=protein_coding"))
        parent, done = f"Parent=transcript:{name}", 0
        for start, end in cores if strand == "+" else cores[::-1]:
            parts.append(("CDS", start, end, -done % 3, parent))
            done += end - start + 1
        low, high = ("five_prime_UTR", "three_prime_UTR")[:: 1 if strand == "+" else -1]
        parts += [("exon", a, b, ".", parent) for a, b in exons]
        parts += [(low, a, min(b, coding[0] - 1), ".", parent) for a, b in exons if a < coding[0]]
        parts += [(high, max(a, coding[-1] + 1), b, ".", parent) for a, b in exons if b > coding[-1]]
        lines += [f"20\t.\t{kind}\t{a}\t{b}\t.\t{strand}\t{phase}\t{rest}" for kind, a, b, phase, rest in parts]
        spans += cores
    (folder / "20.gff").write_text("\n".join(lines) + "\n")
    (folder / "20.fa").write_bytes(b">20\n" + bases.tobytes() + b"\n")
    return bases, spans


def records(chrom, places, bases=None):
    """Nine SNVs to each indel of 1 to 6 bases."""
    places = np.unique(places)
    window = DRAW.choice(BASES, (len(places), 7)) if bases is None else bases[places[:, None] - 1 + np.arange(7)]
    other = BASES[(BASES.searchsorted(window[:, 0]) + DRAW.integers(1, 4, len(places))) % 4]
    texts = {"here": window, "other": other[:, None], "new": DRAW.choice(BASES, (len(places), 6))}
    rows = pl.DataFrame(
        {name: np.ascontiguousarray(each).view(f"S{each.shape[1]}").ravel() for name, each in texts.items()}
    )
    rows = rows.cast(pl.String).with_columns(
        pos=places, kind=DRAW.integers(0, 20, len(places)), size=DRAW.integers(1, 7, len(places))
    )
    here, kind, size = pl.col("here"), pl.col("kind"), pl.col("size")
    ref = here.str.head(pl.when(kind == 0).then(size + 1).otherwise(1))
    alt = pl.when(kind > 1).then("other").otherwise(here.str.head(1) + pl.col("new").str.head(size * kind))
    return rows.select(pl.format(f"{chrom}\t{{}}\t.\t{{}}\t{{}}\t50\tPASS\t.\tGT:DP\t0/1:30", "pos", ref, alt))


def write_vcf(path, frames):
    header = ["##fileformat=VCFv4.2", *(f"##contig=<ID={chrom},length={size}>" for chrom, size in SIZES.items())]
    header += [
        f'##FORMAT=<ID={key},Number=1,Type={kind},Description="">'
        for key, kind in (("GT", "String"), ("DP", "Integer"))
    ]
    with path.open("wb") as file:
        file.write(
            "\n".join([*header, "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT S\n".replace(" ", "\t")]).encode()
        )
        for frame in frames:
            frame.write_csv(file, include_header=False, quote_style="never")
    return path


def csq(folder, path):
    return ["bcftools", "csq", "-l", "-f", folder / "20.fa", "-g", folder / "20.gff", "-o", folder / "csq.vcf", path]


def compare(folder, path):
    """By each variant's most severe term."""
    subprocess.run(csq(folder, path), check=True, capture_output=True)
    api.annotate_genome(api.open_genome(api.import_genome(path).id), folder / "ours.tsv")
    ours = dict(pl.read_csv(folder / "ours.tsv", separator="\t")["pos", "consequence"].rows())
    pairs = Counter()
    for line in (folder / "csq.vcf").read_text().splitlines():
        if "BCSQ=" in line and line[0] != "#":
            _, pos, _, ref, alt, _, _, info, *_ = line.split("\t")
            terms = [term for entry in info.removeprefix("BCSQ=").split(",") for term in entry.split("|")[0].split("&")]
            kind = "SNVs" if len(ref) == len(alt) else "indels"
            pairs[kind, in_order(tuple(terms))[0], ours[int(pos)].split("&")[0]] += 1
    for kind in ("SNVs", "indels"):
        own = {pair[1:]: count for pair, count in pairs.most_common() if pair[0] == kind}
        same = sum(count for (theirs, mine), count in own.items() if theirs == mine)
        print(f"{kind} near coding exons: {same:,} of {sum(own.values()):,} agree ({same / sum(own.values()):.2%})")
        for (theirs, mine), count in [each for each in own.items() if each[0][0] != each[0][1]][:8]:
            print(f"  {count:>5}  bcftools {theirs}, ours {mine}")


def time_beside_bcftools(folder, path):
    genome = api.open_genome(api.import_genome(path).id)
    print(f"Chromosome 20, {genome.info.records:,} records")
    best_of_each(
        {
            "bcftools csq --local-csq": lambda: timed(*csq(folder, path)),
            "genome annotate": lambda: timed(*COMMAND, "genome", "annotate", folder / "ours.tsv"),
            "genome import, which comes first": lambda: timed(*COMMAND, "genome", "import", path),
        }
    )
    start = time.perf_counter()
    api.annotate_genome(genome, folder / "ours.tsv")
    print(f"  {'annotate_genome in a process':<44}{time.perf_counter() - start:6.2f} s")


def main(folder):
    os.environ["BIOBANK_AGENT_HOME"] = str(folder / "home")
    api.add_reference("transcripts", TRANSCRIPTS)
    bases, spans = rebuild_chromosome(folder)
    near = np.concatenate([np.arange(start - 10, end + 11) for start, end in spans])
    compare(folder, write_vcf(folder / "coding.vcf", [records("20", DRAW.choice(near, 60_000), bases)]))
    for count in (110_000, 1_800_000):  # one person's variants, and the sites of 1000 Genomes
        places = DRAW.integers(1, SIZES["20"] - 9, count)
        time_beside_bcftools(folder, write_vcf(folder / "20.vcf", [records("20", places, bases)]))
    share = 5_010_000 / sum(SIZES.values())
    whole = (
        records(chrom, DRAW.integers(1, size - 9, int(share * size)), bases if chrom == "20" else None)
        for chrom, size in SIZES.items()
    )
    print(f"A genome, {api.import_genome(write_vcf(folder / 'genome.vcf', whole)).records:,} records")
    best_of_each({"genome annotate": lambda: timed(*COMMAND, "genome", "annotate", folder / "ours.tsv")})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
