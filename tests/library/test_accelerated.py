"""The loss under DistributedDataParallel, torch.compile and gradient scaling."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from adaprl import AdaPRLLoss, pairwise_loss

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)


def problem(device="cpu"):
    torch.manual_seed(0)
    tensors = torch.randn(11, 4), torch.randn(11, 2), torch.rand(11, 2) + 0.1
    return nn.Linear(4, 2).to(device), *(tensor.to(device) for tensor in tensors)


def gradients(rows, wrap=lambda model: model, across_ranks=False):
    found = []
    for kind, threshold in [("mae", 0.0), ("rmse", 0.3)]:
        model, inputs, target, variance = problem()
        loss = AdaPRLLoss(2.0, kind=kind, threshold=threshold, across_ranks=across_ranks)
        extras = {
            "mask": variance > 0.3,
            "weight": inputs[:, 0].abs(),
            "groups": torch.arange(11) % 2,
        }
        wrapped = wrap(model)
        own = {name: tensor[rows] for name, tensor in extras.items()}
        loss(wrapped(inputs[rows]), target[rows], variance[rows], **own).backward()
        found += [parameter.grad for parameter in model.parameters()]
    return found


def test_two_ranks_with_unequal_batches_give_one_process_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    ranks = [subprocess.Popen([sys.executable, __file__, str(r), str(tmp_path)]) for r in range(2)]
    try:
        assert [rank.wait(timeout=240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), gradients(slice(None)))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("backend", "kind"), [("auto", "mae"), ("auto", "rmse"), ("torch", "mae")])
def test_a_compiled_step_is_one_graph_with_the_eager_gradients(device, backend, kind):
    model, inputs, target, variance = problem(device)

    def step(inputs, target, variance):
        prediction = model(inputs)
        pairs = pairwise_loss(prediction, target, variance, kind=kind, backend=backend)
        return pairs + AdaPRLLoss(kind=kind)(prediction, target, variance)

    # aot_eager traces as the default compiler does, and needs no C++ toolchain.
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    for rows in (11, 7):
        given = inputs[:rows], target[:rows], variance[:rows]
        results = [torch.autograd.grad(f(*given), model.weight) for f in (step, compiled)]
        torch.testing.assert_close(*results)


@pytest.mark.parametrize("own_generator", [False, True])
def test_sparsity_compiles_to_one_graph_unless_it_has_its_own_generator(own_generator):
    model, inputs, target, variance = problem()
    loss = AdaPRLLoss(sparsity=0.5, generator=torch.Generator() if own_generator else None)
    results = []
    for function in (loss, torch.compile(loss, fullgraph=not own_generator, backend="aot_eager")):
        (loss.generator or torch.default_generator).manual_seed(1)
        results.append(torch.autograd.grad(function(model(inputs), target, variance), model.weight))
    torch.testing.assert_close(*results)


def test_the_manuals_model_trains_and_evaluates_with_bfloat16_weights():
    page, names = Path(__file__).parents[2] / "docs" / "loops.md", {}
    torch.manual_seed(0)
    exec(re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1], names)
    model, x, y = names["Model"]().bfloat16(), names["x"][:256], names["y"][:256]
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(60):
        optimizer.zero_grad()
        model(x, y)["loss"].backward()
        optimizer.step()
    prediction = model.eval()(x.bfloat16())["prediction"]
    assert (prediction - x[:, 0]).square().mean() < 0.02
    assert not torch.equal(prediction, prediction.bfloat16().float())
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(model(x)["prediction"], prediction)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_gradient_scaling_keeps_the_gradient_and_skips_an_overflow(device):
    model, inputs, target, variance = problem(device)
    loss = AdaPRLLoss(1.0)
    expected = torch.autograd.grad(loss(model(inputs), target, variance), model.weight)[0]
    optimizer, scaler = torch.optim.SGD(model.parameters(), 1.0), torch.amp.GradScaler(device, 1024)
    for size, change in [(1e6, torch.zeros_like(expected)), (1.0, expected)]:
        before = model.weight.detach().clone()
        optimizer.zero_grad()
        with torch.autocast(device, dtype=torch.float16):
            value = loss(model(size * inputs), target, variance)
        scaler.scale(value).backward()
        scaler.step(optimizer)
        scaler.update()
        torch.testing.assert_close(before - model.weight, change, atol=5e-3, rtol=0)


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    torch.distributed.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
    rows = [slice(0, 3), slice(3, 11)][rank]
    found = gradients(rows, nn.parallel.DistributedDataParallel, across_ranks=True)
    torch.save(found, folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()
