"""Short runs on Multi30k that differ in one option: the same teacher, labels, seed and minutes."""

import json
from dataclasses import dataclass
from pathlib import Path

import unigen
from unigen.config import Options, Positive, nest
from unigen.data.splits import Splits
from unigen.storage import write_text

VALIDATION_ROWS = 300  # enough to calibrate int8, and to choose between the plain and averaged weights
SCHEDULE = {"model.dropout": 0.03, "train.warmup_steps": 30, "train.decay": 0.8, "train.validations": 1}


@dataclass(frozen=True, kw_only=True, slots=True)
class Students:
    root: str
    teacher: str
    """A run of the recipe `multi30k_ar`."""
    out: str
    """Finished runs in this folder are used again."""
    minutes: Positive = 2.0

    def pairs(self, split: str) -> list[tuple[str, str]]:
        records = Splits({"name": "multi30k", "root": self.root}, {"source": (), "target": ()}).read(split)
        return [(record.text("source"), record.text("target")) for record in records or ()]

    def _file(self, split: str) -> str:
        path = Path(self.out, f"{split}.jsonl")
        if not path.exists():
            sources, targets = zip(*self.pairs(split), strict=True)
            if split == "train":
                targets = [row.text for row in unigen.load(self.teacher, decoder="beam").generate(sources)]
            rows = [{"source": a, "target": b} for a, b in zip(sources, targets, strict=True)]
            kept = rows if split == "train" else rows[:VALIDATION_ROWS]
            write_text(path, "".join(json.dumps(row) + "\n" for row in kept))
        return str(path)

    def train(self, name: str, options: Options) -> Path:
        """A run on one thread, from the teacher's weights unless `options` has its own `init`."""
        from unigen.training.run import train

        folder = Path(self.out, name)
        if not (folder / "model.safetensors").exists():
            data = {f"data.{split}": self._file(split) for split in ("train", "valid")}
            run = {"init": self.teacher, "train.max_minutes": self.minutes, "threads": 1, "device": "cpu"}
            train(nest((SCHEDULE | data | run | options | {"out": str(folder), "resume": True}).items()))
        return folder
