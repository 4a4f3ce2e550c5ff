"""A run's folder: claiming it for one process, and knowing it again."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from unigen.checkpoint import ASSETS, CARD, CONFIG, WEIGHTS, Checkpoint
from unigen.config import Options, read_yaml, to_yaml
from unigen.errors import UserError
from unigen.storage import draft_of, drafts_of, require_unused, write_text

WORK = Path("training")
PLAN = WORK / "unigen-plan.yaml"
"""The options as first asked for. It marks the folder as a run's before there is a checkpoint."""
EARLIER = WORK / "earlier-runs.yaml"
"""The command for each recipe to train first, since `resume=true` alone does not repeat its budget."""
UNFINISHED = WORK / "unfinished"
"""While this exists, the command that began the run also resumes it."""
SAFETENSORS_DRAFT = ".tmp??????"  # it writes to such a file, which it then renames to our draft


def stored_options(folder: Path) -> Options | None:
    """Those of the run in this folder, if there is one."""
    if not (folder / PLAN).exists():
        return None
    return Checkpoint(folder).options if (folder / CONFIG).exists() else read_yaml(folder / PLAN)


def unused_folder(name: str) -> Path:
    folders = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def is_unfinished(folder: Path, options: Options) -> bool:
    """Whether the folder holds a run that was begun with just these options, and has not ended."""
    return (folder / UNFINISHED).exists() and (folder / PLAN).read_text("utf-8") == to_yaml(options)


def _begin(folder: Path, options: Options) -> None:
    """Mark the folder as a run's in one move, so that no crash leaves it neither free nor resumable."""
    draft = draft_of(folder / WORK)
    try:
        write_text(draft / PLAN.name, to_yaml(options))
        (draft / UNFINISHED.name).touch()
        draft.rename(folder / WORK)
    except OSError:
        if not (folder / PLAN).exists():
            raise
        raise UserError(f"another process is training in {folder}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _sweep(folder: Path) -> None:
    """Remove what killed runs were writing, or each would cost the room of a checkpoint."""
    names = (WORK / "*", Path(ASSETS, "*"), CONFIG, WEIGHTS, CARD, ".gitignore")
    drafts = [draft for name in names for draft in drafts_of(folder / name)]
    for draft in (*drafts, *folder.glob(SAFETENSORS_DRAFT), *(folder / WORK).glob(SAFETENSORS_DRAFT)):
        draft.unlink()
    for draft in drafts_of(folder / WORK):
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def claimed(folder: Path, options: Options, *, resume: bool) -> Iterator[None]:
    """Hold the folder. A new run that is refused before it has made anything leaves nothing behind."""
    is_new = not (folder / PLAN).exists()
    if not is_new and not resume:
        require_unused(folder, ", or add resume=true to go on with its run")
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    if is_new:
        if not (folder.is_dir() and set(folder.iterdir()) <= set(drafts_of(folder / WORK))):
            require_unused(folder)
        _begin(folder, options)
    try:
        lock = FileLock(folder / WORK / "lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"another process is training in {folder}") from None
    try:
        with lock:
            _sweep(folder)
            yield
            (folder / UNFINISHED).unlink(missing_ok=True)
    except UserError, OSError:
        if is_new and list(folder.iterdir()) == [folder / WORK]:
            shutil.rmtree(folder / WORK)
            for path in made:
                if not any(path.iterdir()):
                    path.rmdir()
        raise
