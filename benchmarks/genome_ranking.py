"""How often the true gene of a solved case comes first. Usage: genome_ranking.py [STORE] [--exome]

From features alone, the true gene is ranked against 99 random disease genes, averaged exactly over every draw.
With --exome, each case's variants are planted in a raw exome, and every disease gene is ranked.

Without STORE it scores cases that the ranking's constants were chosen on. STORE is a checkout of
monarch-initiative/phenopacket-store. It gives cases of the genes that were held out from that choice, from papers
that HPO does not cite: up to three a gene, so that much-published genes do not outweigh the rest.
"""

import gzip
import json
import os
import random
import re
import sys
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from liftover import ChainFile
from scipy.stats import hypergeom

from biobank_agent.genome import api
from biobank_agent.genome.alleles import reverse_complement
from biobank_agent.genome.references.hpo import open_hpo
from biobank_agent.genome.references.store import Sources

DATA = Path(__file__).resolve().parents[2] / "shared/data/genome"
SOLVED = [json.loads(line) for line in (DATA / "phenopackets/solved_cases.jsonl").read_text().splitlines()]
TUNED = [case for case in SOLVED if not case["pmid_in_hpoa"]]
FOR_AN_EXOME = {
    "genes": "genes/grch37.tsv.gz",
    "transcripts": "transcripts_GRCh37",
    "frequencies": "frequencies/exac_common_GRCh37.vcf.gz",
    "hgnc": "genes/hgnc.tsv.gz",
    "constraint": "genes/gnomad_v2.1.1_constraint.tsv.gz",
}
GENOTYPES = {"heterozygous": "0/1:15,15", "homozygous": "1/1:0,30", "hemizygous": "1:0,30"}
ALREADY_PLANTED = "10\t123256215\t"


def read_case(path):
    packet = json.loads(text := path.read_text())
    features, diagnosis = packet.get("phenotypicFeatures", []), packet["interpretations"][0]["diagnosis"]
    variants = []
    for each in diagnosis["genomicInterpretations"]:
        described = each["variantInterpretation"]["variationDescriptor"]
        variants.append(described.get("vcfRecord", {}) | {"zygosity": described["allelicState"]["label"]})
    gene = re.search(r'"symbol": "([^"]+)"', text)
    observed = [each["type"]["id"] for each in features if not each.get("excluded")]
    return {
        "gene": gene and gene[1],
        "disease": diagnosis["disease"]["id"],
        "observed": observed,
        "excluded": [each["type"]["id"] for each in features if each["type"]["id"] not in observed],
        "variants": variants,
    }


def held_out_cases(store):
    annotations = gzip.decompress((DATA / "hpo/phenotype.hpoa.gz").read_bytes()).decode()
    seen = set(re.findall(r"PMID:(\d+)", annotations + " ".join(case["pmid"] for case in SOLVED)))
    tuned_genes, by_gene = {case["gene"] for case in TUNED}, defaultdict(list)
    for path in sorted(store.glob("notebooks/*/phenopackets/PMID_*.json")):
        paper = re.match(r"PMID_(\d*)", path.name)[1]
        if paper and paper not in seen:
            case = read_case(path)
            # A third of the other genes, by this checksum, helped to choose the constants too.
            if case["gene"] and case["gene"] not in tuned_genes and zlib.crc32(case["gene"].encode()) % 3:
                by_gene[case["gene"]].append(case)
    draw = random.Random(0)
    return [case for cases in by_gene.values() for case in draw.sample(cases, min(3, len(cases)))]


def rank_of(case, genome=None, limits=(30, 300, 10_000)):
    """Ties count against the true gene. Past the last of the `limits`, the rank is that limit."""
    for limit in limits:
        ranked = api.rank_genes(case["observed"], case["excluded"], genome=genome, limit=limit).genes
        own = next((gene.score for gene in ranked if gene.gene == case["gene"]), -np.inf)
        if own > ranked[-1].score:
            break
    return sum(gene.score >= own for gene in ranked)


