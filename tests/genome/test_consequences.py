import csv
import gzip
import re
from collections import Counter
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from biobank_agent.core.errors import UserError
from biobank_agent.genome import api
from biobank_agent.genome.alleles import Variant, reverse_complement
from biobank_agent.genome.consequences.effect import in_order
from biobank_agent.genome.consequences.protein import STANDARD_CODE, THREE_LETTERS, translate
from biobank_agent.genome.consequences.transcript import Transcript
from biobank_agent.genome.references.store import Sources
from biobank_agent.genome.references.transcripts import open_transcripts

#      Met Ala Glu Glu Lys Trp Phe | Gly Ser Tyr Pro Ter
CODING = "ATGGCTGAAGAAAAGTGGTTC" + "GGATCCTACCCATAA"
GENE = "C" * 10 + CODING[:21] + "GT" + "C" * 36 + "AG" + CODING[21:] + "C" * 14  # at 101 to 200
PARTS = [("exon", 101, 131), ("CDS", 111, 131), ("exon", 172, 200), ("CDS", 172, 183), ("stop_codon", 184, 186)]


def write_transcripts(folder, strand="+", parts=PARTS, sequence=CODING, more=""):
    """On the minus strand the gene is mirrored, so that position p becomes 301 - p."""
    folder.mkdir(exist_ok=True)
    lines = ["#!genome-build GRCh38"]
    for feature, start, end in parts:
        start, end = (start, end) if strand == "+" else (301 - end, 301 - start)
        lines.append(
            f'1\tx\t{feature}\t{start}\t{end}\t.\t{strand}\t0\tgene_id "G"; transcript_id "T1"; gene_name "ONE";'
        )
    (folder / "genes.gtf").write_text("\n".join(lines) + "\n" + more)
    (folder / "cds.fa").write_text(f">T1.4 cds\n{sequence[:10]}\n{sequence[10:].lower()}\n")
    return folder


@pytest.mark.parametrize("strand", "+-")
def test_terms_and_names(strand, tmp_path, vcf, load):
    api.add_reference("transcripts", write_transcripts(tmp_path / "transcripts", strand))
    cases = [  # position, bases taken out, bases put in
        (110, 1, "T", "5_prime_UTR_variant", "c.-1C>T", None),
        (111, 1, "G", "start_lost", "c.1A>G", "p.Met1?"),
        (116, 1, "C", "synonymous_variant", "c.6T>C", "p.Ala2="),
        (118, 1, "C", "missense_variant", "c.8A>C", "p.Glu3Ala"),
        (127, 1, "A", "stop_gained", "c.17G>A", "p.Trp6Ter"),
        (117, 3, "", "inframe_deletion", "c.10_12del", "p.Glu4del"),
        (117, 0, "GAA", "inframe_insertion", "c.10_12dup", "p.Glu4dup"),
        (117, 0, "CAC", "inframe_insertion", "c.6_7insCAC", "p.Ala2_Glu3insHis"),
        (121, 1, "", "frameshift_variant", "c.14del", "p.Lys5SerfsTer?"),
        (118, 2, "CC", "missense_variant", "c.8_9delinsCC", "p.Glu3Ala"),
        (132, 1, "A", "splice_donor_variant", "c.21+1G>A", None),
        (136, 1, "A", "splice_region_variant", "c.21+5C>A", None),
        (150, 1, "A", "intron_variant", "c.21+19C>A", None),
        (170, 1, "G", "splice_acceptor_variant", "c.22-2A>G", None),
        (184, 1, "C", "stop_lost", "c.34T>C", "p.Ter12GlnextTer?"),
        (186, 1, "G", "stop_retained_variant", "c.36A>G", "p.Ter12="),
        (188, 1, "G", "3_prime_UTR_variant", "c.*2C>G", None),
        (150, 2, "", "intron_variant", None, None),
    ]
    chromosome = "N" * 100 + (GENE if strand == "+" else reverse_complement(GENE))
    records = []
    for pos, size, bases, *_ in cases:
        if strand == "-":
            pos, bases = 302 - pos - size, reverse_complement(bases)
        anchor = int(size != len(bases))
        ref = chromosome[pos - 1 - anchor : pos - 1 + size]
        records.append(f"1 {pos - anchor} {ref} {ref[:anchor] + bases} 0/1")
    genome = load(vcf(*records))
    for record, (*_, consequence, hgvs, protein) in zip(records, cases, strict=True):
        (call,) = api.query(genome, [":".join(record.split()[:4])]).calls
        assert (call.gene, call.consequence, call.hgvs, call.protein) == (
            "ONE",
            consequence,
            hgvs and f"T1:{hgvs}",
            protein,
        )
    result = api.annotate_genome(genome, tmp_path / "all.tsv")
    written = list(csv.DictReader((tmp_path / "all.tsv").read_text().splitlines(), delimiter="\t"))
    assert [row["consequence"].split("&")[0] for row in written] == [case[3] for case in cases]
    assert result.consequences == Counter(case[3] for case in cases)


