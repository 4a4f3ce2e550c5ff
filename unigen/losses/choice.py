"""From the option `loss=` to each head's weighted mix of criteria."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from unigen import plugins
from unigen.codecs.base import TokenCodec
from unigen.config import Options, as_options
from unigen.errors import UserError
from unigen.losses.criterion import Criterion
from unigen.losses.predictions import Prediction

if TYPE_CHECKING:
    from unigen.model import Lesson


def _create(losses: Mapping[str, Options]) -> dict[str, Criterion]:
    return {
        name: plugins.create("loss", {"name": name, **options}, prefix=f"loss.{name}.")
        for name, options in losses.items()
    }


def _misfit(name: str, kinds: set[str | None]) -> UserError:
    fitting = [other for other in plugins.names("loss") if kinds & {*plugins.find("loss", other).reads}]
    choices = f"these do: {', '.join(fitting)}" if fitting else "its heads have losses of their own"
    return UserError(f"the loss {name!r} does not apply to this model; {choices}")


def apply_losses(heads: Mapping[str, Options], losses: Mapping[str, Options]) -> dict[str, Options]:
    """Give each head those of the losses that apply to it, in place of its own."""
    kinds = {name: plugins.find("head", own.get("name", name)).predicts for name, own in heads.items()}
    criteria = _create(losses)
    for name, criterion in criteria.items():
        if not {*kinds.values()} & {*criterion.reads}:
            raise _misfit(name, {*kinds.values()})
    chosen = {
        head: {name: as_options(own.config) for name, own in criteria.items() if kind in own.reads}
        for head, kind in kinds.items()
    }
    for head, mix in chosen.items():
        if mix and not any(options["weight"] for options in mix.values()):
            raise UserError(f"every loss of the {head} head has weight 0, so it would learn nothing")
    return {head: own | {"loss": chosen[head]} if chosen[head] else own for head, own in heads.items()}


class Objective:
    """A head's criteria, and the usual ones that stand in until one of them has started."""

    def __init__(self, kind: str, chosen: Mapping[str, Options], usual: Mapping[str, Options]) -> None:
        self.usual = list(_create(usual).values())
        criteria = _create(chosen)
        for name, criterion in criteria.items():
            if kind not in criterion.reads:
                raise _misfit(name, {kind})
        self.chosen = list(criteria.values())

    def may_write(self, codec: TokenCodec) -> list[int]:
        """The special ids that the head must be able to write."""
        return [codec.blank] if any(own.writes_blank for own in self.chosen) else []

    def __call__(self, prediction: Prediction, lesson: Lesson) -> Tensor:
        """(batch,)"""
        started = [own for own in self.chosen if own.config.weight and own.config.start <= lesson.progress]
        parts = [own.config.weight * own(prediction, lesson) for own in started or self.usual]
        return torch.stack(parts).sum(dim=0)
