"""What becomes of a real small model's answers, through the model planner and its three attempts.

    python benchmarks/planner_small_model.py QUESTIONS.json [--every N]

It needs the transformers package, and downloads the model from Hugging Face.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from planner_accuracy import FLAGGED, RIGHT, WRONG, Table, deal
from transformers import pipeline

from biobank_agent.core.errors import UserError
from biobank_agent.study.language.request import Request
from biobank_agent.study.planning import PlannerInputs, propose

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from mock_provider import mock_provider

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def verdict_on(table, entry):
    try:
        contract = propose(PlannerInputs(Request(question=entry["question"]), table.profiles), "ollama:small").contract
    except UserError:
        return "refused"
    if table.is_blocked(contract) or not contract.analyses:
        return FLAGGED
    return RIGHT if table.is_right(contract, entry["expected"]) else WRONG


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--every", type=int, default=20, help="take every Nth question")
    arguments = parser.parse_args()
    labelled, generate = json.loads(arguments.file.read_text()), pipeline("text-generation", MODEL, dtype="float32")

    def answer(_):
        messages = seen.requests[-1]["messages"]
        return generate(messages, max_new_tokens=100, do_sample=False)[0]["generated_text"][-1]["content"]

    counts = Counter()
    with (
        tempfile.TemporaryDirectory() as scratch,
        pytest.MonkeyPatch.context() as patch,
        mock_provider(answer, patch, Path(scratch, "home")) as seen,
    ):
        for number, entry in enumerate(labelled["questions"][:: arguments.every]):
            counts[verdict_on(Table(deal(labelled["tables"][entry["sites"]], Path(scratch, str(number)))), entry)] += 1
    print(f"{MODEL}: {len(seen.requests)} answers to {counts.total()} questions: {dict(counts)}")


if __name__ == "__main__":
    main()
