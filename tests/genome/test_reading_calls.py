"""What stands behind a genotype: reads, imputation, phase, sex, and callers of other kinds of variant."""

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.genome import api, text

SYNTHETIC = api.DEMO_SCORING_FILE.parent
GRCH38 = "##reference=GRCh38\n"


@pytest.fixture(autouse=True)
def _references(tmp_path_factory):
    """DEMO1 is dominant, with a pathogenic 1:1500:C:T. DEMO2 is recessive, with 2:1200:GA:G and 2:1300:C:T."""
    clinvar = tmp_path_factory.mktemp("clinvar") / "clinvar.vcf"
    second = "2\t1300\tDEMO-7\tC\tT\t.\t.\tCLNSIG=Pathogenic;GENEINFO=DEMO2:0\n"
    clinvar.write_text((SYNTHETIC / "clinvar.vcf").read_text() + second)
    api.add_reference("clinvar", clinvar)
    api.add_reference("hpo", SYNTHETIC / "hpo")


@pytest.mark.parametrize(
    ("call", "header", "state", "often_false"),
    [
        ("0/1:97,3:100 FORMAT=GT:AD:DP", "", "uncertain", False),
        ("0/1:80,20:100 FORMAT=GT:AD:DP", "", "carried", False),
        ("1/1:70,30:100 FORMAT=GT:AD:DP", "", "uncertain", False),
        ("0/1:100:0.03 FORMAT=GT:DP:VAF", "", "uncertain", False),
        ("0/1:1:97,3 FORMAT=GT:LAA:LAD", "", "uncertain", False),
        ("0/1:97:3 FORMAT=GT:RO:AO", "##source=freeBayes", "uncertain", False),
        ("0/1:55:45 FORMAT=GT:RO:AO", "##source=freeBayes", "carried", False),
        ("0/1:97:3 FORMAT=GT:FRO:FAO", "", "uncertain", False),
        ("0/1:100:97:3 FORMAT=GT:DP:RD:AD", "##source=VarScan2", "uncertain", False),
        ("0/1:100:55:45 FORMAT=GT:DP:RD:AD", "##source=VarScan2", "carried", False),
        ("0/1:100:3% FORMAT=GT:DP:FREQ", "", "uncertain", False),
        ("0/1:100:45% FORMAT=GT:DP:FREQ", "", "carried", False),
        ("0/1:100:3 FORMAT=GT:NR:NV", "##source=Platypus", "uncertain", False),
        ("0/1 INFO=DP=100;DP4=50,47,2,1", "", "uncertain", False),
        ("0/1 INFO=DP=100;DP4=30,25,25,20", "", "carried", False),
        ("0|1 INFO=R2=0.02", "", "uncertain", True),
        ("0/1:0,1,0 FORMAT=GT:GP INFO=INFO=0.02", "", "uncertain", True),
        ("0/1:40 INFO=SOMATIC", "", "uncertain", False),
        ("0|1:0.9 FORMAT=GT:DS INFO=IMPUTED;R2=0.02", "", "uncertain", True),
        ("0|1:0.4,0.6,0 FORMAT=GT:GP INFO=DR2=0.9;IMP", "", "uncertain", True),
        ("0|1:1 FORMAT=GT:DS INFO=R2=0.98", "##source=Minimac4", "carried", True),
        ("0/1", "##source=23andme2vcf", "carried", True),
        ("0/1", "##bcftools_convertCommand=convert --tsv2vcf me.txt", "carried", True),
        ("0/1:0.5 FORMAT=GT:BAF", "", "carried", True),
        ("0/1:40", "##bcftools_viewCommand=view /array1/me.vcf", "carried", False),
        ("0/1:40:0.0,1,0 FORMAT=GT:DP:GP", "##source=DRAGEN", "carried", False),
        ("50:0,0:25,25:0,0:25,25 FORMAT=DP:AU:CU:GU:TU", "", "uncertain", False),
    ],
)
def test_support_for_a_pathogenic_call(call, header, state, often_false, vcf, load):
    (finding,) = api.screen_clinvar(load(vcf(f"1 1500 C T {call}", header=GRCH38 + header))).findings
    assert (finding.state, finding.often_false) == (state, often_false)
    assert bool(finding.reason) == (state == "uncertain" or often_false)


def test_an_absent_allele_with_many_reads_and_a_site_with_no_genotype(vcf, load):
    genome = load(
        vcf("1 1500 C T 0/0:20,20:40 FORMAT=GT:AD:DP", "2 1300 C T 40:0,0:40,40:0,0:0,0 FORMAT=DP:AU:CU:GU:TU")
    )
    assert [call.state for call in api.query(genome, ["1:1500:C:T", "2:1300:C:T"]).calls] == ["uncertain"] * 2
    assert any(gap.endswith("uncertain call and no sign of a copy: 2.") for gap in api.screen_clinvar(genome).gaps)


