"""The layers that BERT, DistilBERT, RoBERTa, XLM-R and MiniLM share, as an encoder or a decoder.

They are written here, and not taken from transformers, so that an engine fuses their attention, a cache
and adapters fit between them, and training needs no other library.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.codecs.base import Codec
from unigen.codecs.pretrained import SHAPES, PretrainedText, Shortlist
from unigen.config import Count, Natural, Positive, Share
from unigen.errors import UserError
from unigen.nn.backbone import Backbone, Borrowed
from unigen.nn.encoder import Memory, before_context
from unigen.nn.layers import CrossAttention, DotProduct, Dropout, KeysValues, Size, within, zeroed
from unigen.nn.noise import Noise
from unigen.nn.transformer import Context, Transformer

NEW_PARTS = ("adapter", "cross_attention")
SHAPE_SHARE = 0.3  # of a target's first vector, for its case and spacing


@dataclass(frozen=True, kw_only=True, slots=True)
class Settings:
    width: Count
    """Of the pretrained layers' states."""
    attention_heads: Count
    """In each pretrained layer."""
    feed_forward: Count
    """The inner width of each pretrained feed-forward block."""
    layers: Count
    """How many the pretrained encoder has."""
    positions: Count
    """The most tokens in a row."""
    epsilon: Positive
    """Of its layer normalisation."""
    opening: Natural
    """The id that begins every row."""
    predicts_masks: bool = False
    """The masked language model's head came with it."""


class PostNormLayer(nn.Module):
    def __init__(self, own: Settings, dropout: float, *, adapter: int, reads_source: bool) -> None:
        super().__init__()
        width = own.width
        self.project, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.attend = DotProduct(own.attention_heads)
        self.widen, self.narrow = nn.Linear(width, own.feed_forward), nn.Linear(own.feed_forward, width)
        self.attention_norm, self.norm = (nn.LayerNorm(width, own.epsilon) for _ in range(2))
        self.dropout = Dropout(dropout)
        self.cross_attention, self.adapter = None, None
        if reads_source:
            size = Size(width=width, attention_heads=own.attention_heads, feed_forward=width, dropout=dropout)
            self.cross_attention = CrossAttention(size)
            zeroed(self.cross_attention.output)
        if adapter:
            self.adapter = nn.Sequential(
                nn.Linear(width, adapter), nn.ReLU(), zeroed(nn.Linear(adapter, width))
            )

    def forward(
        self,
        states: Tensor,
        visible: Tensor,
        source: tuple[KeysValues, Tensor] | None,
        past: KeysValues | None,
    ) -> tuple[Tensor, KeysValues]:
        queries, keys, values = self.project(states).chunk(3, dim=-1)
        if past is not None:
            keys, values = torch.cat([past.keys, keys], dim=1), torch.cat([past.values, values], dim=1)
        states = self.attention_norm(
            states + self.dropout(self.output(self.attend(queries, keys, values, visible)))
        )
        if self.cross_attention is not None and source is not None:
            states = states + self.dropout(self.cross_attention(states, *source))
        states = self.norm(states + self.dropout(self.narrow(F.gelu(self.widen(states)))))
        return states if self.adapter is None else states + self.adapter(states), KeysValues(keys, values)


