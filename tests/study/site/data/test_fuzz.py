"""Damaged files give a result or our own error, and the error quotes no cell."""

import io
import json
import os
import random

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.site.check import check_site
from biobank_agent.study.site.data import open_site

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 25))
TABLE = "patient_id,sex,weight,born,seen\n" + "".join(
    f"SECRET{n},{'FM'[n % 2]},{60 + n}.5,1950-01-{n % 28 + 1:02},{n % 28 + 1}/03/2020\n" for n in range(36)
)
LABS = "patient_id,code,date,value,unit\n" + "".join(f"SECRET{n},E11.9,2020-01-02,{n},kg\n" for n in range(8))
CATALOG = {
    "rows": {"keep": "first", "by": "seen", "fill": True},
    "columns": {"weight": {"missing": [99], "unit": "kg", "values": {"1": "x"}}},
    "tables": {"labs": {"code": "code", "header_row": 1}},
}
SITES = {
    "text": {"data.csv": TABLE},
    "long table": {"labs.csv": LABS, "data.csv": TABLE},
    "catalog": {"catalog.json": json.dumps(CATALOG, indent=0), "labs.csv": LABS, "data.csv": TABLE},
    "REDCap": {
        "dictionary.csv": "field_name,field_type,field_label,select_choices_or_calculations,field_note,identifier\n"
        'patient_id,text,Id,,,y\nsex,radio,<b>Sex</b>,"F, Female | M, Male",,\nweight,text,Weight,,kg,\n',
        "data.csv": TABLE,
    },
    "OMOP": {
        "person.csv": "person_id,gender_concept_id,year_of_birth,month_of_birth\n1,8507,1950,2\n2,8532,1960,\n",
        "measurement.csv": "person_id,measurement_concept_id,measurement_date,value_as_number,unit_concept_id\n"
        "1,3,2020-01-01,5,9\n2,3,2020-01-02,6,9\n",
        "death.csv": "person_id,death_date\n1,2021-01-01\n",
        "concept.csv": "concept_id,concept_name,domain_id,concept_code\n9,gram,Unit,g\n",
    },
}
PIECES = [
    *b'",;\t|\n\r #-.0\x00\xff\xe9'.decode("latin-1"),
    '""',
    "\n\n",
    "NA",
    "1e999",
    "9" * 30,
    "Total",
    "\xef\xbb\xbf",
]
STUDY = {
    "sex": (Field(type="category", levels=["F", "M"]), Adapter(column="sex")),
    "weight": (Field(type="number", unit="kg"), Adapter(column="weight")),
    "age": (Field(type="number"), Adapter(column="seen", since="born")),
    "panel": (Field(type="panel", members=["weight", "year_of_birth"]), Adapter(panel={})),
    "lab": (Field(type="number"), Adapter(column="value", lookup={"table": "labs", "codes": ["E11"], "take": "last"})),
}


def damaged(content, draw, is_text):
    content = bytearray(content)
    for _ in range(draw.randint(1, 4)):
        at = draw.randrange(min(len(content), draw.choice([80, 10**9])) + 1)
        if not is_text:
            content[at : at + 1] = draw.randbytes(1)
        elif draw.random() < 0.7:
            content[at : at + draw.choice([0, 1, 5])] = draw.choice(PIECES).encode("latin-1")
        else:
            content[at : at + draw.choice([0, 30, 10**9])] = content[(start := draw.randrange(99)) : start + 40]
    return bytes(content)


def use(folder):
    try:
        data = open_site(folder)
        said = check_site(data, 5).problems
        fields, adapters = ({name: pair[side] for name, pair in STUDY.items()} for side in (0, 1))
        checks = data.verify(fields, adapters, 5)
        data.harmonise(fields, {name: adapters[name] for name, check in checks.items() if not check.problems})
    except UserError as error:
        said = [str(error)]
    return " ".join(said)


@pytest.mark.parametrize("kind", SITES)
def test_damaged_text(site, kind):
    for seed in range(ROUNDS):
        draw, folder = random.Random(seed), site()
        target = draw.choice(list(SITES[kind])) if kind == "OMOP" else next(iter(SITES[kind]))
        for name, text in SITES[kind].items():
            (folder / name).write_bytes(damaged(text.encode(), draw, True) if name == target else text.encode())
        assert "SECRET7" not in use(folder), seed


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "sav", "dta", "xpt"])
def test_damaged_binary_files(site, tmp_path, ending):
    frame, file = pd.read_csv(io.StringIO(TABLE), parse_dates=["born"]), tmp_path / f"data.{ending}"
    if ending in ("xlsx", "parquet"):
        table = pl.read_csv(TABLE.encode(), try_parse_dates=True)
        table.write_excel(file) if ending == "xlsx" else table.write_parquet(file)
    else:
        getattr(pyreadstat, f"write_{ending.replace('xpt', 'xport')}")(frame, file)
    for seed in range(ROUNDS // 2):
        assert "SECRET7" not in use(site(damaged(file.read_bytes(), random.Random(seed), False), name=file.name)), seed
