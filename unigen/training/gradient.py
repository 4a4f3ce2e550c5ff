"""The gradient of one batch, which is the same however the batch is split and whoever computes the parts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch

from unigen.cluster import Cluster
from unigen.engines.eager import computing
from unigen.model import Lesson, Model
from unigen.nn.noise import Noise
from unigen.streams import Batch
from unigen.training.parallel import Layout


class _Share(NamedTuple):
    """One process's work. Where the parts run out, it repeats the first with no weight, to keep in step."""

    parts: list[tuple[int | None, Batch]]  # each with its number in the batch, or None for a repeat
    tokens: int  # of the whole batch
    rows: int


def _deal(model: Model, parts: Sequence[Batch], processes: int) -> list[_Share]:
    written = {head.config.stream for head in model.heads.values()}
    # Known before any part runs. One more for each row, so that empty targets count too.
    tokens = sum(int(part[name].lengths.sum()) + len(part) for part in parts for name in written)
    turns: list[tuple[int | None, Batch]] = list(enumerate(parts))
    turns += [(None, parts[0])] * (-len(parts) % processes)
    return [_Share(turns[rank::processes], tokens, sum(map(len, parts))) for rank in range(processes)]


def accumulate(
    model: Model,
    parts: Sequence[Batch],
    *,
    seed: int,
    step: int,
    progress: float,
    bf16: bool = False,
    layout: Layout | None = None,
) -> Counter[str]:
    """Add the gradient of the NumPy batches `parts` to the model's. Only the first process gives them.

    Return this process's terms of the figures for the log.
    """
    layout = layout or Layout(model, Cluster())
    device, cluster = next(model.parameters()).device, layout.cluster
    own, tokens, rows = cluster.scatter(_deal(model, parts, cluster.size) if cluster.leads else ())
    figures: Counter[str] = Counter()
    for turn, (number, part) in enumerate(own, start=1):
        # Dropout follows the step and the part, so that neither resuming nor the processes change it.
        dropout_seed = hash((seed, step)) + (number or 0)
        torch.default_generator.manual_seed(dropout_seed)
        if device.type == "cuda":
            torch.cuda.manual_seed_all(dropout_seed)
        batch = part.map(lambda array: torch.from_numpy(array).to(device))
        with layout.turn(last=turn == len(own)):
            with computing(device, bf16):
                losses = layout.losses(batch, Lesson(progress, Noise(seed, step, batch.rows, device)))
            weight = 0 if number is None else cluster.size  # undoes the mean over the processes
            total = torch.stack([loss.total for loss in losses.values()]).sum()
            torch.autograd.backward(total / tokens * weight)
        for name, loss in losses.items() if weight else ():
            figures.update({f"loss/{name}": loss.total.item() / tokens, "unaligned": loss.unaligned})
            figures.update({f"{key}/{name}": mean * len(part) / rows for key, mean in loss.figures.items()})
    return figures
