"""A chat whose speakers are letters, so that a small model need not learn to copy names."""

import re
from typing import Self

LETTERS = "αβγδεζηθ"  # pretrained vocabularies have them, and chats rarely do
_SPEAKER = re.compile(r"^([^\W\d][^:\n]{0,29}):\s", re.M)
_LETTER = re.compile(f"[{LETTERS}]")


class Chat(str):
    names: list[str]

    def __new__(cls, text: str) -> Self:
        found = () if _LETTER.search(text) else _SPEAKER.findall(text)
        names = list(dict.fromkeys(name.strip() for name in found))[: len(LETTERS)]
        chat = super().__new__(cls, _hidden(text, names))
        chat.names = names
        return chat

    def hide(self, text: str) -> str:
        return _hidden(text, self.names)

    def reveal(self, text: str) -> str:
        """A letter beyond the chat's speakers is taken for the last of them."""
        if not self.names:
            return text
        return _LETTER.sub(lambda match: self.names[min(LETTERS.index(match[0]), len(self.names) - 1)], text)


def _hidden(text: str, names: list[str]) -> str:
    if not names:
        return text
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w'’])(?:{choices})(?!\w)", lambda match: LETTERS[names.index(match[0])], text)
