"""Making a folder that appears whole or not at all."""

import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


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