def apply_c(name, sequence):
    first, last, kind, bases = re.fullmatch(
        r"c\.(\d+)(?:_(\d+))?(delins|del|dup|ins|inv|[ACGT]>)([ACGT]*)", name
    ).groups()
    first, last = int(first), int(last or first)
    own = sequence[first - 1 : last]
    new = {"dup": own * 2, "ins": own[:1] + bases + own[1:], "inv": reverse_complement(own)}.get(kind, bases)
    return sequence[: first - 1] + new + sequence[last:]


def check_p(name, old, new):
    """Whether the name, applied to the old protein, gives the new one up to its stop."""
    for letter, three in THREE_LETTERS.items():
        name = name.replace(three, letter)
    residue, first, last, rest = re.fullmatch(r"p\.([A-Z*])(\d+)(?:_[A-Z*](\d+))?(.*)", name).groups()
    first, last = int(first), int(last or first)
    assert old[first - 1] == residue
    made = new[: new.find("*") + 1 or None]
    if shifted := re.fullmatch(r"([A-Z])fs\*(\d+|\?)", rest):
        assert made.startswith(old[: first - 1] + shifted[1]) and shifted[1] != residue
        assert shifted[2] == (str(len(made) - first + 1) if "*" in made else "?")
        return
    own = old[first - 1 : last]
    kind, letters = re.fullmatch("(delins|del|dup|ins|=|)([A-Z*]*)", rest).groups()
    expected = (
        old[: first - 1] + {"dup": own * 2, "ins": own[0] + letters + own[1:], "=": own}.get(kind, letters) + old[last:]
    )
    assert made == expected[: expected.find("*") + 1]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["GAA", "AAA", "GAG", "TTA", "TGG", "CTA"]), min_size=20, max_size=60), st.data())
def test_names_rebuild_the_change_and_do_not_depend_on_its_spelling(codons, data):
    sequence = "ATG" + "".join(codons) + "CCACGTCAC" * 3 + "TAA"
    at, size = data.draw(st.integers(4, 3 * len(codons) - 6)), data.draw(st.integers(0, 7))
    changed = sequence[:at] + data.draw(st.text("AGT", max_size=7)) + sequence[at + size :]
    if changed == sequence:
        return
    effects = set()
    for strand in (1, -1):
        old, new = (each if strand > 0 else reverse_complement(each) for each in (sequence, changed))
        variant = Variant("1", 11, old, new).trimmed()  # which leaves it at the opposite end of a repeat
        if not 14 < variant.pos < len(old) + 7 - len(variant.ref):
            return
        transcript = Transcript(
            "T", "1", strand, [1], [len(old) + 20], 11, 10 + len(old), 0, True, True, True, sequence
        )
        effect = transcript.effect(variant.pos, 0, variant.ref, variant.alt)
        assert apply_c(effect.hgvs[2:], sequence) == changed
        check_p(effect.protein, translate(sequence, STANDARD_CODE), translate(changed, STANDARD_CODE))
        effects.add((effect.hgvs, effect.protein))
    assert len(effects) == 1 or "delins" in effect.hgvs


@pytest.fixture
def shared_effect(add):
    add("transcripts-GRCh37")
    transcripts = open_transcripts(Sources(None, "GRCh37").folder("transcripts"))
    numbers = {name: number for number, name in enumerate(transcripts.table["name"])}

    def effect(name, chrom, pos, ref, alt):
        _, pos, ref, alt = Variant(chrom, int(pos), ref, alt).trimmed()
        return transcripts.transcript(numbers[name]).effect(pos, 0, ref, alt) if name in numbers else None

    return effect


