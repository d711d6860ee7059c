"""What every page of the console works with."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends
from starlette.requests import Request

from biobank_agent.study.console.editing.typed import codes_text
from biobank_agent.study.console.holdings import Survey
from biobank_agent.study.console.progress import STEPS, badge
from biobank_agent.study.console.review_layout import supplies
from biobank_agent.study.console.studies import Studies
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.report.tables import sentence_case
from biobank_agent.web.pages import Pages


@dataclass(frozen=True)
class Console:
    studies: Studies
    survey: Survey
    planners: list[str]


def study_url(id: str) -> str:
    return f"/studies/{quote(id, safe='')}"


async def _console(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


async def _run(request: Request, id: str) -> RunFolder:
    return (await _console(request)).studies.open(id)


TheConsole = Annotated[Console, Depends(_console)]
TheRun = Annotated[RunFolder, Depends(_run)]
pages = Pages(
    "biobank_agent.study.console",
    product="Study console",
    steps=STEPS,
    badge=badge,
    supplies=supplies,
    codes_text=codes_text,
    study_url=study_url,
    sentence_case=sentence_case,
)
