"""Claims against records whose fields are written out here."""

import pytest
from desks import brief_of

from biobank_agent.core.errors import UserError
from biobank_agent.desk.contradictions import check_agreement
from biobank_agent.desk.records import Allele, Evidence, Item

HARMFUL = Allele(
    state="carried",
    zygosity="heterozygous",
    classification="Likely pathogenic",
    inherited_from="mother",
    frequency=2e-5,
)
COMMON = Allele(state="carried", zygosity="homozygous", classification="Benign", frequency=0.31)
DISPUTED = Allele(state="carried", zygosity="hemizygous", classification="Conflicting classifications of pathogenicity")
RECORD = Evidence(
    **dict.fromkeys(("decision_id", "round_id", "request_id", "capability", "statement"), ""),
    modality="personal_genome",
    items=[
        Item(name="1:1500:C:T", gene="AAA1", text="c.10C>T; p.Arg4Ter", allele=HARMFUL),
        Item(name="2:1700:G:A", gene="BBB2", text="rs77", allele=COMMON, inheritance=["autosomal recessive"]),
        Item(name="X:900:A:G", gene="CCC3", text="", allele=DISPUTED, inheritance=["X-linked"]),
        Item(name="4:100:A:G", gene="DDD4", text="", allele=Allele(state="uncertain")),
        Item(name="5:100:A:G", gene="EEE5", text="", allele=Allele(state="not_carried")),
        Item(name="Alder syndrome", gene="AAA1", text="", inheritance=["autosomal dominant"]),
        Item(name="Birch disease", gene="AAA1", text="", inheritance=["autosomal recessive"]),
    ],
)
AGREEING = [
    "The patient is heterozygous for AAA1 c.10C>T (p.Arg4Ter), which ClinVar calls likely pathogenic.",
    "1:1500:C:T is heterozygous, and rs77 is homozygous and benign.",
    "1:1500:C:T is not homozygous; it is in one copy.",
    "If 1:1500:C:T were homozygous, it would matter more.",
    "Birch disease needs two copies of 1:1500:C:T.",
    "1:1500:C:T is pathogenic or likely pathogenic.",
    "1:1500:C:T is rare, with a population frequency of 0.002%.",
    "1:1500:C:T has a frequency of 2e-5, about 1 in 25,000 people.",
    "1:1500:C:T has a frequency below 0.001 and was inherited from the mother.",
    "1:1500:C:T may cause a disease that affects 1 in 100 people.",
    "rs77 is common in the population (frequency 0.31), and no cause of this rare disease.",
    "X:900:A:G has conflicting classifications, from likely benign to pathogenic.",
    "CCC3 causes an X-linked recessive condition.",
    "Alder syndrome is autosomal dominant, while Birch disease is recessive.",
    "The mother is heterozygous for X:900:A:G.",
    "Whether 4:100:A:G is heterozygous is not known.",
    "A second pathogenic variant in AAA1 was not found.",
    "Pathogenic variants in AAA1 cause Alder syndrome.",
    "Alder syndrome is often de novo, but here 1:1500:C:T came from the mother.",
    "DDD4 is tied to a dominant condition.",
    "1:1500:C:T could explain the weakness and is heterozygous.",
    "1:1500:C:T could be pathogenic.",
    "1:1500:C:T could well have arisen de novo.",
    "It would matter more if 1:1500:C:T were homozygous and pathogenic.",
    "Birch disease is caused by biallelic variants in AAA1.",
    "Birch disease is usually seen with homozygous changes.",
    "1:1500:C:T is not benign.",
    "1:1500:C:T is not homozygous.",
    "The mother carries 1:1500:C:T.",
    "The father does not carry 1:1500:C:T.",
    "1:1500:C:T is maternal.",
    "The maternal uncle has the same weakness, and the paternal grandmother does not.",
    "Whether 1:1500:C:T is harmful in one copy is uncertain.",
    "The call at 4:100:A:G is uncertain.",
    "Weakness is common in Alder syndrome.",
    "Falls are frequent.",
    "One copy of 1:1500:C:T alone is not disease-causing.",
    "The patient has 1:1500:C:T.",
    "1:1500:C:T was detected in 48% of reads.",
    "1:1500:C:T has a frequency of 0.002%, so the risk to others is low.",
    "5:100:A:G is not present.",
    "1:1500:C:T is likely pathogenic and may be harmful.",
    "Alder syndrome has AD inheritance.",
    "The patient takes 1/2 a tablet.",
]
CONTRADICTING = {
    "The patient is homozygous for 1:1500:C:T.": "homozygous",
    "1:1500:C:T is homozygous, and rs77 is heterozygous.": "homozygous",
    "AAA1 has a variant. It is in both copies.": "both copies",
    "The homozygous AAA1 variant may explain it.": "homozygous",
    "The patient has one copy of rs77.": "one copy",
    "X:900:A:G is homozygous.": "homozygous",
    "4:100:A:G is heterozygous.": "heterozygous",
    "The patient carries 5:100:A:G.": "carries",
    "p.Arg4Ter is pathogenic.": "pathogenic",
    "ClinVar rates c.10C>T as Benign.": "Benign",
    "c.10C>T is a VUS.": "VUS",
    "X:900:A:G is a pathogenic variant.": "pathogenic",
    "4:100:A:G is likely pathogenic.": "likely pathogenic",
    "1:1500:C:T arose de novo.": "de novo",
    "1:1500:C:T was inherited from her father.": "inherited from her father",
    "rs77 is maternally inherited.": "maternally",
    "BBB2 causes a dominant condition.": "dominant",
    "Alder syndrome is autosomal recessive.": "autosomal recessive",
    "CCC3 disease is autosomal recessive.": "autosomal recessive",
    "1:1500:C:T has a population frequency of 2%.": "2%",
    "1:1500:C:T is found in 1 in 100 people.": "1 in 100",
    "1:1500:C:T is absent from gnomAD.": "absent from gnomAD",
    "1:1500:C:T is a common variant.": "common",
    "The patient needs a referral, as 1:1500:C:T is homozygous.": "homozygous",
    "AAA1 has two pathogenic variants.": "pathogenic",
    "Both alleles carry c.10C>T.": "Both alleles",
    "The genotype is 1/1 at 1:1500:C:T.": "1/1",
    "1:1500:C:T is harmless.": "harmless",
    "The patient carries 4:100:A:G.": "carries",
    "rs77 is very rare.": "rare",
    "rs77 has a frequency below 0.01.": "0.01",
    "X:900:A:G has a frequency of 0.001.": "0.001",
}


