"""Estimating an n-gram model by interpolated, modified Kneser-Ney smoothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.ngrams.table import Ngrams

USUAL_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # for a text too small or too regular to estimate its own


def _discounts(counts: NDArray[Any]) -> NDArray[Any]:
    """What each n-gram gives up to the order below, by whether it was seen once, twice or more."""
    seen = np.bincount(counts.clip(max=5), minlength=6)[1:5]  # n-grams seen 1, 2, 3 and 4 times
    table = np.array(USUAL_DISCOUNTS)
    if seen.all():
        times = np.arange(1, 4)
        estimated = times - (times + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
        if (estimated > 0).all():
            table[1:] = estimated
    return table[counts.clip(max=3)]


def estimate(text: NDArray[Any], symbols: int, start: int, order: int) -> Ngrams:
    """`text` is all sentences in a row, each between `start` and an end symbol."""
    # For each order. A parent (all but the last symbol) and a suffix are places in the order below.
    lasts, parents = [np.arange(symbols)], [np.zeros(symbols, np.int64)]
    suffixes, counts = [lasts[0]], [np.bincount(text[text != start], minlength=symbols)]
    ending = text.astype(np.int64)  # the n-gram that ends at each position, or -1
    for _ in range(1, order):
        at = 1 + np.flatnonzero((ending[:-1] >= 0) & (text[1:] != start))
        keys, first, places, seen = np.unique(ending[at - 1] * symbols + text[at], True, True, True)
        suffixes.append(ending[at[first]])
        # A lower order counts the symbols seen before an n-gram; one that begins a sentence has none.
        before = np.bincount(suffixes[-1], minlength=len(counts[-1]))
        counts[-1] = np.where(before > 0, before, counts[-1])
        counts.append(seen)
        lasts.append(keys % symbols)
        parents.append(keys // symbols)
        ending = np.full_like(ending, -1)
        ending[at] = places

    probabilities = np.full(symbols, 1 / symbols)
    all_keys, log_probabilities, backoffs, first_parent, contexts = [], [], [], 0, 1
    for last, parent, suffix, count in zip(lasts, parents, suffixes, counts, strict=True):
        discounts = _discounts(count)
        totals, spared = (np.bincount(parent, weights, contexts) for weights in (count, discounts))
        shares = np.divide(spared, totals, out=np.ones(contexts), where=totals > 0)
        probabilities = (count - discounts) / totals[parent] + shares[parent] * probabilities[suffix]
        all_keys.append((first_parent + parent) * symbols + last)
        log_probabilities.append(np.log(probabilities))
        backoffs.append(np.log(shares))
        first_parent, contexts = first_parent + contexts, len(last)
    return Ngrams.join(all_keys, log_probabilities, backoffs[1:])
