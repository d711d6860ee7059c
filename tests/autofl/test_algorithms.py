"""The ready-made algorithms, against NVFlare's own and PyTorch's own arithmetic."""

import copy
import runpy
import shutil
import sys
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from nvflare.app_common.abstract.fl_model import FLModel, ParamsType

from biobank_agent.autofl import algorithms
from biobank_agent.autofl.config import Wishes, import_job
from biobank_agent.core.errors import UserError


def template(name):
    return runpy.run_path(str(files("biobank_agent.autofl") / "templates" / f"{name}.py.txt"))


@pytest.fixture
def torch(library, monkeypatch):
    library("torch")
    import torch

    module = sys.modules["torch.optim.optimizer"]  # the algorithms' hooks must not outlive a test
    for hooks in ("_global_optimizer_pre_hooks", "_global_optimizer_post_hooks"):
        monkeypatch.setattr(module, hooks, type(getattr(module, hooks))())
    torch.manual_seed(0)
    return torch


def descend(torch, model, penalty=lambda: 0, after_step=lambda: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
    for step in range(4):
        optimizer.zero_grad()
        (model(torch.full((3,), step - 1.0)).square().sum() + penalty()).backward()
        optimizer.step()
        after_step()
    return torch.nn.utils.parameters_to_vector(model.parameters()).tolist()


def test_fedprox_is_nvflare_s_proximal_loss(torch):
    from nvflare.app_opt.pt.fedproxloss import PTFedProxLoss

    start = torch.nn.Linear(3, 2)
    theirs = copy.deepcopy(start)
    expected = descend(torch, theirs, penalty=lambda: PTFedProxLoss(mu=0.7)(theirs, start))
    template("fedprox")["FedProx"](0.7).start_round(None)
    assert descend(torch, start) == pytest.approx(expected, abs=1e-6)


def test_scaffold_is_nvflare_s_over_two_rounds(torch):
    from nvflare.app_opt.pt.scaffold import PTScaffoldHelper

    ours = torch.nn.Linear(3, 2)
    theirs, helper, expected = copy.deepcopy(ours), PTScaffoldHelper(), []
    helper.init(theirs)
    from_server = [{name: torch.randn_like(it) for name, it in ours.named_parameters()} for _ in range(2)]
    for controls in from_server:
        helper.load_global_controls(controls)
        start, both = copy.deepcopy(theirs), helper.get_params()
        expected.append(descend(torch, theirs, after_step=lambda both=both: helper.model_update(theirs, 0.1, *both)))
        helper.terms_update(theirs, 0.1, *both, start)
    scaffold = template("scaffold")["Scaffold"]()
    for controls, weights in zip(from_server, expected, strict=True):
        flat = torch.cat([it.flatten() for it in controls.values()]).numpy().tobytes()
        scaffold.start_round(SimpleNamespace(meta={"scaffold_controls": flat}))
        assert descend(torch, ours) == pytest.approx(weights, abs=1e-5)
        scaffold.with_controls(FLModel())


@pytest.mark.parametrize("kind", [ParamsType.FULL, ParamsType.DIFF])
def test_fedopt_is_sgd_with_momentum_on_the_mean_update(torch, kind):
    server, weights = template("fedopt")["FedOpt"](0.5, 0.6), np.zeros(2)
    expected = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.SGD([expected], lr=0.5, momentum=0.6)
    for updates in [np.zeros((2, 2)), *np.random.default_rng(0).normal(size=(3, 2, 2))]:
        server.reset_stats()
        for site, size, update in zip("ab", (1, 3), updates, strict=True):
            sent = update if kind == ParamsType.DIFF else weights + update
            server.accept_model(FLModel(kind, {"w": sent}, meta={"client_name": site, "NUM_STEPS_CURRENT_ROUND": size}))
        result = server.aggregate_model().params["w"]
        weights = weights + result if kind == ParamsType.DIFF else result
        expected.grad = -torch.tensor(np.average(updates, axis=0, weights=(1, 3)))
        optimizer.step()
    assert weights.tolist() == pytest.approx(expected.tolist())


def test_each_is_offered_only_where_the_job_allows_it(example, tmp_path):
    config = import_job(example, Wishes())
    assert algorithms.available(config, config.preview(example.parent)) == ["fedopt"]
    with pytest.raises(UserError, match="needs a PyTorch train script"):
        algorithms.add("fedprox", config, config.preview(example.parent))
    folder = shutil.copytree(Path(__file__).parent / "jobs" / "digits", tmp_path / "digits")
    config = import_job(folder / "job.py", Wishes())
    for name in (left := ["fedopt", "scaffold", "fedprox"])[:]:
        assert algorithms.available(config, config.preview(folder)) == left
        algorithms.add(left.pop(0), config, config.preview(folder))
        assert (folder / f"fl_{name}.py").exists()
    found = import_job(folder / "job.py", Wishes()).search_space.keys() - config.search_space.keys()
    assert found == {"server_lr", "server_momentum", "fedprox_mu"}
