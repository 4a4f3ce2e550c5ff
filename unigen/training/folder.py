"""A run's folder: claiming it for one process, and knowing it again."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from unigen.checkpoint import CONFIG, Checkpoint
from unigen.config import Options, read_yaml, to_yaml
from unigen.errors import UserError
from unigen.storage import require_unused, write_text

WORK = Path("training")
PLAN = WORK / "unigen-plan.yaml"
"""The options as first asked for. It marks the folder as a run's before there is a checkpoint."""
EARLIER = WORK / "earlier-runs.yaml"
"""The command for each recipe to train first, since `resume=true` alone does not repeat its budget."""


def stored_options(folder: Path) -> Options | None:
    """Those of the run in this folder, if there is one."""
    if not (folder / PLAN).exists():
        return None
    return Checkpoint(folder).options if (folder / CONFIG).exists() else read_yaml(folder / PLAN)


def unused_folder(name: str) -> Path:
    folders = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


@contextmanager
def claimed(folder: Path, options: Options, *, resume: bool) -> Iterator[None]:
    """Hold the folder. A new run that is refused before it has made anything leaves nothing behind."""
    is_new = not (folder / PLAN).exists()
    if is_new or not resume:
        require_unused(folder, "" if is_new else ", or add resume=true to go on with its run")
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    (folder / WORK).mkdir(parents=True, exist_ok=not is_new)
    try:
        lock = FileLock(folder / WORK / "lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"another process is training in {folder}") from None
    try:
        with lock:
            if is_new:
                write_text(folder / PLAN, to_yaml(options))
            yield
    except UserError, OSError:
        if is_new and list(folder.iterdir()) == [folder / WORK]:
            shutil.rmtree(folder / WORK)
            for path in made:
                if not any(path.iterdir()):
                    path.rmdir()
        raise
