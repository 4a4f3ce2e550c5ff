"""Heads that guess, from a frozen left-to-right model's state, the tokens after the one it has chosen."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count, Share
from unigen.errors import UserError
from unigen.model import Head, Lesson, Loss, Parts, Sibling
from unigen.models.causal import Forced
from unigen.models.tokens import token_counts
from unigen.nn.backbone import Borrowed
from unigen.nn.encoder import Memory
from unigen.nn.layers import Size, within
from unigen.nn.transformer import Context, Transformer
from unigen.streams import Batch

CANDIDATES, DECAY = 3, 0.8  # for each position; of a loss's weight with each position further
MOST_BLOCKS = 32  # of one row in one step
ATTENTION_HEADS = 4  # of the block drafter


class DraftHead(Head, Borrowed):
    """It writes only the commonest tokens, which keeps its output layer small."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        ahead: Count = 3
        """The tokens that it guesses."""
        words: Count = 4096
        """How many of the commonest tokens it knows."""

    uses_encoder, has_outliers = False, True

    def __init__(self, config: Any, parts: Parts) -> None:
        super().__init__(config, parts)
        self.end, width = parts.codec.tokens().end, parts.size.width
        size = parts.codec.tokens().size
        self.words = nn.Buffer(torch.zeros(min(config.words, size), dtype=torch.long))
        self.slots = nn.Buffer(torch.zeros(size, dtype=torch.long))  # `len(words)` for any other token
        self.norm, self.embedding = nn.LayerNorm(width), nn.Embedding(len(self.words) + 1, width)
        self.output = nn.Linear(width, len(self.words))

    def connect(self, heads: Mapping[str, Head]) -> None:
        if not hasattr(causal := heads.get("causal"), "forced"):
            raise UserError("a drafter needs a left-to-right model, such as ar")
        self.causal: Sibling[Any] = Sibling(causal)

    @torch.no_grad()
    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        """Both tables start from the model's own output layer, and the first one stays so."""
        counts = token_counts(sample, self.config.stream, len(self.slots))
        counts[self.end] = counts.max()
        self.words.copy_(counts.topk(len(self.words)).indices)
        self.slots.fill_(len(self.words))[self.words] = torch.arange(len(self.words))
        vectors = self.causal().output.weight[self.words]
        vectors = F.normalize(vectors - vectors.mean(dim=0))
        self.output.weight.copy_(vectors).requires_grad_(False)
        self.output.bias.copy_((counts[self.words] + 1).log())
        self.embedding.weight.copy_(F.pad(vectors, (0, 0, 0, 1)) * vectors.shape[1] ** 0.5)

    def cue(self, states: Tensor, tokens: Tensor) -> Tensor:
        """(..., 2 * width) a state, and the token that was chosen from it."""
        return torch.cat([self.norm(states), self.embedding(self.slots[tokens])], dim=-1)

    def candidates(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Ids and probabilities (batch, ahead, CANDIDATES)."""
        shares, slots = self.output(vectors).float().softmax(dim=2).topk(CANDIDATES, dim=2)
        return self.words[slots], shares

    @abstractmethod
    def taught(self, memory: Memory, forced: Forced, wanted: Tensor, lesson: Lesson) -> tuple[Tensor, Tensor]:
        """Vectors (batch, n, ahead, width), and their part of `wanted` (batch, time, ahead)."""

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        with torch.no_grad():
            forced = self.causal().forced(memory, batch)
        return self.loss_on(memory, forced, lesson)

    def loss_on(self, memory: Memory, forced: Forced, lesson: Lesson) -> Loss:
        ahead, other = self.config.ahead, len(self.words)
        slots = self.slots[forced.following].where(within(forced.lengths, forced.following.shape[1]), other)
        wanted = F.pad(slots, (0, ahead), value=other)[:, 1:].unfold(1, ahead, 1)
        vectors, wanted = self.taught(memory, forced, wanted, lesson)
        scored, weights = wanted != other, DECAY ** torch.arange(ahead, device=slots.device)
        logits = self.output(vectors[scored]).float()
        losses = F.cross_entropy(logits, wanted[scored], reduction="none") * weights.expand_as(wanted)[scored]
        return Loss(
            losses.sum(),
            figures={"right": float((logits.argmax(dim=1) == wanted[scored]).float().mean().nan_to_num())},
        )


class MedusaHead(DraftHead):
    """A small feed-forward network for each position."""

    def __init__(self, config: DraftHead.Config, parts: Parts) -> None:
        super().__init__(config, parts)
        width = parts.size.width
        self.network = nn.Sequential(
            nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, config.ahead * width)
        )

    def forward(self, states: Tensor, tokens: Tensor) -> Tensor:
        return torch.unflatten(self.network(self.cue(states, tokens)), -1, (self.config.ahead, -1))

    def taught(self, memory: Memory, forced: Forced, wanted: Tensor, lesson: Lesson) -> tuple[Tensor, Tensor]:
        return self(forced.states, forced.following), wanted


class BlockDraftHead(DraftHead):
    """Fills a block of masks in one pass, reading the encoder's output (GAD)."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(DraftHead.Config):
        width: Count = 256
        """Of its layers, whatever the model's: a multiple of 4."""
        layers: Count = 1
        """Of the stack that fills a block."""
        glancing: Share = 0.3
        """The share of a block that training shows at first. It falls to nothing."""

        def __post_init__(self) -> None:
            if self.width % ATTENTION_HEADS:
                raise UserError(
                    f"the block drafter's width={self.width} must be a multiple of {ATTENTION_HEADS}"
                )

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        outer, width = parts.size.width, config.width
        self.entry, self.exit = nn.Linear(2 * outer, width), nn.Linear(width, outer)
        self.source, self.shown = (
            nn.Sequential(nn.LayerNorm(outer), nn.Linear(outer, width)),
            nn.Linear(outer, width),
        )
        self.masks = nn.Embedding(config.ahead, width)
        size = Size(width=width, attention_heads=ATTENTION_HEADS, feed_forward=2 * width, dropout=0.0)
        self.stack = Transformer(size, config.layers, reads_source=True)

    def read(self, memory: Memory) -> Context:
        frames = memory.lengths.clamp(min=1)  # a decoder-only model has none
        return self.stack.read(self.source(memory.states), within(frames, memory.states.shape[1])[:, None])

    def forward(
        self, states: Tensor, tokens: Tensor, context: Context, shown: Tensor | None = None
    ) -> Tensor:
        """(batch, blocks, ahead, width) for states (batch, blocks, width). A block sees only itself."""
        ahead = self.config.ahead
        inputs = self.entry(self.cue(states, tokens))[:, :, None] + self.masks.weight
        inputs = (inputs if shown is None else inputs + self.shown(shown)).flatten(1, 2)
        places = torch.arange(inputs.shape[1], device=inputs.device)[None]
        blocks = torch.div(places, ahead, rounding_mode="trunc")
        visible = (blocks[:, None] == blocks[..., None]).expand(inputs.shape[0], -1, -1)
        return torch.unflatten(self.exit(self.stack(inputs, places * 0, visible, context)[0]), 1, (-1, ahead))

    def taught(self, memory: Memory, forced: Forced, wanted: Tensor, lesson: Lesson) -> tuple[Tensor, Tensor]:
        batch, time, ahead = wanted.shape
        ranks = lesson.noise.uniform(time) + ~within(forced.lengths - 1, time)
        starts = torch.arange(batch, device=ranks.device)[:, None], ranks.argsort(dim=1)[:, :MOST_BLOCKS]
        wanted, other = wanted[starts], len(self.words)
        draws = lesson.noise.uniform(wanted.shape[1] * ahead).reshape(wanted.shape)
        is_shown = (draws < self.config.glancing * (1 - lesson.progress)) & (wanted != other)
        shown = self.embedding(wanted) * is_shown[..., None]
        vectors = self(forced.states[starts], forced.following[starts], self.read(memory), shown)
        return vectors, wanted.masked_fill(is_shown, other)
