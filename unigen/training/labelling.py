"""A teacher's outputs for a list of inputs, kept in the run's folder and never made twice."""

import hashlib
import json
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from unigen.console import note, progress_bar
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.outputs import Output
from unigen.storage import replacing, write_text
from unigen.streams import Example

CHUNK = 4096  # inputs between saves; a resumed labelling has the same chunks, and so the same batches
KEY = ".key"  # the suffix of the file that has the `labelling_key`

type Label = dict[str, str]
"""The streams that a teacher wrote; none if it refused the input or did not finish."""


def labels_for(
    path: Path,
    teacher: Callable[[], Generator],
    known: Sequence[Example],
    invent: Callable[[], Sequence[Example]] = list,
) -> tuple[list[Label], list[Label]]:
    """A label for each known input, and each invented input that got one, as a whole example.

    The file has those lines in that order. Once it exists, neither function is called.
    """
    if not path.exists():
        invented = invent()
        labels = _label(path, teacher(), [*known, *invented])
        whole = [{**given, **own} for given, own in zip(invented, labels[len(known) :], strict=True) if own]
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines(map(_line, labels[: len(known)] + whole))
    for progress in path.parent.glob(f"{path.name}.*.partial"):
        progress.unlink()
    with path.open("rb") as file:
        labels = [json.loads(line) for line in file]
    if len(labels) < len(known) or not all("source" in label for label in labels[len(known) :]):
        raise UserError(f"the training data has changed since {path} was labelled; start a new run")
    return labels[: len(known)], labels[len(known) :]


def labelling_key(settings: object, examples: Sequence[Example]) -> str:
    """Equal for two labellings of the same examples. Empty if any value is neither a text nor a file."""
    digest = hashlib.sha256(repr(settings).encode())
    for example in examples:
        for name, value in example.items():
            if isinstance(value, str):
                marks: object = getattr(value, "__dict__", None)  # a tag or a context
            elif isinstance(value, Path) and value.is_file():
                status = value.stat()
                marks = status.st_size, status.st_mtime_ns
            else:
                return ""
            digest.update(repr((name, value, marks)).encode())
    return digest.hexdigest()


def reuse_labels(path: Path, earlier: Path | None, key: str) -> None:
    """Note the key of the labels to come at `path`, and copy an `earlier` run's if they have the same."""
    write_text(path.with_suffix(KEY), key)
    if not (key and earlier and earlier.is_file() and earlier.with_suffix(KEY).is_file()):
        return
    if earlier.with_suffix(KEY).read_bytes() == key.encode():
        with replacing(path) as draft:
            earlier.copy(draft)
        note(f"The teacher has labelled these inputs before, so {earlier} is used again.")


def _label(path: Path, teacher: Generator, examples: Sequence[Example]) -> list[Label]:
    digest, seen, firsts = hashlib.sha256(), dict[bytes, int](), []  # an input that recurs is labelled once
    for number, example in enumerate(examples):
        inputs = [example[name] for name in teacher.task.inputs]
        digest.update(repr(inputs).encode())
        is_plain = all(type(own) is str for own in inputs)  # a tag or a context does not show in the text
        firsts.append(
            seen.setdefault(hashlib.sha256(repr(inputs).encode()).digest(), number) if is_plain else number
        )
    with path.with_name(f"{path.name}.{digest.hexdigest()[:16]}.partial").open("a+b") as file:
        file.seek(0)
        done = sum(line.endswith(b"\n") for line in file) // CHUNK * CHUNK  # a crash may have cut the last
        file.seek(0)
        labels: list[Label] = [json.loads(line) for line in islice(file, done)]
        file.truncate(file.tell())
        if done:
            note(f"Labelling goes on after {done} of {len(examples)} inputs.")
        with progress_bar() as bar:
            shown = bar.add_task("Labelling", total=len(examples), completed=done)
            for start in range(done, len(examples), CHUNK):
                chunk = list(enumerate(firsts[start : start + CHUNK], start))
                outputs = teacher.stream([examples[number] for number, first in chunk if first == number])
                for number, first in chunk:
                    labels.append(labels[first] if first < number else _label_of(next(outputs)))
                file.writelines(map(_line, labels[start:]))
                file.flush()
                bar.update(shown, completed=len(labels))
    return labels


def _label_of(output: Output) -> Label:
    return {} if output.unfinished else dict(output.values)


def _line(label: Example) -> bytes:
    return json.dumps(label, ensure_ascii=False).encode() + b"\n"
