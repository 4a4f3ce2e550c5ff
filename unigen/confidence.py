"""Turning a model's own score into the quality that such rows had on the validation set."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

BINS = 10
SMALLEST_BIN = 20


def fit_curve(
    scores: Sequence[float], outputs: Sequence[str], references: Sequence[str]
) -> list[list[float]]:
    """A rising curve from score to quality: one minus the normalised character edit distance."""
    from rapidfuzz.distance.Levenshtein import normalized_similarity

    qualities = [normalized_similarity(*pair) for pair in zip(outputs, references, strict=True)]
    points = np.array(sorted(zip(scores, qualities, strict=True)))
    pools: list[NDArray[Any]] = []
    for pool in np.array_split(points, min(BINS, max(1, len(points) // SMALLEST_BIN))):
        while pools and pools[-1][:, 1].mean() >= pool[:, 1].mean():  # pool adjacent violators
            pool = np.concatenate([pools.pop(), pool])
        pools.append(pool)
    return [pool.mean(axis=0).tolist() for pool in pools]


def calibrate(score: float, curve: Sequence[Sequence[float]]) -> float:
    """Beyond the curve's ends, run on to (0, 0) and (1, 1), so that rows still rank by their score."""
    for (left, low), (right, high) in pairwise([(0.0, 0.0), *curve, (1.0, 1.0)]):
        if score <= right and left < right:
            return low + (high - low) * (score - left) / (right - left)
    return 1.0