@pytest.mark.parametrize("claim", AGREEING)
def test_a_claim_that_agrees_stands(claim):
    assert check_agreement(claim, [RECORD], "here") is None


@pytest.mark.parametrize(("claim", "phrase"), CONTRADICTING.items())
def test_a_claim_that_contradicts_is_refused_by_its_phrase(claim, phrase):
    with pytest.raises(UserError, match=f"'{phrase}' is not what the cited record says"):
        check_agreement(claim, [RECORD], "here")


@pytest.mark.parametrize("wrong", ["homozygous", "benign", "autosomal recessive", "inherited from the father"])
def test_the_desk_holds_briefs_and_hypotheses_to_the_genome(approved, wrong):
    found = approved.round("genomi.clinvar.screen", "genomi.phenotype.rank_genes")
    cited = {"evidence_record_ids": [each["id"] for each in found]}
    right = {"statement": "1:1500:C:T is heterozygous, pathogenic, autosomal dominant and de novo.", **cited}
    false = {"statement": f"1:1500:C:T is {wrong}.", **cited}
    for attempt in (
        lambda: approved.submit_brief(brief=brief_of(false)),
        lambda: approved.submit_brief(brief=brief_of(right, summary=f"The DEMO1 variant is {wrong}.")),
        lambda: approved.plan(("investigation.register_hypothesis", false)),
    ):
        with pytest.raises(UserError, match=f"'{wrong}' is not what"):
            attempt()
    assert approved.submit_brief(brief=brief_of(right))["status"] == "completed"


