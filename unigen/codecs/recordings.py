"""Reading a recording, whole or a window at a time."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.damage import check_container, check_last_frame
from unigen.errors import UserError

PLAIN = (b"RIF", b"RF64", b"riff", b"fLaC", b"OggS", b"FORM", b"NIST", b"caff", b".snd")
"""How the files begin that libsndfile reads: WAV, FLAC, Ogg, AIFF, SPHERE, CAF and AU."""

UNKNOWN, HEADER = 2**62, 4096  # more frames than any file has, and more bytes than an empty one
MOST_CHANNELS = 64
OVERSHOOT = 0.5  # seconds by which a clip may end after its recording, as Kaldi allows
PAUSE = 0.4  # seconds over which a cut should be quiet: longer than a stop inside a word


@dataclass(frozen=True, slots=True)
class Clip:
    """A stretch of a recording, in seconds. Only that stretch is read."""

    path: Path
    start: float = 0.0
    end: float | None = None

    def __str__(self) -> str:
        return f"{self.path}#t={self.start:g},{'' if self.end is None else f'{self.end:g}'}".rstrip(",")


class Reader(NamedTuple):
    rate: int
    frames: int  # may be a little off for a compressed file
    read: Callable[[int], NDArray[np.float32]]  # the next frames (time[, channels]); fewer at the end
    is_bounded: bool = False  # `read` never gives more than `frames` in all


class Window(NamedTuple):
    samples: tuple[NDArray[np.float32], int]
    start: float  # seconds, like the rest
    own_start: float  # what lies before this, or after `own_end`, is context
    own_end: float
    duration: float  # of the whole recording


def _from_array(samples: Any, rate: int) -> Reader:
    samples, place = np.asarray(samples), 0
    if samples.ndim not in (1, 2) or samples.shape[1:] > (MOST_CHANNELS,) or rate <= 0:
        raise UserError(f"expected (time[, channels]) samples and a rate; found {samples.shape} at {rate} Hz")

    def read(count: int) -> NDArray[np.float32]:
        nonlocal place
        place += count
        return np.asarray(samples[place - count : place], np.float32)

    return Reader(rate, len(samples), read)


def _from_file(file: Any, clip: Clip, name: object) -> Reader:
    rate, start, end = file.samplerate, clip.start, clip.end
    first, last = round(start * rate), file.frames if end is None else round(end * rate)
    if not 0 <= first <= min(last, file.frames) or last > file.frames + OVERSHOOT * rate:
        raise UserError(f"{name} lasts {file.frames / rate:.2f} s, so has no {start:g} to {end} s")
    if first:
        file.seek(first)
    frames = left = min(last, file.frames) - first

    def read(count: int) -> NDArray[np.float32]:
        nonlocal left
        samples: NDArray[np.float32] = file.read(min(count, left), dtype="float32")
        left -= len(samples)
        return samples

    return Reader(rate, frames, read, is_bounded=True)


def _is_plain(source: BinaryIO) -> bool:
    """Whether libsndfile reads it all. Of joined Ogg streams, each with a serial number, it reads one."""
    opening = ending = source.read(18)
    if opening.startswith(b"OggS"):
        source.seek(max(0, source.seek(0, io.SEEK_END) - 2**16))
        ending = b"OggS" + source.read().rpartition(b"OggS")[2]
    source.seek(0)
    return not opening or (opening.startswith(PLAIN) and opening[14:18] == ending[14:18])


@contextmanager
def opened(value: Any) -> Iterator[Reader]:
    """Open a path, a `Clip`, a file's bytes, or `(samples, rate)`, without decoding it."""
    if isinstance(value, tuple):
        yield _from_array(*value)
        return
    import soundfile

    clip = value if isinstance(value, Clip) else None
    value = clip.path if clip else value
    if not isinstance(value, str | bytes | PathLike):
        raise UserError(f"expected a recording's path or (samples, rate), not {type(value).__name__}")
    name = "the recording" if isinstance(value, bytes) else value
    try:
        with io.BytesIO(value) if isinstance(value, bytes) else Path(value).open("rb", buffering=0) as source:
            is_whole = not clip or clip.end is None  # a corpus may have a thousand clips of one file
            if is_whole:
                check_container(source, name)
            if _is_plain(source) or clip:  # only libsndfile seeks to the sample
                # Given a descriptor, it reads without calling back into Python.
                handle = source if isinstance(value, bytes) else source.fileno()
                with soundfile.SoundFile(handle, closefd=False) as file:
                    # A recorder that crashed or wrote to a pipe left no length in the header.
                    if 0 < file.frames < UNKNOWN or clip or source.seek(0, io.SEEK_END) <= HEADER:
                        if is_whole and file.format == "FLAC" and 0 < file.frames < UNKNOWN:
                            check_last_frame(file)
                        yield _from_file(file, clip or Clip(Path()), name)
                        return
            from unigen.codecs.compressed import decoding

            with decoding(source, name) as parts:
                yield Reader(*parts)
    except soundfile.LibsndfileError as error:
        raise UserError(f"cannot read {name} as audio: {error.error_string}") from None
    except ValueError as error:
        raise UserError(f"cannot read {name} as audio: {error}") from None
    except OSError as error:
        raise UserError(f"cannot read {name}: {error.strerror or error}") from None


def _quietest(samples: NDArray[np.float32], first: int, last: int, span: int) -> int:
    """The middle of the quietest `span` frames from `first` to `last`."""
    stretch = samples[first:last].reshape(last - first, -1)
    energy = np.einsum("tc,tc->t", stretch, stretch).cumsum(dtype=np.float64)
    return first + int((energy[span:] - energy[:-span]).argmin()) + span // 2


def windows(value: Any, seconds: float, context: float) -> Iterator[Window]:
    """Windows of at most `seconds`, which meet at pauses and each reach `context` past them."""
    with opened(value) as (rate, frames, read, _):
        size = max(16, int(seconds * rate))
        reach, span = min(round(context * rate), size // 8), max(1, min(round(PAUSE * rate), size // 8))
        held, start, own_start = read(size + 1), 0, 0  # a frame more shows whether the recording goes on
        while len(held) > size:
            cut = _quietest(held, size // 2, size - reach, span)
            times = (start, own_start, start + cut, max(frames, start + len(held)))
            yield Window((held[: cut + reach], rate), *(time / rate for time in times))
            held = np.concatenate([held[cut - reach :], read(cut - reach)])
            own_start, start = start + cut, start + cut - reach
        end = start + len(held)
        yield Window((held, rate), start / rate, own_start / rate, end / rate, end / rate)
