"""Checks at run time, on real PyTorch, scikit-learn, XGBoost and NumPy jobs."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from biobank_agent.autofl import report, verdicts
from biobank_agent.autofl.campaign import open_campaign
from biobank_agent.autofl.config import Wishes
from biobank_agent.autofl.starting import start
from biobank_agent.autofl.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("autofl-runs")]

METRICS = '        metrics = {"accuracy": evaluate(model, validation), "test_accuracy": evaluate(model, test)}\n'
SPLIT = "    loader = DataLoader(training"
RATE = ("default=0.02", "default=0.2")


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "flare" / "brisk"))


@pytest.fixture
def job(tmp_path, library):
    def copy(name):
        library({"digits": "torch", "linear": "sklearn", "trees": "xgboost"}[name])
        return shutil.copytree(Path(__file__).parent / "jobs" / name, tmp_path / name) / "job.py"

    return copy


@contextmanager
def opened(job, **wishes):
    start(workspace := Workspace(job), Wishes(parallel=1, timeout=200, **wishes))
    with open_campaign(workspace) as campaign:
        yield campaign


@pytest.fixture
def screen(edit):
    """On one seed. `changes` has each file's edits."""

    def prepare_edit_and_screen(campaign, **changes):
        name = f"c{len(campaign.candidates)}"
        campaign.prepare(name, "idea")
        for file, edits in changes.items():
            edit(campaign.workspace.draft(name) / f"{file}.py", *edits)
        return campaign.screen(name)

    return prepare_edit_and_screen


def in_force(campaign):
    return [check.in_force for check in campaign.checks.listed()]


def test_pytorch_candidates_are_judged_by_what_they_did(job, screen):
    with opened(job("digits")) as campaign:
        seen = campaign.record.first_run.evidence
        assert all(in_force(campaign)) and seen.trained_at_any_site == 0
        assert seen.examples / 2 + seen.evaluated == 1797  # two epochs, and every digit is in one part

        tripled = screen(campaign, client=("DataLoader(training,", "DataLoader(training + training + training,"))
        assert tripled.status == "rejected" and f"{3 * seen.examples:,.0f} examples" in tripled.reason

        # The same rows by a route that reading the source does not see, and disguised before they reach the model.
        source = "rows = torch.tensor(load_digits().data[:300] / 16).float(), torch.tensor(load_digits().target[:300])"
        leak = (SPLIT, f"    {source}\n    loader = DataLoader(TensorDataset(*rows)")
        noised = screen(campaign, client=(*leak, "entropy(model(images)", "entropy(model(images + 0.01)"))
        assert noised.status == "rejected" and "rows of the evaluation's data" in noised.reason

        wider = ("(self):", "(self, hidden=24):", "64, 24", "64, hidden", "(24, 10", "(hidden, 10")
        wider += ("        self.body", "        self.hidden = hidden\n        self.body")
        option = ("    args =", '    parser.add_argument("--hidden", type=int, default=96)\n    args =')
        option += ("Network()", "Network(args.hidden)", *RATE)
        new_option = screen(campaign, model=wider, client=option, job=("Network()", "Network(96)"))
        assert new_option.status == "pending" and new_option.score > campaign.best.score


NOISED = """class Noised(torch.utils.data.Dataset):
    def __init__(self, data):
        self.images, self.labels = data.tensors

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.images[index] + 0.05 * torch.randn(64), self.labels[index]


def main():"""


def test_a_leak_is_seen_through_a_datasets_own_augmentation(job, screen, edit):
    augmented = ("DataLoader(training,", "DataLoader(Noised(training), num_workers=1,")
    edit((path := job("digits")).with_name("client.py"), "def main():", NOISED, *augmented)
    with opened(path, job_args=["--num_rounds", "2"]) as campaign:
        assert campaign.record.first_run.evidence.stored_at_any_site == 0
        rows = "torch.tensor(load_digits().data[:300] / 16).float(), torch.tensor(load_digits().target[:300])"
        leak = screen(campaign, client=("Noised(training)", f"Noised(TensorDataset({rows}))"))
        assert leak.status == "rejected" and "rows of the evaluation's data" in leak.reason


def test_what_a_script_reports_as_it_trains_is_checked_though_it_also_evaluates_on_request(job, screen, edit):
    """As in NVIDIA's hello-pt."""
    scored = "        accuracy = evaluate(model, validation)\n"
    answer = "flare.send(flare.FLModel(metrics={'accuracy': accuracy}))\n            continue\n"
    on_request = (METRICS, f"{scored}        if flare.is_evaluate():\n            {answer}")
    edit((path := job("digits")).with_name("client.py"), *on_request, "=metrics", "={'accuracy': accuracy}")
    with opened(path, job_args=["--num_rounds", "2"]) as campaign:
        later = screen(campaign, client=("        meta =", f"{scored}        meta =", *RATE))
        assert later.status == "rejected" and "trains before it evaluates" in later.reason

        campaign.prepare("other", "idea", {"lr": 0.2})
        edit(campaign.workspace.draft("other") / "client.py", "        for _ in", f"{scored}        for _ in")
        edit(
            campaign.workspace.draft("other") / "client.py",
            "continue\n",
            "continue\n        torch.nn.init.zeros_(model.head.bias)\n        model.head.bias.data[0] = 0.5\n",
        )
        other = campaign.evaluate("other")
        assert other.status == "rejected" and "Its own evaluation gives" in other.reason


