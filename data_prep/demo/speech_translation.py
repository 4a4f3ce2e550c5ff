"""The speech demo's recordings, with German translations made by rule."""

import re
from collections.abc import Sequence

from unigen.data.corpus import Split
from unigen.data.records import Record
from unigen_data_prep.demo.speech import DemoSpeech

_DIGITS = {
    "zero": "null",
    "one": "eins",
    "two": "zwei",
    "three": "drei",
    "four": "vier",
    "five": "fünf",
    "six": "sechs",
    "seven": "sieben",
    "eight": "acht",
    "nine": "neun",
}
_VERBS = {
    "call": "anrufen",
    "dial": "wählen",
    "go": "gehen",
    "turn": "abbiegen",
    "play": "spielen",
    "stop": "anhalten",
    "open": "öffnen",
    "close": "schließen",
}
_OBJECTS = {
    "left": "nach links",
    "right": "nach rechts",
    "back": "nach hinten",
    "track": "den Titel",
    "door": "die Tür",
    "window": "das Fenster",
}


def translate(command: str) -> str:
    """A verb goes after its object, and a number gets a word before it."""
    command = re.sub(rf"(\w+) ({'|'.join(_OBJECTS)})", r"\2 \1", command)
    command = re.sub("|".join(_DIGITS), r"Nummer \g<0>", command, count=1)
    words = _DIGITS | _VERBS | _OBJECTS
    return " ".join(words.get(word, word) for word in command.split())


class DemoSpeechTranslation(DemoSpeech):
    """Synthetic: English commands spoken by eSpeak NG, to German."""

    task = "speech_translation"

    def read(self, split: Split) -> Sequence[Record]:
        return [
            record.with_fields(target=translate(record.text("target")), transcript=record.text("target"))
            for record in super().read(split)
        ]
