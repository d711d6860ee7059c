import ast
import copy
import random
from contextlib import suppress

import pytest

from biobank_agent.autofl.config import Wishes, import_job
from biobank_agent.autofl.reading.seeds import reseeding, seeding_module
from biobank_agent.autofl.reading.sources import MAX_NESTING, Sources
from biobank_agent.core.errors import UserError

CLIENT = """
import argparse
import nvflare.client as flare
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.5)
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--threshold", type=float, default=0.5)
parser.add_argument("--unused", type=float, default=0.5)
args = parser.parse_args()
model = flare.receive().params
auc = score(model, args.threshold)
flare.send(flare.FLModel(params=fit(model, args.lr, args.epochs), metrics={"auc": auc}))
"""
HEAD = """import argparse, os
from pathlib import Path
from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe as R
from nvflare.recipe import SimEnv
"""


@pytest.fixture
def read(tmp_path):
    def write_and_import(job, head=HEAD, **wishes):
        (tmp_path / "src").mkdir(exist_ok=True)
        (tmp_path / "src" / "client.py").write_text(CLIENT)
        (tmp_path / "shared.py").write_text("ROUNDS = 2 + 5\nSCRIPT = 'src/client.py'\n")
        (tmp_path / "job.py").write_text(head + job)
        return import_job(tmp_path / "job.py", Wishes(**wishes))

    return write_and_import


@pytest.mark.parametrize(
    "job",
    [
        'R(num_rounds=7, train_script="src/client.py", train_args="--lr 0.25 --epochs 3")',
        'R(num_rounds=7, train_script="./src/client.py", train_args=["--lr", "0.25", "--epoch=3"])',
        'lr, e = 0.25, 3\nR(num_rounds=7, train_script=os.path.join(os.path.dirname(__file__), "src", "client.py"),'
        ' train_args="--lr {} --epochs {}".format(lr, e))',
        'LR = 0.25\nR(num_rounds=7, train_script=str(Path(__file__).resolve().parent / "src" / "client.py"),'
        ' train_args="--lr %s" % LR + " --epochs 3")'.replace("LR", "lr"),
        'from shared import *\nk = {"num_rounds": ROUNDS, "train_script": SCRIPT}\n'
        'k["train_args"] = " ".join(f"--{a} {b}" for a, b in {"lr": 0.25, "epochs": 3}.items())\nR(**k)',
        'def options():\n p = argparse.ArgumentParser()\n p.add_argument("--lr", type=float, default=0.25)\n'
        ' p.add_argument("-r", "--rounds", type=int, default=7)\n return p.parse_args()\n'
        "def main(a):\n if a.rounds > 100:\n  raise ValueError\n"
        ' R(num_rounds=a.rounds, train_script="src/client.py", train_args=f"--lr {a.lr} --epochs 3")\n'
        'if __name__ == "__main__":\n main(options())',
        "from dataclasses import dataclass\n@dataclass\nclass S:\n script: str\n rounds: int = 2\n lr: float = 0.25\n"
        " def __post_init__(self):\n  self.rounds += 1\n def words(self):\n  return f'--lr {self.lr} --epochs 3'\n"
        's = S("src/client.py", rounds=6)\nR(num_rounds=s.rounds, train_script=s.script, train_args=s.words())',
        "class C:\n ROUNDS = 7\n def __init__(self, n):\n  self.n, self.lr = n, 0.25\nc = C(C.ROUNDS)\n"
        'R(num_rounds=c.n, train_script="src/client.py", train_args=f"--lr {c.lr} --epochs 3")',
        'a = argparse.Namespace(rounds=7, lr=0.25, device="cuda")\nif os.getenv("CPU"):\n a.device = "cpu"\n'
        'R(num_rounds=a.rounds, train_script="src/client.py", train_args=f"--lr {a.lr} --epochs 3")',
        "import nvflare\nfrom nvflare.job_config.script_runner import ScriptRunner\n"
        "from nvflare.app_common.workflows.fedavg import FedAvg\n"
        "j = nvflare.FedJob()\nj.to_server(FedAvg(num_rounds=7))\n"
        'for i in range(2):\n j.to(ScriptRunner("src/client.py", "--lr 0.25 --epochs 3"), f"site-{i}")',
    ],
)
def test_each_way_of_writing_a_job_reads_the_same(read, job):
    config = read(job)
    assert (config.job.train_script, config.objective.metric, config.unresolved) == ("src/client.py", "auc", [])
    assert (config.budget.fixed["num_rounds"], config.budget.fixed["epochs"]) == (7, 3)
    # Not the script's overridden default, the option that nothing reads, or the evaluation's threshold.
    assert {name: it.value for name, it in config.search_space.items()} == {"lr": 0.25}


