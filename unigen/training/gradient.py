"""The gradient of one batch, which is the same however the batch is split."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from unigen.engines.eager import computing
from unigen.model import Lesson, Model
from unigen.nn.noise import Noise
from unigen.streams import Batch


def accumulate(
    model: Model,
    parts: Sequence[Batch],
    *,
    seed: int,
    step: int,
    progress: float,
    bf16: bool = False,
    backward: Callable[[Tensor], object] = Tensor.backward,
) -> Counter[str]:
    """Add the gradient of the NumPy batches `parts` to the model's, and return figures for the log."""
    device = next(model.parameters()).device
    written = {head.config.stream for head in model.heads.values()}
    # Known before any part runs. One more for each row, so that empty targets count too.
    tokens = sum(int(part[name].lengths.sum()) + len(part) for part in parts for name in written)
    rows = sum(map(len, parts))
    figures: Counter[str] = Counter()
    for part in parts:
        batch = part.map(lambda array: torch.from_numpy(array).to(device))
        with computing(device, bf16):
            losses = model(batch, Lesson(progress, Noise(seed, step, batch.rows, device)))
        backward(torch.stack([loss.total for loss in losses.values()]).sum() / tokens)
        for name, loss in losses.items():
            figures.update({f"loss/{name}": loss.total.item() / tokens, "unaligned": loss.unaligned})
            figures.update({f"{key}/{name}": mean * len(part) / rows for key, mean in loss.figures.items()})
    return figures
