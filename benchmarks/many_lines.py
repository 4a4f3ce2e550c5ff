"""`unigen generate` on ever more lines: its peak memory, its time, and when its first output comes.

python -m benchmarks.many_lines [lines=[100000,1000000]] [checkpoint=DIR]
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import toy
from benchmarks.children import UNIGEN
from unigen.cli.arguments import parse
from unigen.config import Count, Options, build
from unigen.console import table
from unigen.engines.processor import processor_name


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    lines: tuple[Count, ...] = (100_000, 1_000_000)
    checkpoint: str | None = None
    """By default a tiny one-pass model, beside which any growth in memory would show."""


def measure(checkpoint: str | Path, count: int, path: Path) -> Options:
    with path.open("w") as file:
        file.writelines(f"{text}\n" for text in toy.sentences(count))
    command = [*UNIGEN, "generate", f"checkpoint={checkpoint}", f"input={path}", "threads=1"]
    start, written, first, half = time.perf_counter(), 0, 0.0, 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for written, _ in enumerate(process.stdout, start=1):
            first = first or time.perf_counter() - start
            half = time.perf_counter() - start if written == count // 2 else half
        _, status, usage = os.wait4(process.pid, 0)
    assert (status, written) == (0, count)
    seconds, work = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return {
        "lines": count,
        "peak MB": usage.ru_maxrss / 1024,
        "CPU seconds": work,
        "µs a line": 1e6 * work / count,
        "first line out, % of the time": 100 * first / seconds,
        "half out, %": 100 * half / seconds,
    }


def main(config: Config) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not config.checkpoint:  # trained apart, since a child's peak memory starts at its parent's
            options = [*toy.training(folder, width=32), "train.max_steps=150", "train.validations=1"]
            subprocess.run(
                [*UNIGEN, "train", *options, f"out={folder / 'run'}"], check=True, stdout=sys.stderr
            )
        rows = [
            measure(config.checkpoint or folder / "run", count, folder / "in.txt") for count in config.lines
        ]
    print(f"One core of {processor_name()}\n{table(rows)}")


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
