"""More inputs for a teacher to label, made by splicing the training sentences."""

import random
from collections import defaultdict
from collections.abc import Sequence

ATTEMPTS = 10  # for each wanted sentence; a small corpus runs out of new ones
LENGTH_CHANGE = 0.25  # a splice stays this near to its first parent's length


def recombine(sentences: Sequence[str], count: int, seed: int) -> list[str]:
    """Up to `count` new sentences, each the start of one and the end of another, joined at a shared word."""
    split = [sentence.split() for sentence in sentences]
    places = [(row, at) for row, words in enumerate(split) for at in range(1, len(words) - 1)]
    by_word = defaultdict(list)
    for row, at in places:
        by_word[split[row][at]].append((row, at))
    chance, known, made = random.Random(seed), {" ".join(words) for words in split}, list[str]()
    for _ in range(ATTEMPTS * count if places else 0):
        row, at = chance.choice(places)
        other, other_at = chance.choice(by_word[split[row][at]])
        words = split[row][:at] + split[other][other_at:]
        if (
            abs(len(words) - len(split[row])) <= 1 + LENGTH_CHANGE * len(words)
            and " ".join(words) not in known
        ):
            made.append(" ".join(words))
            known.add(made[-1])
            if len(made) == count:
                break
    return made
