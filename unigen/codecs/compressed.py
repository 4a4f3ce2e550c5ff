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

from unigen.codecs.damage import Damaged, stated_mp3_frames
from unigen.console import note

# No playlists, and no protocol: a recording must not make FFmpeg open another file or an address.
LIMITS = {"format_whitelist": "mp3,aac,mov,matroska,flac,wav,ogg", "protocol_whitelist": "none"}
MOST_LOST, MOST_LOST_SHARE = 2, 0.01  # seconds, and of the whole: up to both, a loss is only reported
PADDING = 4096  # zero bytes that a writer may add
TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")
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


def _weigh(lost: float, seconds: float, name: object) -> None:
    if lost > min(MOST_LOST, MOST_LOST_SHARE * seconds):
        raise Damaged(f"{lost:.3g} s of its sound is missing")
    if lost > 0:
        note(f"{name} is slightly damaged: {lost:.2g} s of its sound is missing")


def _seconds(stream: Any, mp3_frames: int, name: object) -> float:
    """The length of what is there, which must not be less than a header states."""
    container, kind = stream.container, stream.container.format.name
    count, ticks, end, is_cut = 0, 0, 0, False
    sizes: dict[bytes, int] = {}
    for packet in container.demux(stream):
        if packet.size:
            count, ticks = count + 1, ticks + (packet.duration or 0)
            end = max(end, (packet.pts or 0) + (packet.duration or 0))
            if kind == "mp3":  # a frame's first bytes settle its size
                header = bytes(memoryview(packet)[:3])
                sizes[header] = min(packet.size, usual := sizes.get(header, packet.size))
                is_cut = header[0] == 0xFF and packet.size < usual
    if is_cut:
        raise Damaged("its last frame is incomplete")
    seconds = max(float(ticks * stream.time_base), float(end * stream.time_base) - _origin(stream))
    if kind == "mp3":  # FFmpeg's own figure may be a guess from the bit rate
        _weigh((mp3_frames - 1 - count) * seconds / max(count, 1), seconds, name)
    elif kind != "aac":
        alone = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
        stated = float((stream.duration or 0) * stream.time_base) or alone - _origin(stream)
        _weigh(stated - seconds if stated - seconds > LEAST_GAP else 0, seconds, name)
    return seconds


def _decoded(stream: Any, seconds: float, name: object) -> Iterator[Any]:
    """The frames of sound. What does not decode is weighed, but for what lies before them and in tags."""
    lost, good_seconds, good_bytes, in_tag = 0.0, 0.0, 0, False
    for packet in stream.container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            content = bytes(packet).lstrip(b"\0")
            in_tag = in_tag or content.startswith(TAGS)  # as between two joined files
            if good_bytes and not in_tag and (content or packet.size > PADDING):
                lost += packet.size * good_seconds / good_bytes
            if lost > MOST_LOST:
                break
            continue
        good_seconds += sum(frame.samples / frame.rate for frame in frames)
        good_bytes, in_tag = good_bytes + packet.size, False
        yield from frames
    if not good_seconds:
        raise Damaged("none of its sound decodes")
    _weigh(lost, seconds, name)


def _blocks(stream: Any, frames: Iterator[Any]) -> Iterator[NDArray[np.float32]]:
    """(time, channels) as the stream begins, though a joined file may change."""
    form, resampler = None, av.AudioResampler()
    origin, reached = _origin(stream), 0.0
    target = {"format": "fltp", "layout": stream.cctx.layout, "rate": stream.cctx.rate}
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
    mp3_frames = stated_mp3_frames(file)
    try:
        with _sound(file) as stream:
            seconds = _seconds(stream, mp3_frames, name)
        with _sound(file) as stream:
            blocks = _blocks(stream, _decoded(stream, seconds, name))
            held = np.zeros((0, stream.cctx.channels), np.float32)

            def read(count: int) -> NDArray[np.float32]:
                nonlocal held
                parts, size = [held], len(held)
                while size < count and (block := next(blocks, None)) is not None:
                    parts.append(block)
                    size += len(block)
                taken, held = np.split(np.concatenate(parts), [count])
                return np.asarray(taken)

            yield stream.cctx.rate, round(seconds * stream.cctx.rate), read
    except av.FFmpegError as error:
        raise ValueError("it is damaged, or not WAV, FLAC, MP3, Ogg, Opus, AAC, MP4 or WebM") from error
