"""Peak memory and time of `train` and `check`, on a synthetic corpus and on a tenth of it. Linux only.

python -m benchmarks.large_corpus [PAIRS] [train|check]...
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.children import UNIGEN
from benchmarks.measuring import status_of
from unigen.console import table

WORDS, LENGTHS = 5000, (3, 8)
POLL_SECONDS = 0.05
COMMANDS = {"train": ["train.max_steps=1000", "train.stop_after=10", "device=cpu"], "check": []}
SMALL = ["model=glat_ctc", "model.width=32", "model.feed_forward=64"]  # a larger one would hide any growth


def write_corpus(path: Path, pairs: int) -> None:
    """Made-up words; the target is the source, backwards."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(2, 7))) for _ in range(WORDS)]
    with path.open("w", encoding="utf-8") as file:
        for _ in range(pairs):
            source = chance.choices(words, k=chance.randint(*LENGTHS))
            file.write(f"{' '.join(source)}\t{' '.join(reversed(source))}\n")


def measure(arguments: list[str]) -> dict[str, float]:
    """Anonymous memory leaves out mapped files. The kernel keeps no peak of it, so it is sampled."""
    process = subprocess.Popen([*UNIGEN, *arguments], stdout=subprocess.DEVNULL)
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if found := re.search(r"RssAnon:\s*(\d+)", status_of(process.pid)):
            peak = max(peak, int(found[1]))
        time.sleep(POLL_SECONDS)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, arguments[0] == "check"):  # `check` gives 1 for a chance duplicate
        raise SystemExit(f"unigen {arguments[0]} ended with status {process.returncode}")
    return {
        "peak MB": round(peak / 1024),
        "with mapped files": round(usage.ru_maxrss / 1024),
        "CPU seconds": round(usage.ru_utime + usage.ru_stime),
    }


def main(pairs: str = "2000000", *commands: str) -> None:
    rows = []
    for size in (int(pairs) // 10, int(pairs)):
        with tempfile.TemporaryDirectory() as folder:
            write_corpus(corpus := Path(folder, "train.tsv"), size)
            given = ["task=mt", *SMALL, f"data.train={corpus}", f"out={folder}/run", "threads=1"]
            for name in commands or COMMANDS:
                rows.append({"command": name, "pairs": size} | measure([name, *given, *COMMANDS[name]]))
    print(table(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
