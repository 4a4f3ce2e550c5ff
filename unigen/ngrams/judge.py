"""Telling a text's style or class, and how fluent it is, by n-gram models that no loss ever reads."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from unigen.errors import unknown_name
from unigen.ngrams.words import END, START, WordModel
from unigen.storage import write_text
from unigen.text.words import word_texts

STYLES = "styles.json"
ORDER = 3


def styles_in(folder: Path | None) -> list[str]:
    return list(json.loads((folder / STYLES).read_bytes())) if folder and (folder / STYLES).exists() else []


class Judge:
    """A word trigram model of each style, over one vocabulary. The likeliest model names a text's style."""

    def __init__(self, folder: Path) -> None:
        self.models = {
            own: WordModel.load(folder / f"{n}.safetensors") for n, own in enumerate(styles_in(folder))
        }

    @staticmethod
    def write(folder: Path, texts: Sequence[tuple[str, str]]) -> None:
        rows = [(style, word_texts(text.lower())) for style, text in dict.fromkeys(texts)]
        counts = Counter(word for _, words in rows for word in words)
        styles, known = sorted({style for style, _ in rows}), [word for word in counts if counts[word] > 1]
        folder.mkdir(parents=True, exist_ok=True)
        for number, style in enumerate(styles):
            model = WordModel.fit((words for own, words in rows if own == style), ORDER, known=known)
            model.table.save(folder / f"{number}.safetensors")
        write_text(folder / STYLES, json.dumps(styles))

    def _score(self, text: str, style: str) -> float:
        if style not in self.models:
            raise unknown_name("style", style, self.models)
        return self.models[style].score(START, *map(self.models[style].id_of, word_texts(text)), END)

    def style_of(self, text: str) -> str:
        return max(self.models, key=lambda style: self._score(text, style))

    def perplexity(self, texts: Sequence[str], styles: Sequence[str]) -> float:
        total = sum(self._score(text, style) for text, style in zip(texts, styles, strict=True))
        return math.exp(-total / sum(len(word_texts(text)) + 1 for text in texts))