def test_against_vep(data, shared_effect):
    """Without a sequence, only that a change is coding can be told. The five that differ are at false introns."""
    needs_sequence = {"missense_variant", "synonymous_variant", "stop_gained", "stop_lost", "stop_retained_variant"}
    differing, proteins = Counter(), 0
    rows = list(
        csv.DictReader(
            gzip.decompress((data / "frequencies/exac_vep_expected.tsv.gz").read_bytes()).decode().splitlines(),
            delimiter="\t",
        )
    )
    for row in rows:
        effect = shared_effect(*(row[key] for key in ("transcript", "chrom", "pos", "ref", "alt")))
        terms = in_order(tuple(row["consequence"].split("&")))
        if row["has_sequence"] == "0":
            terms = ["coding_sequence_variant" if term in needs_sequence else term for term in terms]
        differing[row["has_sequence"]] += set(terms) != set(effect.terms)
        if row["cds_position"] and len(row["ref"]) == len(row["alt"]) == 1:
            assert re.search(r"c\.(\d+)", effect.hgvs)[1] == row["cds_position"]
        if row["amino_acids"] and row["has_sequence"] == "1":
            old, *new = (THREE_LETTERS[letter] for letter in row["amino_acids"].split("/"))
            assert effect.protein == f"p.{old}{row['protein_position']}{new[0] if new else '='}"
            proteins += 1
    assert (len(rows), differing, proteins) == (58_665, {"0": 5, "1": 0}, 676)


def test_names_against_vep(data, shared_effect):
    lines = gzip.decompress((data / "genomes/trio_vep_annotated.vcf.gz").read_bytes()).decode().splitlines()
    keys = re.search('ID=CSQ.*Format: ([^"]+)', "\n".join(lines))[1].split("|")
    compared = Counter()
    for chrom, pos, _, ref, alt, _, _, info, *_ in (line.split("\t") for line in lines if line[0] != "#"):
        for entry in re.findall("CSQ=([^;]+)", info)[0].split(",") if "CSQ=" in info and "," not in alt else []:
            theirs = dict(zip(keys, map(unquote, entry.split("|")), strict=False))
            effect = theirs["HGVSc"] and shared_effect(theirs["Feature"], chrom, pos, ref, alt)
            if effect and effect.hgvs:
                # That release of VEP still spelt out deleted and inverted bases.
                spelt = re.sub("(del|inv)[ACGT]+", r"\1", theirs["HGVSc"].split(":")[1])
                compared[effect.hgvs.split(":")[1] == spelt or spelt] += 1
    assert compared == {True: 376, "c.6748-47_6747+39delinsG": 1}  # VEP has that one's ends in the wrong order.


def test_against_bcftools(data, tmp_path, vcf, load):
    """Its answers that join two records of one haplotype are left out."""
    differing, compared = {}, 0
    for folder in sorted((data / "bcftools_csq").glob("ENST*")):
        chromosome = "".join((folder / f"{folder.name}.fa").read_text().splitlines()[1:]).upper()
        lines = [
            line.split("\t") for line in (folder / f"{folder.name}.gff").read_text().splitlines() if line[0] != "#"
        ]
        lines = sorted(
            (line for line in lines if line[2] in ("exon", "CDS") and folder.name in line[8]),
            key=lambda line: int(line[3]),
        )
        coding = "".join(chromosome[int(line[3]) - 1 : int(line[4])] for line in lines if line[2] == "CDS")
        attributes = 'gene_id "G"; transcript_id "T"; gene_name "G";'
        (tmp_path / "t").mkdir(exist_ok=True)
        (tmp_path / "t/t.gtf").write_text("".join("\t".join(["1", *line[1:8], attributes]) + "\n" for line in lines))
        (tmp_path / "t/t.fa").write_text(f">T\n{coding if lines[0][6] == '+' else reverse_complement(coding)}\n")
        api.add_reference("transcripts", tmp_path / "t", "GRCh38")
        texts = (path.with_suffix(".txt").read_text() for path in folder.glob("*.vcf"))
        rows = {tuple(line.split("\t")) for text in texts for line in text.splitlines() if line}
        rows = [row for row in rows if row[3][0] != "@" and not re.search(r"[ACGT]\+\d", row[3])]
        genome = load(vcf(*(f"1 {pos} {ref} {alt} 0/1" for pos, ref, alt, _ in rows)))
        for pos, ref, alt, answer in rows:
            ours = api.query(genome, [f"1:{pos}:{ref}:{alt}"]).calls[0].consequence
            theirs = in_order(tuple(answer.split("|")[0].split("&")))[0]
            compared += 1
            if ours != theirs:
                differing[f"{folder.name}:{pos}"] = (theirs, ours)
    assert compared == 49
    assert differing == {
        "ENST00000227471:6609": ("splice_acceptor_variant", "frameshift_variant"),  # an "intron" of two bases
        "ENST00000423372:2723": ("splice_region_variant", "3_prime_UTR_variant"),  # inserted just past VEP's region
    }