def test_heteroplasmy(vcf, load):
    records = ["chrM 3243 A G 0/1:4950,50 FORMAT=GT:AD", "chrM 11778 G A 0/1:1.0 FORMAT=GT:AF", "chrM 8993 T G 0/1"]
    records.append("chrM 13513 G A 0/1:0.25 FORMAT=GT:HF")
    calls = api.query(load(vcf(*records)), ["MT:1-16000"]).calls
    assert [(call.state, call.zygosity, call.heteroplasmy) for call in calls] == [
        ("carried", None, 0.01),
        ("carried", None, None),
        ("carried", None, 1.0),
        ("carried", None, 0.25),
    ]


@pytest.mark.parametrize(
    ("layout", "one", "other", "standing"),
    [
        ("GT:PS", "1|0:233759924", "0|1:233759930", "possibly_two_copies"),
        ("GT:PS", "1|0:233759924", "0|1:233759924", "two_copies"),
        ("GT:PS", "1|0:first", "0|1:second", "possibly_two_copies"),
        ("GT:PSL", "|0|1:a,a", "|1|0:b,b", "possibly_two_copies"),
        ("GT:PSL", "|0|1:a,a", "|1|0:a,a", "two_copies"),
        ("GT:PSL", "|0|1:.,.", "|1|0:.,.", "possibly_two_copies"),
        ("GT:PGT:PID", "0/1:0|1:1200_GA_G", "0/1:0|1:1200_GA_G", "carrier"),
        ("GT:PGT:PID", "0/1:0|1:1200_GA_G", "0/1:1|0:1200_GA_G", "two_copies"),
        ("GT:PGT:PID", "0/1:0|1:1200_GA_G", "0/1:0|1:1300_C_T", "possibly_two_copies"),
    ],
)
def test_phase(layout, one, other, standing, vcf, load):
    genome = load(vcf(f"2 1200 GA G {one} FORMAT={layout}", f"2 1300 C T {other} FORMAT={layout}"))
    assert [finding.standing for finding in api.screen_clinvar(genome).findings] == [standing] * 2


@pytest.mark.parametrize(
    ("parents", "standing"),
    [
        ("0/1 0/0", "carrier"),
        ("0/0 0/1", "two_copies"),
        ("0/1 0/1", "possibly_two_copies"),
        ("0/0 0/0", "possibly_two_copies"),
    ],
)
def test_parents_show_phase(parents, standing, vcf, load):
    path = vcf("2 1200 GA G 0/1 0/1 0/0", f"2 1300 C T 0/1 {parents}", samples="C M F")
    findings = api.screen_clinvar(load(path, sample="C", mother="M", father="F")).findings
    assert [finding.standing for finding in findings] == [standing] * 2
    assert findings[0].inherited_from == "mother"


def test_vcf_45_blocks_and_an_empty_sample(vcf, load):
    path = vcf("1 1000 A <*> 0/0:501:30:60 FORMAT=GT:LEN:DP:GQ", "1 1900 T G EMPTY FORMAT=LAA")
    path.write_text(path.read_text().replace("EMPTY", ""))
    calls = api.query(load(path), ["1:1500:C:T", "1:1501:C:T", "1:1900:T:G"]).calls
    assert [call.state for call in calls] == ["not_carried", "not_assayed", "uncertain"]


@pytest.mark.parametrize(
    ("call", "kind"), [("<DEL> 0/1:1", "deletion"), ("<CNV> ./.:1", "deletion"), ("<DUP> ./1:3", "duplication")]
)
def test_a_copy_number_change_is_stated(call, kind, vcf, load):
    genome = load(vcf("1 100 N . 0/0:2 FORMAT=GT:CN INFO=END=1400", f"1 1400 N {call} FORMAT=GT:CN INFO=END=1600"))
    result = api.screen_clinvar(genome)
    (finding,) = result.structural
    assert (finding.kind, finding.state, finding.genes, finding.end) == (kind, "carried", ["DEMO1"], 1600)
    assert "Findings: 1" in text.findings(result) and kind in api.render_report(genome)
    assert api.query(genome, ["1:500:A:G"]).calls[0].state == "not_assayed"  # Two copies say nothing of a base.
    assert api.screen_clinvar(genome, genes=["DEMO2"]).structural == []


def test_what_the_file_lacks_is_stated(vcf, load):
    def lacks_indels(*records):
        return any("no small insertions or deletions" in gap for gap in api.screen_clinvar(load(vcf(*records))).gaps)

    assert lacks_indels("1 100 A G 0/1") and not lacks_indels("1 100 A G 0/1", "1 200 AT A 0/1")