@pytest.mark.parametrize(
    ("job", "line", "words"),
    [
        ('R(train_script="gone.py")', 5, "does not exist"),
        ('R(train_script="src/client.py", key_metric="f1")', 5, "report auc"),
        ("from nvflare.recipe.fedstats import FedStatsRecipe\nFedStatsRecipe()", 6, "trains no model"),
        ('p = argparse.ArgumentParser()\np.add_argument("--d", required=True)\np.parse_args()', 6, "--job-args"),
    ],
)
def test_what_cannot_run_blocks_and_names_its_line(read, job, line, words):
    first = read(job).blockers[0]
    assert first.place == f"job.py, line {line}" and words in first.reason


@pytest.mark.parametrize(
    "job",
    [
        'R(num_rounds=int(os.environ["N"]), train_script="src/client.py")',
        'n = 1\nif os.path.exists("x"):\n n = 2\nR(num_rounds=n, train_script="src/client.py")',
        'k = {"n": 1}\ndef f(d):\n if os.getenv("A"):\n  d["n"] = 2\nf(k)\nR(num_rounds=k["n"], script="job.py")',
        'import json\nR(num_rounds=json.load(open("own.json"))["num_rounds"], script="job.py")',
        'R(train_script="a.py" if os.getenv("A") else "b.py")',
        'if os.getenv("A"):\n R(train_script="a.py")\nelse:\n R(train_script="b.py")',
        "class MyRecipe: ...\nMyRecipe()",
    ],
)
def test_what_only_a_run_would_show_is_left_to_the_export_and_not_guessed(read, job):
    config = read(job)
    assert config.blockers == [] and "export" in config.unresolved[0].reason
    assert "num_rounds" not in config.budget.fixed


def test_a_metric_that_is_never_sent_is_named_before_anything_runs(read, tmp_path):
    read('R(train_script="src/client.py")')
    script = CLIENT.replace('{"auc": auc}', "found").replace("auc = score", "found = describe")
    (tmp_path / "src" / "client.py").write_text(f"def describe(model, at):\n    return {{'size': at}}\n{script}")
    for wishes in (Wishes(), Wishes(metric="accuracy")):
        assert "never sends 'accuracy'" in import_job(tmp_path / "job.py", wishes).blockers[0].reason
    assert import_job(tmp_path / "job.py", Wishes(direction="max")).objective.metric == "size"


def test_arguments_settle_a_job_and_are_not_tunable(read):
    job = 'p = argparse.ArgumentParser()\np.add_argument("--lr", type=float, default=0.1)\n'
    job += 'p.add_argument("n", type=int)\n'
    job += 'a = p.parse_args()\nR(num_rounds=a.n, train_script="src/client.py", train_args=f"--lr {a.lr}")'
    config = read(job, job_args=["4", "--lr", "0.3"])
    assert (config.blockers, config.budget.fixed["num_rounds"], config.search_space) == ([], 4, {})


def test_nothing_is_executed_and_endless_code_is_cut_short(read, tmp_path):
    job = f'open({str(tmp_path / "ran")!r}, "w")\nx = "a" * 10**12\ny = 9**9**9\n'
    job += "def f(): return f()\nf()\nwhile True: pass\n"
    assert read(job + 'R(train_script="src/client.py")').job.train_script
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("text", "words"), [("print(1)", "not an NVFlare job"), ("def (", "line 1"), ("\0", "Python")])
def test_a_file_that_is_not_a_job(read, text, words):
    with pytest.raises(UserError, match=words):
        read(text, head="")


