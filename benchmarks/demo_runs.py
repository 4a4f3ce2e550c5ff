"""Briefly trained checkpoints on the demo corpora: each task's own model, and one of each other family."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from unigen import plugins
from unigen.checkpoint import WEIGHTS
from unigen.cli.arguments import parse
from unigen.errors import unknown_name

FAMILIES = ("ar", "glat", "dag", "cmlm", "levenshtein", "sat", "lanmt", "diffusion_lm")
OTHERS = (*(f"mt-{model}" for model in FAMILIES), "asr-paraformer")


def demo_runs(chosen: Sequence[str], steps: int, out: Path) -> Iterator[Path]:
    """A name is `TASK` or `TASK-MODEL`. A run that is missing is trained first."""
    tasks = plugins.names("task")
    for name in chosen or (*tasks, *OTHERS):
        task, _, model = name.partition("-")
        if task not in tasks:
            raise unknown_name("task", task, tasks)
        if not ((folder := out / f"demo-{steps}-steps" / name) / WEIGHTS).exists():
            from unigen.training.run import train

            options = [f"task={task}", *([f"model={model}"] if model else []), f"train.max_steps={steps}"]
            train(parse([*options, "train.validations=1", "device=cpu", f"out={folder}", "resume=true"]))
        yield folder
