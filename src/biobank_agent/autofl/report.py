"""`autofl_report.md` and `progress.png`."""

import io
import re
from collections import Counter
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import Any

from biobank_agent.autofl import trees
from biobank_agent.autofl.campaign import Campaign
from biobank_agent.autofl.exported import saved_model
from biobank_agent.autofl.model_card import MODEL_FILE, Card
from biobank_agent.autofl.records import BASELINE, lineage
from biobank_agent.autofl.runs import Run
from biobank_agent.core.files import write_atomic, write_json

_POOLING = {"mean": "the mean over sites", "weighted": "the mean weighted by sites' steps", "worst": "the worst site"}


def conclusion(campaign: Campaign) -> str:
    best, verdict, metric = campaign.best, campaign.record.verdict, campaign.config.objective.metric
    if best.name == BASELINE:
        return f"Nothing has beaten the baseline, whose {metric} is {best.score:.4g}, by more than noise."
    if not verdict or verdict.best != best.name:
        return f"The best so far is {best.name}. `autofl report` will measure it on fresh seeds."
    text = (
        f"On {len(verdict.seeds)} fresh seeds, {best.name} takes {metric} from {verdict.baseline_score:.4g} to "
        f"{verdict.best_score:.4g}: a gain of {verdict.gain}."
    )
    if verdict.gain.low <= 0:
        text += " The interval includes zero, so the gain is not confirmed."
    if verdict.objection:
        text = f"The best, {best.name}, fails a check, so its gain must not be trusted. {verdict.objection} {text}"
    if verdict.held_out_gain:
        text += f" On held-out data ({campaign.config.objective.held_out_metric}) it is {verdict.held_out_gain}"
        if verdict.best_held_out is not None:
            text += f", from {verdict.baseline_held_out:.4g} to {verdict.best_held_out:.4g}"
        text += "."
    else:
        text += " The job reports no held-out metric, so this is the data that the candidates were chosen on."
    if not all(gain.covers_rows for gain in (verdict.gain, verdict.held_out_gain) if gain):
        text += (
            " The scores of single rows could not be had, so an interval over seeds leaves out the sampling of the"
            " evaluation's rows: on other people the gain may lie well outside it."
        )
    return text


def best_model(campaign: Campaign) -> Path | None:
    return saved_model(campaign.workspace.runs / campaign.best.runs[0])


def best_card(campaign: Campaign) -> Card | None:
    """For a job that `scaffold` wrote."""
    tree, model = campaign.workspace.sealed(BASELINE), best_model(campaign)
    if not (model and model.suffix == ".npy" and (tree / "training.json").exists() and (tree / "sites.json").exists()):
        return None
    from biobank_agent.autofl.study_model import card_of  # with the study package, which is slow to load

    return card_of(tree, model, campaign.best_run.metrics)


def load_chart_library_meanwhile() -> None:
    """It takes about as long as a small run, for which this process would only be waiting."""
    Thread(target=import_module, args=["matplotlib.figure"]).start()


def write_report(campaign: Campaign) -> None:
    if card := best_card(campaign):
        write_json(campaign.workspace.folder / MODEL_FILE, card)
    write_atomic(campaign.workspace.folder / "autofl_report.md", "\n\n".join(_sections(campaign, card)) + "\n")
    write_atomic(campaign.workspace.folder / "progress.png", _chart(campaign))


