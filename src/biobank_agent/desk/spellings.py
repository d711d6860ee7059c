"""The names of variants, papers and trials, however a sentence spells them."""

import re

from biobank_agent.desk.records import Item

_ALLELE = re.compile(
    r"\b(?:chr)?(\d{1,2}|X|Y|MT?)[:-](?:g\.)?(\d[\d,]*\d|\d)(?:[\s:_(-]*([ACGT]+)\s?(?:[:>/→-]|to)\s?([ACGT]+)\b)?",
    re.I,
)
_NAME = re.compile(
    r"\b(?:rs\d+|NCT\d{8}|PMID:? ?\d+|[cm]\.[*-]?\d[\d_+-]*(?:[ACGT]>[ACGT]|(?:del|dup|ins)[a-z]*)"
    r"|p\.\(?[a-z]{1,3}\d+[a-z*=]+)|(?<!\*)\*\d+[a-z]?/\*\d+[a-z]?",
    re.I,
)


def names_in(text: str) -> dict[str, str]:
    """Variants, sites, trials and papers: each in one spelling, with how it was written."""
    found = {re.sub(r"[\s:(]", "", each[0]).upper(): each[0] for each in _NAME.finditer(text)}
    for each in _ALLELE.finditer(text):
        site = f"{each[1].upper()}:{each[2].replace(',', '')}"
        # A bare 10:30 is a time, and 1:1000 a ratio.
        if each[3] or each[0].lower().startswith("chr") or (":" in each[0] and len(each[2]) > 7):
            found[f"{site}:{each[3]}:{each[4]}".upper() if each[3] else site] = each[0]
    return found


def names_of(item: Item) -> set[str]:
    return set(names_in(f"{item.name} | {item.text}"))
