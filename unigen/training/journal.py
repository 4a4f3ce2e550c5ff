"""What a run shows of itself: the progress bar, TensorBoard's logs and each validation's scores."""

import socket
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from unigen.checkpoint import Findings
from unigen.console import note, progress_bar, show
from unigen.evaluation import Evaluation
from unigen.storage import writing

if TYPE_CHECKING:
    from rich.progress import Progress

LOG_EVERY = 20  # steps


class Journal:
    """Writes events itself: `SummaryWriter`'s thread dies with a traceback when the disk is full."""

    def __init__(self, folder: Path, bar: Progress, step: int) -> None:
        folder.mkdir(exist_ok=True)
        self.path = folder / f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}"
        self.bar, self.shown = bar, bar.add_task("Training", total=1.0)
        self.figures = Counter[str]()
        self._write(step + 1, file_version="brain.Event:2")
        self._write(step + 1, session_log=SessionLog(status=SessionLog.START))  # voids a lost run's steps

    def _write(self, step: int, **content: Any) -> None:
        with writing(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), step=step, **content).SerializeToString())

    def _number(self, step: int, tag: str, value: float) -> None:
        self._write(step, summary=Summary(value=[Summary.Value(tag=tag, simple_value=value)]))

    def step(self, step: int, progress: float, figures: Counter[str]) -> None:
        self.figures.update(figures, steps=1)
        if self.figures["steps"] < LOG_EVERY:
            return
        means = {name: total / LOG_EVERY for name, total in self.figures.items() if name != "steps"}
        self.figures.clear()
        for name, mean in means.items():
            self._number(step, f"train/{name}", mean)
        loss = sum(mean for name, mean in means.items() if name.startswith("loss/"))
        self.bar.update(self.shown, completed=progress, description=f"step {step}, loss {loss:.3f}")

    def validation(self, findings: Findings, result: Evaluation, seconds: float, *, best: bool) -> None:
        step, label = findings.step, "averaged" if findings.averaged else "plain"
        numbers = {name: value for name, value in findings.scores.items() if not isinstance(value, str)}
        for name, value in numbers.items():
            self._number(step, f"valid/{label}/{name}", value)
        self._write(step, summary=text_pb(f"valid/{label}/samples", f"```\n{result.samples(8)}\n```"))
        scores = ", ".join(f"{name} {show(value)}" for name, value in numbers.items())
        when = f"step {step} ({seconds / 60:.1f} min, {label})"
        note(f"{when}: {scores}{' (best)' if best else ''}\n{result.samples(2)}")


@contextmanager
def journal(folder: Path, step: int) -> Iterator[Journal]:
    with progress_bar() as bar:
        yield Journal(folder / "tensorboard", bar, step)
