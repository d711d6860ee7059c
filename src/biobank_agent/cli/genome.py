"""`biobank-agent genome`."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from biobank_agent.cli.output import JsonOption, command_group, emit, say, working
from biobank_agent.core.errors import UserError
from biobank_agent.genome import text

app = command_group("Import and query a person's own genome.")
reference = command_group("Add, fetch and list public references.")
app.add_typer(reference, name="reference")

BuildOption = Annotated[str | None, typer.Option(help="GRCh37 or GRCh38, where the file does not show it.")]
GenesOption = Annotated[list[str] | None, typer.Option(help="Only these gene symbols, separated by commas.")]
GenomeId = Annotated[str, typer.Argument(metavar="ID", help="An id from `genome list`.")]
_KINDS = "clinvar, genes, transcripts, exons, frequencies, constraint, hgnc, hpo, pgx, guidance or chain."


def _items(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or [] for item in re.split("[,;]", value) if item.strip()]


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Importing", total=1)
        yield lambda share: bar.update(task, completed=share)


@app.command("import")
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="A VCF, gVCF or array file (plain, gzip, bgzip or zip), or one person's VCFs or their folder."
        ),
    ],
    sample: Annotated[str | None, typer.Option(help="Whose genome it is, in a file with several samples.")] = None,
    build: BuildOption = None,
    mother: Annotated[str | None, typer.Option(help="The mother's sample, to find de novo variants.")] = None,
    father: Annotated[str | None, typer.Option(help="The father's sample, to find de novo variants.")] = None,
    sex: Annotated[str | None, typer.Option(help="female (XX) or male (XY). Default: what X and Y show.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Index a genome and select it."""
    from biobank_agent.genome.importer import import_genome

    with _progress_bar() as progress:
        info = import_genome(
            files, sample=sample, build=build, mother=mother, father=father, sex=sex, progress=progress
        )
    emit(as_json, info, text.imported(info))


@app.command()
def demo(as_json: JsonOption = False) -> None:
    """Select an invented genome that has its own invented references."""
    from biobank_agent.genome.demo import install_demo

    info = install_demo()
    hint = "Everything in it is invented. Try: genome query DEMO1, genome clinvar, genome rank --hpo 'weak muscles'"
    emit(as_json, info, f"{text.imported(info)}\n{hint}")


@app.command("list")
def list_(as_json: JsonOption = False) -> None:
    """List the imported genomes."""
    from biobank_agent.genome.index import list_genomes, selected_id

    genomes, selected = list_genomes(), selected_id()
    rows = [
        (g.id, "yes" if g.id == selected else None, g.sample, g.build, g.kind, g.records, g.source) for g in genomes
    ]
    listing = text.table("ID SELECTED SAMPLE BUILD KIND RECORDS FILE", rows)
    emit(as_json, {"genomes": genomes, "selected": selected}, listing)


@app.command()
def select(genome_id: GenomeId, as_json: JsonOption = False) -> None:
    """Choose the genome that other commands read."""
    from biobank_agent.genome.index import select_genome

    info = select_genome(genome_id)
    emit(as_json, info, text.imported(info))


@app.command()
def delete(genome_id: GenomeId, as_json: JsonOption = False) -> None:
    """Delete a genome's index. The file it came from is untouched."""
    from biobank_agent.genome.index import delete_genome

    delete_genome(genome_id)
    emit(as_json, {"deleted": genome_id}, f"Deleted {genome_id}.")