def test_only_an_expanded_repeat_counts(vcf, load):
    def genome(alleles, more=""):
        return load(vcf(f"1 1100 C {alleles} 1/2:x FORMAT=GT:REPCN INFO=END=1150;REPID=DEMO1{more}"))

    def hits(each):
        return len(api.rank_genes(["weak muscles"], genome=each).variants), len(api.screen_clinvar(each).structural)

    assert hits(genome("<STR17>,<STR18>", ";STR_PATHOLOGIC_MIN=40")) == (0, 0)
    assert hits(genome("<STR17>,<STR45>", ";STR_PATHOLOGIC_MIN=40")) == (1, 1)
    assert hits(unknown := genome("<STR17>,<STR45>")) == (0, 0)
    assert any("could not be compared" in gap for gap in api.screen_clinvar(unknown).gaps)


def test_a_man_has_one_x(vcf, load):
    def zygosities(*records, **options):
        genome = load(vcf("X 2000000 A G 1/1", "X 9000000 A G 1/1", *records), **options)
        return genome.info.sex, [call.zygosity or call.state for call in api.query(genome, ["X:1-9000001"]).calls]

    assert zygosities() == (None, ["homozygous", "homozygous"])
    assert zygosities("Y 9000000 A G 1/1") == ("male", ["homozygous", "hemizygous"])
    assert zygosities("X 9000001 A G 0/1", sex="male") == ("male", ["homozygous", "hemizygous", "uncertain"])
    assert zygosities("Y 9000000 A G 1/1", sex="female") == ("female", ["homozygous", "homozygous"])
    mixed = [f"X {10_000_000 + step} A G {'0/1' if step % 3 else '1/1'}" for step in range(60)]
    assert zygosities(*mixed, "Y 9000000 A G 1/1") == ("female", ["homozygous", "homozygous"])


def test_an_array_s_own_marker(array, load):
    genome = load(array("i4000377 1 1500 CT", "i40 1 1900 TT", build=38))
    found, absent = api.query(genome, ["i4000377", "i400"]).calls
    assert (found.label, found.zygosity, absent.state) == ("1:1500:C:T", "heterozygous", "not_assayed")


def test_a_delivery_is_one_genome(vcf, load, tmp_path, cli):
    snvs, indels = vcf("2 1300 C T 1|0"), vcf("2 1200 GA G 0|1", header="##source=other")
    cnvs = vcf("1 1400 N <DEL> 0/1 INFO=END=1600")
    genome = load([snvs, indels, cnvs, snvs])
    result = api.screen_clinvar(genome)
    assert [finding.standing for finding in result.findings] == ["possibly_two_copies"] * 2  # Files share no phase.
    assert (genome.info.records, len(genome.info.files), len(result.structural)) == (3, 3, 1)
    assert not any("indels" in gap for gap in result.gaps)
    assert (
        cli("genome", "import", cnvs, indels, snvs, "--json").json["id"]
        == api.import_genome(tmp_path).id
        == genome.info.id
    )


def test_a_delivery_is_of_one_person_and_one_build(vcf, array):
    first = vcf("1 100 A G 0/1")
    with pytest.raises(UserError, match="two people's.*--sample S1,S2"):
        api.import_genome([first, renamed := vcf("1 200 A G 0/1", samples="S2")])
    assert api.import_genome([first, renamed], sample="S1,S2").records == 2
    with pytest.raises(UserError, match="different builds"):
        api.import_genome([first, vcf("1 200 A G 0/1", header="##reference=GRCh37")])
    with pytest.raises(UserError, match="Only VCFs"):
        api.import_genome([first, array("rs1 1 5 AG")])
    api.delete_all_genomes()
    assert (api.list_genomes(), api.selected_id()) == ([], None)


def test_a_deletion_is_a_second_hit_and_no_sign_of_the_alleles_under_it(vcf, load):
    small, large = vcf("2 1300 C T 0/1", "2 1210 TA T 0/1"), vcf("2 1000 N <DEL> 0/1 INFO=END=1250")
    (finding,) = api.screen_clinvar(load([small, large])).findings
    assert (finding.pos, finding.standing) == (1300, "possibly_two_copies")


def test_clinvar_gives_the_consequence_where_nothing_else_does(vcf, load):
    api.add_reference(
        "clinvar", vcf("1 9 C T 0 INFO=CLNSIG=Benign;GENEINFO=DEMO1:0;MC=SO:1|intron_variant,SO:2|nonsense")
    )
    (call,) = api.query(load(vcf("1 9 C T 0/1")), ["1:9"]).calls
    assert (call.gene, call.consequence) == ("DEMO1", "stop_gained")


def test_spaces_at_the_ends_of_lines_hide_no_value(vcf, load):
    path = vcf("1 1500 C T 0/1:97,3 FORMAT=GT:AD")
    path.write_text(path.read_text().removesuffix("\n") + "  \n \n")
    assert api.query(load(path), ["1:1500"]).calls[0].state == "uncertain"