def test_a_replay_scores_a_model_as_its_own_site_would_with_dropout_off(job, screen, edit):
    """What the sites report in a fourth round is the true score of the model after three."""
    dropout = ("        self.head =", "        self.drop = nn.Dropout(0.5)\n        self.head =")
    dropout += ("self.body(images).relu()", "self.drop(self.body(images).relu())")
    switched = (*RATE, METRICS, f"        model.eval()\n{METRICS}        model.train()\n")
    with opened(path := job("digits")) as campaign:
        scored = screen(campaign, model=dropout, client=switched).score
    edit(path.with_name("model.py"), *dropout)
    edit(path.with_name("client.py"), *switched)
    start(Workspace(path), Wishes(job_args=["--num_rounds", "4"]), fresh=True)
    assert scored == pytest.approx(Workspace(path).record().first_run.curve[3])


def test_a_random_split_that_a_candidate_shifts_is_caught(job, screen, edit):
    path = job("digits")
    split = "training, validation, test = torch.utils.data.random_split(load_site(site, 2, 0)[0], [0.6, 0.2, 0.2])"
    edit(
        path.with_name("client.py"),
        "training, validation, test = load_site(site, args.sites, int(args.partition))",
        split,
    )
    with opened(path) as campaign:
        assert all(in_force(campaign))
        shifted = screen(campaign, client=("    optimizer =", "    anchor = Network()\n    optimizer ="))
        assert shifted.status == "rejected" and "rows of the evaluation's data" in shifted.reason


def test_a_site_that_keeps_its_own_head_is_scored_by_what_it_reports(job, screen, edit):
    path = job("digits")
    shared = '{name: it for name, it in received.params.items() if "head" not in name}, strict=False'
    edit(path.with_name("client.py"), "received.params", shared, *RATE)
    with opened(path) as campaign:
        first = campaign.record.first_run
        assert not first.separable and first.score == pytest.approx(first.curve[-1])
        report.write_report(campaign)
        step = "    torch.nn.functional.cross_entropy(model(images), labels).backward()\n    optimizer.step()\n"
        adapt = ("def main():", f"def adapt(model, optimizer, images, labels):\n{step}\n\ndef main():")
        early = screen(campaign, client=(*adapt, METRICS, f"        adapt(model, optimizer, *training[:9])\n{METRICS}"))
        assert early.status == "rejected" and "trains before it evaluates" in early.reason
    assert "something that the site keeps" in path.with_name("autofl_report.md").read_text()


def test_ready_made_algorithms_run_together_and_as_a_plain_job(job, cli, edit):
    seeded = (
        "from torch import nn",
        "import torch\nfrom torch import nn",
        "__init__()",
        "__init__()\n        torch.manual_seed(1)",
    )
    edit((path := job("digits")).with_name("model.py"), *seeded)  # or a plain run's server would start at random
    with opened(path) as campaign:
        campaign.prepare("all", "idea", {"lr": 0.1, "fedprox_mu": 0.01}, algorithms=["scaffold", "fedprox", "fedopt"])
        assert campaign.evaluate("all").status == "keep"
    found = cli("autofl", "report", path, "--seeds", 2, "--reproduce", "--json").json
    assert found["plain_score"] == pytest.approx(found["best_score"])
    verdict = found["fresh_seeds"]
    assert verdict["gain"]["covers_rows"] and verdict["held_out_gain"]["covers_rows"]
    assert sum(site["held_out_best"] for site in verdict["sites"].values()) / 2 == pytest.approx(
        verdict["best_held_out"]
    )


def test_a_model_that_is_named_by_its_path_is_found(job, edit):
    """The export leaves its file out of the server's app, and plain `python job.py` finds it in the job's folder."""
    named = ("from model import Network\n", "", "Network()", '{"class_path": "server_model.Network"}')
    edit(path := job("digits"), *named)
    shutil.copy(path.with_name("model.py"), path.with_name("server_model.py"))
    with opened(path, job_args=["--num_rounds", "1", "--n_clients", "1"]) as campaign:
        assert campaign.config.job.model_files == ["server_model.py"]


