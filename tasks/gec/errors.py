"""Synthetic errors, so that clean text is enough to train on. Only the word lists are English."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from random import Random

from unigen.text.words import Word, join_words, split_words, word_texts

ARTICLES = ("the", "the", "a", "an")
PREPOSITIONS = ("in", "on", "at", "of", "to", "for", "with", "about", "from", "by")
_CONFUSED = (
    "is are|was were|has have|does do|doesn't don't|this these|that those|be is are been|a an|their there"
    "|then than|to too|much many|other another others|who which that|its it|your you|them they their|it they"
    "|lose loose|were where|life live|man men|woman women|child children|people peoples person|think thing"
    "|will would|make made|take took taken|go went gone|get got|give gave given|know knew known|see saw seen"
    "|come came|become became|say said|find found|tell told|buy bought|choose chose|spend spent"
    "|not no|good well"
)
_SOUNDS = "ie>ei ei>ie c>s s>c c>k ph>f ou>o ea>e ee>ea ent>ant ant>ent ence>ance tion>sion y>i i>y th>t"
_ENDINGS = ("", "s", "es", "ed", "d", "ing", "ly")
VOWELS = "aeiou"
CONFUSIONS: dict[str, list[str]] = {}
for _group in map(str.split, _CONFUSED.split("|")):
    for _word in _group:
        CONFUSIONS.setdefault(_word, []).extend(other for other in _group if other != _word)
SOUNDS = [pair.split(">") for pair in _SOUNDS.split()]


def misspell(word: str, random: Random) -> str:
    """One slip of the hand or of the ear. The first letter stays."""
    place = random.randrange(1, len(word))
    head, letter, tail = word[:place], word[place], word[place + 1 :]
    heard = [word[0] + word[1:].replace(old, new, 1) for old, new in SOUNDS if old in word[1:]]
    vowel = random.choice([at for at in range(1, len(word)) if word[at] in VOWELS] or [place])
    slips = [
        head + tail,
        head + letter * 2 + tail,
        head + tail[:1] + letter + tail[1:],
        head + random.choice(word.lower() + VOWELS) + letter + tail,
        *[word[:vowel] + random.choice(VOWELS) + word[vowel + 1 :]] * 2,
        re.sub(r"(.)\1", r"\1", word, count=1),
        random.choice(heard or [word]),
    ]
    return random.choice([slip for slip in slips if slip != word])


class ErrorMaker:
    """`rate` is the share of words that go wrong, on average; some sentences get far more."""

    def __init__(self, sentences: Iterable[str], rate: float) -> None:
        self.rate = rate
        self.counts = Counter(word for sentence in sentences for word in word_texts(sentence))

    def _forms(self, word: str) -> list[str]:
        """The text's other words with this stem."""
        stems = {
            word.removesuffix(end) for end in _ENDINGS if word.endswith(end) and len(word) - len(end) > 2
        }
        stems |= (
            {word[:-3] + "y"}
            if word.endswith(("ies", "ied"))
            else {word[:-3] + "e"}
            if word.endswith("ing")
            else set()
        )
        forms = {stem + end for stem in stems if stem in self.counts for end in _ENDINGS} | {
            word[:-1] + "ing" * word.endswith("e")
        }
        return sorted(form for form in forms - {word, word[:-1]} | stems - {word} if self.counts[form] > 1)

    def _choices(self, text: str, is_first: bool, random: Random) -> list[tuple[float, Callable[[], str]]]:
        """What may become of a word, each with how often it does at a rate of one."""
        lower, pick = text.lower(), random.choice
        if not text[0].isalnum():
            return [({",": 2.5, ".": 0.5, "?": 0.5}.get(text, 0.0), str), (0.6 * (text == "'s"), lambda: "s")]
        is_name = text[0].isupper() and not is_first

        def inflected() -> str:
            forms = self._forms(text)
            return pick(forms) if forms else text

        def twice() -> str:
            once = misspell(text, random)
            return misspell(once, random) if len(text) > 6 and random.random() < 0.3 else once

        spelling = (0.1 + 0.09 * min(len(text) - 3, 8)) * (len(text) > 3 and text.isalpha())
        return [
            (spelling * (0.05 if is_name else 1), twice),
            (0.5 * (text.islower() and len(text) > 3 and lower not in CONFUSIONS), inflected),
            (0.5 * (lower in CONFUSIONS), lambda: pick(CONFUSIONS[lower])),
            (0.9 * (text in ARTICLES), str),
            (0.35 * (text in PREPOSITIONS), str),
            (0.35 * (text in PREPOSITIONS), lambda: pick(PREPOSITIONS)),
            (0.2 * (text in ("is", "are", "be", "that", "it", "have", "and")), str),
            (
                (2.5 if text.split("'")[0] == "I" else 0.15 if is_name else 1.0) * (text != lower),
                lambda: lower,
            ),
            (0.02 * text.islower(), text.capitalize),
            (1.5 * ("'" in text), lambda: text.replace("'", "")),
            (
                0.07 * text.islower(),
                lambda: f"{pick((*ARTICLES, *ARTICLES, *PREPOSITIONS[:6], 'is'))} {text}",
            ),
            (0.01, lambda: f"{text} {text}"),
            (0.03 * text.isalpha(), lambda: f"{text},"),
            (0.3 * bool(cut := self._compound(text)), lambda: f"{text[:cut]} {text[cut:]}"),
        ]

    def _compound(self, word: str) -> int:
        return next(
            (
                cut
                for cut in range(3, len(word) - 2)
                if min(self.counts[word[:cut]], self.counts[word[cut:]]) > 20
            ),
            0,
        )

    def __call__(self, sentence: str, random: Random) -> str:
        rate, words, spoilt = self.rate * random.uniform(0.3, 1.7), split_words(sentence), list[Word]()
        for place, word in enumerate(words):
            draw, text = random.random() / max(rate, 1e-9), word.text
            for weight, change in self._choices(text, not place, random) if draw < 4 else ():
                if (draw := draw - weight) < 0:
                    text = change()
                    break
            joins = place and word.text.islower() and random.random() < 0.02 * rate
            if text:
                spoilt.append(Word("" if joins or not spoilt else word.gap, text))
        return join_words(spoilt) or sentence
