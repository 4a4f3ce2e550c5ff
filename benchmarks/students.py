"""Short runs on Multi30k that differ in one option: the same teacher, labels, seed and budget."""

import json
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import unigen
from benchmarks.corpora import pairs_of
from unigen.checkpoint import WEIGHTS
from unigen.config import Count, Options, Positive, nest
from unigen.data.corpus import Split
from unigen.engines.processor import usable_cores
from unigen.generator import Generator
from unigen.storage import write_text
from unigen.training.run import train

VALIDATION_ROWS = 300  # enough to calibrate int8, and to choose between the plain and averaged weights
SCHEDULE = {"model.dropout": 0.03, "train.warmup_steps": 30, "train.decay": 0.8, "train.validations": 1}


@dataclass(frozen=True, kw_only=True, slots=True)
class Students:
    root: str
    teacher: str
    """A run of the recipe `multi30k_ar`."""
    out: str
    """Finished runs in this folder are used again."""
    minutes: Positive = 3.0
    steps: Count | None = None
    """In place of `minutes`."""
    device: str = "cpu"
    workers: Count | None = None
    """Runs at a time, each on one thread. By default, one for each core."""

    def budget(self, share: float = 1) -> Options:
        if self.steps:
            return {"train.max_steps": round(share * self.steps)}
        return {"train.max_minutes": share * self.minutes}

    def pairs(self, split: Split) -> list[tuple[str, str]]:
        return pairs_of("multi30k", self.root, split)

    def _file(self, split: Split) -> str:
        path = Path(self.out, f"{split}.jsonl")
        if not path.exists():
            sources, targets = zip(*self.pairs(split), strict=True)
            if split == "train":
                teacher = unigen.load(self.teacher, decoder="beam", device=self.device)
                targets = [row.text for row in teacher.generate(sources)]
            rows = [{"source": a, "target": b} for a, b in zip(sources, targets, strict=True)]
            kept = rows if split == "train" else rows[:VALIDATION_ROWS]
            write_text(path, "".join(json.dumps(row) + "\n" for row in kept))
        return str(path)

    def train(self, runs: Mapping[str, Options]) -> dict[str, Path]:
        """Each run's folder. A run starts from the teacher's weights unless it has its own `init`."""
        data = {f"data.{split}": self._file(split) for split in ("train", "valid")}
        shared = SCHEDULE | self.budget() | data | {"init": self.teacher, "threads": 1, "device": self.device}
        folders = {name: Path(self.out, name) for name in runs}
        commands = [
            nest((shared | runs[name] | {"out": str(folder), "resume": True}).items())
            for name, folder in folders.items()
            if not (folder / WEIGHTS).exists()
        ]
        with self._workers(max_tasks_per_child=1) as pool:  # so that no run finds its kernels warm
            list(pool.map(train, commands))
        return folders

    def load(self, choices: Mapping[str, Options]) -> dict[str, Generator]:
        """A generator for each choice of `checkpoint` and options. The workers build the engines."""
        placed = {label: options | {"device": self.device} for label, options in choices.items()}
        with self._workers() as pool:
            list(pool.map(_build_engine, placed.values()))
        return {label: unigen.load(**options) for label, options in placed.items()}

    def _workers(self, **options: Any) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self.workers or usable_cores(), get_context("spawn"), **options)


def _build_engine(options: Options) -> None:
    unigen.load(**options, threads=1)
