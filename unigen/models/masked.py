"""The head whose canvas is as long as the target: from plain NAT to masked language models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from unigen.config import Count, Options, Share
from unigen.errors import UserError
from unigen.losses.predictions import Positions
from unigen.model import Lesson, Loss, Parts
from unigen.models.denoising import CORRUPTIONS, Corruption, Exercise
from unigen.models.parallel import ParallelHead
from unigen.nn import resampling
from unigen.nn.encoder import Memory
from unigen.nn.layers import SelfAttention, zeroed
from unigen.nn.transformer import Context
from unigen.streams import Batch

COPIES = {"uniform": resampling.uniform_copy, "soft": resampling.soft_copy, "kernel": resampling.kernel_copy}
ROUNDS = 2
STRIDE = 7919  # a prime, which walks a vocabulary in no meaningful order


class MaskedHead(ParallelHead):
    """Predicts hidden tokens from the source and the tokens that show."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(ParallelHead.Config):
        smoothing: Share = 0.1
        """Label smoothing of its cross-entropy."""
        inputs: Literal["mask", "uniform", "soft", "attention", "kernel", "noise"] = "mask"
        """What a hidden position starts from. `kernel` copies encoder states, the other copies embeddings."""
        corruption: Corruption = "mask"
        """What training shows of the target."""
        rounds: Count = ROUNDS
        """Passes a step, for the corruptions `perturb` and `unroll`."""
        ordered: bool = False
        """Add causal attention after each layer, and mix tokens with their positions (CMLMC)."""

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.rounds != ROUNDS and self.corruption not in ("perturb", "unroll"):
                raise UserError("rounds applies only with corruption=perturb or unroll")
            if self.corruption == "unroll" and self.inputs != "noise":
                raise UserError("corruption=unroll trains on random tokens alone, so it needs inputs=noise")

    predicts = Positions.kind
    usual_loss: ClassVar[dict[str, Options]] = {"ce": {}}

    def __init__(self, config: Any, parts: Parts) -> None:
        super().__init__(config, parts)
        width = parts.size.width
        self.copies = config.inputs not in ("mask", "noise")
        if self.copies and "source" not in parts.codecs:
            raise UserError(f"inputs={config.inputs} copies the source, and this task has none")
        self.ordinary = nn.Buffer(torch.tensor(self.codec.ordinary), persistent=False)
        if config.inputs == "attention":
            self.copy_keys = zeroed(nn.Linear(width, width))
        if config.ordered:
            self.placing = zeroed(nn.Linear(2 * width, width))
            self.causal = nn.ModuleList(SelfAttention(parts.size) for _ in range(parts.layers))
            for attention in self.causal:
                zeroed(attention.get_submodule("output"))  # type: ignore[arg-type]

    def condition(self, memory: Memory) -> list[Tensor]:
        arrays = super().condition(memory)
        if self.copies:
            embeds = self.config.inputs != "kernel" and memory.inputs is not None
            arrays.append(memory.inputs if embeds else memory.states)  # type: ignore[arg-type]
        return arrays

    def _positions(self, size: int) -> Tensor:
        assert self.stack is not None
        vectors: Tensor = self.stack.positions(torch.arange(size, device=self.ordinary.device))
        return vectors

    def _hidden(self, lengths: Tensor, time: int, condition: Sequence[Tensor]) -> Tensor:
        if self.config.inputs == "noise":  # the same tokens for every row, so that decoding repeats
            places = torch.arange(1, time + 1, device=lengths.device) * STRIDE % len(self.ordinary)
            vectors: Tensor = self.embedding(self.ordinary[places])
            return vectors
        source = Memory(condition[-1], condition[0][:, 0].sum(dim=1))
        if self.config.inputs != "attention":
            return COPIES[self.config.inputs](source, lengths, time)
        frames = self._positions(source.states.shape[1])
        keys = frames + self.copy_keys(source.states + frames)
        return resampling.mix(source, self._positions(time) @ keys.mT * keys.shape[2] ** -0.5)

    def canvas(self, tokens: Tensor, lengths: Tensor, condition: Sequence[Tensor]) -> tuple[Memory, Context]:
        inputs, time = self.embedding(tokens), tokens.shape[1]
        if self.config.inputs != "mask":
            inputs = inputs.where(
                (tokens != self.codec.mask)[..., None], self._hidden(lengths, time, condition)
            )
        context = Context.of(condition[:-1] if self.copies else condition)
        return Memory(inputs, lengths.clamp(min=1)), context  # an empty row still needs one key

    def before_layers(self, inputs: Tensor) -> Tensor:
        if not self.config.ordered:
            return inputs
        change: Tensor = self.placing(
            torch.cat([inputs, self._positions(inputs.shape[1]).expand_as(inputs)], 2)
        )
        return inputs + change

    def after_layer(self, index: int, states: Tensor) -> Tensor:
        if not self.config.ordered:
            return states
        places = torch.arange(states.shape[1], device=states.device)
        change: Tensor = self.causal[index](states, (places <= places[:, None])[None])[0]
        return states + change

    def states(self, tokens: Tensor, lengths: Tensor, condition: Sequence[Tensor]) -> Tensor:
        return self.decode(*self.canvas(tokens, lengths, condition))

    def predict(self, **fields: Any) -> Positions:
        return Positions(
            output=self.output, blank=self.codec.blank, smoothing=self.config.smoothing, **fields
        )

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        exercise = Exercise(self, self.condition(memory), batch[self.config.stream], lesson)
        return Loss(CORRUPTIONS[self.config.corruption](exercise).sum())
