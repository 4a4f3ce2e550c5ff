"""Two processes under torchrun against one, on the same batches. It measures agreement, not speed:

python -m benchmarks.processes [steps=50]
"""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from benchmarks import toy
from benchmarks.children import UNIGEN
from unigen.cli.arguments import parse
from unigen.config import Count, Options, build
from unigen.console import table
from unigen.training.run import train
from unigen.training.state import STATE


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    steps: Count = 50


def launch(arguments: Sequence[str], *, nodes: int = 1) -> list[subprocess.Popen[bytes]]:
    """Two processes, from one torchrun command for each node."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
    torchrun += [f"--master-port={port}", f"--nnodes={nodes}", f"--nproc-per-node={2 // nodes}"]
    return [
        subprocess.Popen([*torchrun, f"--node-rank={node}", "-m", "unigen", *arguments], stdout=sys.stderr)
        for node in range(nodes)
    ]


def finish(launchers: Sequence[subprocess.Popen[bytes]]) -> None:
    statuses = [launcher.wait() for launcher in launchers]
    assert not any(statuses)


def difference(name: str, folder: Path, alone: Path) -> Options:
    own, expected = (
        torch.cat([tensor.flatten() for key, tensor in sorted(weights.items()) if key.startswith("model/")])
        for weights in (load_file(folder / STATE), load_file(alone / STATE))
    )
    error = 1e6 * (own - expected)
    relative, largest = float(error.norm() / expected.norm()), float(error.abs().max())
    return {"": name, "relative, in millionths": relative, "largest, in millionths": largest}


def main(config: Config) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        options = [*toy.training(scratch), f"train.max_steps={config.steps}", "train.validations=5"]
        split, plain = [*options, "train.splits=2"], [*options, "model.dropout=0"]
        alone, unsplit = scratch / "alone", scratch / "unsplit"
        cases = {
            "ddp, two nodes": (split, 2, alone),
            "fsdp, two nodes": ([*split, "train.parallel=fsdp"], 2, alone),
            "ddp, one node, against an unsplit batch, no dropout": (plain, 1, unsplit),
        }
        running = [
            launcher
            for title, (arguments, nodes, _) in cases.items()
            for launcher in launch(["train", *arguments, f"out={scratch / title}"], nodes=nodes)
        ]

        folder = scratch / "requeued"
        (launcher,) = launch(command := ["train", *split, f"out={folder}"])
        while not (folder / STATE).exists() and launcher.poll() is None:
            time.sleep(0.02)
        launcher.terminate()
        assert launcher.wait()
        running += launch(command)
        train(parse([*split, f"out={alone}"]))
        train(parse([*plain, f"out={unsplit}"]))
        finish(running)
        rows = [difference(title, scratch / title, expected) for title, (*_, expected) in cases.items()]
        rows.append(difference("ddp, one node, SIGTERM and the same command", folder, alone))

        (scratch / "in.txt").write_text("".join(f"{text}\n" for text in toy.sentences(10_000)))
        command = ["generate", f"checkpoint={folder}", f"input={scratch / 'in.txt'}", "format=jsonl"]
        subprocess.run([*UNIGEN, *command, f"output={scratch / 'one'}"], check=True)
        finish(launch([*command, f"output={scratch / 'two'}"], nodes=2))
        same = (scratch / "one").read_bytes() == (scratch / "two").read_bytes()
    print(f"Weights after {config.steps} steps, less those of one process\n{table(rows)}")
    print(f"generate on two nodes writes the bytes that one process does, for 10,000 lines: {same}")


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
