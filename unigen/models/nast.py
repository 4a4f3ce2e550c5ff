"""Style transfer without pairs, word for word (NAST)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.codecs.constraints import GLUED, joints
from unigen.config import NonNegative, Share
from unigen.derived.base import Derived
from unigen.losses.log_softmax import log_softmax_at
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.tokens import TokenHead
from unigen.nn.critic import Critic
from unigen.nn.encoder import Memory
from unigen.nn.layers import within, zeroed
from unigen.nn.transformer import Transformer
from unigen.streams import Batch

CHOICES = 8  # replacements that a position draws from
RULED_OUT = -50.0


class NastHead(TokenHead):
    """Each position keeps its token or replaces it. Reconstruction, a cycle and a critic teach which."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        self_weight: NonNegative = 0.5
        """Of reconstructing a noised text in its own style."""
        cycle_weight: NonNegative = 0.5
        """Of recovering a text from its transfer to another style."""
        style_weight: NonNegative = 1.5
        """Of the critic's finding the wanted style in a transfer."""
        realism_weight: NonNegative = 0.2
        """Of not being taken as made up. The critic always wins that game, so more rewrites needlessly."""
        pretraining: Share = 0.4
        """The share of training that only reconstructs."""
        noise: Share = 0.25
        """The share of tokens that reconstruction finds hidden or replaced."""

    reads: ClassVar[tuple[str, ...]] = ("tokens",)
    helped_by = ("style",)
    uses_encoder = needs_pairs = False

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts._replace(layers=0))
        styles = parts.codecs["style"]
        assert isinstance(styles, Derived)
        self.styles = nn.Embedding(len(styles.names), parts.size.width)
        self.layers = Transformer(parts.size, parts.layers)
        whole = [own.encode() for own in getattr(self.codec, "whole", ())]
        is_glued = torch.from_numpy(joints(self.codec) == GLUED)
        is_part = is_glued & torch.tensor(
            [self.codec.spelling(own) not in whole for own in range(self.codec.size)]
        )
        self.continues = nn.Buffer(
            F.pad(is_part, (0, len(self.embedding.weight) - len(is_part))).long(), persistent=False
        )
        """(vocabulary,) 1 for the tokens that are the rest of a word."""
        self.gate = zeroed(nn.Linear(parts.size.width, 1))
        self.critic = Critic(
            self.embedding.num_embeddings, len(styles.names) + 1
        )  # the last class is "made up"

    def forward(self, vectors: Tensor, real: Tensor, styles: Tensor) -> tuple[Tensor, Tensor]:
        """States for the output layer, and (batch, time) the logit of replacing a token."""
        positions = torch.arange(vectors.shape[1], device=vectors.device)[None]
        visible = (real | (positions == 0))[:, None]
        states = self.layers(vectors + self.styles(styles)[:, None], positions, visible)[0]
        return states, self.gate(states)[..., 0].float() - 2

    def _restoring(
        self, vectors: Tensor, wrong: Tensor, gold: Tensor, real: Tensor, styles: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(batch, time) the losses of naming the `wrong` tokens' gold ones, and of the gate."""
        states, gates = self(vectors, real, styles)
        named = log_softmax_at(states[wrong], self.output, gold[wrong][:, None])[:, 0]
        deciding = -F.logsigmoid(gates.where(wrong, -gates)) * real
        return torch.zeros_like(deciding).masked_scatter(wrong, -named.to(deciding)), deciding

    def _transfer(self, gold: Tensor, real: Tensor, styles: Tensor, lesson: Lesson) -> tuple[Tensor, Tensor]:
        """Candidates (batch, time, 1 + CHOICES), and a straight-through Gumbel-softmax draw of one."""
        states, gates = self(self.embedding(gold), real, styles)
        with torch.no_grad():
            others = self.output(states).scatter(2, gold[..., None], -torch.inf).topk(CHOICES).indices
        logits = (F.embedding(others, self.output.weight) * states[:, :, None]).sum(dim=3).float()
        keeping = F.logsigmoid(-gates)[..., None]
        scores = torch.cat([keeping, F.logsigmoid(gates)[..., None] + logits.log_softmax(dim=2)], dim=2)
        soft = (scores + lesson.noise.gumbel(*scores.shape[1:])).softmax(dim=2)
        hard = F.one_hot(soft.argmax(dim=2), 1 + CHOICES)
        return torch.cat([gold[..., None], others], dim=2), hard + soft - soft.detach()

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        target, own, config = batch[self.config.stream], batch["style"].values[:, 0], self.config
        gold, real, count = (
            target.values,
            within(target.lengths, target.values.shape[1]),
            len(self.styles.weight),
        )
        draws, donors = (lesson.noise.uniform(gold.shape[1]) for _ in range(2))
        swapped = gold.gather(1, (donors * target.lengths[:, None]).long())
        shown = gold.where(draws >= config.noise, swapped).where(draws >= config.noise / 2, self.codec.mask)
        spoilt = real & (shown != gold)
        naming, deciding = self._restoring(self.embedding(shown), spoilt, gold, real, own)
        # Only a change of style may open the gate, or it would open for every word that looks out of place.
        total = config.self_weight * (naming + deciding * ~spoilt).sum(dim=1)
        total = total + self.critic.lesson(gold, real, own)
        if lesson.progress < config.pretraining:
            return Loss(total.sum())

        other = (own + 1 + (lesson.noise.uniform(1)[:, 0] * (count - 1)).long()) % count
        ids, shares = self._transfer(gold, real, other, lesson)
        written = ids.gather(2, shares.argmax(dim=2, keepdim=True))[..., 0]
        changed, mixed = real & (written != gold), (self.embedding(ids) * shares[..., None]).sum(dim=2)
        cycle = torch.add(*self._restoring(mixed, changed, gold, real, own))
        # A draw's embedding cannot tell how much the cycle lost, so each change is also charged that.
        replacing = 1 - shares[..., 0]
        cycle = (cycle + (replacing - replacing.detach()) * cycle.detach() * changed).sum(dim=1)
        verdict = self.critic.verdict(ids, shares, real)
        style = F.cross_entropy(verdict[:, :-1], other, reduction="none")
        artifice = verdict.logsumexp(dim=1) - verdict[:, :-1].logsumexp(dim=1)
        changes = changed.sum(dim=1)
        exposing = self.critic.lesson(written, real, torch.full_like(own, count)) * (changes > 0)
        total = total + config.cycle_weight * cycle + config.style_weight * style + exposing
        total = total + config.realism_weight * artifice
        return Loss(
            total.sum(), figures={"changes": float(changes.float().mean()), "style": style.mean().item()}
        )