def _sections(campaign: Campaign, card: Card | None) -> list[str]:
    space, record, best, objective = campaign.workspace, campaign.record, campaign.best, campaign.config.objective
    counts = Counter(each.status for each in campaign.candidates.values() if each.name != BASELINE)
    parts = [f"# Auto-FL report for {_text(space.job.name)}", _text(conclusion(campaign)), "![Progress](progress.png)"]
    facts = [
        f"The score is {_text(objective.metric)} ({objective.source}), as {_POOLING[objective.pooling]}. "
        f"{'Higher' if objective.direction == 'max' else 'Lower'} is better.",
        f"Candidates: {', '.join(f'{count} {status}' for status, count in counts.items()) or 'none yet'}.",
        f"Your original is in `{space.relative(space.sealed(BASELINE))}`. `autofl restore` puts it back.",
    ]
    if record.withheld:
        facts.append(
            f"Your folder was left alone, because you edited {_text(', '.join(record.withheld))}. "
            f"The best source is in `{space.relative(space.sealed(best.name))}`."
        )
    if model := best_model(campaign):
        facts.append(f"The best's trained model is `{space.relative(model)}`.")
    if record.plain_run and record.plain_run.best == best.name:
        facts.append(record.plain_run.finding)
    facts += [f"Terms amended: {_text(amendment)}." for amendment in record.amendments]
    parts += ["\n".join(f"- {fact}" for fact in facts), "## Scores at each site", *_site_scores(campaign)]
    parts += ["## How far the score is protected", _protection(campaign), _checks(campaign)]
    if card:
        parts += ["## The model", *_model(card)]
    files = trees.changed(campaign.candidates[BASELINE].source_hashes, best.source_hashes)
    if patch := trees.patch(space.sealed(BASELINE), space.sealed(best.name), files):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", patch))])
        parts += ["## What changed", f"{fence}diff\n{patch}{fence}"]
    rows = [[it.name, it.status, it.score, it.hypothesis, it.reason] for it in campaign.candidates.values()]
    table = _table(["Candidate", "Status", "Score", "Hypothesis", "Why"], rows)
    return [*parts, "## Candidates", "Scores here are on the job's own seeds.", table]


def _site_scores(campaign: Campaign) -> list[str]:
    verdict, first, objective = campaign.record.verdict, campaign.record.first_run, campaign.config.objective
    held_out, rows = objective.held_out_metric, list[list[Any]]()
    if verdict and verdict.best == campaign.best.name and verdict.sites:
        note, heads = (
            "Means over the fresh seeds.",
            ["Site", "Baseline", "Best", "Baseline, held out", "Best, held out"],
        )
        for site, scores in verdict.sites.items():
            rows.append([site, scores.baseline, scores.best, scores.held_out_baseline, scores.held_out_best])
        rows.append(
            ["All", verdict.baseline_score, verdict.best_score, verdict.baseline_held_out, verdict.best_held_out]
        )
        width = 5 if held_out else 3
    else:
        note, heads = "On the job's own seeds.", ["Site", "Baseline", "Baseline, held out"]
        for site, score in first.sites.items():
            rows.append([site, score, first.metrics.get(site, {}).get(held_out or "")])
        rows.append(["All", first.score, first.held_out])
        width = 3 if held_out else 2
    return [note, _table(heads[:width], [row[:width] for row in rows])]


def _protection(campaign: Campaign) -> str:
    config, first = campaign.config, campaign.record.first_run
    evaluation = config.preview(campaign.workspace.sealed(BASELINE)).evaluation
    if not first.separable:
        frozen = "The code that computes the metric" if evaluation.separate else "The sites' code, tunables aside,"
        return f"**Partly.** {_text(way_of_scoring(first))} {frozen} was frozen, but it ran with the candidate's."
    text = "Each final global model was scored by the baseline's own script, arguments and data, in a separate process."
    if first.evidence:
        text += " At `init`, scoring in this way gave what the baseline's sites had reported."
    if evaluation.after_training and not evaluation.on_request:
        text += " That script evaluates after local training, so a score is of the final model plus one baseline round."
    changed = trees.changed(campaign.candidates[BASELINE].source_hashes, campaign.best.source_hashes)
    if campaign.best_run.own_script:
        text += (
            " The best builds its model or its features in another way, so its own script scored it: read that change."
        )
    elif borrowed := sorted({*changed} & {*config.job.model_files}):
        text += (
            f" The best changes the model in {_text(', '.join(borrowed))}, which scoring had to load: read that change."
        )
    if config.trust_contract.unfrozen:
        text += f" You unfroze {_text('; '.join(config.trust_contract.unfrozen))}."
    return text


