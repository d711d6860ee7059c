import csv
import gzip
import random

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.genome import api

OPPOSITE = str.maketrans("ACGT", "TGCA")


@pytest.fixture
def scoring(data):
    path = data / "pgs/PGS000001_hmPOS_GRCh37.txt.gz"
    lines = [line for line in gzip.decompress(path.read_bytes()).decode().splitlines() if line[0] != "#"]
    draw = random.Random(3)
    return path, [row | {"dose": draw.randrange(3)} for row in csv.DictReader(lines, delimiter="\t")]


def marker(row, flip=False):
    bases = row["effect_allele"] * row["dose"] + row["other_allele"] * (2 - row["dose"])
    return f"{row['rsID']} {row['hm_chr']} {row['hm_pos']} {bases.translate(OPPOSITE) if flip else bases}"


def total(rows):
    return pytest.approx(sum(row["dose"] * float(row["effect_weight"]) for row in rows))


def test_score_from_a_vcf_and_an_array(scoring, vcf, array, load):
    path, rows = scoring
    records = []
    for number, row in enumerate(rows):
        alleles, copies = [row["other_allele"], row["effect_allele"]], row["dose"]
        if number % 2:
            alleles, copies = alleles[::-1], 2 - copies
        records.append(f"{row['hm_chr']} {row['hm_pos']} {' '.join(alleles)} {['0/0', '0/1', '1/1'][copies]}")
    for source in (vcf(*records, header="##reference=GRCh37"), array(*map(marker, rows))):
        result = api.score_genome(load(source), path)
        assert (result.score, result.used, result.percentile) == (total(rows), 77, None)
    assert api.score_genome(api.open_genome(), path, (result.score - 0.5, 0.5)).percentile == 84.1


def test_other_strand(scoring, array, load):
    path, rows = scoring
    clear = [row for row in rows if row["effect_allele"].translate(OPPOSITE) != row["other_allele"]]
    result = api.score_genome(load(array(*(marker(row, flip=True) for row in rows))), path)
    assert (result.score, result.flipped, result.ambiguous) == (total(clear), len(clear), 77 - len(clear))


def test_too_little_overlap_or_another_build(scoring, array, load, data):
    path, rows = scoring
    genome = load(array(*map(marker, rows[:35])))
    result = api.score_genome(genome, path)
    assert result.score is None and "35 of 77" in result.reason
    with pytest.raises(UserError, match="on GRCh38 and the genome on GRCh37"):
        api.score_genome(genome, data / "pgs/PGS000001_hmPOS_GRCh38.txt.gz")


def test_a_flip_on_one_chromosome_puts_the_strand_of_all_in_doubt(tmp_path, array, load):
    lines = ["chr_name chr_position effect_allele other_allele effect_weight", "1 9 A G 1", "2 9 A T 1", "3 9 A G 1"]
    (tmp_path / "score.txt").write_text("#genome_build=GRCh37\n" + "\n".join(lines).replace(" ", "\t"))
    result = api.score_genome(load(array("rs1 1 9 CT", "rs2 2 9 AA")), tmp_path / "score.txt")
    assert (result.used, result.flipped, result.ambiguous) == (1, 1, 1)


def test_blocks_and_dominant_and_recessive_weights(tmp_path, vcf, load):
    path = tmp_path / "score.txt"
    lines = ["chr_name chr_position effect_allele other_allele effect_weight is_dominant is_recessive"]
    lines += ["1 100 G A 1 True False", "1 200 G A 10 False True", "1 350 C T 100 False False"]
    path.write_text("#genome_build=hg38\n" + "\n".join(lines).replace(" ", "\t") + "\n")
    genome = load(vcf("1 100 A G 1/1", "1 200 A G 0/1", "1 300 A <NON_REF> 0/0:30:99 INFO=END=400"))
    assert api.score_genome(genome, path).used == 2
    api.add_reference("frequencies", vcf("1 350 C T 0/0 INFO=AF=0.3"))
    assert api.score_genome(genome, path).score == 201


@pytest.mark.parametrize("blocks", [False, True])
def test_sites_that_the_file_does_not_list(blocks, scoring, vcf, load):
    path, rows = scoring

    def result(effect_is_reference):
        records, sites = [], []
        for number, row in enumerate(rows):
            ref, alt, copies = row["other_allele"], row["effect_allele"], row["dose"]
            if effect_is_reference(number):
                ref, alt, copies = alt, ref, 2 - copies
            chrom, pos = row["hm_chr"], int(row["hm_pos"])
            sites.append(f"{chrom} {pos} {ref} {alt} 0 INFO=AF=0.3")
            if copies:
                records.append(f"{chrom} {pos} {ref} {alt} {['0/1', '1/1'][copies - 1]}")
            elif blocks:
                records.append(f"{chrom} {pos - 5} A <NON_REF> 0/0:30:99 INFO=END={pos + 5}")
        genome = load(vcf(*records, header="##reference=GRCh37"))
        return api.score_genome(genome, path), vcf(*sites, header="##reference=GRCh37")

    assert result(lambda number: False)[0].if_reference.score == total(rows)
    mixed, frequencies = result(lambda number: rows[number]["dose"] == 2 or number % 9 == 0)
    assert (mixed.score, mixed.if_reference.score) == (None, None)
    true = sum(row["dose"] * float(row["effect_weight"]) for row in rows)
    assert mixed.if_reference.lowest < true < mixed.if_reference.highest
    api.add_reference("frequencies", frequencies)
    known = api.score_genome(api.open_genome(), path)
    if blocks:
        assert (known.score, known.if_reference) == (total(rows), None)
    else:
        assert (known.score, known.if_reference.score) == (None, total(rows))


def test_a_score_of_the_other_build_is_lifted(scoring, array, load, data):
    _, rows = scoring
    api.add_reference("chain", data / "chain/hg38ToHg19.over.chain.gz")
    result = api.score_genome(load(array(*map(marker, rows))), data / "pgs/PGS000001_hmPOS_GRCh38.txt.gz")
    assert (result.score, result.used) == (total(rows), 77)
