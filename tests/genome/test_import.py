import gzip
import subprocess
import sys
import zipfile
from collections import Counter

import numpy as np
import polars as pl
import pytest

from biobank_agent.core.errors import BusyError, UserError
from biobank_agent.genome import api, index, source
from biobank_agent.genome.builds import chromosome
from biobank_agent.genome.folders import draft_folder
from biobank_agent.genome.genotypes import read_dosages
from biobank_agent.genome.vcf import VcfReader


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("edge/b37_contig_only.vcf", "GRCh37"),
        ("edge/hg19_contig_only.vcf", "GRCh37"),
        ("edge/hs37d5.vcf", "GRCh37"),
        ("edge/23andme_b38.txt", "GRCh38"),
        ("arrays/GRCh37.csv", "GRCh37"),
        ("arrays/GRCh38.csv", "GRCh38"),
    ],
)
def test_build_comes_from_evidence(data, name, build):
    assert api.import_genome(data / name).build == build


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("edge/23andme_b36.txt", "build 36"),
        ("arrays/NCBI36.csv", "build 36"),
        ("arrays/generic.csv", "--build"),
        ("edge/trio.vcf", "Whose genome.*CHILD, MOTHER"),
        ("edge/trunc_block.vcf.gz", "cut short"),
        ("edge/trunc_mid.vcf.gz", "cut short"),
        ("arrays/empty.txt", "empty"),
    ],
)
def test_refusal_leaves_the_earlier_genome(data, name, cause):
    earlier = api.import_genome(data / "edge/gt.vcf")
    with pytest.raises(UserError, match=cause):
        api.import_genome(data / name)
    assert api.list_genomes() == [earlier]
    assert api.query(api.open_genome(), ["rs4"]).calls[0].state == "carried"


def test_clashing_builds(vcf):
    record = "1 100 A G 0/1"
    stale = vcf(record, header="##reference=hg19\n##contig=<ID=1,length=248956422>")
    with pytest.raises(UserError, match="conflicting"):
        api.import_genome(stale)
    with pytest.raises(UserError, match="not on GRCh37"):
        api.import_genome(stale, build="GRCh37")
    assert api.import_genome(stale, build="hg38").build == "GRCh38"
    with pytest.raises(UserError, match=r"mixes builds.*line 5"):
        api.import_genome(vcf("1 752566 A G 0/1 ID=rs3094315", "1 169549811 C T 0/1 ID=rs6025"), build="GRCh38")
    with pytest.raises(UserError, match="line 5 lies past the end"):
        api.import_genome(vcf(record, "1 249000000 A G 0/1"))
    with pytest.raises(UserError, match="another build or species"):
        api.import_genome(vcf(record, header="##contig=<ID=1,length=195471971>"), build="GRCh38")


def test_a_relative_is_never_the_patient(data, load):
    child, mother = (load(data / "edge/trio.vcf", sample=name) for name in ("CHILD", "MOTHER"))
    assert [api.query(each, ["rs1"]).calls[0].state for each in (child, mother)] == ["not_carried", "carried"]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("1 x A G 0/1", "POS"),
        ("1 200 A G 0/2", "GT"),
        ("1 200 A G zero", "GT"),
        ("1 200 A G, 0/1", "ALT"),
        ("1 200 A G 0/1 1/1", "columns"),
    ],
)
def test_a_bad_record_is_named_by_line(vcf, record, cause):
    with pytest.raises(UserError, match=f"line 5: .*{cause}"):
        api.import_genome(vcf("1 100 A G 0/1", record, "1 300 A G 0/1"))


def test_a_cut_inside_the_last_record_is_refused(vcf):
    path = vcf("1 100 A G 0/1:30:99", "1 200 A G 0/1:30:99")
    whole = path.read_bytes()
    for cut in range(3, 28):
        path.write_bytes(whole[:-cut])
        with pytest.raises(UserError, match="cut short"):
            api.import_genome(path)
    path.write_bytes(gzip.compress(whole)[:-9])
    with pytest.raises(UserError, match="cut short"):
        api.import_genome(path)


