"""What a planner has to tell or ask the researcher."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from biobank_agent.cohorts import tables
from biobank_agent.study.model.contract import Choice, OpenQuestion, Unavailable, at_any_site

read_table = partial(tables.read_table, folder=Path(__file__).parent / "data")


@dataclass
class Findings:
    answers: Mapping[str, str]
    assumptions: list[str] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)
    not_understood: list[str] = field(default_factory=list)
    questions: dict[str, OpenQuestion] = field(default_factory=dict)

    @property
    def gaps(self) -> list[Unavailable]:
        return [Unavailable(concept=name, reason=why) for name, why in self.unavailable.items()]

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
