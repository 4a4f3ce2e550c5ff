"""How far a synthesised utterance is from a recording of the same text."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CEPSTRA = 13  # after the first, which is the loudness


def warped_mean(costs: NDArray[Any]) -> float:
    """The mean cost along the cheapest path between two corners, in steps right, down or both."""
    totals = np.cumsum(costs[0])
    steps, columns = np.arange(1, costs.shape[1] + 1), np.arange(costs.shape[1])
    for row in costs[1:]:
        origins = columns - (np.diff(totals, prepend=np.inf) >= 0)  # above, or above and to the left
        # A path enters this row at some column and then runs right: a running minimum finds the best entry.
        running = np.cumsum(row)
        offers = totals[origins] + row - running
        best = np.minimum.accumulate(offers)
        entries = np.maximum.accumulate(np.where(offers == best, columns, 0))
        totals, steps = best + running, steps[origins[entries]] + 1 + columns - entries
    return float(totals[-1] / steps[-1])


def mel_cepstral_distortion(mel: NDArray[Any], reference: NDArray[Any]) -> float:
    """In decibels (Kubichek, 1993), after time warping. Both are (frames, bins) log10 magnitudes."""
    from scipy.fft import dct
    from scipy.spatial.distance import cdist

    # Scaled so that log magnitude = c0 + 2 * sum(c[n] * cos(n * frequency)), in nepers.
    cepstra = (dct(np.log(10) * side)[:, 1 : CEPSTRA + 1] / (2 * side.shape[1]) for side in (mel, reference))
    return float(10 / np.log(10) * np.sqrt(2) * warped_mean(cdist(*cepstra)))
