import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data import open_site

PERSON = "person_id,gender_concept_id,year_of_birth\n" + "".join(f"{n},8507,1950\n" for n in range(1, 7))
# As Athena writes it: tabs, and no quoting.
CONCEPT = (
    "concept_id\tconcept_name\tdomain_id\tconcept_code\n"
    '1\t"Pinch" graft\tProcedure\ta\n2\t"5 inch\tDevice\tb\n3025315\tBody weight\tMeasurement\t29463-7\n'
    "9529\tkilogram\tUnit\tkg\n8504\tgram\tUnit\tg\n"
)
WEIGHT = {"table": "measurement", "codes": ["3025315"], "take": "last"}


def measurements(columns, *rows):
    header = f"person_id,measurement_concept_id,measurement_date,{columns}\n"
    return header + "".join(f"{n},3025315,2020-01-01,{row}\n" for n, row in enumerate(rows, 1))


def test_a_result_is_in_its_standard_unit(site, read):
    results = measurements(
        "value_as_number,operator_concept_id,unit_concept_id,unit_source_value",
        *("70,,9529,", "80,4172703,9529.0,lb", "60000,0,8504,", "200,4172704,9529,kg", "90,NA,0,kg", "11,,1234,"),
    )
    folder = site(PERSON=PERSON, CONCEPT=CONCEPT, MEASUREMENT=results)
    assert read(folder, "value_as_number", lookup=WEIGHT) == [70, 80, 60, 200, 90, "invalid"]
    assert open_site(folder).profile(5).tables[0].codes == {"3025315": "Body weight"}


def test_optional_columns_may_be_absent_and_the_catalog_adds_to_a_table(site, read):
    catalog = {"tables": {"measurement": {"columns": {"value_as_number": {"missing": [999]}}}}}
    folder = site(None, catalog, person=PERSON, measurement=measurements("value_as_number", 70, 999))
    assert read(folder, "value_as_number", lookup=WEIGHT)[:3] == [70, None, None]
    folder = site(person=PERSON, measurement=measurements("value_as_concept_id", *[45884084] * 6))
    assert "3025315" in open_site(folder).profile(5).tables[0].codes


def test_a_table_in_parts_is_not_read_in_part(site):
    parts = dict.fromkeys(["measurement.0", "measurement.1"], measurements("value_as_number", 70))
    with pytest.raises(UserError, match="could both be the table measurement"):
        open_site(site(person=PERSON, **parts))
