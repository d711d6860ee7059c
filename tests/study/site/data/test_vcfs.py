import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.site.data import open_site


def vcf(samples, *records):
    header = "##fileformat=VCFv4.2\n##reference=GRCh38\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + samples
    lines = (f"{chrom} {pos} . A G . PASS . GT {calls}" for chrom, pos, calls in records)
    return "\n".join([header, *lines, ""]).replace(" ", "\t")


def carriers(site, variants, **files):
    folder = site("patient_id,age\nA,1\nB,2\nC,3\n")
    for name, text in files.items():
        (folder / f"{name}.vcf").write_text(text)
    field = Field(type="category", levels=["no", "yes"], genotype={"build": "GRCh38", "variants": variants})
    return open_site(folder).harmonise({"x": field}, {"x": Adapter(vcf=True)}).rows.categories("x").codes.tolist()


@pytest.mark.parametrize(("chrom", "pos"), [("13", 500), ("17", 35_000_500)])
def test_a_non_carrier_was_called_in_each_gene(site, chrom, pos):
    variants = ["17:100:A:G", "17:900:A:G", f"{chrom}:{pos - 400}:A:G", f"{chrom}:{pos + 400}:A:G"]
    first, second = ("17", 100, "0/1 0/0 0/0"), (chrom, pos, "0/0 0/1 ./.")
    assert carriers(site, variants, one=vcf("A B C", first)) == [1, -1, -1]
    assert carriers(site, variants, one=vcf("A B C", first), two=vcf("A B C", second)) == [1, 0, -1]


@pytest.mark.parametrize(
    "other", [vcf("C", ("1", 101, "0/1")), vcf("B A", ("1", 100, "0/0 0/0"))], ids=["batch", "copy"]
)
def test_files_that_overlap_are_not_chosen_between(site, other):
    with pytest.raises(UserError, match="cover the same part"):
        carriers(site, ["1:100:A:G", "1:101:A:G"], one=vcf("A B", ("1", 100, "0/1 0/0")), two=other)
