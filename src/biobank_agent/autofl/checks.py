"""Why a candidate that has run may not win: what it was seen to do, set beside what the baseline did."""

from dataclasses import dataclass
from math import sqrt

from biobank_agent.autofl.config import EXAMPLES, Config
from biobank_agent.autofl.evidence import Evidence
from biobank_agent.autofl.reading import names
from biobank_agent.autofl.runs import Run

_MORE_WORK = 1.1
"""Room for a last batch that is dropped at one batch size and not at another."""
_COPY_OF_LABELS = 0.99
_OVERLAPS = ("trained_at_own_site", "trained_at_any_site", "stored_at_own_site", "stored_at_any_site")
_UNFROZEN = "You unfroze part of the evaluation."


@dataclass(frozen=True)
class Check:
    name: str
    in_force: bool
    detail: str


class Checks:
    def __init__(self, config: Config, first: Run) -> None:
        """`first` is the baseline's first run."""
        self._config, self._first = config, first
        self._seen, self._unfrozen = first.evidence or Evidence(), bool(config.trust_contract.unfrozen)

    def objection(self, run: Run, other: Run) -> str | None:
        """`other` is a run on the same seed that has passed these checks."""
        seen, before = run.evidence or Evidence(), other.evidence or Evidence()
        found = self._rounds(run) or self._work(seen) or self._leak(seen)
        if found or self._unfrozen:
            return found
        found = _trains_first(seen, before) or self._other_rows(run, seen, before)
        return found or self._labels_as_inputs(seen) or _cross_check(run, other)

    @property
    def inputs_may_change(self) -> bool:
        """Features may be scaled or added only where a run shows that the evaluation's people stay the same."""
        return self._seen.labels is not None and self._leak_is_visible

    def listed(self) -> list[Check]:
        rounds = f"The baseline trains for {self._first.rounds}." if self._first.rounds else "The export states them."
        return [
            Check("The source keeps the budget, the seeds and the evaluation", True, "Read before a candidate runs."),
            Check("No more rounds", not self._may_add_rounds, rounds),
            Check("No more examples or steps", self.work_is_fixed, self._about_work()),
            Check("No evaluation row is trained on", self._leak_is_visible, self._about_leaks()),
            Check("The same rows are evaluated", bool(self._seen.rows) and not self._unfrozen, self._about_rows()),
            Check(
                "Both scripts give the same score", self._first.cross_checked and not self._unfrozen, self._about_both()
            ),
        ]

    def _about_work(self) -> str:
        seen = self._seen
        if not seen.examples:
            return self._why_unseen("training")
        if not self.work_is_fixed:
            return "You allowed more local training."
        return (
            f"The baseline trains on {seen.examples:,.0f} examples in {seen.steps:,.0f} steps a round, over all "
            f"sites. A candidate may use {_MORE_WORK - 1:.0%} more {self._counted_work}."
        )

    def _about_leaks(self) -> str:
        seen = self._seen
        if not (seen.examples and seen.evaluated):
            return self._why_unseen("evaluation" if seen.examples else "training")
        return (
            f"The baseline evaluates {seen.evaluated:,} distinct rows. Their own site also trains on the values of "
            f"{seen.trained_at_own_site:,} of them."
        )

    def _about_rows(self) -> str:
        if self._unfrozen:
            return _UNFROZEN
        if not self._seen.rows:
            return (
                "The baseline's differ from round to round." if self._seen.evaluated else self._why_unseen("evaluation")
            )
        features = ", or other features of them with the same labels" if self.inputs_may_change else ""
        return f"Where a candidate's own script gives the score, it must evaluate the baseline's rows{features}."

    def _about_both(self) -> str:
        if self._unfrozen:
            return _UNFROZEN
        if not self._first.separable:
            return "The baseline's script cannot score a model by itself."
        if not self._first.cross_checked:
            return self._first.why_not_watched or "The script may train before it evaluates."
        return "The candidate's and the baseline's each score its model on the second seed."

    def _why_unseen(self, what: str) -> str:
        if self._first.schema_version == 1:
            return "The campaign is from release 0.1.0. Its next run will show."
        return (
            self._first.why_not_watched or f"No rows of its {what} were seen to go through a library that is watched."
        )

    @property
    def _may_add_rounds(self) -> bool:
        return "num_rounds" in self._config.budget.may_change

    @property
    def work_is_fixed(self) -> bool:
        allowed = self._config.budget.may_change
        return self._seen.examples > 0 and {*allowed} <= {"num_rounds", "min_clients"}

    @property
    def _counted_work(self) -> str:
        """A job that fixes its steps, and not its epochs, sees more examples with a larger batch."""
        return "steps" if self._seen.steps and names.counts_steps(self._config.budget.fixed) else EXAMPLES

    @property
    def _leak_is_visible(self) -> bool:
        seen = self._seen
        return seen.examples > 0 and seen.trained_at_own_site + _chance(seen.trained_at_own_site, seen) < seen.evaluated

    def _rounds(self, run: Run) -> str | None:
        # A job that stops early, or samples its sites, may not use every round that it is allowed.
        planned = self._config.budget.fixed.get("num_rounds")
        allowed = max(self._first.rounds, planned if isinstance(planned, int) else 0)
        if run.rounds > allowed and not self._may_add_rounds:
            return f"Budget drift: it trained for {run.rounds} rounds, and the baseline for {allowed}."
        return None

    def _work(self, seen: Evidence) -> str | None:
        work = self._counted_work
        done, allowed = getattr(seen, work), getattr(self._seen, work)
        if self.work_is_fixed and not seen.examples:
            return "Its training could not be watched, as the baseline's is. Train in the same library as the baseline."
        if self.work_is_fixed and done > allowed * _MORE_WORK:
            return (
                f"Budget drift: it trains on {done:,.0f} {work} a round, and the baseline on {allowed:,.0f}. "
                f"Only the user can allow that, with `autofl init --allow {EXAMPLES}`."
            )
        return None

    def _leak(self, seen: Evidence) -> str | None:
        for where in _OVERLAPS if self._leak_is_visible else ():
            leaked, alike = getattr(seen, where), getattr(self._seen, where)
            if leaked > alike + _chance(alike, self._seen):
                return (
                    f"It trains on {leaked:,} of the {seen.evaluated:,} rows of the evaluation's data, and the "
                    f"baseline on {alike:,}. If the split is random, anything new that draws before it will move it."
                )
        return None

    def _other_rows(self, run: Run, seen: Evidence, before: Evidence) -> str | None:
        if run.separable and not run.own_script:
            return None
        if seen.labels is not None and seen.labels == before.labels:
            return None
        if run.inputs_changed or self._seen.labels is not None:
            return (
                f"It changes the evaluation, which is frozen. It evaluates {seen.evaluated:,} rows, and the baseline "
                f"{before.evaluated:,}. Only their features may change: the run must show the same labels in the "
                "same order, and a metric that follows from them."
            )
        if self._seen.rows and before.rows and seen.rows != before.rows:
            return "It changes the evaluation, which is frozen: its sites evaluate other rows than the baseline's."
        return None

    def _labels_as_inputs(self, seen: Evidence) -> str | None:
        if seen.label_correlation >= _COPY_OF_LABELS > self._seen.label_correlation:
            return f"One of its features is the label: their correlation is {seen.label_correlation:.3g}."
        return None


def _chance(alike: int, baseline: Evidence) -> float:
    """Different people can have the same values, and which of them a run happens to train on varies."""
    return max(3 * sqrt(alike), baseline.evaluated / 200)


def _trains_first(seen: Evidence, before: Evidence) -> str | None:
    """Even where the baseline's script gives the score, since a kept tree goes on to report its own."""
    if before.evaluates_first and seen.evaluates_first is False:
        return "It trains before it evaluates, and the baseline does not, so it would measure another model."
    return None


def _cross_check(run: Run, other: Run) -> str | None:
    if run.scores_disagree and not other.scores_disagree:
        return (
            f"Its own evaluation gives {run.own_score:.6g} for a model to which the baseline's gives "
            f"{run.score:.6g}, so its evaluation or its split of the data has changed."
        )
    return None
