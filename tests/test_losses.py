import pytest
import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.losses import log_softmax
from unigen.losses.cross_entropy import cross_entropy
from unigen.losses.predictions import Frames
from unigen.nn.vocabulary import Embedding, OutputLayer
from unigen.streams import Stream

BLANK = 2
FRAME_LENGTHS = torch.tensor([7, 5, 3, 2])
TARGETS = torch.tensor([[3, 3, 4, 3], [5, 6, 5, 1], [8, 0, 0, 0], [0, 0, 0, 0]])
TARGET_LENGTHS = torch.tensor([4, 3, 1, 0])


@pytest.fixture
def output() -> OutputLayer:
    torch.manual_seed(0)
    return OutputLayer(Embedding(9, 6), forbidden=[0, 1]).double()


def frames(states, output, frame_lengths, targets, target_lengths):
    target = Stream("tokens", targets, target_lengths)
    return Frames(states=states, lengths=frame_lengths, output=output, blank=BLANK, target=target)


def ctc_loss(*lattice):
    return frames(*lattice).negative_log_likelihood()


def best_paths(*lattice):
    return frames(*lattice).best_alignment().tokens


def assert_same(ours: Tensor, theirs: Tensor, inputs: list[Tensor], tolerance: float = 1e-9) -> None:
    """Compare values, and gradients under random weights."""
    weights = torch.rand_like(theirs)
    results = [(loss, *torch.autograd.grad(loss, inputs, weights)) for loss in (ours, theirs)]
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("kept", [0, 2**27])
def test_cross_entropy_matches_torch(
    output: OutputLayer, smoothing: float, kept: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(log_softmax, "MOST_KEPT", kept)
    monkeypatch.setattr(log_softmax, "CPU_CHUNK", 1)  # several chunks, the last one short
    states = torch.randn(600, 6, dtype=torch.float64, requires_grad=True)
    targets = torch.randint(2, 9, (600,))
    expected = F.cross_entropy(output(states)[:, 2:], targets - 2, reduction="sum", label_smoothing=smoothing)
    assert_same(
        cross_entropy(states, output, targets, smoothing=smoothing), expected, [states, output.weight]
    )


def test_cross_entropy_of_nothing_is_zero(output: OutputLayer) -> None:
    loss = cross_entropy(torch.zeros(0, 6).double(), output, torch.zeros(0).long(), smoothing=0.1)
    assert loss.item() == 0
    assert not torch.autograd.grad(loss, output.weight)[0].any()


def test_a_very_unlikely_target_keeps_its_loss(output: OutputLayer) -> None:
    states, targets = 1e3 * torch.randn(5, 6), torch.arange(2, 7)
    expected = F.cross_entropy(output.float()(states), targets, reduction="sum")
    torch.testing.assert_close(cross_entropy(states, output, targets), expected)


def test_ctc_matches_torch(output: OutputLayer) -> None:
    states = torch.randn(4, 7, 6, dtype=torch.float64, requires_grad=True)
    dense = output(states).log_softmax(-1).transpose(0, 1)
    expected = F.ctc_loss(dense, TARGETS, FRAME_LENGTHS, TARGET_LENGTHS, BLANK, reduction="none")
    losses = ctc_loss(states, output, FRAME_LENGTHS, TARGETS, TARGET_LENGTHS)
    assert_same(losses, expected, [states, output.weight])


@pytest.mark.parametrize(("batch", "frames"), [(2, 3), (2, 0), (0, 3)])
def test_ctc_without_targets(output: OutputLayer, batch: int, frames: int) -> None:
    states = torch.randn(batch, frames, 6, dtype=torch.float64, requires_grad=True)
    lattice = torch.full((batch,), frames), torch.zeros(batch, 0).long(), torch.zeros(batch).long()
    expected = -output(states).log_softmax(-1)[..., BLANK].sum(1)
    assert_same(ctc_loss(states, output, *lattice), expected, [states, output.weight])
    assert best_paths(states, output, *lattice).tolist() == [[BLANK] * frames] * batch


def test_best_paths_carry_the_mass_of_a_sharp_model(output: OutputLayer) -> None:
    states = 300 * torch.randn(4, 7, 6, dtype=torch.float64)
    lattice = FRAME_LENGTHS, TARGETS, TARGET_LENGTHS
    paths = best_paths(states, output, *lattice)
    padding = torch.arange(7) >= FRAME_LENGTHS[:, None]
    scores = output(states).log_softmax(-1).gather(2, paths[..., None])[..., 0].masked_fill(padding, 0)
    torch.testing.assert_close(-scores.sum(1), ctc_loss(states, output, *lattice), rtol=0, atol=0.1)
    assert (paths[padding] == BLANK).all()


def test_bf16_autocast_stays_close(output: OutputLayer) -> None:
    output.float()
    states = torch.randn(4, 7, 6, requires_grad=True)

    def losses() -> Tensor:
        tokens = cross_entropy(states[0], output, torch.arange(2, 9), smoothing=0.1)
        return tokens + ctc_loss(states, output, FRAME_LENGTHS, TARGETS, TARGET_LENGTHS)

    with torch.autocast("cpu", torch.bfloat16):
        rounded = losses()
    assert_same(rounded, losses(), [states, output.weight], tolerance=0.05)
