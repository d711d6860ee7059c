import gzip
import re

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.genome import api
from biobank_agent.genome.references.genes import read_spans
from biobank_agent.genome.references.store import Sources

SYNTHETIC = api.DEMO_SCORING_FILE.parent
GRCH37 = "##reference=GRCh37"
# Chromosome 1 moves by 10,000 and loses 1,901 to 2,000. Chromosome 2 turns over: p becomes 20,001 - p.
CHAIN = """chain 9 chr1 248956422 + 0 3000 chr1 249250621 + 10000 12900 1
1900\t100\t0
1000

chain 9 chr2 242193529 + 0 3000 chr2 243199373 - 243179373 243182373 2
3000
"""


@pytest.fixture
def chain(tmp_path):
    (tmp_path / "38to37.chain").write_text(CHAIN)
    return tmp_path / "38to37.chain"


@pytest.mark.parametrize("chain_first", [True, False])
def test_references_of_the_other_build(chain_first, chain, vcf, load):
    steps = [("clinvar", SYNTHETIC / "clinvar.vcf"), ("transcripts", SYNTHETIC / "transcripts")]
    steps.append(
        ("frequencies", vcf("2 1202 T G 0 INFO=AF=0.3", "1 1700 G A 0 INFO=AF=0.9", "1 1950 G A 0 INFO=AF=0.9"))
    )
    for kind, path in [("chain", chain), *steps] if chain_first else [*steps, ("chain", chain)]:
        api.add_reference(kind, path)
    genome = load(vcf("1 11500 C T 0/1", "2 18799 A C 0/1", "1 11700 A G 0/1", header=GRCH37))
    assert [finding.clinvar_id for finding in api.screen_clinvar(genome).findings] == ["DEMO-1"]
    stop, turned, swapped = api.query(genome, ["1:11500", "2:18799", "1:11700"]).calls
    assert (turned.name, turned.frequency, swapped.frequency) == ("DEMO2 c.33T>G (p.Asp11Glu)", 0.3, 0.1)
    assert stop.consequence is None  # A coding exon of DEMO1 is broken on this build.
    used = api.references_for(genome)
    assert (used["frequencies"].lifted_from, used["frequencies"].records) == ("GRCh38", 2)


def test_the_wrong_build_is_told_and_a_build_s_own_reference_wins(chain, vcf, cli):
    api.import_genome(vcf("1 11500 C T 0/1", header=GRCH37))
    add = ("genome", "reference", "add", "clinvar", SYNTHETIC / "clinvar.vcf")
    assert re.search("is on GRCh38 and the genome is on GRCh37, so it is not used.*chain", cli(*add).stderr)
    assert "on the other build" in api.screen_clinvar(api.open_genome()).gaps[0]
    api.add_reference("chain", chain)
    assert "lifted over: 3 of its 6" in cli(*add).stderr
    own = api.add_reference("clinvar", vcf("1 5 A G 0 INFO=CLNSIG=Benign", header=GRCH37))
    assert "stays in use" in cli(*add).stderr and api.references_for(api.open_genome())["clinvar"] == own


@pytest.mark.parametrize(
    ("text", "build", "message"),
    [
        (CHAIN, "GRCh38", "other direction"),
        (CHAIN[:70], None, "cut short"),
        (CHAIN.replace("100\t0", "x"), None, "does not belong"),
    ],
)
def test_a_bad_chain(text, build, message, chain):
    chain.write_text(text)
    with pytest.raises(UserError, match=message):
        api.add_reference("chain", chain, build)


def test_lifted_genes_against_their_published_places(data, add):
    add("genes-GRCh37")
    api.add_reference("chain", data / "chain/hg19ToHg38.over.chain.gz")
    lifted = {
        row[0]: row[1:]
        for row in read_spans(Sources(None, "GRCh38").folder("genes"))["ensembl", "chrom", "pos", "end"].rows()
    }
    published = [
        line.split("\t")
        for line in gzip.decompress((data / "genes/grch38.tsv.gz").read_bytes()).decode().splitlines()[1:]
    ]
    both = [(lifted[row[0]], row[3:6]) for row in published if row[0] in lifted]
    overlapping = sum(
        ours[0] == chrom and ours[1] <= int(end) and ours[2] >= int(start) for ours, (chrom, start, end) in both
    )
    assert len(both) > 45_000 and overlapping > 0.995 * len(both)
