"""A campaign's actions: prepare a candidate, judge it against the best so far, and keep or drop it."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from math import isclose
from pathlib import Path
from statistics import fmean
from threading import RLock
from typing import Any

from biobank_agent.autofl import algorithms, guard, keep_rule, trees
from biobank_agent.autofl.attempt import LAST_TASK, Purpose
from biobank_agent.autofl.checks import Checks
from biobank_agent.autofl.exported import saved_model
from biobank_agent.autofl.failures import StepFailed, Stopped
from biobank_agent.autofl.reading.settings import Value
from biobank_agent.autofl.reading.tunables import tunable_settings
from biobank_agent.autofl.records import BASELINE, Candidate, State, best_of, lineage
from biobank_agent.autofl.runs import Run, Runner, fingerprint
from biobank_agent.autofl.starting import AMENDABLE, command_of, reviewed_config, with_variables
from biobank_agent.autofl.workspace import Workspace
from biobank_agent.core.digests import file_digest
from biobank_agent.core.documents import now, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic, write_json

MAX_HYPOTHESIS = 4000


@contextmanager
def open_campaign(workspace: Workspace) -> Iterator["Campaign"]:
    """The caller holds the workspace."""
    campaign = Campaign(workspace)
    try:
        yield campaign
    finally:
        if "runner" in vars(campaign):
            campaign.runner.close()


class Campaign:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.record = workspace, workspace.record()
        self.config = reviewed_config(workspace, self.record)
        if changed := [it for it in AMENDABLE if getattr(self.config, it) != getattr(self.record.config, it)]:
            raise UserError(
                f"The {changed[0]} in autofl.yaml was edited. If that is the user's wish, "
                "`biobank-agent autofl init` accepts it, and the report will say so."
            )
        self.candidates = workspace.candidates()
        self.heeds_stop = True
        self._deciding = RLock()
        self._publish()  # whatever a kill left half done

    @cached_property
    def runner(self) -> Runner:
        space = self.workspace
        self._check_intact()
        if self.record.first_run.schema_version == 1:
            self._score_again()
        return Runner(
            self.config, space.sealed(BASELINE), space.folder, space.runs, self.record.first_run, self.stopped
        )

    @property
    def checks(self) -> Checks:
        return Checks(self.config, self.record.first_run)

    @property
    def best(self) -> Candidate:
        with self._deciding:
            return best_of(self.candidates)

    @property
    def best_run(self) -> Run:
        """On the job's own seeds."""
        return read_document(self.workspace.runs / self.best.runs[0] / "run.json", Run)

    @property
    def state(self) -> State:
        with self._deciding:
            return self.workspace.state(self.record, self.candidates)

    def stopped(self) -> bool:
        return self.heeds_stop and self.workspace.stop_file.exists()

    def prepare(
        self,
        name: str,
        hypothesis: str,
        values: Mapping[str, Value] = {},
        like: str | None = None,
        algorithms: Sequence[str] = (),
    ) -> Candidate:
        """`like` names an earlier candidate to start from, such as one that crashed."""
        space = self.workspace
        with self._deciding:
            self.heed_stop()
            if space.place(name).name.lower() in map(str.lower, self.candidates):
                raise UserError(f"There is already a candidate named {name}. Choose another name.")
            if not 0 < len(hypothesis.strip()) <= MAX_HYPOTHESIS:
                raise UserError(f"Say what the candidate tests, in at most {MAX_HYPOTHESIS} characters.")
            if (state := self.state).is_spent:
                raise UserError(f"The budget of {state.budget} is spent. Raise it with `autofl init --candidates`.")
            self._check_intact()
            earlier = self._named(like) if like else None
            base = (earlier and earlier.base) or self.best.name
            origin = space.draft(earlier.name) if earlier and earlier.base else space.sealed(base)
            self._edit(trees.copy(origin, space.draft(name)), algorithms, values)
            candidate = Candidate(
                name=name, number=len(self.candidates), hypothesis=hypothesis.strip(), base=base, at=now()
            )
            return self._save(candidate, parameters=dict(values), algorithms=list(algorithms))

    def screen(self, name: str) -> Candidate:
        """As `evaluate`, on the first seed alone. One that beats the best there stays pending, with its score."""
        return self.evaluate(name, screening=True)

    def discard(self, name: str, reason: str) -> Candidate:
        with self._deciding:
            return self._save(self._named(name), status="discard", reason=reason)

    def evaluate(self, name: str, screening: bool = False) -> Candidate:
        candidate = self._named(name)
        if candidate.status in ("baseline", "abandoned"):
            raise UserError(f"{name} is {candidate.status.replace('base', 'the base')}, so there is nothing to judge.")
        self.heed_stop()
        if candidate.status != "pending":
            return candidate
        try:
            judged = self._judge(candidate, self.best, screening)
            with self._deciding:
                self._check_intact()
                return self._save(judged)
        except Stopped:
            self.heed_stop()
            raise

    def abandon(self, name: str | None = None, reason: str = "It was abandoned.") -> list[str]:
        with self._deciding:
            pending = self.state.pending
            if name and self._named(name).name not in pending:
                raise UserError(f"{name} is not pending: its status is {self.candidates[name].status}.")
            for each in [name] if name else pending:
                self._save(self.candidates[each], status="abandoned", reason=reason)
            return [name] if name else pending

    def heed_stop(self) -> None:
        if self.stopped():
            self.abandon(reason="The campaign was stopped.")
            raise Stopped("The campaign was stopped. `autofl report` sums it up, and `autofl init` takes it up again.")

    def offer(self, name: str) -> list[str]:
        """Write a kept tree into the user's folder, unless that would overwrite the edits of theirs that it returns."""
        versions = [each.source_hashes for each in lineage(self.candidates)]
        files = {file for version in versions for file in trees.changed(versions[0], version)}
        self._check_intact()
        if not (in_the_way := trees.edited_by_user(self.workspace.folder, sorted(files), versions)):
            trees.carry(self.workspace.sealed(name), self.workspace.folder, files)
        return in_the_way

    def overtaken(self) -> list[str]:
        """The files that the user has changed since the baseline was copied from them."""
        versions, folder = [each.source_hashes for each in lineage(self.candidates)], self.workspace.folder
        copied = [name for name in versions[0] if not trees.is_link(versions[0][name]) and (folder / name).is_file()]
        return [name for name in copied if file_digest(folder / name) not in [it.get(name) for it in versions]]

    def note(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes | {"schema_version": 2})
        write_json(self.workspace.record_file, self.record)

    def paired(
        self, name: str, other: str, seeds: list[int], purpose: Purpose = Purpose.JUDGING
    ) -> tuple[list[Run], list[Run]]:
        wanted = [(self.workspace.sealed(each), seed) for seed in seeds for each in (name, other)]
        runs = self.runner.run_all(wanted, purpose)
        if failed := next((run for run in runs[1::2] if run.error), None):
            raise UserError(f"{other}, which ran before, now fails on seed {failed.seed}. {self.evidence(failed)}")
        return runs[::2], runs[1::2]

    def evidence(self, run: Run) -> str:
        return f"{run.error} See {self.workspace.relative(self.workspace.runs / run.id / 'log.txt')}."

    def _judge(self, candidate: Candidate, best: Candidate, screening: bool) -> Candidate:
        tree, clash = self._seal(candidate, best)
        hashes = trees.listing(tree)
        changed = trees.changed(best.source_hashes, hashes)
        patch = trees.patch(self.workspace.sealed(best.name), tree, changed)
        write_atomic(self.workspace.place(candidate.name) / "candidate.patch", patch)
        facts = {"changed_files": changed, "source_hashes": hashes, "against": best.name}
        facts |= {"patch_sha256": hashlib.sha256(patch.encode()).hexdigest(), "command": command_of(self.config)}
        try:
            refusal = clash or guard.objection(self.runner, self.checks, tree)
        except StepFailed as error:
            return candidate.model_copy(update=facts | {"status": "crash", "reason": str(error)})
        if refusal:
            return candidate.model_copy(update=facts | {"status": "rejected", "reason": refusal})
        if fingerprint(tree) == fingerprint(self.workspace.sealed(best.name)):
            same = {"status": "discard", "score": best.score, "reason": f"It is the same as {best.name}."}
            return candidate.model_copy(update=facts | same)
        return candidate.model_copy(update=facts | self._compare(candidate.name, best, screening))

    def _compare(self, name: str, best: Candidate, screening: bool) -> dict[str, Any]:
        objective = self.config.objective
        for count in keep_rule.LOOKS:
            if screening:
                others = [self.best_run]
                runs = [self.runner.screen(self.workspace.sealed(name), others[0])]
            else:
                runs, others = self.paired(name, best.name, list(range(count)))
            found = {"runs": [run.id for run in runs], "seconds": round(sum(run.seconds for run in runs), 2)}
            if failed := next((run for run in runs if run.error), None):
                ran = [run.id for run in runs[: failed.seed + 1]]
                return found | {"status": "crash", "reason": self.evidence(failed), "runs": ran}
            if runs[0].hopeless:
                reason = f"It was stopped in round {runs[0].rounds}, far behind where {best.name} was in half as many."
                return found | {"status": "discard", "reason": reason}
            if objection := next(filter(None, map(self.checks.objection, runs, others)), None):
                return found | {"status": "rejected", "reason": objection, "score": None}
            gains = [objective.gain(run.score, other.score) for run, other in zip(runs, others, strict=True)]
            if status := keep_rule.decide(gains, is_leader=self.candidates[name].score is not None):
                break
            if screening:
                return found | {"score": runs[0].score}
        if count == 1:
            reason = f"It is no better than {best.name}, which scores {others[0].score:.6g}."
        else:
            verdict = "stands clear of" if status == "keep" else "does not stand clear of"
            reason = f"Its gain over {best.name} on {count} paired seeds, {keep_rule.interval(gains)}, {verdict} noise."
        found["generation"] = best.generation + 1 if status == "keep" else 0
        return found | {"status": status, "reason": reason, "score": runs[0].score, "gain": fmean(gains)}

    def _score_again(self) -> None:
        """Release 0.1.0 did not watch its runs or test its replay, so what it kept is run once more."""
        space = self.workspace
        self.config = with_variables(space, self.config)
        runner = Runner(self.config, space.sealed(BASELINE), space.folder, space.runs, None, self.stopped)
        with closing(runner):
            for kept in lineage(self.candidates):
                try:
                    (run,) = runner.run_all([(space.sealed(kept.name), 0)])
                except StepFailed as failure:
                    raise UserError(f"{kept.name}, which ran before, now fails. {failure}") from None
                if run.error:
                    raise UserError(f"{kept.name}, which ran before, now fails. {self.evidence(run)}")
                runner.first = runner.first or run
                if not isclose(run.score, kept.score or 0, rel_tol=1e-4):
                    text = (
                        f"{now():%Y-%m-%d %H:%M} {kept.name} was scored again, as {run.score:.6g} for {kept.score:.6g}"
                    )
                    self.note(amendments=[*self.record.amendments, text], verdict=None)
                self._save(kept, score=run.score, runs=[run.id, *kept.runs[1:]])
        self.note(config=self.config, first_run=runner.first)

    def _seal(self, candidate: Candidate, best: Candidate) -> tuple[Path, str | None]:
        """A private copy of the candidate, with whatever has been kept since it was prepared."""
        space, base = self.workspace, self.candidates[candidate.base or BASELINE]
        if not space.draft(candidate.name).is_dir():
            raise UserError(f"{space.draft(candidate.name)} is gone. Abandon the candidate, and prepare another.")
        tree = trees.copy(space.draft(candidate.name), space.sealed(candidate.name))
        kept_since = trees.changed(base.source_hashes, best.source_hashes)
        own = trees.changed(base.source_hashes, trees.listing(tree))
        if kept_since and candidate.parameters and not candidate.algorithms and self._is_only_its_values(candidate):
            self._edit(trees.copy(space.sealed(best.name), tree), (), candidate.parameters)
        elif both := sorted({*kept_since} & {*own}):
            return tree, f"{best.name} was kept after this was prepared, and both change {both[0]}. Prepare it again."
        else:
            trees.carry(space.sealed(best.name), tree, kept_since)
        return tree, None

    def _is_only_its_values(self, candidate: Candidate) -> bool:
        space = self.workspace
        probe = trees.copy(space.sealed(candidate.base or BASELINE), space.place(candidate.name) / "probe")
        try:
            self._edit(probe, (), candidate.parameters)
            return trees.listing(probe) == trees.listing(space.draft(candidate.name))
        finally:
            shutil.rmtree(probe)

    def _edit(self, tree: Path, added: Sequence[str], values: Mapping[str, Value]) -> None:
        for name in added:
            algorithms.add(name, self.config, self.config.preview(tree))
        if not values:
            return
        reading = self.config.preview(tree)
        settings = tunable_settings(reading)
        for name, value in values.items():
            if name not in settings:
                raise UserError(f"'{name}' is not a tunable. The job has: {', '.join(settings) or 'none'}.")
            choices = settings[name].choices
            if (choices and value not in choices) or (not choices and isinstance(value, str)):
                raise UserError(f"'{name}' takes {' or '.join(map(str, choices)) or 'a number'}, not '{value}'.")
        reading.sources.write([settings[name].set_to(value) for name, value in values.items()])

    def _named(self, name: str) -> Candidate:
        if name not in self.candidates:
            raise UserError(f"No candidate is named {name}. Make one with `biobank-agent autofl prepare`.")
        return self.candidates[name]

    def _save(self, candidate: Candidate, **changes: Any) -> Candidate:
        candidate = candidate.model_copy(update=changes)
        write_json(self.workspace.manifest(candidate.name), candidate)
        self.candidates[candidate.name] = candidate
        dropped = candidate.runs and candidate.status != "pending"
        if dropped and all(candidate.runs[0] != kept.runs[0] for kept in lineage(self.candidates)):
            while model := saved_model(self.workspace.runs / candidate.runs[0]):  # they would fill the disk
                model.unlink()
            (self.workspace.runs / candidate.runs[0] / LAST_TASK).unlink(missing_ok=True)
        self._publish()
        return candidate

    def _publish(self) -> None:
        if self.record.applied != self.best.name:
            self.note(withheld=self.offer(self.best.name), applied=self.best.name)
        self.workspace.publish(self.record, self.candidates)

    def _check_intact(self) -> None:
        """Candidates run with the user's rights, so what scores rest on is checked rather than trusted."""
        for kept in (self.candidates[BASELINE], self.best):
            tree = self.workspace.sealed(kept.name)
            if changed := trees.changed(kept.source_hashes, trees.listing(tree) if tree.is_dir() else {}):
                raise UserError(f"{tree / changed[0]} was changed after it was scored. Undo that, or `init --fresh`.")
        stamps = trees.linked_data(self.workspace.sealed(BASELINE))
        if changed := [path for path, stamp in self.record.linked_data.items() if stamps.get(path) != stamp]:
            raise UserError(f"The data in {changed[0]} changed after the baseline was scored. Use `init --fresh`.")
