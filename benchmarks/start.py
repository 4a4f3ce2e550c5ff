"""How long whole processes take, beside `import torch`."""

import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

ROUNDS = 7


def start_times(inputs: Mapping[str, object]) -> list[dict[str, object]]:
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
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS + 1):  # the first builds any missing engine
        for name, (arguments, text) in commands.items():
            start = time.perf_counter()
            subprocess.run(arguments, input=text.encode(), check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(taken[1:]) for name, taken in times.items()}
    return [
        {"process": name, "ms": 1000 * median, "share of import torch": median / medians["import torch"]}
        for name, median in medians.items()
    ]
