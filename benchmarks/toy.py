"""A made-up corpus and a small model, for the benchmarks that measure machinery and not quality."""

import random
from collections.abc import Iterator
from pathlib import Path

WORDS = ("a", "the", "dog", "cat", "runs", "sees", "big", "small", "red", "park", "bird", "sings")


def sentences(count: int, seed: int = 0) -> Iterator[str]:
    chance = random.Random(seed)
    return (" ".join(chance.choices(WORDS, k=chance.randint(2, 6))) for _ in range(count))


def training(folder: Path, *, width: int = 64) -> list[str]:
    """Write the corpus, and return the options of a one-pass model that learns to capitalise it."""
    for name, count in (("train", 1000), ("valid", 20)):
        rows = "".join(f"{text}\t{text.upper()}\n" for text in sentences(count, seed=count))
        (folder / f"{name}.tsv").write_text(f"source\ttarget\n{rows}")
    data = [f"data.{name}={folder / name}.tsv" for name in ("train", "valid")]
    size = [f"model.width={width}", f"model.feed_forward={2 * width}"]
    depth = ["model.encoder_layers=1", "model.decoder_layers=1"]
    schedule = ["train.batch_tokens=300", "train.warmup_steps=10"]
    return ["task=mt", "model=glat_ctc", *data, *size, *depth, *schedule, "device=cpu", "threads=1"]
