"""format1.zip holds two invented genomes and a reference of each kind, as release 0.1.0 stored them."""

import shutil
import zipfile
from pathlib import Path

import pytest

from biobank_agent.genome import api
from biobank_agent.genome.index import genomes_folder


@pytest.fixture
def source(home, tmp_path):
    zipfile.ZipFile(Path(__file__).with_name("format1.zip")).extractall(tmp_path / "old")
    shutil.copytree(tmp_path / "old/home", home, dirs_exist_ok=True)
    return tmp_path / "old/man.vcf"


def contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def test_everything_opens_and_nothing_is_rewritten(source, home):
    before, genome = contents(home), api.open_genome()
    assert (genome.info.sex, genome.info.files[0].name, len(api.list_references())) == ("male", "man.vcf", 6)
    stop, on_x = api.query(genome, ["rs77", "X:5000000:A:G"]).calls
    assert (stop.consequence, on_x.zygosity) == ("stop_gained", "hemizygous")
    screen = api.screen_clinvar(genome)
    assert [finding.clinvar_id for finding in screen.findings] == ["DEMO-1", "DEMO-4"]
    assert any("Import the file again" in gap for gap in screen.gaps)
    (variant,) = api.rank_genes(["weak muscles"], genes=["DEMO2"], genome=genome).variants
    assert (variant.consequence, variant.frequency) == ("frameshift_variant", 0.0002)
    assert api.call_pgx(genome, ["DEMOCYP1"]).if_reference.genes[0].diplotypes == ["*1/*1"]
    assert "DEMO1" in api.render_report(genome, [api.DEMO_SCORING_FILE])
    array = api.open_genome(api.list_genomes()[0].id)
    assert [call.state for call in api.query(array, ["rs77", "i42"]).calls] == ["carried"] * 2
    assert contents(home) == before


def test_importing_again_keeps_the_id_and_adds_the_new_checks(source):
    old = api.open_genome()
    assert api.query(old, ["rs77"]).calls[0].state == "carried"
    new = api.import_genome(source)
    assert (new.id, new.fingerprint) == (old.info.id, old.info.fingerprint)
    assert api.query(api.open_genome(), ["rs77"]).calls[0].state == "uncertain"
    assert len([path for path in genomes_folder().iterdir() if path.is_dir()]) == 2


def test_a_kill_while_replacing_loses_nothing(source, monkeypatch, vcf):
    old, rename = api.open_genome().info, Path.rename

    def killed(self, target):
        if self.name.startswith(".draft-"):
            raise KeyboardInterrupt
        return rename(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", killed)
        api.import_genome(source)
    api.import_genome(vcf("1 100 A G 0/1"), select=False)
    assert api.open_genome().info == old


def test_a_reference_added_again_is_converted_anew(source):
    added = api.add_reference("hpo", api.DEMO_SCORING_FILE.parent / "hpo")
    assert added.schema_version == 2 and added in api.list_references()
