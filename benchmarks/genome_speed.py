"""Import against bcftools, then queries and a ClinVar screen. Usage: genome_speed.py [RECORDS] [--long]

--long also imports gVCFs of one and ten times that many records, to show that memory stays flat.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from biobank_agent.genome import api
from biobank_agent.genome.builds import LENGTHS

COMMAND = [sys.executable, "-m", "biobank_agent", "genome"]
FIELDS = {
    "INFO": "AC:A:Integer AF:A:Float AN:1:Integer DP:1:Integer FS:1:Float MQ:1:Float "
    "QD:1:Float SOR:1:Float END:1:Integer",
    "FORMAT": "GT:1:String AD:R:Integer DP:1:Integer GQ:1:Integer PL:G:Integer MIN_DP:1:Integer",
}
CHROMS = list(LENGTHS["GRCh38"])[:22]


def sites(chrom, count, seed):
    """Nine SNVs to each indel. 2,000 sites a chromosome are the same whatever the seed, as a genome meets ClinVar."""
    columns = []
    for draw, size in (
        (np.random.default_rng(int(chrom)), 2000),
        (np.random.default_rng([seed, int(chrom)]), count - 2000),
    ):
        pairs = np.array(["A>G", "G>A", "C>T", "T>C", "A>C", "G>T", "C>G", "T>A", "AT>A", "C>CAG"])
        odds = [0.15] * 4 + [0.075] * 4 + [0.05] * 2
        columns.append(
            pl.DataFrame(
                {"pos": draw.integers(1, LENGTHS["GRCh38"][chrom] - 9, size), "pair": draw.choice(pairs, size, p=odds)}
            )
        )
    draw = np.random.default_rng([seed, int(chrom), 1])
    pair = pl.col("pair").str.split(">").list
    return (
        pl.concat(columns)
        .sort("pos")
        .with_columns(
            ref=pair.first(), alt=pair.last(), n=draw.integers(1, 2 * 10**9, count), dp=draw.integers(12, 60, count)
        )
    )


def write(path, count, seed, line, sample=True):
    header = ["##fileformat=VCFv4.2", *(f"##contig=<ID=chr{c},length={LENGTHS['GRCh38'][c]}>" for c in CHROMS)]
    for kind, fields in FIELDS.items():
        header += ['##{}=<ID={},Number={},Type={},Description="">'.format(kind, *f.split(":")) for f in fields.split()]
    header.append("#CHROM POS ID REF ALT QUAL FILTER INFO".replace(" ", "\t") + "\tFORMAT\tS1" * sample)
    with path.open("wb") as file, subprocess.Popen(["bgzip", "-l1", "-@2"], stdin=subprocess.PIPE, stdout=file) as pack:
        pack.stdin.write("\n".join([*header, ""]).encode())
        for chrom in CHROMS:
            rows = sites(chrom, count // 22, seed).select(f"chr{chrom}\t" + line)
            pack.stdin.write(rows.write_csv(include_header=False, quote_style="never").encode())


def run(*command):
    """Seconds and peak megabytes, measured from a small parent so that this script's memory is not counted."""
    script = (
        "import resource as r, subprocess as s, sys, time; t = time.time();"
        "s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
        "print(time.time() - t, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", script, *map(str, command)]).split()))


def show(name, seconds, megabytes=None):
    print(f"{name:<44}{seconds:>10.4f} s" + (f"{megabytes:>8.0f} MB" if megabytes else ""), flush=True)


def main(folder, count):
    os.environ["BIOBANK_AGENT_HOME"] = str(folder / "home")
    n, dp = pl.col("n"), pl.col("dp")
    variant = pl.format(
        "{}\trs{}\t{}\t{}\t{}\tPASS\tAC=1;AF=0.5;AN=2;DP={};FS={};MQ=60.00;QD={};SOR={}\tGT:AD:DP:GQ:PL\t{}:{},{}:{}:99:{},0,{}",
        *("pos", n, "ref", "alt", n % 90000 / 100, dp, n % 4001 / 1000, n % 3001 / 100, n % 1999 / 1000),
        *(
            pl.when(n % 3 == 0).then(pl.lit("1/1")).otherwise(pl.lit("0/1")),
            dp // 2,
            dp - dp // 2,
            dp,
            n % 997,
            n % 991,
        ),
    )
    label = pl.when(n % 2000 == 0).then(pl.lit("Pathogenic")).when(n % 30 == 0).then(pl.lit("Uncertain_significance"))
    known = pl.format(
        "{}\t{}\t{}\t{}\t.\t.\tCLNDN=Condition_{};CLNREVSTAT=criteria_provided,_single_submitter;CLNSIG={};GENEINFO=G{}:1;RS={}",
        *("pos", n + pl.col("pos"), "ref", "alt", n % 9000, label.otherwise(pl.lit("Benign")), n % 5000, n),
    )
    genome, clinvar, bcf = folder / "genome.vcf.gz", folder / "clinvar.vcf.gz", folder / "genome.bcf"
    write(genome, count, 1, variant)
    write(clinvar, count * 4 // 5, 2, known, sample=False)
    show(
        "bcftools view -Ob, then index",
        *run("sh", "-c", f"bcftools view -Ob -o {bcf} {genome} && bcftools index {bcf}"),
    )
    show(f"genome import, {count:,} records", *run(*COMMAND, "import", genome))
    show(f"reference add clinvar, {count * 4 // 5:,} rows", *run(*COMMAND, "reference", "add", "clinvar", clinvar))
    show("genome clinvar", *run(*COMMAND, "clinvar", "--json"))
    spans = [f"G{i}\t{i % 22 + 1}\t{i * 1000 + 1}\t{i * 1000 + 30000}" for i in range(40_000)]
    (folder / "genes.tsv").write_text("\n".join(["symbol\tchr\tstart\tend", *spans, ""]))
    api.add_reference("genes", folder / "genes.tsv", "GRCh38")
    opened = api.open_genome()
    rows = opened.table.scan().select("id", "chrom", "pos", "ref", "alt").gather_every(count // 200).collect().rows()
    kinds = {
        "rsID": [row[0] for row in rows],
        "allele": [":".join(map(str, row[1:])) for row in rows],
        "gene": [f"G{i}" for i in range(0, 40_000, 199)],
    }
    for kind, targets in kinds.items():
        times = []
        for target in targets:
            start = time.perf_counter()
            api.query(api.open_genome(), [target])
            times.append(time.perf_counter() - start)
        show(f"{kind} query in a process, median", statistics.median(times))
        show(f"{kind} query by command, median", statistics.median(run(*COMMAND, "query", t)[0] for t in targets[:3]))
    if "--long" in sys.argv:
        block = pl.format(
            "{}\t.\tA\t<NON_REF>\t.\t.\tEND={}\tGT:DP:GQ:MIN_DP\t0/0:{}:99:{}", "pos", pl.col("pos") + 5, dp, dp - 2
        )
        for size in (count, count * 10):
            write(genome, size, 3, pl.when(n % 10 == 0).then(variant).otherwise(block))
            show(f"genome import, gVCF of {size:,} records", *run(*COMMAND, "import", genome))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), next((int(each) for each in sys.argv[1:] if each.isdigit()), 5_000_000))
