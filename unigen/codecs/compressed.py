"""MP3, AAC and the sound of a video, through FFmpeg's libraries.

libsndfile opens MP3 too, but stops where it expects the end: early, in a joined file or one with no header.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from unigen.console import note

# No playlists, and no protocol: a recording must not make FFmpeg open another file or an address.
LIMITS = {"format_whitelist": "mp3,aac,mov,matroska,flac,wav,ogg", "protocol_whitelist": "none"}
MOST_LOST = 2  # seconds that may fail to decode, before the file counts as damaged
LEAST_GAP, MOST_GAP = 0.1, 3600  # seconds without sound that a file's own clock shows


@contextmanager
def _sound(file: BinaryIO) -> Iterator[Any]:
    file.seek(0)
    with av.open(file, "r", container_options=LIMITS) as container:
        if not container.streams.audio:
            raise ValueError("it has no sound")
        yield container.streams.audio[0]


def _origin(stream: Any) -> float:
    """When the file begins on its own clock; a video's sound may begin later."""
    return float(stream.container.start_time or 0) / av.time_base


def _seconds(stream: Any, name: object) -> float:
    """The length of what is there, which a header may misstate."""
    packets = [(packet.pts, packet.duration or 0) for packet in stream.container.demux(stream) if packet.size]
    ends = (float((start + ticks) * stream.time_base) - _origin(stream) for start, ticks in packets if start)
    seconds = max([float(sum(ticks for _, ticks in packets) * stream.time_base), *ends])
    if (stated := float((stream.duration or 0) * stream.time_base)) > seconds + MOST_LOST:
        note(f"{name} holds {seconds:.0f} s of sound, but should have about {stated:.0f}; it may be damaged")
    return seconds


def _blocks(stream: Any) -> Iterator[NDArray[np.float32]]:
    """(time, channels) as the stream begins, though a joined file may change."""
    form, resampler, lost = None, av.AudioResampler(), 0
    origin, reached = _origin(stream), 0.0
    target = {"format": "fltp", "layout": stream.cctx.layout, "rate": stream.cctx.rate}
    for packet in stream.container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:  # such as the tag between two joined files, which holds no sound
            if (lost := lost + (packet.duration or 0) * stream.time_base) > MOST_LOST:
                raise
            continue
        for frame in frames:
            if form != (form := (frame.format.name, frame.layout.name, frame.rate)):
                resampler = av.AudioResampler(**target)
            if (gap := (frame.time or 0) - origin - reached) > LEAST_GAP:  # silence keeps later words in time
                if gap > MOST_GAP:
                    raise ValueError(f"its sound has a gap of {gap:.0f} s")
                silence = np.zeros((round(LEAST_GAP * stream.cctx.rate), stream.cctx.channels), np.float32)
                yield from repeat(silence, round(gap / LEAST_GAP))
                reached += gap
            reached += frame.samples / frame.rate
            yield from (own.to_ndarray().T for own in resampler.resample(frame))  # type: ignore[misc]


@contextmanager
def decoding(file: BinaryIO, name: object) -> Iterator[tuple[int, int, Callable[[int], NDArray[np.float32]]]]:
    """The rate, about how many frames there are, and a function that reads the next of them."""
    try:
        with _sound(file) as stream:
            frames = round(_seconds(stream, name) * stream.cctx.rate)
        with _sound(file) as stream:
            blocks, held = _blocks(stream), np.zeros((0, stream.cctx.channels), np.float32)

            def read(count: int) -> NDArray[np.float32]:
                nonlocal held
                parts, size = [held], len(held)
                while size < count and (block := next(blocks, None)) is not None:
                    parts.append(block)
                    size += len(block)
                taken, held = np.split(np.concatenate(parts), [count])
                return np.asarray(taken)

            yield stream.cctx.rate, frames, read
    except av.FFmpegError as error:
        raise ValueError("it is damaged, or not WAV, FLAC, MP3, Ogg, Opus, AAC, MP4 or WebM") from error
