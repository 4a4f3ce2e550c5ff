"""Every figure in `docs/results.md`, from the recipes' checkpoints. Run it on a quiet machine:

python -m benchmarks root=DATA [teacher=DIR student=DIR|[A,B]] [recogniser=DIR] [only=[quality,speed,start]]
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks.corpora import test_rows
from benchmarks.quality import quality
from benchmarks.start import start_times
from unigen.cli.arguments import parse
from unigen.config import build
from unigen.console import table
from unigen.engines.processor import processor_name, usable_cores


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    teacher: str | None = None
    student: tuple[str, ...] = ()
    recogniser: str | None = None
    only: tuple[Literal["quality", "speed", "start"], ...] = ("quality", "speed", "start")
    split: Literal["test", "valid"] = "test"


def show(title: str, rows: list[dict[str, object]]) -> None:
    print(f"\n{title}\n{table(rows)}", flush=True)


config = build(Config, parse(sys.argv[1:]))
print(f"{usable_cores()} cores of {processor_name()}, {config.split} split")
decoders = {
    config.teacher: ["greedy", "beam"],
    **{folder: ["ctc"] for folder in config.student},
    config.recogniser: ["mask_ctc", "ctc"],
}
rows = {folder: test_rows(Path(folder), config.root, config.split) for folder in decoders if folder}
if "quality" in config.only:
    for folder, own in rows.items():
        show(f"Quality of {folder}", quality(folder, decoders[folder], own))
if "speed" in config.only and config.teacher and config.student:
    from benchmarks.translation import against_ctranslate2

    show("Translation", against_ctranslate2(config.teacher, config.student, rows[config.teacher]))
if "start" in config.only:
    show("Whole processes", start_times({folder: own[0].example["source"] for folder, own in rows.items()}))
