"""A scaffolded job's metric, which the site's gate works out from a part's outcomes."""

from dataclasses import replace
from typing import Any

from biobank_agent.autofl.harness.watching.notes import Notes
from biobank_agent.autofl.harness.watching.row_scores import RowScores
from biobank_agent.study.site.training import Part


def watch(notes: Notes) -> None:
    score = Part.score

    def watched_score(self: Part, predicted: Any) -> float:
        def of_rows(number: Any, event: Any, predicted: Any) -> float:
            return score(replace(self, number=number, event=event), predicted)

        if place := notes.place_in_evaluation():
            notes.scores[place] = RowScores(self.kind, of_rows)
            notes.scores[place].add([self.number, self.event, predicted])
        return score(self, predicted)

    Part.score = watched_score  # type: ignore[method-assign]
