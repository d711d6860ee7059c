"""The final measurements: the best against the baseline on fresh seeds, and the best as plain `python job.py`."""

from math import isclose
from statistics import fmean, stdev

from biobank_agent.autofl import keep_rule
from biobank_agent.autofl.attempt import Purpose
from biobank_agent.autofl.campaign import Campaign
from biobank_agent.autofl.config import Objective
from biobank_agent.autofl.records import BASELINE, PlainRun, Scores, Verdict
from biobank_agent.autofl.runs import Run
from biobank_agent.core.errors import UserError

FRESH_SEEDS = 6
_PREDICTION_REACH = 6.53
"""In standard deviations: the 99% prediction interval from four scores."""


def measure(campaign: Campaign, count: int = FRESH_SEEDS) -> Verdict | None:
    """Each best gets seeds of its own, so that an earlier report has not helped to choose it."""
    best, objective = campaign.best, campaign.config.objective
    if best.name == BASELINE:
        return None
    seeds = [1000 * best.generation + number for number in range(count)]
    runs, others = campaign.paired(best.name, BASELINE, seeds, Purpose.REPORTING)
    if failed := next((run for run in runs if run.error), None):
        raise UserError(f"{best.name} fails on the fresh seed {failed.seed}. {campaign.evidence(failed)}")
    pairs = list(zip(runs, others, strict=True))
    gains = [objective.gain(run.score, other.score) for run, other in pairs]
    held_out_gains = []
    for run, other in pairs:
        if run.held_out is not None and other.held_out is not None:
            held_out_gains.append(objective.gain(run.held_out, other.held_out))
    held_out_gain = None
    if len(held_out_gains) == count:
        held_out_gain = keep_rule.interval(
            held_out_gains, _resampled_gains(objective, objective.held_out_metric, pairs)
        )
    verdict = Verdict(
        best=best.name,
        seeds=seeds,
        baseline_score=fmean(run.score for run in others),
        best_score=fmean(run.score for run in runs),
        gain=keep_rule.interval(gains, _resampled_gains(objective, objective.metric, pairs)),
        held_out_gain=held_out_gain,
        baseline_held_out=_mean([run.held_out for run in others]),
        best_held_out=_mean([run.held_out for run in runs]),
        sites={site: _site_scores(objective, site, runs, others) for site in runs[0].sites},
        objection=next(filter(None, map(campaign.checks.objection, runs, others)), None),
    )
    campaign.note(verdict=verdict)
    return verdict


def _resampled_gains(objective: Objective, metric: str | None, pairs: list[tuple[Run, Run]]) -> list[float]:
    """Empty unless every run could resample its rows."""
    by_seed = []
    for run, other in pairs:
        if metric not in run.resamples or metric not in other.resamples:
            return []
        by_seed.append(map(objective.gain, run.resamples[metric], other.resamples[metric]))
    return [fmean(gains) for gains in zip(*by_seed, strict=True)]


def _site_scores(objective: Objective, site: str, runs: list[Run], others: list[Run]) -> Scores:
    held_out = objective.held_out_metric or ""
    return Scores(
        baseline=fmean(run.sites[site] for run in others),
        best=fmean(run.sites[site] for run in runs),
        held_out_baseline=_mean([run.metrics.get(site, {}).get(held_out) for run in others]),
        held_out_best=_mean([run.metrics.get(site, {}).get(held_out) for run in runs]),
    )


def _mean(scores: list[float | None]) -> float | None:
    return None if None in scores else fmean(score or 0 for score in scores)


def reproduce(campaign: Campaign) -> float | None:
    """None if the plain run ends well but leaves no score to compare."""
    if campaign.config.environment.kind != "sim":
        raise UserError("Only a simulated job is rerun in this way.")
    runner, best, command = campaign.runner, campaign.best, f"Plain `python {campaign.config.job.file}`"
    tree = campaign.workspace.sealed(best.name)
    (run,) = runner.run_all([(tree, 0)], Purpose.REPRODUCING)
    if run.error:
        raise UserError(f"{command} gave no score. {campaign.evidence(run)}")
    if not run.sites:
        finding = f"{command} runs to its end, but NVFlare keeps no scores for this kind of job, so none is compared."
        campaign.note(plain_run=PlainRun(best=best.name, score=None, finding=finding))
        return None
    text = f"{command} scores {run.score:.6g}, and the campaign had {best.score:.6g}"
    if isclose(run.score, best.score or 0, rel_tol=1e-6):
        text += ": the same."
    else:  # as when the job leaves something unseeded
        scores = [each.score for each in runner.run_all([(tree, seed) for seed in range(4)]) if not each.error]
        close = len(scores) > 1 and abs(run.score - fmean(scores)) <= _PREDICTION_REACH * stdev(scores)
        text += ": within the spread between seeds." if close else ". **It does not reproduce.**"
    campaign.note(plain_run=PlainRun(best=best.name, score=run.score, finding=text))
    return run.score
