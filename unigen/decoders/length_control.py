"""The best CTC path of each length, from which one that meets a budget is chosen (NAUS, NACC)."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.text.budget import Budget


class Choices(NamedTuple):
    """A few symbols for each frame of one row, and what each adds after each of the last frame's."""

    scores: NDArray[Any]  # (frames, K) log-probabilities
    words: NDArray[Any]  # (frames, K before, K): 0 for a blank or a repeat
    characters: NDArray[Any]  # the same, with any space before it
    spaced: NDArray[
        Any
    ]  # the same, bool: it begins with a space, which the text's first symbol does not keep


def paths_by_cost(
    scores: NDArray[Any], costs: NDArray[Any], first: NDArray[Any], most: int
) -> Iterator[list[int]]:
    """For each total cost up to `most` its best path, the likeliest first. It is exact, because a state keeps
    the last frame's symbol. `first` are the costs while the total is still zero."""
    frames, count = scores.shape
    totals, symbols = np.arange(most + 1), np.arange(count)
    best = np.full((count, most + 2), -np.inf)  # the last column stands for any total that cannot be
    best[0, 0], parents = 0.0, []
    for frame in range(frames):
        before = totals - costs[frame, :, :, None]  # (K before, K, totals)
        onward = best[symbols[:, None, None], np.where(before > 0, before, -1)]
        opening = np.where(totals == first[frame, :, :, None], best[:, :1, None], -np.inf)
        both = np.concatenate([onward, opening])
        parents.append(both.argmax(axis=0))
        best[:, :-1] = both.max(axis=0) + scores[frame, :, None]
    ends = best[:, :-1].max(axis=0)
    for total in np.argsort(-ends, kind="stable")[: np.isfinite(ends).sum()].tolist():
        path = [int(best[:, total].argmax())]
        for frame in range(frames - 1, 0, -1):
            opened, previous = divmod(int(parents[frame][path[-1], total]), count)
            total = 0 if opened else total - int(costs[frame, previous, path[-1]])
            path.append(previous)
        yield path[::-1]


def best_within(choices: Choices, budget: Budget, spell: Callable[[list[int]], str]) -> list[int] | None:
    """The likeliest path whose final text is not empty and meets the budget; None if there is none.

    With two limits, the candidates are the best path for each count of words, and for each of characters.
    """
    scores, words, characters, spaced = choices
    units = ((budget.words, words, characters > 0), (budget.characters, characters, characters - spaced))
    found: list[list[int]] = []
    for most, costs, first in units:
        if most:
            reach = min(most, int(costs.max(axis=(1, 2)).sum()) + 1)
            paths = paths_by_cost(scores, costs, first.astype(np.int64), reach)
            fitting = (path for path in paths if (text := spell(path)).strip() and budget.allows(text))
            found += filter(None, [next(fitting, None)])
    return max(found, key=lambda path: float(scores[np.arange(len(path)), path].sum()), default=None)
