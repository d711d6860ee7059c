"""The words of genetics, explained for someone who has never met them."""

import re

# Each is a name, how it is spelt on a page, and what it means.
_TERMS = [
    (
        "ACMG evidence",
        r"ACMG",
        "Kinds of evidence, such as PVS1 or PM2, that a laboratory weighs when it judges a "
        "variant. A few codes are not a verdict.",
    ),
    ("Agent", r"\bagent\b", "The AI assistant that you talk to. It is a program, not a clinician."),
    (
        "Allele",
        r"\balleles?\b|\*\d",
        "One version of a stretch of DNA. Versions of medicine genes have names such as *2.",
    ),
    (
        "Array",
        r"\barray\b",
        "A test, such as 23andMe's, that reads only chosen spots of the genome. Its rare findings are often wrong.",
    ),
    ("Benign", r"benign", "Judged to be harmless."),
    (
        "Build",
        r"GRCh3[78]|\bbuild\b",
        "The edition of the standard map of human DNA, GRCh37 or GRCh38. Positions differ between them.",
    ),
    (
        "c. and p. names",
        r"\b[cpm]\.[\w*(-]*\d",
        "A variant's standard (HGVS) name: c. is the change in the gene's letters, and p. the change in its protein.",
    ),
    (
        "Carried",
        r"\bcarried\b",
        "Found in the genome file. Everyone carries millions of variants, and nearly all are harmless.",
    ),
    (
        "Carrier",
        r"\bcarrier\b",
        "Someone with one affected copy of a gene where illness needs two. A carrier is usually well.",
    ),
    (
        "ClinVar",
        r"ClinVar",
        "A public record of how laboratories have judged variants. More stars mean more review and agreement.",
    ),
    (
        "CPIC",
        r"CPIC|metaboli[sz]er",
        "Experts who write guidance for prescribers on genes that change how a medicine works. "
        "Never change a medicine without your prescriber.",
    ),
    ("De novo", r"de novo", "New in this person: neither parent's sample has it."),
    ("Depth", r"\bdepth \d", "How many times the test read that spot. Under about 10 is unreliable."),
    (
        "Dominant",
        r"\bdominant\b",
        "One affected copy of the gene can be enough to cause the condition. “Autosomal” means "
        "that sex makes no difference.",
    ),
    ("Exome", r"\bexome\b", "The parts of the genome that spell out proteins, about 2% of it."),
    ("Frameshift, stop", r"frameshift|stop[ _](?:gained|lost)", "A change that cuts a protein short or garbles it."),
    (
        "Gene",
        r"\bgenes?\b",
        "A stretch of DNA with the instructions for one protein. You have two copies of most, one from each parent.",
    ),
    ("Genome", r"\bgenomes?\b", "All of a person's DNA. A genome file lists what a test read of it."),
    ("Hemizygous", r"hemizygous", "In the only copy there is, as for genes on a man's X chromosome."),
    (
        "Heteroplasmy",
        r"heteroplasm",
        "The share of a cell's mitochondria, which have DNA of their own, that have the variant.",
    ),
    ("Heterozygous", r"heterozygous", "In one of the two copies of a gene."),
    ("Homozygous", r"homozygous", "In both copies of a gene."),
    (
        "Intron, UTR",
        r"\bintron|UTR\b",
        "Parts of a gene that do not spell out its protein. Most changes there are harmless.",
    ),
    (
        "Medical term",
        r"medical term|\bHPO\b|HP:\d",
        "The standard name of a symptom in the Human Phenotype Ontology (HPO). It links the symptom to genes.",
    ),
    ("Missense", r"missense", "A change of one building block of a protein. Most are harmless, and some are not."),
    ("Not assayed", r"not assayed", "The test did not read that spot, so nothing is known of it."),
    ("OMIM, ORPHA", r"OMIM:|ORPHA:", "A disease's number in a public catalogue."),
    (
        "Pathogenic",
        r"\bpathogenic\b",
        "Judged able to cause a disease. It does not mean that you have the disease, or will get it.",
    ),
    (
        "Population frequency",
        r"population frequency",
        "The share of gene copies, in a large survey, that have the variant: 0.001 is one in a thousand.",
    ),
    (
        "Position",
        r"\b(?:\d\d?|X|Y|MT):\d+:[ACGT]",
        "Written as 1:1500:C:T, it is the chromosome, the place on it, the usual letter and the letter found.",
    ),
    ("PubMed", r"PubMed|PMID", "A public index of medical papers, run by the US National Library of Medicine."),
    ("Rank, score", r"\bRank \d", "The order in which genes fit the features. The first is not therefore likely."),
    ("Recessive", r"\brecessive\b", "The condition needs both copies of the gene to be affected."),
    (
        "Risk score",
        r"risk score|polygenic",
        "A sum of many small effects across the genome. Alone, the raw number does not say how high a risk is.",
    ),
    ("rs number", r"\brs\d+", "A spot's number in a public catalogue. It says nothing about harm."),
    ("Session", r"\bsession\b", "One sitting with your agent. It ends when the agent is closed or restarted."),
    ("Splice", r"\bsplice", "A change near where the pieces of a gene are joined, which can spoil the protein."),
    ("Synonymous", r"synonymous", "A change that leaves the protein the same. It is nearly always harmless."),
    ("Uncertain call", r"uncertain call", "The test's reading of that spot is doubtful."),
    (
        "Uncertain significance",
        r"uncertain significance|conflicting",
        "Laboratories cannot tell, or disagree on, whether the variant matters. It should not guide treatment.",
    ),
    ("Variant", r"\bvariants?\b", "A spot where a person's DNA differs from the standard map."),
    ("VCF", r"\bVCF\b", "The kind of file in which a laboratory delivers the variants that it found."),
    ("X-linked", r"X-linked", "The gene is on the X chromosome, so the condition often affects men more."),
]


def terms_in(page: str) -> dict[str, str]:
    """Those that a piece of HTML shows."""
    text = re.sub(r"<[^>]*>", " ", page)
    return {name: meaning for name, spelling, meaning in _TERMS if re.search(spelling, text, re.IGNORECASE)}
