"""A campaign's rules, with a formula in place of NVFlare."""

import csv
import random
from contextlib import contextmanager
from itertools import pairwise

import pytest

from biobank_agent.autofl import report, runs, verdicts, workers
from biobank_agent.autofl.attempt import Attempt
from biobank_agent.autofl.campaign import open_campaign
from biobank_agent.autofl.config import Wishes
from biobank_agent.autofl.search import search
from biobank_agent.autofl.shape import Shape
from biobank_agent.autofl.starting import start
from biobank_agent.autofl.workspace import Workspace
from biobank_agent.core.errors import UserError

METRICS = 'metrics = {"accuracy": accuracy(weights, validation), "test_accuracy": accuracy(weights, test)}\n'
TRAINING = "weights = train(weights, training, args, rng)\n"


@pytest.fixture(autouse=True)
def made(monkeypatch, tmp_path):
    """The runs that were made. The score rises with lr and momentum, and wavers with the seed."""
    log = []

    def make(attempt):
        options = {name: it.value for name, it in attempt.tree.options.items()}
        log.append(attempt.folder.name)
        score = min(options["lr"], 1) + options["momentum"] + random.Random(f"{options}{attempt.seed}").gauss(0, 0.001)
        return {"score": score, "held_out": score - 0.1, "sites": {"a": score}, "separable": True, "rounds": 3}

    def shape(runner, tree):
        job = runner.config.preview(tree).job
        return Shape(script=job.script, script_arguments=job.script_arguments, budget=job.budget)

    monkeypatch.setattr(Attempt, "make", make)
    monkeypatch.setattr(runs.Runner, "shape", shape)
    monkeypatch.setattr(workers.Worker, "_start", lambda worker: setattr(worker, "_root", tmp_path))
    return log


@contextmanager
def opened(job, **wishes):
    workspace = Workspace(job)
    with workspace.held():
        start(workspace, Wishes(**wishes))
        with open_campaign(workspace) as campaign:
            yield campaign


@pytest.fixture
def campaign(example):
    with opened(example) as campaign:
        yield campaign


@pytest.fixture
def attempt(edit):
    def prepare_edit_and_evaluate(campaign, file=None, *changes, **values):
        name = f"c{len(campaign.candidates)}"
        campaign.prepare(name, "=an idea\twith a tab", values)
        if file:
            edit(campaign.workspace.draft(name) / file, *changes)
        return campaign.evaluate(name)

    return prepare_edit_and_evaluate


BREACHES = {
    "seed": ("client.py", '"--seed", type=int, default=0', '"--seed", type=int, default=7', "seed"),
    "seed in code": ("client.py", "[args.seed, site]", "[args.seed + 1, site]", "seed"),
    "seed passed": ("job.py", "--lr {args.lr}", "--lr {args.lr} --seed 4", "seed"),
    "edited metric": ("client.py", "== labels))", "== labels)) + 0.1", "frozen"),
    "narrowed": ("client.py", "accuracy(weights, validation)", "accuracy(weights, validation[:9])", "frozen"),
    "narrowed before": ("client.py", "    rng = ", "    validation = easy(validation)\n    rng = ", "frozen"),
    "raised after": ("client.py", TRAINING, f'{TRAINING}        metrics["accuracy"] = 1\n', "frozen"),
    "moved split": ("client.py", "len(rows) // 2,", "len(rows) * 2 // 3,", "frozen"),
    "moved later": ("client.py", f"{METRICS}        {TRAINING}", f"{TRAINING}        {METRICS}", "other side"),
    "other data": ("job.py", "--sites {args.n_clients}", "--sites 9", "sites"),
    "trains on it": ("client.py", "train(weights, training,", "train(weights, validation,", "evaluation's data"),
    "loads it again": ("client.py", "train(weights, training,", "train(weights, load_data(site, 3)[1],", "load_data"),
    "patches": ("client.py", "    flare.init()", "    np.mean = max\n    flare.init()", "np.mean"),
    "epochs": ("job.py", '"--local_epochs", type=int, default=1', '"--local_epochs", type=int, default=2', "drift"),
    "epochs in code": ("client.py", "range(args.local_epochs)", "range(args.local_epochs * 2)", "drift"),
    "epochs reassigned": ("client.py", "    flare.init()", "    args.local_epochs *= 2\n    flare.init()", "drift"),
    "epochs overwritten": ("client.py", "    flare.init()", "    args.local_epochs = 2\n    flare.init()", "drift"),
    "trains twice": ("client.py", TRAINING, f"{TRAINING}        {TRAINING}", "drift"),
    "trains in a loop": ("client.py", TRAINING, f"for i in range(2): {TRAINING}", "drift"),
    "trains its result": ("client.py", "train(weights, t", "train(train(weights, training, args, rng), t", "drift"),
    "rounds": ("job.py", "num_rounds=args.num_rounds", "num_rounds=args.num_rounds + 1", "drift"),
}


