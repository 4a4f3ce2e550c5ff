"""Mask-CTC as ESPnet decodes it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from unigen.config import Count, Share
from unigen.decoders.mask_ctc import MaskCtc, draft
from unigen.decoders.refinement import masked_logits, precedes, split_pass

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def fill(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    this, (_, _, *context) = split_pass(inputs)
    logits = masked_logits(model, this, context).float()
    tokens, confidences, keys = (
        canvas.flatten().scatter(0, this.masked, values).view_as(canvas)
        for canvas, values in (
            (this.tokens, logits.argmax(dim=1)),
            (this.confidences, logits.softmax(dim=1).amax(dim=1)),
            (this.confidences, logits.amax(dim=1)),
        )
    )
    ranks = precedes(keys.where(this.revisable, float("inf"))).sum(dim=2)
    return tokens.where(ranks >= this.remask[:, None], model.heads["masked"].codec.mask), confidences


class EspnetMaskCtc(MaskCtc):
    """Mask-CTC by ESPnet's rules: the masks with the highest logit are filled first, not the likeliest."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = 10
        """ESPnet's `maskctc_n_iterations`."""
        threshold: Share = 0.99
        """ESPnet's `maskctc_threshold_probability`."""

        ctc_weight: ClassVar[float] = 0.0

    stages = (draft, fill)