@pytest.mark.parametrize(
    ("first", "surely"), [("print(model * 2)", True), ("model = sgd(model)", False), ("improve(model)", False)]
)
def test_an_evaluation_is_cross_checked_only_if_no_training_can_precede_it(read, tmp_path, first, surely):
    config = read('R(train_script="src/client.py")')
    (tmp_path / "src" / "client.py").write_text(CLIENT.replace("auc = ", f"{first}\nauc = "))
    assert config.preview(tmp_path).evaluation.surely_first == surely


@pytest.mark.parametrize("sent", ["dict(auc=auc)", "found"])
def test_metrics_are_seen_however_the_dictionary_is_written(read, tmp_path, sent):
    config = read('R(train_script="src/client.py")')
    script = CLIENT.replace('{"auc": auc}', sent).replace("flare.send", "found = dict(auc=auc)\nflare.send")
    (tmp_path / "src" / "client.py").write_text(script)
    assert config.preview(tmp_path).evaluation.metrics == ["auc"]


def test_deep_calls_are_read_and_deep_nesting_is_refused(read, tmp_path):
    job = 'R(train_script="src/client.py")\n'
    config, calling = read(job), "".join(f"def f{n}():\n" + f"    f{n + 1}()\n" * 30 for n in range(9))
    (tmp_path / "src" / "client.py").write_text(f"{CLIENT}{calling}f0()\n")
    assert config.preview(tmp_path).budget == config.budget.fixed
    assert read(job + "x = 1" + " + 1" * (MAX_NESTING - 10)).job.train_script
    with pytest.raises(UserError, match="levels deep"):
        read(job + "x = 1" + " + 1" * MAX_NESTING)


ODD = "None 1e999 5e-324 10**200 '' '--' '\"' [] [1,'a',0.5] {**x} f(*x) f(**x) 1j ... True -1 (1,)".split()


def test_a_mutated_job_is_read_or_refused(example):
    chance, originals = random.Random(0), {path: path.read_text() for path in sorted(example.parent.glob("*.py"))}
    read = 0
    for _ in range(25):
        for path, text in originals.items():
            tree = ast.parse(text)
            calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
            for call in chance.sample(calls, 3):
                odd = chance.choice([ast.parse(chance.choice(ODD)).body[0].value, copy.deepcopy(chance.choice(calls))])
                name = chance.choice(["choices", "default", "nargs", "type", "key_metric", "model", "per_site_config"])
                call.keywords = [*(it for it in call.keywords if it.arg != name), ast.keyword(name, odd)]
            path.write_text(ast.unparse(tree))
        with suppress(UserError):
            read += bool(import_job(example, Wishes()).as_yaml())
    assert read > 15


def test_the_example_from_the_command_line(cli, example):
    example.write_bytes(b"\xef\xbb\xbf" + example.read_bytes().replace(b"\n", b"\r\n"))
    found = cli("autofl", "inspect", example, "--json").json
    assert (found["train_script"], found["metric"], found["blocked"]) == ("client.py", "accuracy", False)
    assert list(found["tunables"]) == ["lr", "momentum", "weight_decay", "batch_size"]
    assert found["held_out_metric"] == "test_accuracy"
    assert sorted(path.name for path in example.parent.iterdir()) == ["client.py", "job.py"]
    assert "no campaign yet" in cli("autofl", "status", example, code=1).stderr


def test_seeds_are_moved_or_injected_except_those_that_split_the_data(tmp_path, monkeypatch):
    text = (
        '"""é"""\nfrom __future__ import annotations\nimport numpy as np\n'
        "def split():\n    return np.random.default_rng(3).random()\n"
        'drawn = ["é", split(), '
        "np.random.default_rng(3).random(), np.random.default_rng().random(), np.random.rand()]\n"
    )
    sources = Sources(tmp_path, {"a.py": text})
    moved = sources.edited(reseeding(sources, ["a.py"], [("a.py", 4, 5)])).text("a.py")

    def draw(seed):
        module = type(pytest)("_autofl_seed")
        exec(seeding_module(seed, set()), vars(module))
        monkeypatch.setitem(__import__("sys").modules, "_autofl_seed", module)
        exec(moved, scope := {})
        return scope["drawn"][1:]

    own, other = draw(0), draw(1)
    assert own[0] == own[1] and other == draw(1)
    assert [a == b for a, b in zip(own, other, strict=True)] == [True, False, False, False]
