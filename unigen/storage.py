"""Writing files and folders so that a crash leaves the old one or the new one, never half."""

import errno
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from unigen.errors import UserError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file when the disk is full, which the system's own error does not."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        for number in NO_ROOM:
            if getattr(error, "errno", None) == number or f"(os error {number})" in str(error):
                raise OSError(number, os.strerror(number), str(path)) from None
        raise


def draft_of(path: Path) -> Path:
    """A hidden name beside it. Process ids would repeat between the machines that share a disk."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def drafts_of(path: Path) -> list[Path]:
    """Those that killed processes have left, and any being written. The name may be a pattern."""
    return list(path.parent.glob(f".{path.name}.*.partial"))


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, outlast a power cut."""
    with suppress(PermissionError):  # Windows opens no folder
        handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(handle)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some file systems sync no folder
                raise
        finally:
            os.close(handle)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    try:
        with writing(path):
            draft.touch()
            mode = draft.stat().st_mode  # the user's umask; safetensors would make the file private
            yield draft
            draft.chmod(mode)
            sync(draft)
            draft.replace(path)
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Yield a path to make; it becomes `folder` once the block has succeeded."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:  # which would skip the cleaning
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft"))
        yield Path(scratch, folder.name)
        Path(scratch, folder.name).replace(folder)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def require_unused(folder: Path, advice: str = "") -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in use and is never overwritten; choose another out={advice}")