class LearntPositions(nn.Module):
    """The last vector stands for any later position, which only a stretched canvas reaches."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.table = nn.Buffer(torch.zeros(count, width))

    def forward(self, positions: Tensor) -> Tensor:
        return torch.embedding(self.table, positions.long().clamp(max=len(self.table) - 1))


class BertStack(Transformer, Borrowed):
    def __init__(self, config: Bert.Config, *, frozen: bool, reads_source: bool = False) -> None:
        nn.Module.__init__(self)
        own, adapts = config.settings, config.tuning == "adapters" or (frozen and reads_source)
        self.positions = LearntPositions(own.positions, own.width)  # type: ignore[assignment]
        self.entry, self.dropout = nn.LayerNorm(own.width, own.epsilon), Dropout(config.dropout)
        self.layers = nn.ModuleList(
            PostNormLayer(
                own, config.dropout, adapter=config.adapter_width * adapts, reads_source=reads_source
            )
            for _ in range(config.layers or own.layers)
        )
        self.norm = nn.LayerNorm(own.width) if reads_source else nn.Identity()  # type: ignore[assignment]
        self.gain = nn.Buffer(torch.ones(()), persistent=reads_source)  # from our embeddings' scale to BERT's
        usual = 0.06 if own.width <= 384 else 0.015
        self.rate_share = usual if config.rate_share is None else config.rate_share
        self.has_outliers = config.frame_scales
        for weight in self.borrowed():
            weight.requires_grad_(not frozen)

    def borrowed(self) -> Iterable[nn.Parameter]:
        named = self.named_parameters()
        return (
            own
            for name, own in named
            if not name.startswith("norm") and {*name.split(".")}.isdisjoint(NEW_PARTS)
        )

    def forward(
        self,
        inputs: Tensor,
        positions: Tensor,
        visible: Tensor,
        context: Context | None = None,
        past: Sequence[KeysValues] = (),
        after_layer: Callable[[int, Tensor], Tensor] | None = None,
        seen: Tensor | None = None,
    ) -> tuple[Tensor, list[KeysValues]]:
        if seen is not None:
            raise UserError("this model's attention does not go with model.pretrained_decoder")
        states, cache = self.dropout(self.entry(inputs * self.gain + self.positions(positions))), []
        for index, layer in enumerate(self.layers):
            source = (context.layers[index], context.visible) if context and context.layers else None
            states, present = layer(states, visible, source, past[index] if past else None)
            cache.append(present)
            if after_layer is not None:
                states = after_layer(index, states)
        return self.norm(states), cache


class Bert(Backbone):
    """A frame for each token, and one for the closing token. The pieces' vectors never change."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        settings: Settings
        tuning: Literal["tuned", "adapters", "frozen"] = "tuned"
        """What learns: its layers, only an adapter after each, or nothing."""
        layers: Count | None = None
        """Keep only this many, from the bottom, which is that much faster. By default all."""
        rate_share: Share | None = None
        """The share of `train.rate` at which its layers learn. By default less, the wider they are."""
        adapter_width: Count = 64
        """The inner width of each layer's adapter."""
        dropout: Share = 0.1
        """In its layers, whatever `model.dropout` is."""
        frame_scales: bool = True
        """In int8, take a scale for each frame. One fixed scale is faster, if there are no outliers."""

    def __init__(self, config: Config, codec: Codec) -> None:
        own = config.settings
        if not isinstance(codec, PretrainedText):
            raise UserError("this encoder reads text in its own pieces, which the task does not give")
        if (config.layers or 0) > own.layers:
            raise UserError(f"model.backbone.layers={config.layers}, but the encoder has {own.layers}")
        super().__init__(config, codec)
        self.end = codec.end
        self.context_follows = codec.end if codec.has_context else None
        self.pieces = nn.Buffer(torch.zeros(codec.pieces, own.width))
        self.shapes = nn.Embedding(SHAPES, own.width)
        nn.init.zeros_(self.shapes.weight)
        self.stack = BertStack(config, frozen=config.tuning != "tuned")
        self.shapes.requires_grad_(config.tuning != "frozen")

    def decoder(self, *, frozen: bool) -> Transformer:
        return BertStack(self.config, frozen=frozen, reads_source=True)

    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        return before_context(values, lengths, self.context_follows) + 1

    def forward(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        ids = F.pad(values, (0, 1))
        ids = F.pad(
            ids.where(within(lengths, ids.shape[1]), self.end), (1, 0), value=self.config.settings.opening
        )
        shapes = torch.div(ids, len(self.pieces), rounding_mode="trunc")
        inputs = torch.embedding(self.pieces, ids - shapes * len(self.pieces)) + self.shapes(shapes)
        positions = torch.arange(ids.shape[1], device=ids.device)[None]
        states = self.stack(inputs, positions, within(lengths + 2, ids.shape[1])[:, None])[0][:, 1:]
        return Memory(states, self.frames(values, lengths), positions[:, :-1], states)

    @torch.no_grad()
    def lend(self, model: nn.Module, codecs: Mapping[str, Codec]) -> None:
        centred = self.pieces - self.pieces.mean(dim=0)
        if isinstance(target := codecs.get("target"), Shortlist):
            table, origins = model.get_parameter("embeddings.target.weight"), target.origins
            ids = torch.tensor(list(origins.values()))
            shapes = F.normalize(torch.randn(SHAPES, table.shape[1]))[ids // len(centred)]
            vectors = F.normalize(centred[ids % len(centred)]) + SHAPE_SHARE * shapes
            table[list(origins)] = F.normalize(vectors)
        for part in model.modules():
            if isinstance(part, BertStack) and part is not self.stack:
                part.load_state_dict(self.stack.state_dict(), strict=False)
                part.gain.copy_(centred.square().mean().sqrt())
