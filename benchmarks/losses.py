"""Each sequence-level loss beside the usual one, fine-tuning runs of `benchmarks.presets` for half as long.

python -m benchmarks.losses root=corpora teacher=runs/ar out=runs/presets
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

import unigen
from benchmarks.students import Students
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse
from unigen.config import build
from unigen.data.batching import collate, cut, tokens_in
from unigen.training.gradient import accumulate
from unigen.training.optimizer import has_fast_bf16

LOSSES = {  # each preset's usual loss comes first
    "nat": ("ce", "axe", "oaxe", "ngram_oaxe", "bon", "eisl"),
    "ctc": ("ctc", "nmla", "coco"),
    "dag": ("dag", "fuzzy"),
}
RATE = 1e-3
TIMED_BATCHES, ROUNDS = 6, 3


def fine_tune(students: Students) -> dict[tuple[str, str], Path]:
    """A run for each preset and loss."""
    starts = students.train({preset: {"model": preset} for preset in LOSSES})
    schedule = students.budget(1 / 2) | {"train.rate": RATE, "train.warmup_steps": 10}
    runs = {
        (preset, loss): schedule | {"init": str(starts[preset]), "loss": {loss: {"weight": 1, "start": 0}}}
        for preset, losses in LOSSES.items()
        for loss in losses
    }
    folders = students.train({"-".join(key): options for key, options in runs.items()})
    return dict(zip(runs, folders.values(), strict=True))


def step_times(folders: Sequence[Path], pairs: Sequence[tuple[str, str]]) -> list[float]:
    """Milliseconds for a forward and backward pass on the same batches, in turns, after a warm-up."""
    checkpoints = [Checkpoint(folder) for folder in folders]
    codecs, models = checkpoints[0].codecs, [checkpoint.model().train() for checkpoint in checkpoints]
    rows = [{"source": codecs["source"].encode(a), "target": codecs["target"].encode(b)} for a, b in pairs]
    sizes = [tokens_in(row, codecs) for row in rows]
    plan = cut(np.argsort(sizes).tolist(), sizes, checkpoints[0].options["train"]["batch_tokens"])
    batches = [collate([rows[at] for at in own], own, codecs) for own in plan[:: len(plan) // TIMED_BATCHES]]
    times = np.zeros((ROUNDS, len(batches), len(models)))
    for turn, batch, model in np.ndindex(times.shape):
        start = time.process_time()
        accumulate(models[model], [batches[batch]], seed=0, step=turn, progress=1, bf16=has_fast_bf16("cpu"))
        times[turn, batch, model] = time.process_time() - start
    return (1000 * times[1:].mean(axis=(0, 1))).tolist()


def main() -> None:
    students, rows = build(Students, parse(sys.argv[1:])), []
    sources, references = zip(*students.pairs("test"), strict=True)
    runs = fine_tune(students)
    torch.set_num_threads(1)
    for preset, losses in LOSSES.items():
        folders = [runs[preset, loss] for loss in losses]
        times = step_times(folders, students.pairs("valid"))
        for loss, folder, taken in zip(losses, folders, times, strict=True):
            generator = unigen.load(folder, engine="torch", threads=1)
            scores = generator.task.score([row.text for row in generator.generate(sources)], [references])
            quality = (scores[name] for name in ("bleu", "chrf", "repeated_words"))
            steps = Checkpoint(folder).findings.step
            rows.append([preset, loss, steps, *quality, taken, taken / times[0]])
    headers = ["Model", "Loss", "Steps", "BLEU", "chrF", "Repeats, %", "Step, ms", "Times the usual"]
    print(tabulate(rows, headers, "github", floatfmt=["", "", "", ".1f", ".1f", ".1f", ".0f", ".2f"]))


if __name__ == "__main__":
    main()
