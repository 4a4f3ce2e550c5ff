"""What a recording's own structure shows of missing parts. Decoders go past most of them in silence."""

import io
import re
import zlib
from typing import Any, BinaryIO

from unigen.console import note

SLACK = 44  # bytes by which writers miscount their own header
UNSTATED = (0x7FFF, 0x8000, 0xFFFF)  # the high half of a size that was written before it was known
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Damaged(ValueError):
    def __init__(self, evidence: str) -> None:
        super().__init__(f"it is cut short or damaged ({evidence}); to use what is left, convert it anew")


def check_container(source: BinaryIO, name: object) -> None:
    """Raise `Damaged` for a WAV or AIFF that is shorter than it says, or an Ogg file with a broken page."""
    opening, size = source.read(28), source.seek(0, io.SEEK_END)
    stated = 0
    match opening[:4]:
        case b"RIFF" | b"RIFX" | b"FORM" as kind:
            stated = int.from_bytes(opening[4:8], "little" if kind == b"RIFF" else "big")
            stated *= stated >> 16 not in UNSTATED
        case b"RF64":
            stated = int.from_bytes(opening[20:28], "little", signed=True)
        case b"OggS":
            _check_pages(source, size, name)
    if stated > size + SLACK - 8:
        raise Damaged(f"it has {size:,} of the {stated + 8:,} bytes that its header states")
    source.seek(0)


def _check_pages(source: BinaryIO, size: int, name: object) -> None:
    place, has_ended = source.seek(0), False
    while place < size:
        header = source.read(27)
        if has_ended and not header.startswith(b"OggS"):  # a tag may follow the last page
            return
        lengths = source.read(header[-1])
        page = header[:22] + bytes(4) + header[26:] + lengths + source.read(sum(lengths))
        # Ogg's checksum is zlib's with every bit order reversed, and with no inversion at either end.
        checksum = zlib.crc32(page.translate(_MIRRORED), 2**32 - 1) ^ (2**32 - 1)
        if not page.startswith(b"OggS") or checksum.to_bytes(4).translate(_MIRRORED) != header[22:26]:
            raise Damaged(f"the Ogg page at byte {place:,} is broken")
        place, has_ended = place + len(page), bool(header[5] & 4)
    if not has_ended:  # some messengers write whole recordings so
        note(f"{name} lacks the mark that ends an Ogg stream; it may be cut short")


def check_last_frame(file: Any) -> None:
    """A FLAC file would fail only when the reading gets there, which may take long."""
    try:
        file.seek(file.frames - 1)
        is_whole = len(file.read(1)) == 1
        file.seek(0)
    except RuntimeError:
        is_whole = False
    if not is_whole:
        raise Damaged(f"it ends before the {file.frames / file.samplerate:.1f} s that its header states")


def stated_mp3_frames(source: BinaryIO) -> int:
    """The count in the first frame's Xing or VBRI header; 0 if there is none."""
    source.seek(0)
    tag = source.read(10)  # an ID3 tag's size has 7 bits a byte
    source.seek(10 + sum(byte << 7 * at for at, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else 0)
    found = re.search(
        rb"(?s)(?:(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f]|VBRI.{10})(.{4})", source.read(64)
    )
    return int.from_bytes(found[1]) if found else 0