def planted_records(case, chain):
    """On GRCh37, without their IDs. None if a variant is structural or has no place there."""
    records = []
    for variant in case["variants"]:
        if variant.get("genomeAssembly") != "hg38" or not (variant["ref"] + variant["alt"]).isalpha():
            return None
        places, alleles = chain[variant["chrom"]][int(variant["pos"])], [variant["ref"], variant["alt"]]
        if len(places) != 1 or (places[0][2] == "-" and len("".join(alleles)) > 2):
            return None
        chrom, pos, strand = places[0]
        ref, alt = map(reverse_complement, alleles) if strand == "-" else alleles
        call = f"GT:AD:DP:GQ\t{GENOTYPES[variant['zygosity']]}:30:99"
        records.append(f"{chrom.removeprefix('chr')}\t{pos}\t{{id}}\t{ref}\t{alt}\t500\tPASS\t.\t{call}\n")
    return "".join(records) or None


def rank_in_exome(case, text, folder):
    (folder / "planted.vcf").write_text(text)
    genome = api.open_genome(api.import_genome(folder / "planted.vcf").id)
    rank = rank_of(case, genome, [100])
    api.delete_genome(genome.info.id)
    return rank


def show_exome(cases, folder):
    for kind, name in FOR_AN_EXOME.items():
        api.add_reference(kind, DATA / name)
    lines = gzip.decompress((DATA / "genomes/exome_pfeiffer.vcf.gz").read_bytes()).decode().splitlines(keepends=True)
    exome = "".join(line for line in lines if not line.startswith(ALREADY_PLANTED))
    chain = ChainFile(DATA / "chain/hg38ToHg19.over.chain.gz", one_based=True)
    planted = [(case, records) for case in cases if (records := planted_records(case, chain))]
    ranks = np.array([rank_in_exome(case, exome + records.format(id="."), folder) for case, records in planted])
    print(f"{len(cases) - len(planted)} cases could not be planted")
    for name, chosen in groups([case for case, _ in planted]):
        own = ranks[chosen]
        print(f"{name:<34}{len(own):>5} cases  first {(own == 1).mean():6.1%}  top ten {(own <= 10).mean():6.1%}")
    bare = re.sub(r"\trs\d+\t", "\t.\t", exome)
    swapped = [rank_in_exome(case, bare + records.format(id="rs1"), folder) for case, records in planted[:40]]
    print(f"Ranks changed in {sum(ranks[:40] != swapped)} of {len(swapped)} cases when only the cause has an rsID")


def show_features(cases):
    ahead = np.array([rank_of(case) - 1 for case in cases])
    for name, chosen in groups(cases):
        first, top = (hypergeom.cdf(top - 1, len(known_diseases()) - 1, ahead[chosen], 99).mean() for top in (1, 10))
        print(f"{name:<34}{chosen.sum():>5} cases  first {first:6.1%}  top ten {top:6.1%}")


def known_diseases():
    return open_hpo(Sources(None).folder("hpo")).gene_diseases


def groups(cases):
    listed = np.array([case["disease"] in known_diseases()[case["gene"]] for case in cases])
    return [("All", listed | True), ("HPO ties the disease to the gene", listed), ("It does not yet", ~listed)]


def main(folder):
    os.environ["BIOBANK_AGENT_HOME"] = str(folder / "home")
    api.add_reference("hpo", DATA / "hpo")
    stores = [Path(each) for each in sys.argv[1:] if each != "--exome"]
    cases = held_out_cases(stores[0]) if stores else TUNED
    usable = [case for case in cases if any(each.term for each in api.find_terms(case["observed"]))]
    scored = [case for case in usable if case["gene"] in known_diseases()]
    print(f"{len(cases) - len(usable)} cases have no usable feature; HPO lacks the gene of {len(usable) - len(scored)}")
    print(f"{len({case['gene'] for case in scored})} genes")
    if "--exome" in sys.argv:
        show_exome(scored, folder)
    else:
        show_features(scored)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
