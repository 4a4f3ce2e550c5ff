"""Whisper's time tokens, which come in pairs around each stretch of speech."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.drafting.rules import Rules

TICK, LATEST_START = 0.02, 50  # seconds a token; ticks
TICK_SAMPLES, LEAST_SAMPLES = 320, 1600  # less than that holds no word


def resumption(written: Sequence[int], zero: int) -> int:
    """The tick at which a stretch begins that has no text, if one ends the output; otherwise 0."""
    return written[-1] - zero if len(written) > 1 and min(written[-2:]) >= zero else 0


def rule_out_times(logits: NDArray[Any], written: Sequence[int], rules: Rules) -> None:
    """Leave only the tokens that keep the times paired and rising."""
    zero = rules.first_time or 0
    times = [token for token in written if token >= zero]
    logits[zero - 1] = -np.inf
    if not written:
        logits[:zero] = logits[zero + LATEST_START + 1 :] = -np.inf
    elif written[-1] < zero:
        logits[zero : times[-1] + 1] = -np.inf
    elif len(written) == 1 or written[-2] >= zero:  # a stretch has just begun
        logits[zero:] = -np.inf
    else:
        logits[: rules.ends[0]] = logits[zero : times[-1]] = -np.inf
    if np.logaddexp.reduce(logits[zero:]) > logits[:zero].max():  # some time is likelier than any word
        logits[:zero] = -np.inf


def spans_of(written: Sequence[int], sizes: Sequence[int], zero: int, seconds: float) -> NDArray[Any]:
    """(text tokens, 2) starts and ends. Those of a stretch share its time by their `sizes`."""
    spans, start, place = [np.zeros((0, 2))], 0.0, 0
    for is_time, run in groupby(written, lambda token: token >= zero):
        count = len(tokens := list(run))
        if is_time:
            start = min(seconds, (tokens[-1] - zero) * TICK)
        else:
            closed = place + count < len(written)
            end = min(seconds, (written[place + count] - zero) * TICK) if closed else seconds
            edges = np.cumsum([0, *(max(1, size) for size in sizes[place : place + count])])
            edges = start + (end - start) * edges / edges[-1]
            spans.append(np.column_stack([edges[:-1], edges[1:]]))
        place += count
    return np.concatenate(spans)
