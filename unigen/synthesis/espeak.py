"""Text to phonemes through eSpeak NG, which also reads out numbers, symbols and abbreviations."""

import ctypes
import re
import threading
from functools import cache, lru_cache
from typing import NamedTuple

from unigen.errors import UserError

_NO_PLAYBACK, _DO_NOT_EXIT, _UTF8 = 0x02, 0x8000, 1
_IPA_WITH_BARS = 0x02 | ord("|") << 8
_LONGEST_CLAUSE = 400  # phonemes; eSpeak drops the rest of a clause that fills its buffers
_ENDING = re.compile(r"([.,;:!?…—–])\W*\w?$")  # eSpeak reads one character ahead
_TITLE = re.compile(r"\b(Mr|Mrs|Ms|Dr|Prof|St|vs)\.(?= \w)")  # eSpeak would end a sentence at its full stop
_LANGUAGE_SWITCH = re.compile(r"\([\w-]+\)")

_lock = threading.Lock()  # the library keeps its state in globals


class Clause(NamedTuple):
    words: list[list[str]]  # each word's phonemes in IPA; a stress mark leads its vowel
    ending: str  # the punctuation after it, if any


@cache
def _library() -> ctypes.CDLL:
    import espeakng_loader  # type: ignore[import-untyped]

    library, data = ctypes.CDLL(espeakng_loader.get_library_path()), espeakng_loader.get_data_path()
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    if library.espeak_Initialize(_NO_PLAYBACK, 0, data.encode(), _DO_NOT_EXIT) <= 0:
        raise UserError(f"eSpeak NG cannot open its data in {data}; install unigen under a shorter path")
    return library


@lru_cache(maxsize=1)  # the voice in use
def _choose(voice: str) -> None:
    if not re.fullmatch(r"[a-z0-9-]{2,30}", voice) or _library().espeak_SetVoiceByName(voice.encode()):
        raise UserError(f"task.accent={voice}: eSpeak NG has no such voice; try en-us, en, de or fr")


def clauses(text: str, voice: str) -> list[Clause]:
    with _lock:
        _choose(voice)
        return _read(_tidy(text))


def _tidy(text: str) -> str:
    # Control characters are commands to eSpeak, and a double bracket opens its own phoneme notation.
    spaced = re.sub(r"[\0-\x1f\x7f-\x9f\[\]]", " ", text).replace("—", " — ")
    return _TITLE.sub(r"\1", " ".join(spaced.split()))


def _read(text: str) -> list[Clause]:
    content = text.encode(errors="replace")
    buffer = ctypes.create_string_buffer(content)
    cursor, start = ctypes.c_void_p(ctypes.addressof(buffer)), 0
    pieces = []
    while cursor.value:
        spoken = _library().espeak_TextToPhonemes(ctypes.byref(cursor), _UTF8, _IPA_WITH_BARS) or b""
        stop = cursor.value - ctypes.addressof(buffer) if cursor.value else len(content)
        if spoken.count(b"|") > _LONGEST_CLAUSE:
            middle = text.rfind(" ", 0, len(text) // 2) + 1 or len(text) // 2
            return _read(text[:middle]) + _read(text[middle:])
        pieces.append((content[max(0, start - 1) : stop].decode(errors="ignore"), spoken.decode()))
        start = stop
    found = []
    for written, spoken in pieces:
        words = [
            [unit for unit in word.split("|") if unit] for word in _LANGUAGE_SWITCH.sub("", spoken).split()
        ]
        ending = _ENDING.search(written)
        if any(words):
            found.append(Clause([word for word in words if word], ending[1] if ending else ""))
    return found