def test_packing_order_and_line_ends_make_no_difference(vcf, tmp_path, load, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 150)
    records = [f"{chrom} {pos} A G 0/1 ID=rs{chrom}{pos}" for pos in (900, 100, 500, 300) for chrom in (2, 1)]
    text = vcf(*records).read_bytes()
    with zipfile.ZipFile(tmp_path / "packed.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", "about")
        archive.writestr("genome.vcf", text)
    forms = [gzip.compress(text), b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n", text[:-1]]
    forms += [text.replace(b"0/1\n", b"0/1\n\n"), (tmp_path / "packed.zip").read_bytes()]
    for form in forms:
        (tmp_path / "form").write_bytes(form)
        calls = api.query(load(tmp_path / "form"), ["1:1-1000", "rs2300"]).calls
        assert [call.label for call in calls] == [f"1:{pos}:A:G" for pos in (100, 300, 500, 900)] + ["2:300:A:G"]


@pytest.mark.parametrize("content", [gzip.compress(b"BAM\1rest", mtime=0), b"CRAM\3\0", b"@read1\nACGT\n+\nIIII\n"])
def test_reads_get_advice(tmp_path, content):
    (tmp_path / "reads").write_bytes(content)
    with pytest.raises(UserError, match="Call variants first"):
        api.import_genome(tmp_path / "reads")


def test_expansion_past_the_limit_is_refused(vcf, monkeypatch):
    monkeypatch.setattr(source, "EXPANSION_FLOOR", 2**20)
    path = vcf("1 100 A G 0/1")
    path.write_bytes(gzip.compress(path.read_bytes() + b"\n" * 2**23))
    with pytest.raises(UserError, match="expands past the limit"):
        api.import_genome(path)


def test_a_killed_import_leaves_nothing(vcf, home):
    earlier = api.import_genome(vcf("1 100 A G 0/1"))
    script = (
        "import os, sys, pathlib; from biobank_agent.genome import importer;"
        "importer.write_json = lambda *_: os._exit(9); importer.import_genome(pathlib.Path(sys.argv[1]))"
    )
    assert subprocess.run([sys.executable, "-c", script, vcf("1 200 A G 0/1")]).returncode == 9
    assert (api.selected_id(), api.list_genomes()) == (earlier.id, [earlier])
    api.delete_genome(earlier.id)
    assert not list(home.rglob("*.parquet"))


def test_stored_genomes(vcf, home, cli):
    path = vcf("1 100 A G 0/1")
    first, second = api.import_genome(path), api.import_genome(vcf("1 200 A G 0/1"))
    assert api.import_genome(path) == first
    assert all(not each.stat().st_mode & 0o077 for each in home.rglob("*"))
    with draft_folder(index.genomes_folder()), pytest.raises(BusyError):
        api.import_genome(path)
    api.select_genome(second.id)
    api.delete_genome(second.id)
    assert (api.selected_id(), api.list_genomes()) == (None, [first])
    with pytest.raises(UserError, match="No genome has the id"):
        api.delete_genome("..")
    manifest = index.genomes_folder() / first.id / "manifest.json"
    manifest.chmod(0o600)
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 3'))
    assert "Upgrade" in cli("genome", "list", code=1).stderr


def test_every_array_sample_gives_the_same_bases(data, load):
    refused = {"LICENSE.txt", "empty.txt", "generic.fa", "NCBI36.csv", "GRCh38.csv", "testvcf_multi_sample.vcf"}
    refused |= {"discrepant_snps.csv"}
    unlike = ("GRCh37", "chromosomes", "duplicate", "ancestry_mt", "codigo46", "sano.", "circle", "testvcf", "unann")
    for path in (data / "arrays").iterdir():
        if path.name in refused:
            with pytest.raises(UserError):
                api.import_genome(path, build="GRCh37")
            continue
        genome = load(path, build="GRCh37")
        if not path.name.startswith(unlike):
            bases = [call.bases for call in api.query(genome, ["1:101-108"]).calls]
            assert (genome.info.records, bases) == (8, ["AA", "CC", "GG", "TT", None, "CG", "CT", "AT"]), path.name


def test_conformance_files(data):
    for path in (data / "hts-specs/4.3/passed").iterdir():
        columns = next(line for line in path.read_text().splitlines() if line.startswith("#CHROM")).split("\t")
        try:
            assert api.import_genome(path, build="GRCh37", sample=(columns[9:] or [None])[0]).records
        except UserError as error:
            assert "no sample" in str(error) or "no records" in str(error), error
    outcomes = Counter()
    for path in (data / "hts-specs/4.3/failed").iterdir():
        try:
            api.import_genome(path, build="GRCh37", sample="HG00096")
            outcomes["read"] += 1
        except UserError:
            outcomes["refused"] += 1
    assert outcomes["read"] and outcomes["refused"] > 19


def bcftools_calls(program, path, sample):
    """Each (chrom, pos, ref, alt, copies), as bcftools splits the records and reads the genotypes."""
    with gzip.open(path, "rb") as file:
        head, mark, body = file.read().partition(b"#CHROM")
    names = {line[: line.find(b"\t")] for line in body.splitlines()[1:]}
    text = (
        head + b"".join(b"##contig=<ID=%s>\n" % name for name in names if b"<ID=%s," % name not in head) + mark + body
    )
    steps = [
        ["annotate", "--force", "-x", "INFO,^FORMAT/GT", "-Ov"],
        ["norm", "-m-", "-Ov"],
        ["query", "-s", sample, "-f", "%CHROM %POS %REF %ALT [%GT]\n"],
    ]
    for step in steps:
        text = subprocess.run([program("bcftools"), *step], input=text, capture_output=True, check=True).stdout
    found = Counter()
    for chrom, pos, ref, alt, gt in map(str.split, text.decode().splitlines()):
        variant = api.Variant(chromosome(chrom), int(pos), ref, alt)
        if alt not in (".", "<NON_REF>"):
            found[*(variant.trimmed() if alt.isalpha() else variant), gt.count("1")] += 1
    return found


@pytest.mark.parametrize(
    ("name", "sample", "build"),
    [
        ("Complex_1ormoreindels_NIST2.19.vcf.gz", "NA12878", "GRCh37"),
        ("NA12878.g.vcf.gz", "NA12878", "GRCh38"),
        ("NA12878_isaac_hg19_chr21.g.vcf.gz", "NA12878", "GRCh37"),
        ("PG_NA12878_chr21.vcf.gz", "NA12878", "GRCh37"),
        ("PG_NA12878_hg38-chr21.vcf.gz", "NA12878", "GRCh38"),
        ("exome_pfeiffer.vcf.gz", "proband", "GRCh37"),
        ("trio_vep_annotated.vcf.gz", "ADM1059A2", "GRCh37"),
    ],
)
def test_every_genotype_agrees_with_bcftools(data, load, program, name, sample, build):
    path = data / "genomes" / name
    genome = load(path, sample=sample)
    rows = genome.table.scan().filter(pl.col("alt").is_not_null(), pl.col("derived").is_null()).collect()
    ours = Counter(rows.select("chrom", "pos", "ref", "alt", "copies").rows())
    theirs = bcftools_calls(program, path, sample)
    assert (genome.info.build, ours - theirs, theirs - ours) == (build, Counter(), Counter())
    for *variant, copies in (
        rows.filter(pl.col("copies") > 0).sample(40, seed=1).select(*api.Variant._fields, "copies").rows()
    ):
        assert api.call_variant(genome, api.Variant(*variant)).copies == copies


def test_dosages_of_many_samples(data):
    path = data / "genomes/tiny1000G.vcf.gz"
    with gzip.open(path, "rt") as file:
        expected = [[gt.count("1") for gt in line.split()[9:]] for line in file if line[0] != "#"]
    assert np.vstack([batch.copies for batch in read_dosages(VcfReader(path))]).tolist() == expected


def test_doubtful_dosages_are_unknown(vcf):
    path = vcf("1 100 A G,T 1/2:30 ./.:30 0/0:2", "1 200 A G 1:30 0/1:30 0/0:30", samples="A B C")
    (batch,) = read_dosages(VcfReader(path), pl.col("alt") == "G")
    assert batch.copies.tolist() == [[1, -1, -1], [1, 1, 0]]
    assert batch.ploidy[1].tolist() == [1, 2, 2]
