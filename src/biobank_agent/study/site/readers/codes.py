"""Which cells of a long table stand for a study's codes.

A typed code is a *prefix* where codes form a hierarchy, as in ICD-10, and otherwise matches whole. Typed
text is also a *name*: of a record, of an ingredient within a drug's name, or of a concept of the vocabulary.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from biobank_agent.cohorts.concepts import LAB_NAME_EXTRAS, Concept, concept_named
from biobank_agent.cohorts.evaluation import Mask
from biobank_agent.study.model.dated_records import Code, CodeSystem
from biobank_agent.study.site.readers.spelling import keys, texts

_SHAPES: dict[CodeSystem, str] = {
    "atc": r"(?i)[A-Z]\d\d[A-Z]{1,2}(\d\d)?",
    "icd10": r"(?i)[A-Z]\d[\dA-Z](\.?[\dA-Z]{1,4})?",
    "read": r"[A-Za-z\d.]{5}",
}
HIERARCHIES = tuple(_SHAPES)
_LONGEST_ICD9 = 5
_TRAITS = {"diagnoses": "condition", "drugs": "drug"}


def code_system_of(sample: Sequence[str]) -> CodeSystem:
    for system, shape in _SHAPES.items():
        fitting = [code for code in sample if re.fullmatch(shape, code)]
        # Any five characters have Read's shape, but only Read pads them with points or opens them with X.
        is_told = system != "read" or sum(code[-1] == "." or code[0] == "X" for code in fitting) > len(fitting) / 3
        if len(fitting) > 0.8 * len(sample) and is_told:
            return system
    return "other"


def comparable(codes: pl.Series, system: CodeSystem = "other") -> pl.Series:
    """E11.9 and e119 are one code. In Read codes, case tells two apart."""
    if system == "read":
        return codes.str.strip_chars().str.strip_chars_end(".")
    return keys(codes).str.replace(r"^([a-z]\d[\da-z])\.", "$1")


def looks_like_a_code(text: str) -> bool:
    return " " not in text.strip() and bool(re.match(r"[A-Za-z]?\d|X[A-Za-z\d.]{4}$", text.strip()))


def name_keys(names: pl.Series, source: str) -> pl.Series:
    """Without case or punctuation, and without what a laboratory or SNOMED adds to a name."""
    plain = names.str.to_lowercase().str.replace(r"\((disorder|finding|procedure)\)\s*$", "")
    if source == "labs":
        plain = plain.str.replace_all(LAB_NAME_EXTRAS, " ")
    return plain.str.replace_all("['’]", "").str.replace_all(r"[^\w+%]+|_", " ").str.strip_chars()


class CodeSet:
    def __init__(self, codes: Sequence[Code], source: str, system: CodeSystem) -> None:
        self.source, self.system = source, system
        typed = [code.code for code in codes if isinstance(code.code, str) and not code.exact]
        known = list(filter(None, (self._concept(text) for text in typed)))
        self._whole = comparable(texts(code.code for code in codes), system)
        self._stems = comparable(texts(code.code for code in codes if not code.exact), system)
        self._prefixes = comparable(
            texts([*typed, *(it for each in known for it in each.codes.get(system, ()))]), system
        )
        self.has_known_codes = any(system in concept.codes for concept in known)
        self.names = self._name_keys([*typed, *(name for each in known for name in (*each.names, *each.members))])

    def by_code(self, cells: pl.Series) -> Mask:
        held = comparable(cells, self.system)
        fits = held.is_in(self._whole.implode())
        fits |= held.str.extract(r"^([^.]+)\.").is_in(self._stems.implode()).fill_null(False)  # ICD-9's 250.01
        by_length, are_short = defaultdict(list), held.str.len_chars() <= _LONGEST_ICD9
        for prefix in filter(None, self._prefixes):
            by_length[len(prefix), self._is_hierarchical(prefix), prefix.isdigit()].append(prefix)
        for (length, is_hierarchical, is_number), prefixes in by_length.items():
            # LOINC's and SNOMED's codes are no hierarchy: "HDL" must not take in "HDL ratio".
            if is_hierarchical:
                fits |= held.str.head(length).is_in(prefixes)
            elif is_number and self.source == "diagnoses":
                fits |= held.str.head(length).is_in(prefixes) & are_short
        return np.asarray((fits & (held != "")).to_numpy())

    def by_name(self, cells: pl.Series) -> Mask:
        if not self.names:
            return np.zeros(len(cells), bool)
        held = name_keys(cells.fill_null(""), self.source)
        if self.source == "drugs":  # "Metformin 500mg tablets"
            return (" " + held + " ").str.contains_any([f" {name} " for name in self.names]).to_numpy()
        return held.is_in(self.names).to_numpy()

    def _is_hierarchical(self, prefix: str) -> bool:
        if prefix.isdigit():
            return self.system == "read" or (prefix.startswith("0") and self.source == "drugs")  # BNF's chapters
        # A questionnaire's q10 has the shape of an ICD-10 code, but must not take in q101.
        is_like_icd = self.source != "observations" and bool(re.fullmatch(r"[a-z]\d\d.*", prefix))
        return self.system in HIERARCHIES or is_like_icd

    def _concept(self, text: str) -> Concept | None:
        concept = concept_named(text)
        if concept and self.source == "labs":
            return concept if concept.type == "number" else None
        return concept if concept and _TRAITS.get(self.source) in concept.traits else None

    def _name_keys(self, names: Iterable[str]) -> list[str]:
        worded = texts(name for name in names if not name.strip().isdigit())
        return list(filter(None, name_keys(worded, self.source).unique()))