def way_of_scoring(first: Run) -> str:
    """Empty for the usual way."""
    if first.separable:
        return ""
    return (
        "Scores are what the sites report in their last round, since the baseline's script could not score a model "
        f"by itself. {(first.why_not_separable or '').rstrip('.')}."
    )


def _checks(campaign: Campaign) -> str:
    rows = [[check.name, "yes" if check.in_force else "NO", check.detail] for check in campaign.checks.listed()]
    return _table(["Check", "In force", "Detail"], rows)


def _model(card: Card) -> list[str]:
    parts = [f"`{MODEL_FILE}` holds this, and `autofl predict` applies it. {card.coefficients_in_words}"]
    rows: list[list[Any]] = [[term.name, term.coefficient, term.centre] for term in card.terms]
    if card.kind != "survival":
        rows.append(["(intercept)", card.intercept, None])
    parts.append(_table(["Term", "Coefficient", "Centre"], rows))
    if card.baseline_hazard:
        rows = [[site, *point] for site, points in card.baseline_hazard.items() for point in points]
        parts.append(
            f"Breslow's cumulative baseline hazard, with each term at its centre, against {_text(card.time or '')}:"
        )
        parts.append(_table(["Site", "Time", "Cumulative hazard"], rows))
    if card.calibration:
        rows = [[it.site, it.group, it.observed, it.predicted] for it in card.calibration]
        measure = "The mean outcome" if card.kind == "number" else "Events a person"
        parts.append(f"Calibration on the held-out people, from the lowest predictions to the highest. {measure}:")
        parts.append(_table(["Site", "Group", "Observed", "Predicted"], rows))
    if card.calibration_slope:
        slope, error = card.calibration_slope
        parts.append(
            f"The calibration slope is {slope:.2f} (standard error {error:.2f}). Below 1, predictions are too bold."
        )
    return parts


def _table(heads: list[str], rows: list[list[Any]]) -> str:
    def cell(value: Any) -> str:
        return "" if value is None else _text(value) if isinstance(value, str) else f"{value:.4g}"

    lines = [f"| {' | '.join(map(cell, row))} |" for row in [heads, *rows]]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def _text(words: str) -> str:
    return re.sub(r"([\\|<>\[\]*&])", r"\\\1", " ".join(words.split()))


def _chart(campaign: Campaign) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    objective, candidates = campaign.config.objective, list(campaign.candidates.values())
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, kept = figure.subplots(), lineage(campaign.candidates)
    steps = [max(each.number for each in kept[: at + 1]) for at in range(len(kept))]
    scores = [each.score or 0 for each in kept]
    axes.step([*steps, len(candidates) - 1], [*scores, scores[-1]], where="post", color="#1b7f5c", label="Best so far")
    scored = [each for each in candidates if each.score is not None]
    for label, statuses, colour in (("Discarded", ["discard"], "#8a939b"), ("Kept", ["keep", "baseline"], "#1b7f5c")):
        points = [(each.number, each.score) for each in scored if each.status in statuses]
        if points:
            axes.scatter(*zip(*points, strict=True), color=colour, label=label, zorder=3)
    if failed := [
        each.number for each in candidates if each.status in ("crash", "rejected", "discard") and each not in scored
    ]:
        on_the_axis: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(failed, [0] * len(failed), "x", color="#b3382c", label="Crashed, rejected or stopped", **on_the_axis)
    axes.set_xlabel("Candidate (0 is the baseline)")
    better = "higher" if objective.direction == "max" else "lower"
    axes.set_ylabel(f"{objective.metric} ({better} is better)", parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(image := io.BytesIO(), format="png", dpi=130)
    return image.getvalue()