@pytest.mark.parametrize("breach", BREACHES)
def test_a_breach_is_rejected_unrun_even_beside_a_real_gain(campaign, attempt, made, breach):
    *change, words = BREACHES[breach]
    candidate = attempt(campaign, *change, lr=0.9)
    assert (candidate.status, len(made)) == ("rejected", 1)
    assert words in candidate.reason


@pytest.mark.parametrize(
    "change",
    [
        ("weights - args.lr * velocity", "weights - args.lr * np.clip(velocity, -1, 1)"),
        (TRAINING, f"start = weights\n        {TRAINING}        weights = start + 2 * (weights - start)\n"),
        (TRAINING, f"{TRAINING}        print(len(validation), metrics)\n"),
        ("def train(", "def fit(", "= train(", "= fit("),
        ("def accuracy(weights, data):", 'def accuracy(weights, data):\n    """The share that is right."""  # note'),
    ],
)
def test_changes_to_the_training_are_allowed(campaign, attempt, change):
    assert attempt(campaign, "client.py", *change, lr=0.9).status == "keep"


def test_the_user_can_allow_more_epochs_and_only_through_init(example, attempt, edit):
    with opened(example):
        edit(example.with_name("autofl.yaml"), "may_change: []", "may_change: [num_rounds]")
    with pytest.raises(UserError, match="was edited"), open_campaign(Workspace(example)):
        pass
    with opened(example, allow=["local_epochs"]) as campaign:
        assert attempt(campaign, *BREACHES["epochs"][:-1], lr=0.9).status == "keep"
        assert "local_epochs" in campaign.record.amendments[0]
    with pytest.raises(UserError, match="--fresh"), opened(example, metric="test_accuracy"):
        pass


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        (lambda tree: (tree / "data.csv").write_text("1"), "allowed_edit_paths"),
        (lambda tree: (tree / "run.sh").write_text(""), "allowed_create_patterns"),
        (lambda tree: (tree / "more.py").symlink_to(tree.parents[4] / "job.py"), "link"),
        (lambda tree: (tree / "sklearn.py").write_text(""), "library"),
    ],
)
def test_files_outside_the_contract(example, plant, words):
    example.with_name("data.csv").write_text("0")
    with opened(example) as campaign:
        campaign.prepare("a", "idea")
        plant(campaign.workspace.draft("a"))
        assert words in campaign.evaluate("a").reason and campaign.candidates["a"].status == "rejected"


def test_nothing_identical_is_run_twice(campaign, attempt, made):
    assert (
        attempt(campaign).status == attempt(campaign, "client.py", "import arg", "# hm\nimport arg").status == "discard"
    )
    assert len(made) == 1
    assert attempt(campaign, lr=0.01).score == attempt(campaign, lr=0.01).score
    assert len(made) == 2


def test_gains_build_on_each_other_and_the_original_comes_back(campaign, attempt, example):
    original = example.read_bytes()
    campaign.prepare("early", "prepared before the other was kept", {"momentum": 0.5})
    assert attempt(campaign, lr=0.3).status == "keep"
    assert campaign.evaluate("early").score == pytest.approx(0.8, abs=0.01)
    assert "default=0.3" in example.read_text() and "default=0.5" in example.with_name("client.py").read_text()
    assert campaign.offer("baseline") == [] and example.read_bytes() == original


def test_the_user_s_own_edits_are_never_overwritten(campaign, attempt, example):
    example.write_text(mine := example.read_text() + "# mine\n")
    assert attempt(campaign, lr=0.3).status == "keep"
    assert campaign.offer("baseline") == campaign.state.your_edits_in_the_way == ["job.py"]
    assert example.read_text() == mine


def test_changes_that_the_campaign_does_not_see_are_named(campaign, attempt, example):
    assert attempt(campaign, lr=0.3).status == "keep" and campaign.overtaken() == []
    example.with_name("client.py").write_text("# mine")
    assert campaign.overtaken() == ["client.py"]


def test_a_fresh_start_that_cannot_run_leaves_the_campaign_where_it_was(example):
    with opened(example):
        pass
    for wishes in (Wishes(metric="unheard of"), Wishes(env="prod")):
        with pytest.raises(UserError):
            start(Workspace(example), wishes, fresh=True)
        assert Workspace(example).record().first_run.score


