"""Training that is killed at random moments, or whose disk fills, against a run that nothing disturbs:

python -m benchmarks.crashes [kills=20] [seed=0] [disk=DIR]

`disk` is a small file system of its own, which this fills. On Linux:

unshare -rm sh -c 'mount -t tmpfs -o size=32m none /mnt && python -m benchmarks.crashes disk=/mnt'
"""

import json
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file

import unigen
from benchmarks import toy
from unigen.checkpoint import WEIGHTS
from unigen.cli.arguments import parse
from unigen.cli.main import run
from unigen.config import Count, Natural, Options, build
from unigen.console import table
from unigen.storage import drafts_of
from unigen.training.run import train
from unigen.training.state import STATE

STEPS, FILLS, LARGEST_DISK = 250, 6, 2**30
STARTER = multiprocessing.get_context("forkserver")  # imports PyTorch once for all the starts
STARTER.set_forkserver_preload(["unigen.cli.train", "torch._dynamo"])


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    kills: Count = 20
    seed: Natural = 0
    disk: str | None = None


def _command(arguments: Sequence[str], log: Path) -> None:
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
    sys.exit(run(["train", *arguments]))


class Victim:
    """A run that is only ever started with one command."""

    def __init__(self, options: Sequence[str], folder: Path, log: Path) -> None:
        self.arguments, self.folder, self.log = [*options, f"out={folder}"], folder, log

    def start(self) -> BaseProcess:
        (process := STARTER.Process(target=_command, args=(self.arguments, self.log))).start()
        return process

    def step(self) -> int:
        if not (self.folder / STATE).exists():
            return 0
        with safe_open(self.folder / STATE, "numpy") as file:
            return json.loads(file.metadata()["facts"])[1]

    def drafts(self) -> set[Path]:
        return {*drafts_of(self.folder / STATE), *drafts_of(self.folder / WEIGHTS)}

    def wait(self, process: BaseProcess, until: Callable[[], object], pause: float = 0.02) -> None:
        while not until():
            assert process.is_alive(), self.log.read_text()
            time.sleep(pause)

    def wait_past(self, process: BaseProcess, step: int) -> None:
        goal = max(step, self.step() + 1)
        self.wait(process, lambda: self.step() >= goal)

    def inspect(self) -> Options:
        """Read every tensor that was saved, and decode with the checkpoint if there is one yet."""
        if self.step():
            assert all(tensor.isfinite().all() for tensor in load_file(self.folder / STATE).values())
        if decodes := (self.folder / WEIGHTS).exists():
            unigen.load(self.folder, engine="torch", threads=1).generate(["a dog"])
        return {"saved step": self.step(), "decodes": decodes}

    def ends_as(self, unbroken: Path) -> bool:
        train(parse(self.arguments))
        pairs = [(load_file(self.folder / name), load_file(unbroken / name)) for name in (STATE, WEIGHTS)]
        return all(a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a) for a, b in pairs)


def kill(victim: Victim, count: int, chance: random.Random) -> list[Options]:
    """The first kills fall in the start, and the others past random steps; every third waits for a save."""
    rows, early = [], count // 5
    for number, step in enumerate([0] * early + sorted(chance.sample(range(1, STEPS - 50), count - early))):
        stale, process = victim.drafts(), victim.start()
        if step:
            victim.wait_past(process, step)
        else:
            victim.wait(process, victim.folder.exists, pause=0.001)
        if step and number % 3 == 0:
            victim.wait(process, victim.drafts, pause=0.0005)
        else:
            time.sleep(chance.uniform(0, 0.3))
        process.kill()
        process.join()
        assert process.exitcode == -9, victim.log.read_text()
        rows.append({"kill": number + 1, "mid-save": bool(victim.drafts() - stale)} | victim.inspect())
    return rows


def fill(victim: Victim, disk: Path, chance: random.Random) -> list[Options]:
    """Leave little or no room: before the run starts, and then under it, past random steps."""
    rows, ballast = [], disk / "ballast"

    def leave(room: int) -> None:
        with suppress(OSError), ballast.open("ab", buffering=0) as file:
            file.write(bytes(max(0, shutil.disk_usage(disk).free - room)))

    moments = [(0, 0), (0, 2**14), (0, 2**19)]
    moments += [
        (step, chance.choice([0, 2**18])) for step in sorted(chance.sample(range(1, STEPS - 50), FILLS))
    ]
    for step, room in moments:
        if not step:
            leave(room)
        process = victim.start()
        if step:
            victim.wait_past(process, step)
        while process.is_alive():  # a save that was under way gives its room back
            leave(room)
            process.join(0.05)
        ballast.unlink()
        said = victim.log.read_text()
        assert process.exitcode == 2 and "Traceback" not in said, said
        rows.append({"room": room} | victim.inspect() | {"message": said.splitlines()[-1][:90]})
    return rows


def main(config: Config) -> None:
    if config.disk and shutil.disk_usage(config.disk).total > LARGEST_DISK:
        sys.exit(f"disk= must be a file system of its own, of at most {LARGEST_DISK:,} bytes")
    chance = random.Random(config.seed)
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory(dir=config.disk) as home:
        scratch = Path(name)
        budget = [f"train.max_steps={STEPS}", "train.validations=20", "train.save_minutes=0"]
        options = [*toy.training(scratch), *budget]
        unbroken = train(parse([*options, f"out={scratch / 'unbroken'}"])).folder
        victim = Victim(options, Path(home, "run"), scratch / "log")
        rows = fill(victim, Path(home), chance) if config.disk else kill(victim, config.kills, chance)
        same = victim.ends_as(unbroken)
        left = [path.name for path in victim.folder.rglob(".*") if path.name != ".gitignore"]
        print(f"{table(rows)}\nThe end equals the unbroken run's, bit for bit: {same}. Drafts left: {left}")
        sys.exit(not same or bool(left))


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