@app.command()
def query(
    targets: Annotated[list[str], typer.Argument(help="rs123, i123, chr1:300:A:T, chr1:100-200 or a gene symbol.")],
    limit: Annotated[int, typer.Option(min=1, help="The most calls to list for each region or gene.")] = 10_000,
    offset: Annotated[int, typer.Option(min=0, help="How many of them to skip, for the next page.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Say whether variants are carried, not carried, uncertain or not assayed."""
    from biobank_agent.genome.index import open_genome
    from biobank_agent.genome.query import query

    result = query(open_genome(), targets, limit=limit, offset=offset)
    emit(as_json, result, text.calls(result))


@app.command()
def annotate(
    output: Annotated[Path, typer.Argument(help="The table to write, ending in .tsv.")], as_json: JsonOption = False
) -> None:
    """Write every carried variant with its gene, consequence and HGVS names."""
    from biobank_agent.genome.consequences.export import annotate_genome
    from biobank_agent.genome.index import open_genome

    if output.exists() and output.suffix.lower() != ".tsv":
        raise UserError(f"{output} exists and is not a .tsv file. Choose another name.")
    with working("Annotating"):
        result = annotate_genome(open_genome(), output)
    emit(as_json, result, text.annotated(result))


@app.command()
def clinvar(
    genes: GenesOption = None,
    benign: Annotated[bool, typer.Option("--benign", help="List benign alleles too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the carried alleles that ClinVar has classified."""
    from biobank_agent.genome.clinvar import screen_clinvar
    from biobank_agent.genome.index import open_genome

    result = screen_clinvar(open_genome(), genes=_items(genes), include_benign=benign)
    emit(as_json, result, text.findings(result))


@app.command()
def pgx(genes: GenesOption = None, as_json: JsonOption = False) -> None:
    """Call star alleles, with CPIC's phenotypes and guidance."""
    from biobank_agent.genome.index import open_genome
    from biobank_agent.genome.pgx import call_pgx

    result = call_pgx(open_genome(), _items(genes))
    emit(as_json, result, text.diplotypes(result))


@app.command()
def score(
    file: Annotated[Path, typer.Argument(help="A PGS Catalog scoring file.")],
    population: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="MEAN SD", help="This score in a population of like ancestry, for a percentile."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compute a polygenic score."""
    from biobank_agent.genome.index import open_genome
    from biobank_agent.genome.scores import score_genome

    result = score_genome(open_genome(), file, population)
    emit(as_json, result, text.score(result))


@app.command()
def rank(
    hpo: Annotated[list[str], typer.Option(help="Features present: HPO ids or plain words, separated by commas.")],
    exclude: Annotated[list[str] | None, typer.Option(help="Features looked for and found absent.")] = None,
    genes: GenesOption = None,
    limit: Annotated[int, typer.Option(min=1, help="How many genes to list, without --genes.")] = 20,
    no_genome: Annotated[bool, typer.Option("--no-genome", help="Rank by the features alone.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Rank genes, and the selected genome's variants, by clinical features."""
    from biobank_agent.genome.index import selected_genome
    from biobank_agent.genome.ranking import rank_genes

    genome = None if no_genome else selected_genome()
    result = rank_genes(_items(hpo), _items(exclude), genes=_items(genes), genome=genome, limit=limit)
    emit(as_json, result, text.ranking(result))


@app.command()
def report(
    output: Annotated[Path | None, typer.Option(help="Where to write it. Default: your private data folder.")] = None,
    score: Annotated[list[Path] | None, typer.Option(help="A scoring file to include. Can be repeated.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write one printable HTML file."""
    from biobank_agent.core.files import write_atomic
    from biobank_agent.genome.index import open_genome
    from biobank_agent.genome.report import render_report

    genome = open_genome()
    if output and output.exists() and output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{output} exists and is not an HTML file. Choose another name.")
    path = output or genome.table.folder / "report.html"
    write_atomic(path, render_report(genome, score or []))
    emit(as_json, {"path": str(path), "genome": genome.info.id}, f"Wrote {path}")


@reference.command("add")
def reference_add(
    kind: Annotated[str, typer.Argument(help=_KINDS)],
    path: Annotated[Path, typer.Argument(help="The file or, for transcripts, hpo and pgx, the folder.")],
    build: BuildOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a reference from a local copy."""
    from biobank_agent.genome.index import selected_genome
    from biobank_agent.genome.references.install import add_reference, wrong_build

    with working(f"Adding {kind}"):
        added = add_reference(kind, path, build)
    if (genome := selected_genome()) and (message := wrong_build(added, genome)):
        say(message)
    emit(as_json, added, added.summary)


@reference.command("fetch")
def reference_fetch(
    kinds: Annotated[list[str] | None, typer.Argument(help=f"{_KINDS} Default: all but exons and chain.")] = None,
    build: Annotated[str | None, typer.Option(help="GRCh37 or GRCh38. Default: the selected genome's.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Download references from their publishers. Nothing about a genome is sent."""
    from biobank_agent.genome.index import open_genome, selected_id
    from biobank_agent.genome.references.fetch import FETCHED_KINDS, fetch_references

    build = build or (open_genome().info.build if selected_id() else None)
    wanted, added = list(dict.fromkeys(kinds or FETCHED_KINDS)), []
    with closing(fetch_references(wanted, build)) as fetched:
        for kind in wanted:
            with working(f"Fetching {kind}"):
                added.append(next(fetched))
    emit(as_json, {"references": added}, "\n".join(each.summary for each in added))


@reference.command("list")
def reference_list(as_json: JsonOption = False) -> None:
    """List the references, with their versions and checksums."""
    from biobank_agent.genome.references.store import list_references

    found = list_references()
    emit(as_json, {"references": found}, "\n".join(each.summary for each in found) or "No references yet.")
