"""A copy of a left-to-right checkpoint with drafters, made from the model's own outputs."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from unigen.checkpoint import ASSETS, Checkpoint
from unigen.config import Options, as_options, build, merge
from unigen.console import note, progress_bar
from unigen.data.batching import Encoded
from unigen.decoders.verify import HEADS
from unigen.drafting.ngrams import save_ngrams
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.model import Model
from unigen.nn.weights import borrow_weights, weights_of
from unigen.streams import Example
from unigen.training.config import TrainConfig
from unigen.training.drafter_training import train_drafters

FIRST_CHUNK, MOST_EPOCHS = 4, 8  # inputs; a drafter only memorises after that many


def own_outputs(generator: Generator, requests: Sequence[Example], seconds: float) -> list[Encoded]:
    """As many of the inputs as the time allows, each with the model's output as its target."""
    rows, codecs, began, done, size = list[Encoded](), generator.codecs, time.monotonic(), 0, FIRST_CHUNK
    with progress_bar() as bar:
        shown = bar.add_task("Decoding the sample", total=1.0)
        while chunk := requests[done : done + size]:
            for request, output in zip(chunk, generator.stream(chunk), strict=True):
                with suppress(UserError):  # a long recording, which has no one target
                    if written := output.values.get("target"):
                        example = {"source": request["source"], "target": written}
                        rows.append({name: codecs[name].encode(own) for name, own in example.items()})
            done, spent = done + len(chunk), time.monotonic() - began
            size = max(0, min(2 * done, int((seconds - spent) * done / spent)))
            bar.update(shown, completed=max(done / len(requests), spent / seconds))
    note(f"The drafters learn from the outputs for {len(rows)} of {len(requests)} inputs.")
    if not rows:
        raise UserError("the model wrote nothing for these inputs")
    return rows


def with_drafters(
    source: Checkpoint,
    rows: Sequence[Encoded],
    drafters: Sequence[str],
    train: TrainConfig,
    device: torch.device,
    folder: Path,
) -> Checkpoint:
    """The model's own weights and int8 scales stay as they are, and so do its outputs."""
    names = [HEADS[name] for name in drafters if name in HEADS]
    options: Options = merge(
        source.options,
        {"task": as_options(source.task.config), "model": {"heads": {name: {} for name in names}}},
    )
    weights = source.weights()
    if names:
        torch.manual_seed(0)
        model = Model(build(Model.Config, options["model"]), source.codecs)
        borrow_weights(model, weights)
        train_drafters(model.to(device), names, rows, source.codecs, train)
        weights = weights_of(model.cpu())
        options = merge(options, {"model": {"heads": model.fitted_heads()}})
    source.copy_assets(folder)
    if "ngrams" in drafters:
        end = source.codecs["target"].tokens().end
        save_ngrams(([*row["target"].tolist(), end] for row in rows), folder / ASSETS)
    copy = Checkpoint.create(folder, options | {"decoder": {"name": "verify"}}, source.codecs)
    copy.publish(weights, source.findings)
    return copy