REWORDED = """
1:1500:C:T could explain the weakness and is homozygous.
This variant could be the cause, and ClinVar classifies 1:1500:C:T as benign.
The disease usually starts in childhood, and the patient is homozygous for 1:1500:C:T.
1:1500:C:T could explain the weakness because it is homozygous.
The patient has a biallelic 1:1500:C:T variant.
The patient has 2 copies of 1:1500:C:T.
1:1500:C:T is present on both alleles.
1:1500:C:T is on both chromosomes.
1:1500:C:T is carried homozygously.
rs77 is monoallelic.
Zygosity of 1:1500:C:T: homozygous.
1:1500:C:T (hom) was found.
The patient has no family history and is homozygous for 1:1500:C:T.
With no doubt 1:1500:C:T is homozygous.
1:1500:C:T is not heterozygous.
rs77 is not benign.
1:1500:C:T is not likely pathogenic.
1:1500:C:T was not inherited from the mother.
rs77 is disease causing.
rs77 is a harmful variant.
ClinVar lists 1:1500:C:T as uncertain.
1:1500:C:T is of uncertain clinical significance.
1:1500:C:T is a variant of unknown clinical significance.
rs77 is P/LP in ClinVar.
1:1500:C:T was passed down from her father.
1:1500:C:T was inherited from dad.
1:1500:C:T is paternal.
1:1500:C:T is of paternal origin.
1:1500:C:T is paternally derived.
1:1500:C:T is paternally-inherited.
1:1500:C:T is from the father.
The father carries 1:1500:C:T.
Both parents carry 1:1500:C:T.
Neither parent carries 1:1500:C:T.
1:1500:C:T is absent in both parents.
1:1500:C:T arose spontaneously.
1:1500:C:T is a new mutation.
1:1500:C:T is seen in 5% of Europeans.
1:1500:C:T is carried by 5 percent of the population.
1:1500:C:T is found in 1/100 people.
1:1500:C:T is found in one in 100 people.
1:1500:C:T is common and so unlikely to matter.
1:1500:C:T is very common.
1:1500:C:T is frequent in the population.
rs77 is ultra-rare.
rs77 is a novel variant.
rs77 is not in gnomAD.
rs77 is absent in gnomAD.
rs77 is uncommon.
1:1500:C:T has an allele frequency of 0.2, so the risk is low.
BBB2 disease is inherited dominantly.
BBB2 has AD inheritance.
BBB2 causes a dominantly-inherited condition.
BBB2 causes an X linked condition.
The patient has 5:100:A:G.
The patient is a carrier of 5:100:A:G.
5:100:A:G was detected.
5:100:A:G is present.
The patient inherited 1:1500:C:T from her father.
1:1500:C:T is widespread in the population.
rs77 has never been reported in population databases.
rs77 is known to cause disease.
""".strip().splitlines()


@pytest.mark.parametrize("claim", REWORDED)
def test_everyday_wordings_of_a_contradiction_are_refused(claim):
    with pytest.raises(UserError, match="is not what the cited record says"):
        check_agreement(claim, [RECORD], "here")


def test_a_question_is_held_to_what_it_takes_as_known(approved):
    (screen,) = approved.round("genomi.clinvar.screen")
    cited = {"evidence_record_ids": [screen["id"]]}

    def submit(need, question):
        questions = [{"question": question, **cited}]
        brief = brief_of({"statement": "A lead.", **cited}, confirmation_needs=[need], clinician_questions=questions)
        return approved.submit_brief(brief=brief)

    fair = "Is the variant homozygous in muscle?"
    with pytest.raises(UserError, match="confirmation_needs: 'homozygous'"):
        submit("Confirm the homozygous DEMO1 variant.", fair)
    with pytest.raises(UserError, match="questions.0: 'benign'"):
        submit("Confirm it.", "Does my benign 1:1500:C:T matter?")
    assert submit("Confirm the heterozygous DEMO1 variant.", fair)["status"] == "completed"
