"""The one adapter for transformers' left-to-right decoders: a causal head with a cached step of K tokens."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Positive
from unigen.drafting.rules import Rules
from unigen.errors import UserError
from unigen.model import Head, Lesson, Loss, Parts
from unigen.models.causal import Forced
from unigen.nn.backbone import Borrowed
from unigen.nn.encoder import Memory
from unigen.nn.hub_attention import Reading, as_bias, empty_network
from unigen.nn.layers import KeysValues, within
from unigen.nn.transformer import Context
from unigen.streams import Batch


class HubDecoder(Head, Borrowed):
    """The decoder of an encoder-decoder model."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        settings: dict[str, Any]
        """The model's configuration in transformers."""
        rules: Rules
        """The model's generation settings."""
        tied: bool = True
        """The output layer shares the embedding's matrix."""
        scale: Positive = 1.0
        """Of the states, before that layer."""

    has_outliers = True

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        whole = empty_network(config.settings)
        self.network = whole.decoder if self.uses_encoder else whole
        self.kind, self.end = whole.config.model_type, config.rules.ends[0]
        table = self.network.get_input_embeddings().weight
        self.width = table.shape[1]
        self.output = nn.Linear(self.width, len(table), bias=False, device="meta")
        self.output.weight = table if config.tied else nn.Parameter(torch.empty_like(table))
        if self.kind in ("bart", "marian"):
            self.output.bias = nn.Parameter(torch.zeros(len(table)))

    def train(self, mode: bool = True) -> HubDecoder:
        return super().train(False)  # no dropout, so that a drafter learns from the states that it will get

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        raise UserError(
            "unigen does not fine-tune this model; use it in `unigen accelerate`, or as a teacher="
        )

    def limits(self, memory: Memory) -> Tensor:
        return torch.full_like(memory.lengths, self.config.rules.room)

    def _relative_bias(self, visible: Tensor, positions: Tensor) -> Tensor:
        """T5's. A token sees just the tokens before it, in order, so counting those gives their positions."""
        first = self.network.block[0].layer[0].SelfAttention
        farthest = first.relative_attention_max_distance
        table = first.compute_bias(farthest + 1, 1)[0, :, :, 0].T  # (distance, heads)
        distances = (positions[..., None] + 1 - visible.long().cumsum(dim=2)).clamp(0, farthest)
        return F.embedding(distances, table).permute(0, 3, 1, 2)

    def _run(
        self, tokens: Tensor, positions: Tensor, visible: Tensor, reading: Reading, memory: Tensor
    ) -> Tensor:
        reading.own_bias, positions = as_bias(visible), positions.clamp(max=self.config.rules.room - 1)
        inputs: dict[str, Any] = {"encoder_hidden_states": memory} if self.uses_encoder else {}
        with ExitStack() as hooks:
            if self.kind == "t5":
                reading.own_bias = reading.own_bias + self._relative_bias(visible, positions)
            elif self.kind in ("bart", "marian"):  # they take no positions
                table = self.network.embed_positions
                placed = F.embedding(positions + getattr(table, "offset", 0), table.weight)
                hooks.enter_context(table.register_forward_hook(lambda *_: placed))
            else:
                inputs["position_ids"] = positions
            states: Tensor = self.network(input_ids=tokens, use_cache=False, reading=reading, **inputs)[0]
        return states * self.config.scale if self.config.scale != 1 else states

    def read(self, memory: Memory) -> Context:
        """Runs the layers on one made-up token, and keeps what they project. An engine drops the rest."""
        reading, tokens = Reading(), memory.lengths[:, None] * 0
        self._run(tokens, tokens, (tokens == 0)[:, None], reading, memory.states)
        blank = memory.states.new_zeros(
            tokens.shape[0], 1, reading.present[0].keys.shape[2]
        )  # a cache's width
        return Context(memory.visible, reading.read or [KeysValues(blank, blank)] * len(reading.present))

    def extend(
        self, tokens: Tensor, positions: Tensor, visible: Tensor, context: Context, past: Sequence[KeysValues]
    ) -> tuple[Tensor, list[KeysValues]]:
        """As `CausalHead.extend`."""
        source_bias = None if self.kind == "whisper" else as_bias(context.visible)  # it hears its padding too
        reading = Reading(source_bias=source_bias, past=past, source=context.layers)
        unread = torch.zeros(tokens.shape[0], 1, self.width, device=tokens.device)
        return self._run(tokens, positions, visible, reading, unread), reading.present

    def _before(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The tokens before the target's, and their lengths. Drafters take speech for English by default."""
        rules, lengths = self.config.rules, batch["source"].lengths
        language = [rules.languages[rules.language or "en"]] if rules.languages else []
        opening = lengths.new_tensor([rules.opening[0], *language, *rules.opening[1:]])
        return opening.expand(len(batch), -1), torch.full_like(lengths, len(opening))

    def forced(self, memory: Memory, batch: Batch) -> Forced:
        target, (before, counts) = batch[self.config.stream], self._before(batch)
        joined = torch.cat([before, target.values], dim=1)
        places = torch.arange(joined.shape[1], device=joined.device).expand_as(joined)
        closing = (places >= counts[:, None]) * (before.shape[1] - counts[:, None])  # the gap between the two
        tokens = joined.gather(1, (places + closing).clamp(max=joined.shape[1] - 1))
        states = self.extend(tokens, places, places[:, None] <= places[..., None], self.read(memory), ())[0]
        following = F.pad(target.values, (0, 1))
        time = following.shape[1]
        wanted = (counts[:, None] - 1 + places[:, :time])[..., None].expand(-1, -1, states.shape[2])
        following = following.where(within(target.lengths, time), self.end)
        return Forced(states.gather(1, wanted), following, target.lengths + 1)


class HubLanguageModel(HubDecoder):
    """A decoder-only model, which reads the input as the start of its own text."""

    uses_encoder = False

    def _before(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch["source"].values, batch["source"].lengths
