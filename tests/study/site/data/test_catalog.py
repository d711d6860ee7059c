import json
import re
from pathlib import Path

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Adapter
from biobank_agent.study.site.readers import catalog

DOCS = Path(__file__).parents[4] / "docs"
PAGE = (DOCS / "site-data.md").read_text()


def test_every_key_is_documented():
    models = (catalog.Catalog, catalog.ColumnEntry, catalog.LongTableEntry, catalog.RowRule, catalog.DatabaseEntry)
    keys = [field.alias or key for model in models for key, field in model.model_fields.items()]
    pages = PAGE + (DOCS / "databases.md").read_text()
    assert [key for key in keys if f"`{key}`" not in pages] == []


def test_the_documented_examples_are_valid():
    example = catalog.Catalog.model_validate_json(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    assert catalog.unknown_keys(example) == [] and example.columns["chol"].missing == ["0", "999"]
    adapters = [Adapter(**json.loads(text)) for text in re.findall(r"^\| `(\{.*\})` \|", PAGE, re.MULTILINE)]
    assert [adapter.lookup.take for adapter in adapters] == ["ever", "last", "nearest", "first"]


@pytest.mark.parametrize("name", ["catalog.json", "Catalog.JSON", "catalog.json.txt"])
def test_a_catalog_is_not_overlooked_for_its_spelling(site, read, name):
    folder = site("a,b\n1,2\n999,3\n")
    (folder / name).write_text('{"Columns": {"A": {"Missing": 999}, "b": {"IDENTIFIER": true}}}')
    assert read(folder, "a") == [1, None]
    with pytest.raises(UserError, match="identifies people"):
        read(folder, "b")
