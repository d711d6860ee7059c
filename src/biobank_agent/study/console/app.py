"""The console as a web application."""

from collections.abc import Sequence
from importlib import import_module
from threading import Thread

from fastapi import FastAPI

from biobank_agent.study.console import asking, edit_pages, study_pages
from biobank_agent.study.console.context import Console, pages
from biobank_agent.study.console.holdings import Survey
from biobank_agent.study.console.studies import Studies


def create_app(studies: Studies, planners: Sequence[str] = ("builtin",)) -> FastAPI:
    """The first of `planners` is the default."""
    app = pages.app()
    app.state.console = console = Console(studies, Survey(studies.engine), list(planners))
    for module in (asking, study_pages, edit_pages):
        app.include_router(module.router)
    # Both are done while the researcher types. The first report then does not wait for the drawing library.
    drawing = Thread(target=import_module, args=["biobank_agent.study.report.figures"])
    console.survey.start().add_done_callback(lambda _: drawing.start())
    return app
