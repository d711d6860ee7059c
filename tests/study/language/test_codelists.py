import pytest
from studies import release

from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.language.codelists import read_codelist

OPENSAFELY = 'code,term\nE11,Type 2 diabetes\nE10,Type 1 diabetes\nE109,"Type 1, uncomplicated"\nH810,Ménière disease\n'
ATLAS = """Concept Set ID,Name,Concept ID,Concept Code,Concept Name,Vocabulary,Standard Concept,Exclude,Descendants
1,NSAIDs,1118084,140587,celecoxib,RxNorm,S,false,true
1,NSAIDs,1124300,3355,diclofenac,RxNorm,S,true,false
"""
SAVED = {
    "as exported": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "Mac": lambda text: text.replace("\n", "\r").encode(),
    "Unicode text": lambda text: text.encode("utf-16"),
    "a title": lambda text: f"Our list, version 2\n\n{text}".encode(),
    "a space after each comma": lambda text: text.replace(',"', ', "').encode(),
    "a further column": lambda text: text.replace("\n", ",Checked (y/n)\n", 1).encode(),
    "pasted from a chat": lambda text: f"```csv\n{text}```\n".encode(),
}


@pytest.fixture
def listed(tmp_path):
    def read(content):
        (tmp_path / "list.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return [(it.code, it.name, it.exact, it.excluded) for it in read_codelist(tmp_path / "list.csv")]

    return read


@pytest.mark.parametrize("saved", SAVED)
def test_a_list_reads_the_same_however_it_was_saved(listed, saved):
    assert listed(SAVED[saved](OPENSAFELY)) == [
        ("E11", "Type 2 diabetes", False, False),
        ("E10", "Type 1 diabetes", True, False),
        ("E109", "Type 1, uncomplicated", False, False),
        ("H810", "Ménière disease", False, False),
    ]
    assert listed(SAVED[saved](ATLAS)) == [(1118084, "celecoxib", False, False), (1124300, "diclofenac", True, True)]


@pytest.mark.parametrize(
    "text",
    [
        "Concept Set ID,Name,Concept ID,Concept Code,Concept Name,Vocabulary\n1,NSAIDs,1118084,140587,celecoxib,RxNorm",
        "Id,Code,Name,Standard Concept Caption,Vocabulary\n1118084,140587,celecoxib,Standard,RxNorm",
    ],
)
def test_concepts_that_atlas_has_resolved_take_in_no_others(listed, text):
    assert listed(text) == [(1118084, "celecoxib", True, False)]


def test_the_filler_of_an_icd_code_is_dropped_but_an_atc_group_is_kept(listed):
    assert [code for code, *_ in listed("code\nI10X\nI110\n")] == ["I10", "I110"]
    assert [code for code, *_ in listed("code\nL01X\nL01AA01\n")] == ["L01X", "L01AA01"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code,term\n1.08587E+15,Diabetes\n", "a spreadsheet has rounded"),
        (ATLAS + "2,Bleeds,192671,74474003,haemorrhage,SNOMED,S,false,true\n", "several concept sets"),
        ("term\nDiabetes\n", "no column of codes"),
        ("code,term\n", "holds 0 codes"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused(listed, text, message):
    with pytest.raises(UserError, match=message):
        listed(text)


def test_a_script_counts_the_people_with_a_listed_code(tmp_path):
    site = tmp_path / "sites/one"
    site.mkdir(parents=True)
    codes = ["E11.9", "E10.9", "E10.1", "I10"] * 10
    (site / "data.csv").write_text("patient_id,arm\n" + "".join(f"{at},a\n" for at in range(40)))
    (site / "diagnoses.csv").write_text("patient_id,code\n" + "".join(f"{at},{it}\n" for at, it in enumerate(codes)))
    (tmp_path / "diabetes.csv").write_text(OPENSAFELY, encoding="utf-8")
    script = tmp_path / "study.yaml"
    script.write_text('analyses:\n  it: count(subset = has(diagnoses(codelist("diabetes.csv"))))\n')
    assert release(api.plan(script, site.parent), site.parent).analyses["it"].rows[0]["n"] == 20
