"""Matches as text for a terminal."""

from biobank_agent.trials.demo import LABEL
from biobank_agent.trials.matching import VERDICTS, Matches
from biobank_agent.trials.text import spoken, wrapped


def of_matches(found: Matches) -> str:
    lines = [LABEL] if found.invented else []
    if not found.checked:
        lines.append("The registry lists no open trial for those words. Try a broader name for the condition.")
    else:
        lines.append(f"Trials checked: {found.checked}. Ruled out by at least one line: {found.not_eligible}.")
    for place, trial in enumerate(found.trials, 1):
        lines.append(wrapped(f"{trial.nct_id}: {trial.title}", f"\n{place}. "))
        about = [VERDICTS[trial.verdict], trial.tally, spoken(trial.status), spoken(trial.phase)]
        lines.append(wrapped(". ".join(about + ["Lists another condition"] * (not trial.on_condition)), "   "))
        for line in trial.lines:
            kind = "Exclusion: " if line.kind == "exclusion" and line.status == "unknown" else ""
            lines.append(wrapped(f"{kind}{line.text} [{line.why}]", f" {'!' if line.bars else ' '} {line.outcome:<18}"))
    if found.questions:
        lines += ["\nQuestions for a clinician", *(wrapped(each, "- ") for each in found.questions)]
    return "\n".join([*lines, "", *map(wrapped, found.notes)])
