"""Edit tags: which turn a sentence into its correction, and what they do to its words.

A sentence has one tag for its start, which can only append, and one for each word.
"""

from collections.abc import Callable, Container, Iterator, Sequence

from unigen.text.words import Word, changed_runs, closes, natural_gap, split_words

KEEP, DELETE, MERGE, SPELL = "KEEP", "DELETE", "MERGE", "SPELL"
CASES: dict[str, Callable[[str], str]] = {"CAPITAL": str.capitalize, "LOWER": str.lower, "UPPER": str.upper}
APPEND, REPLACE, SUFFIX = "APPEND ", "REPLACE ", "SUFFIX "  # with a word, or with `old>new` endings
ENDINGS = frozenset({"", "s", "es", "ies", "y", "e", "d", "ed", "ied", "ing", "ly"})
WIDEST = 100  # pairs of words in a changed stretch that are compared; a larger one is paired in order

type Correct = Callable[[str, str, str], str | None]
"""A speller: from a word between its neighbours to its correction."""


def _cased_like(model: str, word: str) -> str:
    return word[:1].upper() + word[1:] if model[:1].isupper() and model != "I" else word


def rewritten(tag: str, texts: Sequence[str], place: int, correct: Correct) -> str:
    word = texts[place]
    if tag in CASES:
        return CASES[tag](word)
    if tag == SPELL:
        before, after = texts[place - 1] if place else "", texts[place + 1] if place + 1 < len(texts) else ""
        return _cased_like(word, correct(before, word, after) or word)
    if tag.startswith(REPLACE):
        return _cased_like(word, tag.removeprefix(REPLACE))
    if tag.startswith(SUFFIX):
        old, new = tag.removeprefix(SUFFIX).split(">")
        return word.removesuffix(old) + new if word.endswith(old) and word.isalpha() else word
    return word


def _bridge(before: str, deleted: Word, after: Word) -> str:
    """The space that is left where a word went."""
    if not before or (deleted.gap and after.gap):
        return deleted.gap
    if deleted.text[0].isalnum():  # the marks around it keep their side
        return after.gap if before[-1].isalnum() else deleted.gap if after.text[0].isalnum() else ""
    return "" if closes(after.text) else deleted.gap or after.gap or natural_gap(before, after.text)


def apply_tags(words: Sequence[Word], tags: Sequence[str], correct: Correct) -> list[Word]:
    """Words keep their spacing and `start`; a new one has the `start` of the word that it follows."""
    texts, edited = [word.text for word in words], list[Word]()
    deleted: Word | None = None
    joins = tags[0].startswith(APPEND)  # the last word is new, so the space after it is too
    if joins and words:
        edited.append(words[0]._replace(text=tags[0].removeprefix(APPEND)))
    for place, (word, tag) in enumerate(zip(words, tags[1:], strict=True)):
        before = edited[-1].text if edited else ""
        if deleted:
            word = word._replace(gap=_bridge(before, deleted, word))
        elif joins and (not place or not word.gap):
            word = word._replace(gap=natural_gap(before, word.text))
        elif place and tags[place] == MERGE:
            word = word._replace(gap="")
        deleted, joins = word if tag == DELETE else None, tag.startswith(APPEND)
        if deleted:
            continue
        if (text := rewritten(tag, texts, place, correct)) == word.text:
            edited.append(word)
        else:
            retyped = before and closes(text) != closes(word.text)
            first, *others = split_words(text)
            edited.append(Word(natural_gap(before, text) if retyped else word.gap, first.text, word.start))
            edited += [other._replace(start=word.start) for other in others]
            joins = closes(word.text) and not closes(text)
        if tag.startswith(APPEND):
            added = tag.removeprefix(APPEND)
            edited.append(Word(natural_gap(word.text, added), added, word.start))
    return _regrouped(edited)


def _regrouped(words: Sequence[Word]) -> list[Word]:
    """Merged words become one."""
    joined: list[Word] = []
    for word in words:
        if (
            joined
            and not word.gap
            and word.text[0].isalnum()
            and len(split_words(joined[-1].text + word.text)) == 1
        ):
            joined[-1] = joined[-1]._replace(text=joined[-1].text + word.text)
        else:
            joined.append(word)
    return joined


def _paired(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Which words of a changed stretch stand for which: as many as can, and the most alike."""
    from rapidfuzz.distance import Indel

    if len(old) == len(new) == 1 or len(old) * len(new) > WIDEST:
        return [(place, place) for place in range(min(len(old), len(new)))]
    best: list[tuple[float, list[tuple[int, int]]]] = [(0.0, [])] * (len(new) + 1)
    for row, word in enumerate(old):
        above, best = best, best[:1]
        for column, other in enumerate(new):
            gain = Indel.normalized_similarity(word.lower(), other.lower()) + 0.1 * (
                word.isalnum() == other.isalnum()
            )
            score, pairs = above[column]
            best.append(max(above[column + 1], best[-1], (score + gain, [*pairs, (row, column)])))
    return best[-1][1]


def _ways(texts: Sequence[str], place: int, wanted: str, correct: Correct) -> Iterator[str]:
    """The tags that rewrite a word as wanted, the most general first."""
    from rapidfuzz.distance import Prefix

    word = texts[place]
    stem = Prefix.similarity(word, wanted)
    ends = ((word[cut:], wanted[cut:]) for cut in (stem, stem - 1) if cut > 1)
    suffixes = [f"{SUFFIX}{old}>{new}" for old, new in ends if old in ENDINGS and new in ENDINGS]
    replacements = (REPLACE + wanted[:1].lower() + wanted[1:], REPLACE + wanted)
    ways = (*CASES, SPELL, *suffixes, *replacements)
    return (tag for tag in ways if rewritten(tag, texts, place, correct) == wanted)


def gold_tags(
    source: Sequence[str], target: Sequence[str], correct: Correct, known: Container[str] | None = None
) -> list[str]:
    """One round's tags. Where no `known` tag makes a change, an unknown one stands."""
    tags = [KEEP] * (1 + len(source))
    for before, after in changed_runs(source, target):
        first, old, new = before.start, source[before], target[after]
        if len(old) == 2 and len(new) == 1 and old[0] + old[1] == new[0]:
            tags[first + 1] = MERGE
            continue
        if len(old) == 1 and len(new) == 2 and rewritten(SPELL, source, first, correct) == " ".join(new):
            tags[first + 1] = SPELL
            continue
        tags[first + 1 : first + 1 + len(old)] = [DELETE] * len(old)
        pairs = _paired(old, new)
        if new and (not pairs or pairs[0][1]):
            tags[first] = APPEND + new[0]
        for row, column in pairs:
            ways = list(_ways(source, first + row, new[column], correct)) or [REPLACE + new[column]]
            tags[first + 1 + row] = next((tag for tag in ways if known is None or tag in known), ways[-1])
    return tags