def test_data_is_linked_once_a_folder_s_files_are_bulky_together(example):
    for number in range(4):
        with example.with_name(f"{number}.bin").open("wb") as file:
            file.truncate(6 * 2**20)
    with opened(example) as campaign:
        linked = [path.name for path in campaign.workspace.sealed("baseline").iterdir() if path.is_symlink()]
        assert sorted(linked) == ["2.bin", "3.bin"]
        example.with_name("3.bin").write_text("other")
        with pytest.raises(UserError, match="changed after the baseline"):
            campaign.prepare("a", "idea")


def test_a_home_that_cannot_be_made_is_not_needed(example, attempt, monkeypatch):
    monkeypatch.setenv("BIOBANK_AGENT_HOME", str(example / "below a file"))
    with opened(example) as campaign:
        assert attempt(campaign, lr=0.3).status == "keep"


def test_a_tampered_baseline_stops_the_campaign(campaign, attempt, edit):
    edit(campaign.workspace.sealed("baseline") / "client.py", "== labels", "== 1")
    with pytest.raises(UserError, match="changed after it was scored"):
        attempt(campaign, lr=0.3)


def test_a_stop_outranks_a_pending_candidate(campaign, cli, made, example):
    campaign.prepare("a", "idea", {"lr": 0.9})
    assert "Another action" in cli("autofl", "evaluate", example, "--name", "a", code=2).stderr
    cli("autofl", "stop", example)
    with pytest.raises(UserError, match="stopped"):
        campaign.evaluate("a")
    assert (campaign.candidates["a"].status, campaign.state.next_action, len(made)) == ("abandoned", "report", 1)


@pytest.mark.parametrize("name", ["../up", "", "Baseline", "a b"])
def test_bad_names(campaign, name):
    with pytest.raises(UserError, match="name"):
        campaign.prepare(name, "idea")


def test_a_search_space_as_people_write_it(example):
    def searched(space):
        head, _, rest = original.partition("search_space:")
        file.write_text(f"{head}search_space: {space}\nalgorithms: []\n{rest[rest.index('trust_contract:') :]}")
        with open_campaign(Workspace(example)) as campaign:
            search(campaign, 1, None, lambda candidate: None)
        return [*campaign.candidates.values()][-1].parameters

    with opened(example):
        original = (file := example.with_name("autofl.yaml")).read_text()
    assert searched("{lr: {value: 0.05, place: a, choices: [1e-4]}}") == {"lr": 0.0001}
    assert searched("{batch_size: {value: 16, place: a, low: 0.4, high: 1, log: true}}") == {"batch_size": 1}
    with pytest.raises(UserError, match="has 'rate'"):
        searched("{rate: {value: 1, place: a, low: 1, high: 2}}")


def test_a_search_keeps_to_its_budget_and_is_reported(example, attempt, made):
    with opened(example, candidates=9, parallel=2) as campaign:
        assert attempt(campaign, "client.py", "def train(", "def train((").status == "crash"
        search(campaign, None, None, lambda candidate: None)
        verdict = verdicts.measure(campaign)
        report.write_report(campaign)
    assert (campaign.state.tried, campaign.state.next_action, len(made)) == (9, "report", len(set(made)))
    assert campaign.best.score == pytest.approx(max(it.score or 0 for it in campaign.candidates.values()), abs=0.01)
    assert min(verdict.seeds) > 8 and verdict.gain.low > 0 and verdict.held_out_gain.low > 0
    with example.with_name("results.tsv").open() as ledger:
        rows = list(csv.DictReader(ledger, delimiter="\t"))
    assert len(rows) == 10 and rows[1]["diff_summary"] == "'=an idea with a tab"
    assert "fresh seeds" in example.with_name("autofl_report.md").read_text()
    assert example.with_name("progress.png").read_bytes().startswith(b"\x89PNG")


def test_a_search_confirms_only_the_leader_of_a_heat_and_changes_course_on_a_plateau(example, made):
    with opened(example, parallel=1) as campaign:
        search(campaign, 16, None, lambda candidate: None)
    tried = [*campaign.candidates.values()][1:]
    assert [each.parameters["lr"] for each in tried[:2]] == [0.25, 0.6] and tried[2].algorithms == ["fedopt"]
    assert "tested in its place" in tried[0].reason and len(tried[0].runs) == 1
    assert "pending" not in [each.status for each in tried]
    moved = [sum(a.parameters.get(name) != it for name, it in b.parameters.items()) for a, b in pairwise(tried)]
    assert max(moved[:5]) <= 3 < max(moved)  # from one tunable at a time to all at once
