import copy

import pytest
import safetensors.torch
import torch
from torch import nn

from unigen.nn.vocabulary import Embedding, OutputLayer
from unigen.training import optimizer as module
from unigen.training.optimizer import build_optimizer, orthogonalise


def network() -> nn.Sequential:
    torch.manual_seed(0)
    embedding = Embedding(20, 16)
    return nn.Sequential(
        embedding, nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 16), OutputLayer(embedding, [])
    )


def train(model: nn.Module, optimizer: torch.optim.Optimizer, steps: int) -> float:
    ids = torch.arange(20)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(ids), ids.roll(1))
        torch.autograd.backward(loss)
        optimizer.step()
    return loss.item()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_singular_values_end_near_one(shape: tuple[int, int], dtype: torch.dtype) -> None:
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape) * torch.tensor([1e-6, 1e3, 0])[:, None, None]
    result = orthogonalise(matrices.to(dtype)).float()
    assert (torch.linalg.svdvals(result[:2]) - 1).abs().max() < 0.4
    assert not result[2].any()


@pytest.mark.parametrize("shape", [(16, 48), (48, 16), (16, 20)])
def test_each_singular_value_follows_the_polynomial(shape):
    torch.manual_seed(0)
    matrices = torch.randn(2, *shape) * torch.arange(1.0, shape[1] + 1) ** -2
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    assert torch.allclose(orthogonalise(matrices.double()), left * values[:, None] @ right, atol=2e-3)


@pytest.mark.parametrize("shape", [(24, 72), (72, 24), (24, 24)])
def test_in_fp32_the_vectors_stay_and_the_values_come_near_one(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(3, *shape), full_matrices=False)
    values = torch.logspace(0, -2.4, 24).repeat(3, 1)  # down to 0.002 of the norm
    values[1, 1:] = 0
    values[2, 12:] = 0
    result = left.mT @ orthogonalise(left * values[:, None] @ right) @ right.mT
    reached = result.diagonal(dim1=1, dim2=2)
    assert torch.allclose(result, reached.diag_embed(), atol=5e-3)
    assert ((reached[values > 0] > 0.79) & (reached[values > 0] < 1.11)).all()
    assert reached[values == 0].abs().max() < 1e-3


def test_only_hidden_matrices_take_muon() -> None:
    model = network().append(nn.Linear(20, 2))
    groups = build_optimizer(model, rate=0.01, weight_decay=0.1).param_groups
    assert [weight.shape for group in groups if group["muon"] for weight in group["params"]] == [
        (32, 16),
        (16, 32),
    ]
    assert sum(len(group["params"]) for group in groups) == len(list(model.parameters()))


def test_the_rest_follows_torch_adamw() -> None:
    ours = nn.Embedding(20, 20)
    theirs = copy.deepcopy(ours)
    train(ours, build_optimizer(ours, rate=0.01, weight_decay=0.1), 5)
    train(theirs, torch.optim.AdamW(theirs.parameters(), 0.01, module.ADAM_BETAS, weight_decay=0.1), 5)
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_it_learns_and_skips_parameters_without_a_gradient() -> None:
    model, unused = network(), nn.Linear(16, 32)
    before = copy.deepcopy(unused.state_dict())
    assert (
        train(model, build_optimizer(nn.ModuleList([model, unused]), rate=0.02, weight_decay=0.1), 60) < 0.1
    )
    torch.testing.assert_close(unused.state_dict(), before, rtol=0, atol=0)


def test_resume_through_safetensors_is_exact() -> None:
    whole, parts = network(), network()
    train(whole, build_optimizer(whole, rate=0.01, weight_decay=0.1), 7)
    first, second = (build_optimizer(parts, rate=0.01, weight_decay=0.1) for _ in range(2))
    train(parts, first, 3)
    saved = first.state_dict()
    saved["state"] = {
        index: safetensors.torch.load(safetensors.torch.save(state))
        for index, state in saved["state"].items()
    }
    second.load_state_dict(saved)
    train(parts, second, 4)
    torch.testing.assert_close(parts.state_dict(), whole.state_dict(), rtol=0, atol=0)
