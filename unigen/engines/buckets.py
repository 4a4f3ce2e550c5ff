"""Padding a stage's inputs to one of a few shapes, in ways that leave its results unchanged.

A new row repeats the last, so it is as valid as any. A new position is one that lengths or a mask hide.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.decoders import beam, cache, ctc, dag, greedy, mask_ctc, mask_predict
from unigen.decoders.refinement import Pass, split_pass
from unigen.engine import Stage

SHORTEST = 16  # fewer positions than this save a GPU no time
COARSE = 64  # up to here a bucket is a power of two; then there are two to an octave


def bucket(size: int, least: int = 1) -> int:
    power = 1 << (max(size, least) - 1).bit_length()
    return 3 * power // 4 if power > COARSE and 4 * size <= 3 * power else power


class Padded(NamedTuple):
    inputs: Sequence[Tensor]
    crop: Callable[[Sequence[Tensor]], Sequence[Tensor]]  # takes the padding off the stage's outputs


def _repeat_last(tensor: Tensor, size: int) -> Tensor:
    extra = size - len(tensor)
    return torch.cat([tensor, tensor[-1:].expand(extra, *tensor.shape[1:])]) if extra else tensor


def _widen(tensor: Tensor, before: int, after: int) -> Tensor:
    """Zeros around the time axis of (batch, time, ...)."""
    return F.pad(tensor, (0, 0) * (tensor.ndim - 2) + (before, after)) if before or after else tensor


def _rows(inputs: Sequence[Tensor]) -> Padded:
    """Every input and output has the first input's rows, or a beam of rows for each."""
    rows, wanted = len(inputs[0]), bucket(len(inputs[0]))
    return Padded(
        [_repeat_last(own, len(own) // rows * wanted) for own in inputs],
        lambda outputs: [own[: len(own) // wanted * rows] for own in outputs],
    )


def _source(values: Tensor, *others: Tensor) -> Padded:
    """The outputs keep their new positions, as beside a longer row, so later stages meet few shapes too."""
    return _rows([_widen(values, 0, bucket(values.shape[1], SHORTEST) - values.shape[1]), *others])


def _pass(*inputs: Tensor) -> Padded:
    this, context = split_pass(inputs)
    rows, time = this.tokens.shape
    extra = bucket(time, SHORTEST) - time
    masked = this.masked + this.masked // time * extra if extra and rows > 1 else this.masked
    tokens, confidences, revisable = (
        _widen(own, 0, extra) for own in (this.tokens, this.confidences, this.revisable)
    )
    tokens, confidences, lengths, revisable, remask, *context = _rows(
        [tokens, confidences, this.lengths, revisable, this.remask, *context]
    ).inputs
    masked = _repeat_last(masked, bucket(len(masked), 4 * SHORTEST))  # that place is written again, alike
    return Padded(
        [*Pass(tokens, confidences, lengths, masked, revisable, remask), *context],
        lambda outputs: [own[:rows, :time] for own in outputs],
    )


def _heard_pass(*inputs: Tensor) -> Padded:
    """Mask-CTC also has a state for each place on the canvas."""
    this, (weights, peaks, *context) = split_pass(inputs)
    return _pass(
        *this, weights, _widen(peaks, 0, bucket(peaks.shape[1], SHORTEST) - peaks.shape[1]), *context
    )


def _step(*inputs: Tensor) -> Padded:
    """The cache grows at its front, so that the step's new entries still follow the old ones."""
    at = next(at for at, own in enumerate(inputs) if own.dtype == torch.bool)  # `visible`
    cached = (len(inputs) - at - 2) // 2
    time = inputs[-1].shape[1]
    extra = bucket(time, SHORTEST) - time
    past = (_widen(own, extra, 0) for own in inputs[-cached:])
    padded = _rows([*inputs[:at], F.pad(inputs[at], (extra, 0)), *inputs[at + 1 : -cached], *past])

    def crop(outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        outputs = padded.crop(outputs)
        return [*outputs[:-cached], *(own[:, extra:] for own in outputs[-cached:])]

    return Padded(padded.inputs, crop)


PADDINGS: Mapping[Stage, Callable[..., Padded]] = {
    **dict.fromkeys((ctc.decode, dag.graph, dag.successors), _source),
    **dict.fromkeys((mask_predict.plan, mask_ctc.draft, cache.start), _source),
    mask_predict.fill: _pass,
    mask_ctc.fill: _heard_pass,
    **dict.fromkeys((greedy.step, greedy.random_step, beam.expand, beam.shortlist), _step),
}
"""Any other stage runs on the shapes that it is given."""
