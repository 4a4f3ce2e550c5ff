"""A correction as a tag for each word, from a vocabulary of tags that is fitted to the data."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.framed import FramingCodec
from unigen.codecs.pretrained import PretrainedText
from unigen.console import note
from unigen.derived.base import Derived
from unigen.derived.spelling import FAR, Speller
from unigen.derived.tagging import CASES, DELETE, KEEP, MERGE, SPELL, SUFFIX, apply_tags, gold_tags, rewritten
from unigen.ngrams.words import WordModel
from unigen.streams import Example
from unigen.text.words import Word, split_words, word_texts

LEXICON = "lexicon.safetensors"
FIXED = (KEEP, "UNKNOWN", DELETE, MERGE, SPELL, *CASES)
KEPT, UNKNOWN = range(2)  # their ids; an unknown tag says only that the word is wrong
START_HINT, HINTS = FAR + 1, FAR + 2
ROUNDS = 5
COUNTED, TRIED = 30_000, 2000  # pairs that choose the tags, and that measure what those can express


class EditTags(Derived):
    """(1 + words, 3): a frame, what the speller makes of the word, and the tag."""

    kind = "edits"

    def __init__(self, text: FramingCodec, most_tags: int) -> None:
        super().__init__(text)
        self.most_tags = most_tags

    def fit(self, values: Iterable[Example]) -> None:
        pairs = list(dict.fromkeys((example["source"], example["target"]) for example in values))
        known = self.text.whole_words() if isinstance(self.text, PretrainedText) else ()
        correct = map(word_texts, dict.fromkeys(target for _, target in pairs))
        self.speller = Speller(WordModel.fit(correct, 2, known=known))
        pairs = [pairs[place] for place in np.random.default_rng(0).permutation(len(pairs))]
        counts = Counter(
            tag
            for source, target in pairs[:COUNTED]
            for tag in gold_tags(word_texts(source), word_texts(target), self.speller.correct)
        )
        common = (tag for tag, count in counts.most_common() if count > 1)
        self.adopt(list(dict.fromkeys([*FIXED, *common]))[: max(self.most_tags, len(FIXED))])
        if changed := [pair for pair in pairs if pair[0] != pair[1]][-TRIED:]:
            share = sum(self.expresses(*pair) for pair in changed) / len(changed)
            note(f"{len(self.names)} tags express {share:.1%} of {len(changed)} changed pairs.")

    def expresses(self, source: str, target: str) -> bool:
        words, wanted = split_words(source), word_texts(target)
        for _ in range(ROUNDS):
            tags = gold_tags([word.text for word in words], wanted, self.speller.correct, self.ids)
            words = apply_tags(
                words, [tag if tag in self.ids else KEEP for tag in tags], self.speller.correct
            )
            if [word.text for word in words] == wanted:
                return True
        return False

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.speller.model.table.save(folder / LEXICON)

    def load(self, folder: Path) -> None:
        super().load(folder)
        self.speller = Speller(WordModel.load(folder / LEXICON))

    def named(self, words: Sequence[Word], ids: Sequence[int]) -> list[str]:
        """A model's tags, less any change of ending that would make up a word."""
        tags, texts = [self.names[own] for own in ids], [word.text for word in words]
        for place, tag in enumerate(tags[1:]):
            if (
                tag.startswith(SUFFIX)
                and rewritten(tag, texts, place, self.speller.correct).lower() not in self.speller.model.ids
            ):
                tags[1 + place] = KEEP
        return tags

    def hints(self, words: Sequence[Word]) -> list[int]:
        return [START_HINT, *(self.speller.hint(word.text) for word in words)]

    def encode(self, value: Example) -> NDArray[np.int64]:
        words, frames = self.located(value["source"])
        tags = gold_tags(
            [word.text for word in words], word_texts(value["target"]), self.speller.correct, self.ids
        )
        return np.column_stack(
            [[0, *frames], self.hints(words), [self.ids.get(tag, UNKNOWN) for tag in tags]]
        )
