"""What the heads that fill a whole canvas at once share: `loss=`, glancing and layer-wise prediction."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from unigen.config import Share
from unigen.errors import UserError
from unigen.losses.choice import Objective
from unigen.losses.predictions import Alignment, Prediction
from unigen.model import Head, Lesson, Parts
from unigen.models.tokens import TokenHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import zeroed
from unigen.nn.transformer import Context
from unigen.nn.vocabulary import best_tokens

MIXED = 0.3

type Predict = Callable[[Tensor], Prediction]
"""From a canvas's states to the distribution on them."""


class ParallelHead(TokenHead):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        loss: dict[str, dict[str, Any]] = field(default_factory=dict)
        """Each criterion's options, as `loss=` sets them; by default the head's usual loss."""
        glancing: Share = 0.0
        """At the start of training, reveal this many positions for each that the model gets wrong."""
        final_glancing: Share | None = None
        """The same at the end of training; by default no change."""
        layerwise: bool = False
        """Every layer predicts and has a loss, and the next layer reads its tokens (DSLP)."""
        mixed: Share = MIXED
        """With `layerwise`, the share of those tokens that training takes from the target."""

        def __post_init__(self) -> None:
            if self.mixed != MIXED and not self.layerwise:
                raise UserError("mixed applies only with layerwise=true")

    predicts: ClassVar[str]

    pace = 1.0  # from one position of the canvas to the next

    def __init__(self, config: Any, parts: Parts, *, may_write: Iterable[int] = ()) -> None:
        objective = Objective(self.predicts, config.loss, self.usual_loss)
        if config.layerwise:  # there must be a layer to read another's prediction
            parts = parts._replace(layers=max(2, parts.layers))
        super().__init__(config, parts, may_write=[*may_write, *objective.may_write(parts.codec.tokens())])
        self.objective = objective
        self.reads_references = any(criterion.reads_references for criterion in objective.chosen)
        width, inner = parts.size.width, parts.layers - 1 if config.layerwise else 0
        self.feedback = nn.ModuleList(zeroed(nn.Linear(2 * width, width)) for _ in range(inner))

    @contextmanager
    def guessing(self) -> Iterator[None]:
        """Run as in decoding: without gradient or dropout."""
        modes = {part: part.training for part in self.modules()}
        try:
            with torch.no_grad():
                self.eval()
                yield
        finally:
            for part, mode in modes.items():
                part.training = mode

    def guess(self, states: Tensor) -> Tensor:
        with torch.no_grad():
            return best_tokens(self.output(states), exact=False)[0]

    def before_layers(self, inputs: Tensor) -> Tensor:
        return inputs

    def after_layer(self, index: int, states: Tensor) -> Tensor:
        return states

    def decode(
        self, canvas: Memory, context: Context | None, inner_tokens: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """The canvas's states, ready for the output layer. Without a stack they are the canvas itself."""
        if context is None:
            return canvas.states

        def between(index: int, states: Tensor) -> Tensor:
            assert self.stack is not None
            states = self.after_layer(index, states)
            if index >= len(self.feedback):
                return states
            normalised = self.stack.norm(states)
            tokens = self.embedding((inner_tokens or self.guess)(normalised))
            change: Tensor = self.feedback[index](torch.cat([normalised, tokens], dim=2))
            return states + change

        return self.run(self.before_layers(canvas.states), canvas.visible, context, self.pace, between)

    def learn(
        self, canvas: Memory, context: Context | None, predict: Predict, lesson: Lesson
    ) -> tuple[Tensor, Tensor]:
        """Each row's loss (batch,), and the states that it came from."""
        glance = self.glance(canvas, context, predict, lesson)
        if glance:
            alignment, revealed = glance
            shown = torch.where(revealed[..., None], self.embedding(alignment.tokens), canvas.states)
            canvas = canvas._replace(states=shown)
        losses = []

        def score(states: Tensor) -> None:
            prediction = predict(states)
            losses.append(self.objective(prediction.given(*glance) if glance else prediction, lesson))

        def mixed_tokens(states: Tensor) -> Tensor:
            score(states)
            with torch.no_grad():
                prediction = predict(states)
                gold, nodes = prediction.best_alignment()
                swapped = (lesson.noise.uniform(gold.shape[1]) < self.config.mixed) & (nodes >= 0)
                return gold.where(swapped, prediction.glimpse.tokens)

        states = self.decode(canvas, context, mixed_tokens)
        score(states)
        return torch.stack(losses).mean(dim=0), states

    def glance(
        self, canvas: Memory, context: Context | None, predict: Predict, lesson: Lesson
    ) -> tuple[Alignment, Tensor] | None:
        """The target's best alignment, and where to reveal it: more, the further the model's own guess is."""
        first, final = self.config.glancing, self.config.final_glancing
        ratio = first if final is None else first + lesson.progress * (final - first)
        if not ratio:
            return None
        with self.guessing():
            prediction = predict(self.decode(canvas, context))
            alignment = prediction.best_alignment()
            passed = alignment.nodes >= 0
            wrong = (prediction.glimpse.tokens != alignment.tokens) & passed
        counts = (ratio * wrong.sum(dim=1) + lesson.noise.uniform(1)[:, 0]).long()  # rounds without bias
        return alignment, lesson.noise.choose(passed, counts)
