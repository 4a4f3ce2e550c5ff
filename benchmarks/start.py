"""How long whole processes take, beside `import torch`."""

import statistics
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from benchmarks.measuring import Table, in_turns

ROUNDS = 7


def start_times(inputs: Mapping[str, object]) -> Table:
    """`inputs` has one input for each checkpoint."""
    unigen = str(Path(sys.executable).with_name("unigen"))
    commands = {
        "import torch": ([sys.executable, "-c", "import torch"], ""),
        "--help": ([unigen, "--help"], ""),
    }
    for folder, item in inputs.items():
        commands[f"generate, {folder}"] = (
            [unigen, "generate", f"checkpoint={folder}", "input=-"],
            f"{item}\n",
        )
    jobs = {
        name: partial(subprocess.run, arguments, input=text.encode(), check=True, capture_output=True)
        for name, (arguments, text) in commands.items()
    }
    times = in_turns(jobs, ROUNDS + 1)  # the first builds any missing engine
    medians = {name: statistics.median(taken[1:]) for name, taken in times.items()}
    return [
        {"process": name, "ms": 1000 * median, "share of import torch": median / medians["import torch"]}
        for name, median in medians.items()
    ]
