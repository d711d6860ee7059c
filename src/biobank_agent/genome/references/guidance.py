"""CPIC's prescribing recommendations, from PharmCAT's file of guidance or from a table such as PyPGx's.

A recommendation's `conditions` give, for each gene, the phenotype or the activity score that it is for.
"""

import html
import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_json
from biobank_agent.genome.builds import Build
from biobank_agent.genome.delimited import read_table
from biobank_agent.genome.references.store import Converted
from biobank_agent.genome.source import read_bytes

_FILE = "recommendations.json"
_GUIDELINES = "https://cpicpgx.org/guidelines/"
_TABLE_COLUMNS = ("drug", "gene1", "phenotype1", "gene2", "phenotype2", "recommendation")
# CPIC advises differently for activity scores of 1 and 1.5, and a table by phenotype holds only one of the two.
_SPLIT_BY_ACTIVITY = ("CYP2C9", "Intermediate Metabolizer")
_SEE_GUIDELINE = "CPIC's advice depends on the activity score, which this table does not tell apart. See the guideline."


class Recommendation(Model):
    drug: str
    conditions: dict[str, str]
    text: str
    strength: str | None = None
    population: str | None = None
    source: str
    url: str


def convert_guidance(path: Path, folder: Path, build: Build | None) -> Converted:
    content, version = read_bytes(path), None
    if content.lstrip().startswith(b"{"):
        try:
            dataset = json.loads(content)
            found = [each for package in dataset["guidelines"] for each in _from_pharmcat(package)]
            version = str(dataset.get("version") or "") or None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise UserError(f"{path} is not in the form of PharmCAT 3's prescribing_guidance.json.") from None
    else:
        found = _from_table(path)
    if not found:
        raise UserError(f"{path} holds no recommendation of CPIC's.")
    write_json(folder / _FILE, found)
    return Converted(version=version, records=len(found))


@lru_cache(maxsize=2)
def read_recommendations(folder: Path) -> list[Recommendation]:
    return TypeAdapter(list[Recommendation]).validate_json((folder / _FILE).read_bytes())


def _from_pharmcat(package: Any) -> list[Recommendation]:
    guideline, found = package["guideline"], []
    if not guideline["source"].upper().startswith("CPIC"):
        return []
    url = package.get("url") or guideline.get("url") or ""
    for each in package["recommendations"]:
        keys = each.get("lookupKey") or []
        for key in keys if isinstance(keys, list) else [keys]:  # A list from PharmCAT 3.1.
            if not all(isinstance(value, str) for value in key.values()) or not each.get("text"):
                continue  # Keyed by alleles, as other publishers' are.
            for drug in each["relatedChemicals"]:
                recommendation = Recommendation(
                    drug=drug["name"],
                    conditions=key,
                    text=" ".join(html.unescape(re.sub("<[^<>]*>", " ", each["text"]["html"])).split()),
                    strength=(each.get("classification") or {}).get("term"),
                    population=each.get("population"),
                    source=guideline["name"],
                    url=url if url.startswith("https://") else _GUIDELINES,
                )
                found.append(recommendation)
    return found


def _from_table(path: Path) -> list[Recommendation]:
    expected = f"PharmCAT's prescribing_guidance.json, nor a table with {', '.join(_TABLE_COLUMNS)}"
    _, table = read_table(path, ["recommendation"], expected)
    if set(_TABLE_COLUMNS) - set(table.columns):
        raise UserError(f"{path} is not {expected}.")
    found = []
    for drug, gene, phenotype, second_gene, second_phenotype, text in table.select(_TABLE_COLUMNS).rows():
        if not (drug and gene and phenotype and text):
            raise UserError(f"{path}: a row of {drug or gene} lacks its drug, gene, phenotype or recommendation.")
        conditions = {gene: phenotype}
        if second_gene not in (None, "None"):
            conditions[second_gene] = second_phenotype or "None"
        if _SPLIT_BY_ACTIVITY in conditions.items():
            text = _SEE_GUIDELINE
        source = f"CPIC guideline for {drug} and {', '.join(conditions)}, as tabled in {path.name}"
        words = "No recommendation" if text == "None" else text
        found.append(Recommendation(drug=drug, conditions=conditions, text=words, source=source, url=_GUIDELINES))
    return found
