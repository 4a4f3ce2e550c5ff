"""What `input=` names: lines of text, recordings, pictures, documents, or a table."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from unigen.cli.control_tables import read_controls
from unigen.codecs.image import PICTURES
from unigen.codecs.recordings import Clip
from unigen.console import note
from unigen.controls import LIMITS
from unigen.data.files import is_table, read_records
from unigen.data.kaldi import is_data_folder, read_utterances
from unigen.data.lines import display_name, read_lines, read_text, scan_lines
from unigen.data.records import Columns
from unigen.errors import UserError
from unigen.generator import Generator

RECORDINGS = {
    ".wav",
    ".flac",
    ".opus",
    ".ogg",
    ".oga",
    ".mp3",
    ".aif",
    ".aiff",
    ".sph",
    ".m4a",
    ".aac",
    ".m4b",
    ".mp4",
    ".mov",
    ".mkv",
    ".webm",
    ".m4v",
    ".mka",
    ".3gp",
    ".caf",
    ".au",
}
_WRAPPED = re.compile(r".{40,120}[\w,;]\s*\Z")
MEDIA = {"audio": ("recordings", RECORDINGS), "image": ("pictures", PICTURES)}


def require_input(name: str) -> None:
    if name != "-" and not Path(name).exists():
        raise UserError(f"{name}: no such file; input= takes a path, or - for standard input")


def _optional_columns(generator: Generator) -> Columns:
    task = generator.task
    optional: dict[str, tuple[str, ...]] = {"terms": ("term",), "draft": ("drafts",)}
    if task.takes_budget:  # elsewhere a column of such a name is not meant as a control
        controls = {"length": (), "attribute": ("attributes",)} | ({"template": ()} if task.inputs else {})
        usable = {"template", *generator.decoder.honours} - ({"attribute"} if task.inputs else set())
        optional |= {name: others for name, others in controls.items() if name in usable}
    if "language" in task.columns and "language" in task.adjustable:
        optional["language"] = task.columns["language"]
    return (
        optional | dict.fromkeys(LIMITS if task.takes_budget else (), ()) | dict(task.request_columns or {})
    )


class Document(str):
    """A whole file's text."""

    path: Path


def _document(file: Path) -> Document | UserError:
    try:
        document = Document(read_text(file))
        document.path = file
        return document
    except UserError as error:
        return error


def _unwrapped(lines: Iterable[tuple[int, str | UserError]]) -> Iterator[tuple[int, str | UserError]]:
    """A long line that stops in mid-sentence goes on in the next. They are one input, with its line break."""
    held: list[str] = []
    first = 0
    for number, line in lines:
        is_text = isinstance(line, str) and line.strip()
        if is_text:
            first = first if held else number
            held.append(str(line))
        if held and not (is_text and _WRAPPED.match(held[-1])):
            yield first, "\n".join(held)
            held = []
        if not is_text:
            yield number, line
    if held:
        yield first, "\n".join(held)


def read_inputs(name: str, generator: Generator, column: str | None = None) -> Iterator[tuple[str, Any]]:
    """Each input with its origin, or the error for a bad line. Paths in a list start from its folder."""
    path, task = Path(name), generator.task
    kind = source.kind if (source := generator.codecs.get("source")) else None
    noun, suffixes = MEDIA.get(kind or "", ("text files", {".txt", ".md"}))
    columns, is_media = {"source": task.columns.get("source", ("template", "prompt", "text"))}, kind in MEDIA
    require_input(name)
    if column and (path.is_dir() or path.suffix.lower() in RECORDINGS | PICTURES):
        raise UserError(f"column= names a column of a table, and {name} is none")
    if kind == "audio" and is_data_folder(path):
        yield from read_utterances(path).values()
    elif path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.suffix.lower() in suffixes and file.is_file())
        files = [file for file in files if not file.name.startswith("._")]  # macOS's notes on other files
        if not files:
            raise UserError(f"{name} holds no {noun}")
        yield from ((str(file), file if is_media else _document(file)) for file in files)
    elif path.suffix.lower() in RECORDINGS | PICTURES:
        if path.suffix.lower() not in suffixes:
            what = "picture" if path.suffix.lower() in PICTURES else "recording"
            raise UserError(f"{name} is a {what}, and this checkpoint reads {noun if is_media else 'text'}")
        yield name, path
    elif (column or is_table(name)) and (
        rows := read_controls(
            name,
            columns,
            _optional_columns(generator),
            always=task.request_columns is not None,
            column=column,
        )
    ) is not None:
        for number, (record, controls) in enumerate(rows):
            if not number and "length" in controls:
                note(f"{name}: the column `length` sets each output's number of words; rename it otherwise")
            yield (
                record.origin,
                {"source": record.media("source") if is_media else task.source_of(record), **controls},
            )
    elif is_table(name) and is_media:
        yield from ((record.origin, record.media("source")) for record in read_records([name], columns))
    else:
        if is_table(name):
            note(f"{name} has no column called 'source', so each whole line is an input; column= chooses one")
        lines: Iterable[tuple[int, str | UserError]] = enumerate(scan_lines(name), start=1)
        for number, line in _unwrapped(lines) if task.keeps_layout else lines:
            yield (
                f"{display_name(name)}:{number}",
                path.parent / line if is_media and isinstance(line, str) and line.strip() else line,
            )


def recording_of(item: Any) -> Path | Clip | None:
    source = item.get("source") if isinstance(item, Mapping) else item
    return source if isinstance(source, Path | Clip) else None


def with_drafts(inputs: Iterable[tuple[str, Any]], name: str, file: str) -> list[tuple[str, Any]]:
    """The inputs from `name`, each with its line of `file`. Both are read whole, to compare their lengths."""
    if name == file == "-":
        raise UserError("standard input ('-') can stand for only one of input= and draft=")
    drafts, items = list(read_lines(file)), list(inputs)
    if len(drafts) != len(items):
        raise UserError(
            f"draft= needs a line for each input, but {display_name(file)} has {len(drafts)} "
            f"and {display_name(name)} has {len(items)}"
        )
    drafted = []
    for (origin, item), draft in zip(items, drafts, strict=True):
        fields = item if isinstance(item, Mapping) else {"source": item}
        if fields.get("draft"):
            raise UserError(f"{origin}: the row has a draft, and draft= gives another; keep one")
        drafted.append((origin, item if isinstance(item, UserError) else {**fields, "draft": draft}))
    return drafted
