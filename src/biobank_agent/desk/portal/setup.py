"""Genomes, reference data, outside sources, and how to connect an agent."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from biobank_agent.core.errors import UserError
from biobank_agent.desk import scoring_files, uploads
from biobank_agent.desk.arguments import typed_path
from biobank_agent.desk.capabilities.outside import SOURCES
from biobank_agent.desk.plain import without_commands
from biobank_agent.desk.portal import words
from biobank_agent.desk.portal.context import PAGES, Here, Portal
from biobank_agent.desk.records import Settings
from biobank_agent.desk.workspace import missing_references
from biobank_agent.genome import api as genomes
from biobank_agent.genome.references.install import FOLDER_KINDS
from biobank_agent.web.forms import Form, Submitted

router = APIRouter(prefix="/setup")
_SEXES: dict[str, Literal["female", "male"]] = {"female": "female", "male": "male"}


@router.get("")
def show(request: Request, portal: Here) -> Response:
    with portal.store.transaction():
        settings, state = portal.store.last(Settings), portal.state()
    genome = genomes.selected_genome()
    references = genomes.references_for(genome) if genome else {}
    return portal.page(
        request,
        "setup.html",
        "setup",
        genomes=genomes.list_genomes(),
        selected=genome.info if genome else None,
        references=references,
        missing=missing_references(genome) if genome else [],
        downloads=portal.downloads,
        state=state,
        scores=list(scoring_files.usable_with(genome)) if genome else [],
        sources={each: not (settings and each in settings.sources_off) for each in SOURCES},
    )


@router.get("/connecting")
def connecting() -> Response:
    saved_as = {"Content-Disposition": 'attachment; filename="connecting-an-agent.txt"'}
    return PlainTextResponse(PAGES.text("connecting.txt"), headers=saved_as)


@router.post("/upload/{batch}")
async def upload(request: Request, batch: str, name: str, offset: int) -> Response:
    await run_in_threadpool(uploads.receive, batch, name, offset, await request.body())
    return JSONResponse({})


@contextmanager
def _chosen(form: Form) -> Iterator[list[Path]]:
    """The files that were picked, or else the one whose place was typed."""
    if "upload" in form:
        with uploads.received(form.choice("upload")) as paths:
            yield paths
        return
    if not form.text("path"):
        raise UserError("Choose a file first.")
    path = typed_path(form.text("path", "The place", 4096))
    if not path.exists():
        raise UserError("Nothing was found there. Check the spelling, or choose the file with the button.")
    yield [path]


def import_files(paths: Sequence[Path], form: Form) -> genomes.GenomeInfo:
    """Stored, and not yet in use."""
    try:
        return genomes.import_genome(
            list(paths),
            sample=form.text("sample") or None,
            mother=form.text("mother") or None,
            father=form.text("father") or None,
            build=form.choice("build") or None,
            sex=_SEXES.get(form.choice("sex")),
            select=False,
        )
    except UserError as error:
        if re.search("--(sample|build|mother|father|sex)", str(error)):  # these options are fields here
            raise UserError(f"{without_commands(str(error))} Answer under “More details”, above.") from None
        raise


def put_in_use(portal: Portal, event: str, genome_id: str) -> str:
    """Inside a transaction. Returns the notice for the patient."""
    genome = genomes.select_genome(genome_id)
    portal.store.note(event, genome_id=genome.id)
    return f"The genome {genome.source} is now in use."


@router.post("/genome")
def import_genome(request: Request, portal: Here, form: Submitted) -> Response:
    with _chosen(form) as paths:
        genome = import_files(paths, form)
    with portal.store.transaction():
        return portal.done(request, "/setup", put_in_use(portal, "genome_imported", genome.id))


@router.post("/select")
def select_genome(request: Request, portal: Here, form: Submitted) -> Response:
    with portal.store.transaction():
        return portal.done(request, "/setup", put_in_use(portal, "genome_selected", form.choice("genome")))


@router.post("/reference")
def add_reference(request: Request, portal: Here, form: Submitted) -> Response:
    kind, genome = form.choice("kind"), genomes.open_genome()
    if kind == "score":
        with _chosen(form) as paths:
            name = scoring_files.add(_only(paths), genome)
        portal.store.log.append("score_added")
        return portal.done(request, "/setup", f"The risk score {name} is added. You can tick it when you next approve.")
    if kind not in words.REFERENCES:
        raise UserError("Choose which kind of reference this is.")
    with _chosen(form) as paths:
        path = paths[0].parent if "upload" in form and kind in FOLDER_KINDS else _only(paths)
        reference = genomes.add_reference(kind, path, form.choice("build") or None)
    portal.store.log.append("reference_added", kind=kind)
    misfit = without_commands(genomes.wrong_build(reference, genome) or "")
    if misfit and kind not in genomes.references_for(genome):
        raise UserError(misfit)
    return portal.done(request, "/setup", misfit or f"“{words.REFERENCES[kind]}” is added.")


@router.post("/download")
def download(request: Request, portal: Here, form: Submitted) -> Response:
    genome = genomes.open_genome()
    kinds = [each for each in words.REFERENCES if each == form.choice("kind")]
    portal.downloads.start(kinds or missing_references(genome), genome.info.build)
    return portal.done(request, "/setup", "The download has started. You can use the other pages meanwhile.")


def _only(paths: Sequence[Path]) -> Path:
    if len(paths) > 1:
        raise UserError("This kind of data is one file. Choose only that.")
    return paths[0]


@router.post("/sources")
def choose_sources(request: Request, portal: Here, form: Submitted) -> Response:
    with portal.store.transaction():
        portal.store.add(Settings(sources_off=[each for each in SOURCES if each not in form.all("source")]))
        portal.store.note("sources")
    return portal.done(request, "/setup", "Your choice of searches is saved.")
