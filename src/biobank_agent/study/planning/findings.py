"""What a planner has to tell or ask the researcher."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from biobank_agent.cohorts import tables
from biobank_agent.study.model.contract import Choice, OpenQuestion, Unavailable, at_any_site

read_table = partial(tables.read_table, folder=Path(__file__).parent / "data")
LEAVE_OUT = "skip"


def leave_out_id(words: str) -> str:
    """The id of the question about words that were not understood."""
    return "words." + "_".join(re.findall(r"[^\s=.]+", words.casefold()))


class Lacking(Exception):
    """The sites lack something. The analyses that need it are listed as unavailable, and the others go on."""

    def __init__(self, concept: str, reason: str) -> None:
        self.concept, self.reason = concept, reason


@dataclass
class Findings:
    answers: Mapping[str, str]
    assumptions: list[str] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)
    not_understood: list[str] = field(default_factory=list)
    questions: dict[str, OpenQuestion] = field(default_factory=dict)

    def parts(self) -> dict[str, object]:
        """As a contract holds them."""
        return {
            "assumptions": self.assumptions,
            "unavailable": [Unavailable(concept=name, reason=why) for name, why in self.unavailable.items()],
            "not_understood": list(dict.fromkeys(self.not_understood)),
            "questions": list(self.questions.values()),
        }

    def add(self, other: "Findings | None") -> None:
        if other:
            for text in other.assumptions:
                self.assume(text)
            self.unavailable |= other.unavailable
            self.not_understood += other.not_understood
            self.questions |= other.questions

    def ask_to_leave_out(self, words: str) -> None:
        """Words that were not understood block approval until the researcher lets them go."""
        id = leave_out_id(words)
        if self.answers.get(id) == LEAVE_OUT:
            self.assume(f'"{words}" was not understood, and you chose to leave it out.')
            return
        self.not_understood.append(words)
        choices = [
            Choice(id=LEAVE_OUT, label="Leave it out"),
            Choice(id="keep", label="No: I will reword the question"),
        ]
        if id not in self.answers:
            # The planner may already have asked, with its guesses as further choices.
            text = f'"{words}" was not understood. Leave it out?'
            self.questions.setdefault(id, OpenQuestion(id=id, text=text, choices=choices))

    def assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)

    def ask(self, id: str, text: str, choices: Mapping[str, str]) -> str | None:
        """The id of the choice that the researcher made on an earlier pass, or None while the question is open."""
        for answer in map(self.answers.get, [id, at_any_site(id)]):
            if answer is not None and answer in choices:
                self.assume(f"You were asked: {text} You chose: {choices[answer]}.")
                return answer
        options = [Choice(id=key, label=label) for key, label in choices.items()]
        self.questions[id] = OpenQuestion(id=id, text=text, choices=options)
        return None
