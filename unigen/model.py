"""The Model interface: an optional encoder and named heads with weighted losses. A model knows no task.

A method adds a `Head`, or only a YAML preset that combines existing heads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from unigen import plugins
from unigen.codecs.base import Codec, TokenCodec, distinct
from unigen.config import Count, Natural, NonNegative, Options, Share, as_options
from unigen.errors import UserError
from unigen.nn.augment import Augmentation
from unigen.nn.backbone import Backbone, Borrowed
from unigen.nn.encoder import Encoder, Memory
from unigen.nn.layers import Size
from unigen.nn.noise import Noise
from unigen.nn.transformer import Transformer
from unigen.nn.vocabulary import BLOCKS, Embedding
from unigen.streams import Batch


class Lesson(NamedTuple):
    """What a loss may know about the training run."""

    progress: float  # 0 to 1
    noise: Noise


class Loss(NamedTuple):
    total: Tensor  # () summed over rows; the trainer divides once, by the whole batch's target length
    unaligned: int = 0  # rows that had to be left out
    figures: Mapping[str, float] = MappingProxyType({})  # for the log, which shows their means


class Briefing(NamedTuple):
    """What a head hands to the others in training."""

    memory: Memory
    batch: Batch  # with any stream that the head has derived
    loss: Loss | None = None  # the head's own, if it found it on the way: `Head.loss` is then not called


class Parts(NamedTuple):
    """What a head is built from."""

    size: Size
    layers: int
    codec: Codec  # of the stream that the head writes
    embedding: Embedding | None  # that codec's, if it has tokens
    codecs: Mapping[str, Codec]  # of every stream
    pretrained_stack: Callable[[], Transformer] | None = None  # with `model.pretrained_decoder`
    backbone: Mapping[str, Any] = MappingProxyType({})  # `model.backbone`, for a head that builds on it

    @property
    def source_kind(self) -> str | None:
        return self.codecs["source"].kind if "source" in self.codecs else None


class Head(nn.Module, ABC):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        """A subclass's own `Config` becomes its `model.heads.NAME.*` options."""

        weight: NonNegative = 1.0
        """Of its loss, in the model's sum."""
        stream: str = "target"
        """The stream that it learns to write."""

    writes: ClassVar[tuple[str, ...]] = ("tokens",)
    """The kinds of stream that it can learn."""

    needs_source: ClassVar[bool] = True

    reads: ClassVar[tuple[str, ...]] = Encoder.reads
    """The kinds of source that it can work from."""

    predicts: ClassVar[str | None] = None
    """The kind of `Prediction` that it hands to the criteria in its `loss` option, if it has one."""

    usual_loss: ClassVar[dict[str, Options]] = {}
    """The criteria that it uses unless that option names others."""

    helped_by: ClassVar[tuple[str, ...]] = ()
    """Derived streams that it reads in training, besides the one that it writes."""

    needs_pairs: ClassVar[bool] = True
    """False if it learns from the targets alone."""

    uses_encoder: ClassVar[bool] = True
    """False if its own layers read the text. A model of such heads has no encoder."""

    room: ClassVar[str | None] = "ratio"
    """The option to raise when `learnable` refuses rows, if there is one."""

    reads_references = False
    """It learns from the streams `target_2`, `target_3` and so on too. Otherwise each becomes a row."""

    def __init__(self, config: Any, parts: Parts) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        """`memory` has no frames when the task has no source."""

    def bound(self, memory: Memory, batch: Batch, lesson: Lesson) -> Tensor | None:
        """(batch,) its part of a bound on the target's negative log-likelihood, or an unbiased draw of it."""
        return None

    def borrow(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        """Take more from the pretrained encoder in `folder` than the weights that match by name."""

    def connect(self, heads: Mapping[str, Head]) -> None:
        """Called once every head exists, so that heads can share a network."""

    def run_encoder(
        self, encoder: Any, values: Tensor, lengths: Tensor, noise: Noise | None
    ) -> Memory | None:
        """A head that works between the encoder's layers runs it, in the model's stead."""
        return None

    def annotate(self, memory: Memory) -> Memory:
        """The encoder's output with anything that this head can tell the others."""
        return memory

    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        """Takes the place of `annotate` in training, where a head may read the targets."""
        return Briefing(self.annotate(memory), batch)

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        """Set sizes in `self.config` from training batches, each with its encoder's output lengths."""

    def learnable(self, frames: Tensor, batch: Batch) -> Tensor:
        """(batch,) bool, False for the rows that `loss` leaves out."""
        return torch.ones_like(frames, dtype=torch.bool)


class Sibling[Other: Head](NamedTuple):
    """Another head, held so that its weights do not count as the holder's. Calling this gives it."""

    head: Other

    def __call__(self) -> Other:
        return self.head


class Guide(Head):
    """A head that tells the others something of the target in training, and learns to predict it."""

    @abstractmethod
    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        """The briefing must hold this head's loss."""

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        loss = self.brief(memory, batch, lesson).loss
        assert loss is not None
        return loss


class Model(nn.Module):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        name: str
        """The preset, which `model=NAME` sets."""
        heads: dict[str, dict[str, Any]]
        """Each head's options. Its key names the plugin, unless it has a `name` of its own."""
        width: Count = 192
        """Of each layer's states: a multiple of `attention_heads`."""
        attention_heads: Count = 4
        """In each attention layer."""
        feed_forward: Count = 576
        """The inner width of each feed-forward block."""
        dropout: Share = 0.1
        """The share of values that each layer drops in training; at most 0.9."""
        encoder: Literal["transformer", "conformer"] = "transformer"
        encoder_layers: Natural = 3
        """Of unigen's own encoder."""
        decoder_layers: Count = 2
        """Of each head's stack, unless the head has `layers` of its own."""
        augmentation: Augmentation = field(default_factory=Augmentation)
        """For audio sources."""
        backbone: dict[str, Any] = field(default_factory=dict)
        """Someone else's encoder in the place of ours: its plugin's `name`, and its options."""
        pretrained_decoder: Literal["none", "frozen", "tuned"] = "none"
        """Decoders are copies of a pretrained text encoder's layers, with new attention to the source."""

        def __post_init__(self) -> None:
            if self.width % self.attention_heads:
                raise UserError(f"model.width={self.width} must be a multiple of model.attention_heads")
            if self.dropout > 0.9:
                raise UserError(f"model.dropout={self.dropout} would drop nearly everything")

    def __init__(self, config: Config, codecs: Mapping[str, Codec]) -> None:
        super().__init__()
        self.config = config
        size = Size(
            width=config.width,
            attention_heads=config.attention_heads,
            feed_forward=config.feed_forward,
            dropout=config.dropout,
        )
        owners = {
            name: codec
            for name, codec in distinct(codecs).items()
            if isinstance(codec, TokenCodec) and not codec.has_vectors
        }
        tables = {
            codec: Embedding(-(-codec.size // BLOCKS) * BLOCKS, config.width) for codec in owners.values()
        }
        self.embeddings = nn.ModuleDict({name: tables[codec] for name, codec in owners.items()})
        embedding = {name: tables.get(codec) for name, codec in codecs.items()}  # type: ignore[call-overload]

        source = codecs.get("source")
        self.encoder: Encoder | Backbone | None = None
        uses_encoder = any(head_class(*own).uses_encoder for own in config.heads.items())
        if config.backbone and config.heads and not uses_encoder:
            raise UserError(f"the model {config.name!r} has no encoder, so a pretrained one cannot apply")
        if config.backbone and source is not None:
            self.encoder = plugins.create("backbone", config.backbone, source, prefix="model.backbone.")
        elif source is not None and uses_encoder:
            self.encoder = Encoder(
                size, config.encoder, config.encoder_layers, source, embedding["source"], config.augmentation
            )
        stack = None
        if config.pretrained_decoder != "none":
            if not isinstance(self.encoder, Backbone):
                raise UserError("model.pretrained_decoder needs a pretrained text encoder, as init=hf:NAME")
            stack = partial(self.encoder.decoder, frozen=config.pretrained_decoder == "frozen")
        self.heads: Any = nn.ModuleDict()
        for name, options in config.heads.items():
            stream = stream_of(head_class(name, options), options)
            parts = Parts(
                size, config.decoder_layers, codecs[stream], embedding[stream], codecs, stack, config.backbone
            )
            section = {"name": name, **options}
            self.heads[name] = plugins.create("head", section, parts, prefix=f"model.heads.{name}.")
        heads: Mapping[str, Any] = dict(self.heads.items())
        for head in heads.values():
            head.connect(heads)
        if config.backbone and not any(isinstance(part, Borrowed) for part in self.modules()):
            raise UserError(
                "with no source, init=hf:NAME needs model=mdlm and a masked language model with its head, "
                "such as distilbert/distilroberta-base"
            )
        self.learning = tuple(heads)

    def learn_only(self, names: Sequence[str]) -> None:
        """Leave out the other heads' losses, and freeze every weight outside these heads."""
        self.learning = tuple(names)
        for name, weight in self.named_parameters():  # a shared weight is listed once, outside the heads
            if not name.startswith(tuple(f"heads.{head}." for head in names)):
                weight.requires_grad_(False)

    def no_memory(self, lengths: Tensor) -> Memory:
        """What heads get where there is no encoder: one frame that nothing reads, and no real one."""
        return Memory(
            lengths.new_zeros(lengths.shape[0], 1, self.config.width, dtype=torch.float32), lengths * 0
        )

    def _run_encoder(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        assert self.encoder is not None
        runs = (head.run_encoder(self.encoder, values, lengths, noise) for head in self.heads.values())
        memory: Memory = next(filter(None, runs), None) or self.encoder(values, lengths, noise)
        return memory

    def encode(self, values: Tensor, lengths: Tensor, noise: Noise | None = None) -> Memory:
        if self.encoder is None:
            return self.no_memory(lengths)
        memory = self._run_encoder(values, lengths, noise)
        for head in self.heads.values():
            memory = head.annotate(memory)
        return memory

    def frames(self, batch: Batch) -> Tensor:
        """(batch,) the lengths of the encoder's output, without running it."""
        if self.encoder is None:
            return torch.zeros(len(batch), dtype=torch.long)
        return self.encoder.frames(batch["source"].values, batch["source"].lengths)

    def forward(self, batch: Batch, lesson: Lesson) -> dict[str, Loss]:
        """Each head's weighted loss."""
        known: dict[str, Loss | None] = {}
        if self.encoder is None:
            memory = self.no_memory(self.frames(batch).to(next(self.parameters()).device))
        else:
            noise = lesson.noise if self.training else None
            memory = self._run_encoder(batch["source"].values, batch["source"].lengths, noise)
            for name, head in self.heads.items():
                memory, batch, known[name] = head.brief(memory, batch, lesson)
        losses = {}
        for name in self.learning:
            head = self.heads[name]
            loss = known.get(name) or head.loss(memory, batch, lesson)
            losses[name] = loss._replace(total=head.config.weight * loss.total)
        return losses

    def fitted_heads(self) -> Options:
        """Each head's options, with the sizes that it has fitted to the data."""
        return {name: as_options(head.config) for name, head in self.heads.items()}


def head_class(name: str, options: Options) -> type[Head]:
    """The plugin of one of `model.heads`."""
    head: type[Head] = plugins.find("head", options.get("name", name))
    return head


def stream_of(head: type[Head], options: Options) -> str:
    """The stream that a head with these options writes."""
    return str(options.get("stream") or head.Config.__dataclass_fields__["stream"].default)


def codecs_for(heads: Mapping[str, Options], codecs: Mapping[str, Codec]) -> dict[str, Codec]:
    """A task's codecs, without the derived ones that no head uses."""
    used = set()
    for name, options in heads.items():
        head = head_class(name, options)
        used |= {stream_of(head, options), *head.helped_by}
    return {name: codec for name, codec in codecs.items() if name in used or not codec.is_derived}


def misfit(heads: Mapping[str, Options], codecs: Mapping[str, Codec]) -> str | None:
    """Why a model with these heads cannot learn these streams, if it cannot."""
    if "source" in codecs and codecs["source"].kind not in Encoder.reads:
        return f"no front end reads {codecs['source'].kind}"
    for name, options in heads.items():
        head = head_class(name, options)
        stream = stream_of(head, options)
        if stream not in codecs:
            return f"its {name} head writes the stream {stream!r}, which the task does not have"
        if lacking := [own for own in head.helped_by if own not in codecs]:
            return f"its {name} head reads the stream {lacking[0]!r}, which the task does not have"
        if codecs[stream].kind not in head.writes:
            return f"its {name} head writes {' or '.join(head.writes)}, not {codecs[stream].kind}"
        if head.needs_source and "source" not in codecs:
            return f"its {name} head needs a source"
        if "source" in codecs and codecs["source"].kind not in head.reads:
            return f"its {name} head reads {' or '.join(head.reads)}, not {codecs['source'].kind}"
    return None
