"""A diffusion model's bound on the likelihood of held-out text."""

import math
from collections.abc import Mapping, Sequence

import torch

from unigen.codecs.base import Codec
from unigen.data.batching import collate, cut
from unigen.metrics.base import Scores
from unigen.model import Lesson, Model
from unigen.nn.noise import Noise

BATCH_TOKENS = 1500
MOST_DRAWS = 32  # for one text


@torch.no_grad()
def likelihood_bound(model: Model, codecs: Mapping[str, Codec], texts: Sequence[str], draws: int) -> Scores:
    """From about `draws` noisings in all, and at least one of each text. A text's end counts as a token."""
    rows = [{"target": codecs["target"].encode(text)} for text in texts]
    sizes, each = [len(row["target"]) + 1 for row in rows], min(MOST_DRAWS, -(-draws // len(rows)))
    device, nats = next(model.parameters()).device, 0.0
    order = sorted(range(len(rows) * each), key=lambda number: sizes[number // each])
    for numbers in cut(order, [size for size in sizes for _ in range(each)], BATCH_TOKENS):
        batch = collate([rows[number // each] for number in numbers], numbers, codecs)
        batch = batch.map(lambda array: torch.from_numpy(array).to(device))
        memory, lesson = model.no_memory(batch["target"].lengths), Lesson(1.0, Noise(0, 0, numbers, device))
        bounds = (head.bound(memory, batch, lesson) for head in model.heads.values())
        nats += sum(float(own.sum()) for own in bounds if own is not None) / each
    return {
        "perplexity_bound": math.exp(min(nats / sum(sizes), 700)),
        "bits_per_byte": nats / math.log(2) / sum(len(text.encode()) + 1 for text in texts),
    }
