import itertools

import pytest
import torch

from unigen.lattices.ctc import columns_of, forced_log_sum, frames_needed, log_sum, viterbi

# Repeats, a token that returns, padding that looks like a repeat, no slack, no target and no frames.
TARGETS = torch.tensor([[1, 1, 2], [1, 2, 1], [2, 2, 2], [2, 2, 2], [1, 2, 1], [1, 1, 1]])
TARGET_LENGTHS = torch.tensor([3, 3, 1, 3, 0, 0])
FRAME_LENGTHS = torch.tensor([6, 5, 4, 5, 3, 0])
SYMBOLS = torch.nn.functional.pad(TARGETS, (1, 0))


def test_frames_needed() -> None:
    assert frames_needed(TARGETS, TARGET_LENGTHS).tolist() == [4, 3, 1, 5, 0, 0]
    assert frames_needed(TARGETS[:, :0], TARGET_LENGTHS * 0).tolist() == [0] * 6


@pytest.mark.parametrize("seed", range(5))
def test_sum_and_best_path_match_enumeration(seed: int) -> None:
    torch.manual_seed(seed)
    logits = 2 * torch.randn(6, 6, 3, dtype=torch.float64)
    lattice = logits.gather(2, SYMBOLS[:, None].expand(-1, 6, -1)), FRAME_LENGTHS, TARGETS, TARGET_LENGTHS
    totals, best = log_sum(*lattice), SYMBOLS.gather(1, columns_of(viterbi(*lattice)))
    for row, frames in enumerate(FRAME_LENGTHS.tolist()):
        target = TARGETS[row, : TARGET_LENGTHS[row]].tolist()
        paths = [
            path
            for path in itertools.product(range(3), repeat=frames)
            if [symbol for symbol, _ in itertools.groupby(path) if symbol] == target
        ]
        scores = logits[row, torch.arange(frames), torch.tensor(paths, dtype=torch.long)].sum(1)
        torch.testing.assert_close(totals[row], scores.logsumexp(0))
        assert best[row].tolist() == [*paths[scores.argmax()], *[0] * (6 - frames)]


def nodes_of(path):
    """The lattice's node on each frame: even for a blank, odd for a token."""
    written = list(itertools.accumulate(bool(b and a != b) for a, b in itertools.pairwise((0, *path))))
    return [2 * count - bool(symbol) for count, symbol in zip(written, path, strict=True)]


@pytest.mark.parametrize("share", [0.0, 0.3, 0.6, 1.0])
def test_forced_nodes_keep_only_the_paths_through_them(share: float) -> None:
    torch.manual_seed(0)
    logits = torch.randn(6, 6, 3, dtype=torch.float64)
    scores, rest = (
        logits.gather(2, SYMBOLS[:, None].expand(-1, 6, -1)),
        (FRAME_LENGTHS, TARGETS, TARGET_LENGTHS),
    )
    forced = viterbi(torch.randn_like(scores), *rest).where(torch.rand(6, 6) < share, -1)
    totals = forced_log_sum(scores, *rest, forced)
    for row, frames in enumerate(FRAME_LENGTHS.tolist()):
        agreeing = [
            logits[row, range(frames), list(path)].sum()
            for path in itertools.product(range(3), repeat=frames)
            if [own for own, _ in itertools.groupby(path) if own]
            == TARGETS[row, : TARGET_LENGTHS[row]].tolist()
            and all(
                node in (-1, own) for node, own in zip(forced[row].tolist(), nodes_of(path), strict=False)
            )
        ]
        torch.testing.assert_close(totals[row], torch.stack(agreeing).logsumexp(0))
    assert torch.autograd.gradcheck(
        lambda x: forced_log_sum(x, *rest, forced), scores.requires_grad_(), fast_mode=True
    )


def test_gradient_of_unnormalised_scores() -> None:
    torch.manual_seed(0)
    scores = torch.randn(6, 6, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: log_sum(x, FRAME_LENGTHS, TARGETS, TARGET_LENGTHS), scores)


@pytest.mark.parametrize("frames", [0, 2])
def test_a_target_without_a_path_has_no_mass(frames: int) -> None:
    total = log_sum(
        torch.zeros(1, frames, 3), torch.tensor([frames]), torch.tensor([[1, 1]]), torch.tensor([2])
    )
    assert total.item() == -torch.inf
