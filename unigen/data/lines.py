"""UTF-8 text files, line by line. Only a newline ends a line, so N lines always give N items."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from unigen.data.faults import refuse
from unigen.data.sequences import Spool
from unigen.errors import UserError

MAX_LINE_BYTES = 1_000_000


def read_lines(path: str | Path) -> Iterator[str]:
    """Yield the lines of a file, a `.gz` file or standard input (`-`), without their endings."""
    for line in scan_lines(path):
        if isinstance(line, UserError):
            refuse(line)
        yield line if isinstance(line, str) else ""  # later lines keep their numbers


def scan_lines(path: str | Path) -> Iterator[str | UserError]:
    """As `read_lines`, but a bad line gives its error and the reading goes on."""
    with _open(path) as stream:
        number = 0
        # A bounded read refuses a huge line without holding it; the 2 leaves room for "\r\n".
        while raw := stream.readline(MAX_LINE_BYTES + 2):
            number += 1
            line = raw.removesuffix(b"\n").removesuffix(b"\r")
            if len(line) > MAX_LINE_BYTES:
                yield UserError(
                    f"{display_name(path)}:{number}: the line is over the limit of {MAX_LINE_BYTES:,} bytes"
                )
                while raw and not raw.endswith(b"\n"):
                    raw = stream.readline(MAX_LINE_BYTES)
                continue
            if number == 1 and b"\r" in line and not raw.endswith(b"\n"):
                cause = "lines end in a lone carriage return; save the file with LF or CRLF"
                yield UserError(f"{display_name(path)}:1: {cause}")
                continue
            try:
                yield line.decode("utf-8-sig" if number == 1 else "utf-8")
            except UnicodeDecodeError as error:
                yield _not_utf8(error, path, number)


def read_pieces(path: str | Path) -> Iterator[str]:
    """A file's text in pieces of bounded size, for formats such as JSON whose lines have any length."""
    decoder, line = codecs.getincrementaldecoder("utf-8-sig")(), 1
    with _open(path) as stream:
        try:
            while raw := stream.read(MAX_LINE_BYTES):
                yield decoder.decode(raw)
                line += raw.count(b"\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            raise _not_utf8(error, path, line) from None


def read_text(path: str | Path) -> str:
    return "".join(read_pieces(path))


def read_aligned(paths: Sequence[str | Path]) -> Sequence[tuple[str, ...]]:
    """Line n of every file, for each n."""
    return Spool(side_by_side(paths, [Spool(read_lines(path)) for path in distinct_streams(paths)]))


def distinct_streams[Name: str | Path](paths: Sequence[Name]) -> Sequence[Name]:
    """The paths, if at most one is standard input."""
    if sum(str(path) == "-" for path in paths) > 1:
        raise UserError("standard input ('-') can stand for only one of the files")
    return paths


def side_by_side[Line](
    paths: Sequence[str | Path], files: Sequence[Sequence[Line]]
) -> Iterator[tuple[Line, ...]]:
    """Item n of what was read from each path, for each n."""
    for path, lines in zip(paths, files, strict=True):
        if len(lines) != len(files[0]):
            raise UserError(
                f"line-aligned files must have the same number of lines, but {display_name(paths[0])} "
                f"has {len(files[0])} and {display_name(path)} has {len(lines)}"
            )
    return zip(*files, strict=True)


def display_name(path: str | Path) -> str:
    """What messages call the file."""
    return "<stdin>" if str(path) == "-" else str(path)


@contextmanager
def _open(path: str | Path) -> Iterator[BinaryIO | io.BufferedIOBase]:
    try:
        if str(path) == "-":
            yield sys.stdin.buffer
        else:
            with gzip.open(path) if str(path).lower().endswith(".gz") else Path(path).open("rb") as stream:
                yield stream
    except FileNotFoundError:
        raise UserError(f"{path}: no such file") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: not a complete gzip file ({error})") from None
    except OSError as error:
        raise UserError(f"{display_name(path)}: cannot be read: {error.strerror or error}") from None


def _not_utf8(error: UnicodeDecodeError, path: str | Path, first_line: int) -> UserError:
    line = first_line + error.object.count(b"\n", 0, error.start)
    return UserError(
        f"{display_name(path)}:{line}: not valid UTF-8 (byte 0x{error.object[error.start]:02x}); "
        "save the file as UTF-8 text"
    )
