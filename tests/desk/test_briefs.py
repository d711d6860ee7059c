import jsonschema
import pytest
from desks import WEAKNESS, approve, brief_of

from biobank_agent.core.errors import UserError
from biobank_agent.desk.spellings import names_in

HYPOTHESIS = "investigation.register_hypothesis"


@pytest.fixture
def records(approved):
    absent = "genomi.variant.resolve", {"variant": "1:1900:T:G"}
    found = approved.round(
        approved.gene_request("DEMO1"),
        "genomi.clinvar.screen",
        absent,
        ("investigation.disease_relations", {"genes": ["DEMO9"]}),
    )
    return dict(zip(("gene", "screen", "absent", "gap"), (each["id"] for each in found), strict=True))


def claim(statement, *ids):
    keys = {"evidence": "evidence_record_ids", "gap": "gap_ids", "hypothesis": "hypothesis_ids"}
    return {"statement": statement} | {keys.get(each.partition("-")[0], "profile_revision_ids"): [each] for each in ids}


@pytest.mark.parametrize(
    "written",
    ["10:123256215:T:G", "chr10:123,256,215 T>G", "10-123256215-T-G", "chr10:g.123256215T>G", "10:123256215 (t/g)"],
)
def test_a_variant_is_known_by_any_spelling(written):
    assert list(names_in(f"Found {written}, at 10:30 in 1:1000 people on 2020-01-02.")) == ["10:123256215:T:G"]


@pytest.mark.parametrize(
    ("statement", "cites", "reason"),
    [
        ("Carries chr1:1500 C>T.", "screen", None),
        ("Carries 1:1500:C:G.", "screen", "1:1500:C:G is not in the records"),
        ("Carries 1:1700:G:A.", "screen", "not in the records"),
        ("Carries rs123.", "gene", "rs123 is not"),
        ("This is c.1694A>C (p.Glu565Ala).", "gene", "c.1694A>C, p.Glu565Ala is not"),
        ("See PMID 123 and NCT00000001.", "gene", "PMID 123, NCT00000001 is not"),
        ("The patient does not carry 1:1900:T:G.", "absent", None),
        ("The patient does not carry 1:1500:C:T.", "gene", "states an absence"),
        ("There is no other variant in DEMO1.", "gene", None),
        ("No pathogenic variant was found in BRCA2.", "gene", "states an absence"),
        ("There are no variants in DEMO1.", "absent", "states an absence"),
        ("DEMO9 is ruled out.", "gap", "states an absence"),
        ("There are no other pathogenic variants.", "screen", "states an absence"),
        ("DEMO9 cannot be ruled out.", "gap", None),
        ("It is so.", None, "at least one record"),
    ],
)
def test_claims_are_held_to_what_they_cite(approved, records, statement, cites, reason):
    brief = brief_of(claim("Weak legs.", *approved.facts), claim(statement, *[records[cites]] if cites else []))
    if reason:
        with pytest.raises(UserError, match=f"brief.claims.1: .*{reason}"):
            approved.submit_brief(brief=brief)
    else:
        assert approved.submit_brief(brief=brief)["investigation_response"]["version"] == 1


def test_one_absence_does_not_vouch_for_a_site_that_was_not_read(desk, approved, records):
    approved.prepare_authorization(genomic_scope={"variants": ["3:1900:A:G"]})
    approve(desk)
    (unread,) = approved.round(("genomi.variant.resolve", {"variant": "3:1900:A:G"}))
    both = claim("The patient does not carry 1:1900:T:G or 3:1900:A:G.", records["absent"], unread["id"])
    with pytest.raises(UserError, match="states an absence"):
        approved.submit_brief(brief=brief_of(both))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"modality_badges": ["literature"]}, "modality_badges: this key is not known"),
        ({"clinical_boundary": "This is a diagnosis."}, "research support"),
        ({"summary": "You carry rs5."}, "brief.summary: rs5"),
        ({"clinical_stage": "candidate_explanation"}, "needs a hypothesis"),
        ({"confirmation_needs": []}, "must confirm"),
        ({"clinician_questions": [{"question": "Anything?"}]}, "at least one record"),
        ({"gap_ids": ["gap-000000000000"]}, "no gap record"),
    ],
)
def test_briefs_that_are_refused(approved, records, change, reason):
    with pytest.raises(UserError, match=reason):
        approved.submit_brief(brief=brief_of(claim("A variant.", records["gene"]), **change))


def test_the_schema_is_bound_to_the_records_and_badges_are_derived(approved, records):
    schema = approved.inspect_investigation()["brief_authoring"]["brief_schema"]
    brief = brief_of(claim("A variant.", records["gene"], *approved.facts))
    jsonschema.validate(brief, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(brief_of(claim("A variant.", "evidence-000000000000")), schema)
    published = approved.submit_brief(brief=brief)["investigation_response"]
    assert published["modality_badges"] == ["patient_reported", "personal_genome"]
    assert approved.submit_brief(brief=brief)["investigation_response"] == published


def test_another_investigations_records_are_out_of_scope(desk, approved, records):
    approved.begin(question="Another question")
    approve(desk)
    approved.round("investigation.project_profile")
    with pytest.raises(UserError, match="no evidence record within"):
        approved.submit_brief(brief=brief_of(claim("A variant.", records["gene"])))


def test_a_correction_makes_stale_what_rested_on_it(desk, approved, records):
    (idea,) = approved.round((HYPOTHESIS, claim("1:1500:C:T may matter.", records["gene"])))
    first = brief_of(claim("1:1500:C:T is a lead.", idea["id"]))
    approved.submit_brief(brief=first)
    approved.observe(
        WEAKNESS | {"original_wording": "Since school", "supersedes_observation_revision_id": approved.facts[0]}
    )
    approve(desk)
    seen = approved.inspect_investigation()
    stale = {
        each["id"]: each.get("stale", False) for name in ("evidence", "hypotheses") for each in seen[name]["items"]
    }
    assert stale == {records["gene"]: True, records["screen"]: True, records["absent"]: False, idea["id"]: True}
    assert seen["briefs"]["items"][0]["stale"]
    with pytest.raises(UserError, match="is stale"):
        approved.submit_brief(brief=first | {"change_summary": "Nothing."})
    (gene,) = approved.round(approved.gene_request("DEMO1"))
    revision = HYPOTHESIS, claim("1:1500:C:T may matter.", gene["id"]) | {"supersedes_hypothesis_id": idea["id"]}
    (revised,) = approved.round(revision)
    with pytest.raises(UserError, match="not the latest version"):
        approved.plan(revision)
    second = brief_of(claim("1:1500:C:T is a lead.", revised["id"]))
    with pytest.raises(UserError, match="needs a change_summary"):
        approved.submit_brief(brief=second)
    assert approved.submit_brief(brief=second | {"change_summary": "Onset."})["investigation_response"]["version"] == 2


def test_the_table_of_variants_keeps_a_calls_doubt(desk, agent, patient):
    agent.begin(genes=["DEMO3"])
    approve(desk)
    (gene,) = agent.round(agent.gene_request("DEMO3"))
    published = agent.submit_brief(brief=brief_of(claim("3:1600:T:C is doubtful.", gene["id"])))
    page = patient.get(f"/briefs/{published['investigation_response']['brief_id']}").text
    table = page.partition('class="variants"')[2].partition("</table>")[0]
    assert "Uncertain call" in table and "failed filter" in table and "3:1300" not in table
