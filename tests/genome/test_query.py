import random

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.genome import api
from biobank_agent.genome.alleles import Variant, same_indel


def check(genome, table):
    for target, *expected in map(str.split, table.strip().splitlines()):
        call = api.query(genome, [target]).calls[0]
        assert [call.state, *filter(None, [call.zygosity])] == expected, (target, call.reason)


def test_genotypes(data, load):
    check(
        load(data / "edge/gt.vcf"),
        """
        rs4 carried heterozygous
        RS44 carried heterozygous
        rs1 uncertain
        rs2 carried
        rs25 uncertain
        rs8 uncertain
        rs9 carried hemizygous
        rs999 not_assayed
        chr1:300:A:G not_carried
        1:300:a:t carried heterozygous
        chr1:300:A:C not_carried
        chr1:300:C:T uncertain
        chr1:301:A:T not_assayed
        chr1:500:C:CAT carried heterozygous
        chr1:502:T:TAT carried heterozygous
        chr1:500:CAT:C not_carried
        chr1:600:AC:GT carried heterozygous
        chr1:601:C:T carried heterozygous
        chr1:702:T:C uncertain
        chr1:950:G:C uncertain
        MT:3243:A:G carried hemizygous
        chr2:100-200 not_assayed
        """,
    )


def test_only_a_well_read_block_shows_absence(data, load):
    genome = load(data / "edge/gvcf.vcf")
    check(
        genome,
        """
        chr1:1500:A:G uncertain
        chr1:2500:A:G uncertain
        chr1:3500:A:G not_carried
        chr1:3999:A:G not_carried
        chr1:3500:AT:A not_carried
        chr1:3999:AT:A uncertain
        chr1:4500:A:G uncertain
        chr1:5000:A:G not_assayed
        """,
    )
    assert api.query(genome, ["chr1:1-3,499"]).regions[0].read_bases == 500


def test_awkward_records(vcf, load):
    path = vcf(
        "1 100 A G 0/0",
        "1 150 A G 0/0:.",
        "1 200 AC GT,GC 1/2",
        "1 300 A G 0/1",
        "1 301 C T 0/1",
        "1 400 A G 1|0",
        "1 401 C T 1|0",
        "1 500 A G 0/1",
        "1 500 A G 1/1",
        "1 600 ACGT A 1/1",
        "1 602 G . 0/0",
        "1 1000 G GCA 0/1",
        "1 1001 C <NON_REF> 0/0:30:99 INFO=END=1100",
        "1 2000 A <NON_REF> 0/0 INFO=END=2100",
    )
    check(
        load(path),
        """
        1:100:A:G not_carried
        1:150:A:G uncertain
        1:200:A:G carried homozygous
        1:300:AC:GT uncertain
        1:400:AC:GT carried heterozygous
        1:500:A:G uncertain
        1:602:G:A uncertain
        1:1010:A:ACA uncertain
        1:1010:A:AGG not_carried
        1:2050:A:G uncertain
        """,
    )
    assert [call.state for call in api.query(api.open_genome(), ["1:602"]).calls] == ["carried", "uncertain"]


def test_a_format_without_gt_has_no_zygosity(vcf, load):
    path = vcf("1 100 A G 30")
    path.write_text(path.read_text().replace("\tGT\t", "\tDP\t"))
    check(load(path), "1:100:A:G uncertain")


def test_indels_are_the_same_exactly_when_they_give_the_same_sequence():
    draw, alike = random.Random(1), 0
    for _ in range(3000):
        bases, size, insert = "".join(draw.choices("AC", [4, 1], k=14)), draw.randint(1, 3), draw.random() < 0.5
        pair = [
            Variant("1", pos, bases[pos], bases[pos] + "".join(draw.choices("AC", [4, 1], k=size)))
            if insert
            else Variant("1", pos, bases[pos : pos + size + 1], bases[pos])
            for pos in draw.sample(range(10), 2)
        ]
        truth = len({bases[: v.pos] + v.alt + bases[v.pos + len(v.ref) :] for v in pair}) == 1
        alike += truth
        assert same_indel(*pair, dict(enumerate(bases))) is truth
        assert same_indel(*pair, {}) in (truth, None)
    assert alike > 300


def test_arrays(array, load):
    check(
        load(array("rs1 1 100 AG", "i700 1 200 DI", "rs3 1 300 --", "rs4 X 3000000 T", "rs5 1 500 CC", "rs6 1 600 II")),
        """
        1:100:A:G carried heterozygous
        1:100:G:A carried heterozygous
        1:100:T:C uncertain
        1:199:AT:A uncertain
        rs6 uncertain
        rs3 uncertain
        X:3000000:C:T carried hemizygous
        1:500:C:T not_carried
        1:500:T:C carried homozygous
        1:500:G:A uncertain
        rs5 uncertain
        1:700:A:G not_assayed
        """,
    )


def test_genes_need_a_reference_of_the_same_build(vcf, load, add):
    add("genes-GRCh37")
    record = "10 123256215 T G 0/1"
    found = api.query(load(vcf(record, header="##reference=hg19")), ["fgfr2", "NOSUCH"])
    assert [call.label for call in found.calls] == ["10:123256215:T:G"]
    assert found.citations[0].build == "GRCh37"
    assert "no 'NOSUCH'" in found.gaps[-1]
    other = api.query(load(vcf(record)), ["FGFR2"])
    assert (other.calls, other.citations) == ([], [])
    assert "No genes reference for GRCh38" in other.gaps[0]


@pytest.mark.parametrize("target", ["", "1:200-100", "chr99:1:A:G", "1:999999999:A:G", "1:5:A:A", "1:5:A", "a b"])
def test_bad_targets(vcf, load, target):
    with pytest.raises(UserError):
        api.query(load(vcf("1 100 A G 0/1")), [target])


def test_doubt_is_found_wherever_a_caller_writes_it(vcf, load):
    records = (
        "chr1 100 A G 0/0:0,0 FORMAT=GT:AD",
        "chr1 110 A G 0/1:1,1 FORMAT=GT:AD",
        "chr1 120 A G 0/1:12,9 FORMAT=GT:AD",
        "chr1 200 A G 0/0:0,60,255 FORMAT=GT:PL INFO=DP=2",
        "chr1 210 A G 0/1:2,0,90 FORMAT=GT:PL INFO=DP=30",
        "chr1 220 A G 0/0:0,60,255 FORMAT=GT:PL INFO=DP=30",
        "chr1 300 A <DEL> 1/1 INFO=SVLEN=-200",
        "chr1 500 A G 0/0:30",
        "chr1 501 A G 0/0:30",
        "chr1 600 A G,<NON_REF> 0/2:30",
        "chr1 610 A G,<NON_REF> 0/1:30",
        "chr1 700 A G 0/1:30",
        "chr1 700 A G 0/0:30",
        "chr1 800 A <NON_REF> 0/0:30 INFO=END=900",
    )
    check(
        load(vcf(*records)),
        """
        1:100:A:G uncertain
        1:110:A:G uncertain
        1:120:A:G carried heterozygous
        1:200:A:G uncertain
        1:210:A:G uncertain
        1:220:A:G not_carried
        1:500:A:G uncertain
        1:501:A:G not_carried
        1:600:A:C uncertain
        1:610:A:C not_carried
        1:700-700 uncertain
        """,
    )
