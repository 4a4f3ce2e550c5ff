"""A pretrained masked language model, whole, as a decoder stack."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.codecs.base import TokenCodec
from unigen.codecs.pretrained import Shortlist
from unigen.config import build, without
from unigen.errors import UserError
from unigen.nn.bert import Bert, BertStack
from unigen.nn.layers import KeysValues, within
from unigen.nn.transformer import Context
from unigen.nn.vocabulary import Embedding, OutputLayer

PREDICTOR = "predictor.safetensors"
"""In a converted encoder's folder: the layers after its stack, and the bias of each piece."""


def masked_settings(backbone: Mapping[str, Any]) -> Bert.Config | None:
    """The options of a backbone that came with its masked language model's head."""
    if not backbone.get("settings", {}).get("predicts_masks"):
        return None
    return build(Bert.Config, without(backbone, "name"), "model.backbone.")


class MaskedLanguageModel(BertStack):
    """Reads a canvas between the opening and closing tokens that it was trained with."""

    def __init__(self, config: Bert.Config, *, reads_source: bool) -> None:
        super().__init__(config, frozen=config.tuning != "tuned", reads_source=reads_source)
        width, self.opening = config.settings.width, config.settings.opening
        self.norm = nn.Identity()  # type: ignore[assignment]
        self.gain, self.frame = nn.Buffer(torch.ones(())), nn.Buffer(torch.zeros(2, width))
        self.transform = nn.Sequential(
            nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width, config.settings.epsilon)
        )
        self.tables: list[Any] = []  # the head's input and output vectors, which are borrowed too

    def borrowed(self) -> Iterable[nn.Parameter]:
        return [*super().borrowed(), *getattr(self, "tables", ())]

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
        lengths, time = visible[:, 0].sum(dim=1), inputs.shape[1] + 2
        places = torch.arange(time, device=inputs.device)[None]
        framed = F.pad(inputs, (0, 0, 1, 1)).where((places > 0)[..., None], self.frame[0])
        framed = framed.where((places <= lengths[:, None])[..., None], self.frame[1])
        states = super().forward(
            framed, places, within(lengths + 2, time)[:, None], context, (), after_layer
        )[0]
        return self.transform(states[:, 1:-1]), []

    @torch.no_grad()
    def start_from(
        self,
        folder: Path,
        weights: Mapping[str, Tensor],
        codec: TokenCodec,
        embedding: Embedding,
        output: OutputLayer,
    ) -> Tensor:
        """Take a converted encoder's weights, and return the piece behind each of the codec's tokens."""
        if not isinstance(codec, Shortlist):
            raise UserError("a pretrained masked language model needs a task that writes in its pieces")
        vectors, predictor = weights["encoder.pieces"], load_file(folder / PREDICTOR)
        stack = {name.removeprefix("encoder.stack."): weight for name, weight in weights.items()}
        self.load_state_dict(stack | predictor, strict=False)
        self.gain.copy_(vectors.square().mean().sqrt())
        self.frame.copy_(vectors[[self.opening, codec.source.end]] / self.gain)
        origins = codec.origins | {codec.mask: codec.source.mask}
        pieces = torch.tensor([origins.get(token, codec.source.unknown) for token in range(codec.size)])
        pieces %= len(vectors)
        embedding.weight[list(origins)] = vectors[pieces[list(origins)]] / (
            self.gain * vectors.shape[1] ** 0.5
        )
        output.adopt(vectors[pieces], predictor["bias"][pieces])
        return pieces
