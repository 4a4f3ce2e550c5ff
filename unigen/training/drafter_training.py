"""Training drafters on a frozen model. Its states are computed once, so later epochs cost only the heads."""

import time
from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from unigen.codecs.base import Codec
from unigen.console import progress_bar
from unigen.data.batching import Encoded, collate, cut, tokens_in
from unigen.model import Lesson, Model
from unigen.models.causal import Forced
from unigen.nn.encoder import Memory
from unigen.nn.noise import Noise
from unigen.training.config import TrainConfig
from unigen.training.optimizer import build_optimizer

REMEMBERED_BYTES = 2**31


def train_drafters(
    model: Model,
    names: Sequence[str],
    rows: Sequence[Encoded],
    codecs: Mapping[str, Codec],
    config: TrainConfig,
) -> None:
    """Train the heads `names` in place, on rows whose targets are the model's own outputs."""
    device, sizes = next(model.parameters()).device, [tokens_in(row, codecs) for row in rows]
    groups = cut(sorted(range(len(rows)), key=sizes.__getitem__), sizes, config.batch_tokens)
    batches = [
        collate([rows[at] for at in own], own, codecs).map(lambda array: torch.from_numpy(array).to(device))
        for own in groups
    ]
    heads, remembered, held = [model.heads[name] for name in names], dict[int, list[Tensor]](), 0
    model.eval().learn_only(names)
    for head in heads:
        head.fit((batch["target"].lengths, batch) for batch in batches)
    optimizer = build_optimizer(model, rate=config.rate, weight_decay=config.weight_decay)

    @torch.no_grad()
    def frozen(number: int) -> tuple[Memory, Forced]:
        nonlocal held
        if not (arrays := remembered.get(number)):
            source = batches[number]["source"]
            memory = model.encode(source.values, source.lengths)
            states, *rest = model.heads["causal"].forced(memory, batches[number])
            heard = memory.states[:, : max(1, int(memory.lengths.max()))]
            arrays = [heard.bfloat16(), memory.lengths, states.bfloat16(), *rest]
            if (held := held + sum(own.nbytes for own in arrays)) < REMEMBERED_BYTES:
                remembered[number] = arrays
        return Memory(arrays[0].float(), arrays[1]), Forced(arrays[2].float(), *arrays[3:])

    order = (
        number
        for epoch in count()
        for number in np.random.default_rng(epoch).permutation(len(batches)).tolist()
    )
    began = time.monotonic()
    with progress_bar() as bar:
        shown = bar.add_task("Training", total=1.0)
        for step, number in enumerate(order):
            if (progress := config.progress(step, time.monotonic() - began)) == 1:
                break
            memory, forced = frozen(number)
            lesson = Lesson(progress, Noise(0, step, batches[number].rows, device))
            losses = [head.loss_on(memory, forced, lesson) for head in heads]
            (sum(loss.total for loss in losses) / forced.lengths.sum()).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), config.clip)
            for group in optimizer.param_groups:
                group["lr"] = config.rate_at(step, progress)
            optimizer.step()
            optimizer.zero_grad()
            right = ", ".join(
                f"{name} {loss.figures['right']:.0%}" for name, loss in zip(names, losses, strict=True)
            )
            bar.update(shown, completed=progress, description=f"step {step}, right: {right}")
