import psutil
import pytest
from mock_provider import mock_provider

from biobank_agent.core.documents import Model
from biobank_agent.llm import ModelError, ask_model, codex


class Pet(Model):
    name: str
    legs: int = 4


@pytest.fixture
def provider(monkeypatch, tmp_path):
    return lambda answer: mock_provider(answer, monkeypatch, tmp_path / "codex")


def test_faults_go_back_until_the_answer_is_good(provider):
    replies = iter(["Well, let me think...", {"name": "Rex", "legs": -1}, '```json\n{"name": "Rex"}\n```'])
    kept = []
    with provider(lambda prompt: next(replies)) as seen:
        pet = ask_model(
            "ollama:mock", "A pet?", Pet, check=lambda p: ["too few legs"] * (p.legs < 0), keep_prompt=kept.append
        )
    assert pet == Pet(name="Rex")
    assert kept == seen.prompts
    assert "not a JSON object" in kept[1]
    assert "too few legs" in kept[2]
    assert not any(codex.offered_tools(request) for request in seen.requests)


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [("blah " * 50, "no usable answer in 3 attempts", 3), ("x" * 1_100_000, "rambled", 1), (401, "401", 1)],
    ids=["prose", "endless", "logged out"],
)
def test_a_bad_model_fails_clearly_after_a_bounded_effort(provider, reply, message, requests):
    with provider(lambda prompt: reply) as seen, pytest.raises(ModelError, match=message):
        ask_model("ollama:mock", "A pet?", Pet)
    assert len(seen.requests) == requests


def test_a_slow_model_times_out(provider):
    with provider(lambda prompt: None), pytest.raises(ModelError, match=r"no answer in 0\.3 s"):
        ask_model("ollama:mock", "A pet?", Pet, timeout=0.3)


@pytest.mark.parametrize("model", ["gpt", "nobody:thing"])
def test_an_unknown_model_is_named(model):
    with pytest.raises(ModelError, match=model):
        ask_model(model, "A pet?", Pet)


def test_a_missing_codex_gives_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ModelError, match="npm install"):
        ask_model("codex", "A pet?", Pet)


def test_a_logged_out_codex_is_not_started(program, monkeypatch, tmp_path):
    program("codex")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    monkeypatch.delenv("CODEX_API_KEY", raising=False)
    monkeypatch.setattr(codex, "_run", lambda *arguments, **options: pytest.fail("started"))
    with pytest.raises(ModelError, match="codex login"):
        ask_model("codex", "A pet?", Pet)


@pytest.mark.slow
def test_a_codex_that_keeps_a_tool_is_sent_nothing(program, provider, monkeypatch):
    program("codex")
    monkeypatch.setattr(codex, "_WITHOUT_TOOLS", {})
    codex._check_offers_no_tool.cache_clear()
    with (
        provider(lambda prompt: {"name": "Rex"}) as seen,
        pytest.raises(ModelError, match="still offers the model a tool"),
    ):
        ask_model("codex", "A pet?", Pet)
    assert seen.requests == []


@pytest.mark.slow
def test_a_slow_codex_is_ended(program, provider):
    program("codex")
    before = {process.pid for process in psutil.Process().children(recursive=True)}
    started = []

    def never(prompt):
        started.extend(p for p in psutil.Process().children(recursive=True) if p.pid not in before)

    with provider(never), pytest.raises(ModelError, match="no answer in 2 s"):
        ask_model("codex:another-model", "A pet?", Pet, timeout=2)
    _, alive = psutil.wait_procs(started, timeout=1)
    assert started
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
