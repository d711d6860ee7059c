"""One choice for several: the script that is shown takes each first choice, and the researcher may say it is right."""

from collections.abc import Callable

from biobank_agent.study.contract import Contract
from biobank_agent.study.language.request import Request
from biobank_agent.study.model.contract import Choice, OpenQuestion

AS_SHOWN = "as_shown"
_ABOUT_WORDING = ("reading", "roles", "odd", "which", "words")
"""A site's coding or unit is never settled in passing."""

Planning = Callable[[Request], tuple[Request, Contract]]


def settled_at_once(request: Request, plan: Planning) -> tuple[Request, Contract]:
    answers = {id: answer for id, answer in request.answers.items() if answer != AS_SHOWN}
    if answers != request.answers:
        _, shown = plan(request.changed(answers=answers))
        request = request.changed(answers=answers | {it.id: it.choices[0].id for it in _about_wording(shown)})
    request, contract = plan(request)
    open_ = _about_wording(contract)
    if len(open_) < 2:
        return request, contract
    choice = Choice(id=AS_SHOWN, label=f"The script is right as shown: settle all {len(open_)} questions of wording")
    offering = open_[0].model_copy(update={"choices": [*open_[0].choices, choice]})
    questions = [offering if it is open_[0] else it for it in contract.questions]
    return request, contract.model_copy(update={"questions": questions})


def _about_wording(contract: Contract) -> list[OpenQuestion]:
    return [it for it in contract.questions if it.id.partition(".")[0] in _ABOUT_WORDING]
