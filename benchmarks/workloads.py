"""A checkpoint's test inputs as a user would send them, and the same joined ten at a time."""

import json
import math
from collections.abc import Sequence
from io import BytesIO
from itertools import batched, cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unigen.codecs.recordings import opened
from unigen.config import Options
from unigen.evaluation import Row
from unigen.task import Task

TIMES = 10
SAMPLED_WORDS = 4  # asked of a model that has no input


class Workload(NamedTuple):
    items: list[Options]  # each has its `source`: a text, or the path of a medium
    reads: str | None

    def table(self, path: Path) -> Path:
        path.write_text("".join(f"{json.dumps(item)}\n" for item in self.items), encoding="utf-8")
        return path


def _recording(sources: Sequence[Any], stem: Path) -> Path:
    import soundfile
    import soxr

    parts, rates = [], []
    for source in sources:
        with opened(source) as (rate, frames, read, _):
            samples = read(frames)
            rates.append(rate)
            parts.append(soxr.resample(samples.reshape(len(samples), -1).mean(axis=1), rate, rates[0]))
    soundfile.write(path := stem.with_suffix(".wav"), np.concatenate(parts), rates[0])
    return path


def _picture(sources: Sequence[Any], stem: Path) -> Path:
    """The first, with as many times its pixels as there are pictures."""
    from PIL import Image

    first = sources[0]
    picture = (
        Image.fromarray(first)
        if isinstance(first, np.ndarray)
        else Image.open(BytesIO(first) if isinstance(first, bytes) else first)
    )
    size = [round(side * math.sqrt(len(sources))) for side in picture.size]
    picture.resize(size).save(path := stem.with_suffix(".png"))
    return path


def _choices(task: Task, source: Any) -> Options:
    """The question, style, language or task that a test row's source is tagged with."""
    if name := getattr(source, "task", None):
        return {"task": name, **_choices(task.member(name), source.inner)}
    tag = getattr(source, "tag", None)
    return dict.fromkeys(islice(task.choices(), 1), tag) if tag else {}


def _item(task: Task, rows: Sequence[Row], stem: Path) -> Options:
    if task.is_sampled:
        return {"source": "_", "length": SAMPLED_WORDS * len(rows)}
    sources = [row.example["source"] for row in rows]
    if write := {"audio": _recording, "image": _picture}.get(task.kinds()["source"]):
        return {"source": str(write(sources, stem))}
    return {"source": " ".join(sources), **_choices(task, sources[0])}


def workloads(task: Task, rows: Sequence[Row], groups: int, folder: Path) -> dict[str, Workload]:
    """The short inputs, ten for each group; and a long one for each group, which holds those ten."""
    taken, reads = list(islice(cycle(rows), TIMES * groups)), task.kinds().get("source")
    return {
        name: Workload(
            [
                _item(task, own, folder / f"{name}-{n}")
                for n, own in enumerate(batched(taken, size, strict=True))
            ],
            reads,
        )
        for name, size in (("short", 1), ("long", TIMES))
    }
