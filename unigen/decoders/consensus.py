"""Minimum Bayes risk: ranking a row's candidates by how well each agrees with them all."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

ORDER = 4


def agreement(candidates: Sequence[Sequence[int]]) -> NDArray[Any]:
    """(candidates,) each one's mean BLEU, with add-one smoothing, against every other as the reference."""
    sizes = np.array([max(len(ids), 1) for ids in candidates])
    logs = np.minimum(0, 1 - sizes / sizes[:, None])
    for order in range(1, ORDER + 1):
        known: dict[tuple[int, ...], int] = {}
        grams = [
            [known.setdefault(tuple(ids[at : at + order]), len(known)) for at in range(len(ids) - order + 1)]
            for ids in candidates
        ]
        counts = np.stack([np.bincount(np.array(own, np.int64), minlength=len(known)) for own in grams])
        shared = np.stack([np.minimum(own, counts).sum(axis=1) for own in counts])
        logs = logs + np.log((shared + 1) / (counts.sum(axis=1, keepdims=True) + 1)) / ORDER
    return (np.exp(logs).sum(axis=1) - 1) / max(len(candidates) - 1, 1)