def test_coding_lines_alone_give_no_splice_site_at_the_gene_s_ends(tmp_path, vcf, load):
    parts = [part for part in PARTS if part[0] != "exon"]
    api.add_reference("exons", write_transcripts(tmp_path / "t", "-", parts) / "genes.gtf")
    calls = api.query(
        load(vcf("1 191 G A 0/1", "1 169 C T 0/1", "1 114 G A 0/1", "1 116 T A 0/1")), ["1:100-200"]
    ).calls
    expected = ["3_prime_UTR_variant", "coding_sequence_variant", "splice_donor_variant", "5_prime_UTR_variant"]
    assert [(call.consequence, call.hgvs) for call in calls] == [(term, None) for term in expected]


def test_another_transcript_speaks_only_where_the_main_one_is_unharmed(tmp_path, vcf, load):
    other = 'gene_id "G"; transcript_id "T2"; gene_name "ONE";'
    more = "".join(
        f"1\tx\t{feature}\t{span}\t.\t+\t0\t{other}\n"
        for feature in ("exon", "CDS")
        for span in ("111\t116", "147\t155")
    )
    api.add_reference("transcripts", write_transcripts(tmp_path / "t", more=more))
    calls = api.query(load(vcf("1 114 G C 0/1", "1 150 C T 0/1")), ["1:100-200"]).calls
    assert [call.hgvs for call in calls] == ["T1:c.4G>C", "T2:c.10C>T"]


def test_a_base_that_the_sequence_does_not_have_gives_no_protein(tmp_path, vcf, load):
    api.add_reference("transcripts", write_transcripts(tmp_path / "t"))
    (call,) = api.query(load(vcf("1 118 T C 0/1")), ["1:118"]).calls
    assert (call.consequence, call.protein) == ("coding_sequence_variant", None)


def test_the_wrong_fasta_is_refused(tmp_path):
    with pytest.raises(UserError, match="not the cDNA"):
        api.add_reference("transcripts", write_transcripts(tmp_path / "t", sequence=GENE))


@pytest.mark.parametrize(
    ("key", "layout", "entry"),
    [
        ("BCSQ", "", "*missense|ONE|T1|protein_coding|+|3E>3A|118A>C,stop_gained|ONE|T1|protein_coding|+|3E>3*|118A>T"),
        (
            "ANN",
            "",
            "C|missense_variant|MODERATE|ONE|G|transcript|T1|coding|1/2|c.8A>C|p.Glu3Ala,T|stop_gained|HIGH|ONE",
        ),
        ("CSQ", "Format: Allele|Consequence|SYMBOL|HGVSp", "C|missense_variant|ONE|P1:p.Glu3Ala,T|stop_gained|ONE|"),
    ],
)
def test_the_file_s_own_annotation(key, layout, entry, vcf, load):
    header = f'##reference=GRCh38\n##INFO=<ID={key},Number=.,Type=String,Description="{layout}">'
    one, other = api.query(load(vcf(f"1 118 A C,T 1/2 INFO={key}={entry}", header=header)), ["1:118"]).calls
    assert (one.gene, one.consequence, one.protein, other.consequence) == (
        "ONE",
        "missense_variant",
        "p.Glu3Ala",
        "stop_gained",
    )


def test_a_frameshift_among_hundreds_comes_first_and_pages_cover_all(tmp_path, vcf, load):
    parts = [
        ("exon", 101, 131),
        ("CDS", 111, 131),
        ("exon", 1172, 1200),
        ("CDS", 1172, 1183),
        ("stop_codon", 1184, 1186),
    ]
    api.add_reference("transcripts", write_transcripts(tmp_path / "t", parts=parts))
    genome = load(vcf(*(f"1 {pos} C T 0/1" for pos in range(200, 1097, 3)), "1 1178 TA T 0/1 ID=rs1"))
    pages = [api.query(genome, ["ONE"], limit=50, offset=offset) for offset in range(0, 300, 50)]
    assert pages[0].calls[0].consequence == "frameshift_variant"
    assert [page.regions[0].next_offset for page in pages] == [50, 100, 150, 200, 250, None]
    assert len({call.label for page in pages for call in page.calls}) == pages[0].regions[0].carried == 300