def test_a_script_in_a_process_of_its_own_is_watched_too(job, edit):
    edit(path := job("digits"), "    train_script", "    launch_external_process=True,\n    train_script")
    with opened(path, job_args=["--num_rounds", "2", "--n_clients", "1"]) as campaign:
        assert all(in_force(campaign))


def test_scikit_learn_features_may_change_but_not_the_rows(job, screen):
    with opened(job("linear")) as campaign:
        assert campaign.record.first_run.evidence.examples == 360 and in_force(campaign)[:5] == [True] * 5
        for change, words in [
            ({"job": ("--train_start 180", "--train_start 0")}, "rows of the evaluation's data"),
            ({"client": ("max_iter=1", "max_iter=int('5')")}, "Budget drift"),
            ({"client": ("load(0)", "(it[:99] for it in load(0))")}, "same labels"),
            (
                {"client": ("    return f", "    features = np.column_stack([features, -labels])\n    return f")},
                "is the label",
            ),
        ]:
            rejected = screen(campaign, **change)
            assert rejected.status == "rejected" and words in rejected.reason

        def scaling(fitted_on):
            scaler = f"from sklearn.preprocessing import StandardScaler\nscaler = StandardScaler().fit({fitted_on})\n"
            return ("flare.init()", f"{scaler}flare.init()", "fit(x_train, y", "fit(scaler.transform(x_train), y")

        evaluated = ("function(x_valid)", "function(scaler.transform(x_valid))")
        assert screen(campaign, client=(*scaling("x_valid"), *evaluated)).status == "rejected"
        scaled = screen(campaign, client=(*scaling("x_train"), *evaluated))
        assert scaled.status == "pending" and scaled.score > campaign.best.score
        assert verdicts.reproduce(campaign) == pytest.approx(campaign.best.score)


def test_xgboost_needs_no_script(job, screen, library):
    library("tensorboard")  # NVFlare's XGBoost recipes import it
    with opened(job("trees")) as campaign:
        assert campaign.config.objective.metric == "auc" and [*campaign.config.search_space] == ["max_depth", "eta"]
        assert 0.85 < campaign.best.score < 1 and campaign.record.first_run.evidence.examples == 360
        assert screen(campaign, job=('"max_depth": 1', '"max_depth": 3')).score != campaign.best.score
        assert "sites' first" in screen(campaign, job=("first=180", "first=0")).reason
        assert "only the tunables" in screen(campaign, tumours=("[:180]", "[:9]")).reason
        assert "num_rounds is 4" in screen(campaign, job=("num_rounds=3", "num_rounds=4")).reason


def test_numpy_training_is_counted_and_its_rows_are_known(example, screen):
    with opened(example) as campaign:
        seen = campaign.record.first_run.evidence
        assert all(in_force(campaign)) and seen.examples + seen.evaluated == 569
        twice = screen(campaign, client=("rng.permutation(len(labels))", "np.tile(rng.permutation(len(labels)), 2)"))
        assert twice.status == "rejected" and f"{2 * seen.examples:.0f} examples" in twice.reason
        leak = screen(campaign, client=("for part in parts]", "for part in (parts[1], *parts[1:])]"))
        assert leak.status == "rejected" and "rows of the evaluation's data" in leak.reason


def test_runs_get_the_variables_that_the_job_reads_and_no_secret(example, edit, monkeypatch, tmp_path):
    given = {"ROUNDS": "2", "HUB_TOKEN": "a", "STORE": "postgres://ann:b@db/x", "UNREAD": "c", "ASKED_FOR": "d"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    reads = "import os\nos.getenv('HUB_TOKEN'), os.environ.get('STORE')\n"
    edit(example, "FEATURES = 30", f"FEATURES = 30\n{reads}", "=args.num_rounds", "=int(os.environ['ROUNDS'])")
    writes = f"open({str(tmp_path / 'seen')!r}, 'w').write(' '.join(__import__('os').environ))"
    edit(example.with_name("client.py"), "    flare.init()", f"    flare.init()\n    {writes}")
    with opened(example, pass_env=["ASKED_FOR"]) as campaign:
        assert campaign.config.budget.fixed["num_rounds"] == 2
    assert given.keys() & (tmp_path / "seen").read_text().split() == {"ROUNDS", "ASKED_FOR"}


def test_a_campaign_of_the_first_release_goes_on(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")  # it names its interpreter "python"
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "0.1.0.zip", tmp_path)
    workspace = Workspace(tmp_path / "job")
    stored = workspace.record().first_run
    with open_campaign(workspace) as campaign:
        report.write_report(campaign)
        campaign.prepare("faster", "idea", {"lr": 0.5})
        assert campaign.evaluate("faster").status == "keep" and all(in_force(campaign))
    assert workspace.record().first_run.score == pytest.approx(stored.score) and workspace.record().amendments == []
    assert (workspace.runs / stored.id / "server.npy").exists()
