"""A masked head for style transfer, with a classifier's loss and a contrastive one."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.config import NonNegative
from unigen.derived.base import Derived
from unigen.model import Lesson, Loss, Parts
from unigen.models.denoising import CORRUPTIONS, Exercise
from unigen.models.masked import MaskedHead
from unigen.nn.critic import Critic
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.streams import Batch

CHOICES = 8  # the classifier reads a mix of each position's likeliest tokens


def omit_or_repeat(tokens: Tensor, lengths: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """Each row with one token left out or written twice, by `draws` (batch, 2); and the new lengths."""
    places = torch.arange(tokens.shape[1] + 1, device=tokens.device)
    chosen, omits = (draws[:, :1] * lengths[:, None]).long(), (draws[:, 1:] < 0.5) & (lengths[:, None] > 1)
    sources = torch.where(omits, places + (places >= chosen).long(), places - (places > chosen).long())
    return tokens.gather(1, sources.clamp(max=tokens.shape[1] - 1)), lengths + 1 - 2 * omits[:, 0]


class StyledHead(MaskedHead):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(MaskedHead.Config):
        classifier_weight: NonNegative = 0.5
        """Of a classifier's finding the wanted style in the output."""
        contrastive_weight: NonNegative = 1.0
        """Of the loss that asks for `margin`."""
        margin: NonNegative = 0.5
        """The lead of a target's mean log-probability over a copy's with a token lost or repeated."""

    helped_by = ("style",)

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        styles = parts.codecs["style"]
        assert isinstance(styles, Derived)
        self.critic = Critic(self.embedding.num_embeddings, len(styles.names))

    def _scored(self, tokens: Tensor, lengths: Tensor, condition: list[Tensor]) -> tuple[Tensor, Tensor]:
        """From a canvas of masks: the tokens' mean log-probability (batch,), and all log-probabilities."""
        states = self.states(torch.full_like(tokens, self.codec.mask), lengths, condition)
        scores: Tensor = self.output(states).float().log_softmax(dim=2)
        own = scores.gather(2, tokens[..., None])[..., 0].where(within(lengths, tokens.shape[1]), 0)
        return own.sum(dim=1) / lengths.clamp(min=1), scores

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        config, target, styles = self.config, batch[self.config.stream], batch["style"].values[:, 0]
        exercise = Exercise(self, condition := self.condition(memory), target, lesson)
        total = CORRUPTIONS[config.corruption](exercise)
        if config.classifier_weight or config.contrastive_weight:
            true, scores = self._scored(target.values, target.lengths, condition)
            false = self._scored(
                *omit_or_repeat(target.values, target.lengths, lesson.noise.uniform(2)), condition
            )[0]
            best, ids = scores.topk(CHOICES)
            judged = F.cross_entropy(
                self.critic.verdict(ids, best.softmax(dim=2), exercise.real), styles, reduction="none"
            )
            total = total + config.contrastive_weight * (config.margin - true + false).relu() * (
                target.lengths > 0
            )
            total = total + config.classifier_weight * (
                judged + self.critic.lesson(target.values, exercise.real, styles)
            )
        return Loss(total.sum())
