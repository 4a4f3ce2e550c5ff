"""ESPnet's weights under our names, with batch norms and constant factors folded in."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from unigen.errors import UserError
from unigen.nn.espnet_conformer import EspnetConformer
from unigen.nn.espnet_front_end import CentredLogMel

type Weights = dict[str, Tensor]

BATCH_NORM_EPSILON = 1e-5


def read_weights(path: Path) -> Weights:
    """A model's file, or the `checkpoint.pth` from which training resumes. No code in it is run."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None
    except pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError:
        raise UserError(
            f"{path} is damaged, or holds more than tensors and so is not opened; "
            "give a model's own file, such as valid.acc.ave.pth"
        ) from None
    if isinstance(content, Mapping) and isinstance(content.get("model"), Mapping):
        content = content["model"]
    if not isinstance(content, Mapping) or not all(isinstance(own, Tensor) for own in content.values()):
        raise UserError(f"{path} does not hold a model's weights by name")
    return {str(name): tensor.float() for name, tensor in content.items()}


class Renaming:
    """Moves each tensor once from `theirs` to `ours`, so that what is left over can be refused."""

    def __init__(self, theirs: Weights) -> None:
        self.theirs = theirs
        self.ours: Weights = {}

    def take(self, name: str) -> Tensor:
        if name not in self.theirs:
            raise ValueError(f"{name} is missing")
        return self.theirs.pop(name)

    def pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.take(f"{name}.weight"), self.take(f"{name}.bias")

    def drop(self, *prefixes: str) -> None:
        self.theirs = {name: own for name, own in self.theirs.items() if not name.startswith(prefixes)}

    def _put(self, name: str, weight: Tensor, bias: Tensor) -> None:
        self.ours |= {f"{name}.weight": weight, f"{name}.bias": bias}

    def _layer(self, ours: str, *theirs: str, factor: float = 1.0) -> None:
        """A norm, or linear layers side by side. A pointwise convolution is one too."""
        weight, bias = (factor * torch.cat(side) for side in zip(*map(self.pair, theirs), strict=True))
        self._put(ours, weight.squeeze(2) if weight.ndim == 3 else weight, bias)

    def _feed_forward(self, ours: str, theirs: str, norm: str, factor: float = 1.0) -> None:
        self._layer(f"{ours}.0", norm)
        self._layer(f"{ours}.1", f"{theirs}.w_1")
        self._layer(f"{ours}.3", f"{theirs}.w_2", factor=factor)

    def _attention(self, ours: str, theirs: str, norm: str, **projections: str) -> None:
        self._layer(f"{ours}.norm", norm)
        for name, letters in projections.items():
            self._layer(f"{ours}.{name}", *(f"{theirs}.linear_{letter}" for letter in letters))
        self._layer(f"{ours}.output", f"{theirs}.linear_out")

    def _distances(self, ours: str, theirs: str) -> None:
        content, distance = (self.take(f"{theirs}.pos_bias_{letter}") for letter in "uv")  # (heads, size)
        scale, width = content.shape[1] ** -0.5, content.numel()
        self.ours[f"{ours}.project.bias"][:width] += content.flatten()
        for part in ("weight", "bias"):
            self.ours[f"{ours}.project.{part}"][:width] *= scale
        self.ours[f"{ours}.distance_bias"] = scale * (distance - content).flatten()
        self.ours[f"{ours}.distance.weight"] = self.take(f"{theirs}.linear_pos.weight")

    def _convolution(self, ours: str, theirs: str, norm: str) -> None:
        self._layer(f"{ours}.norm", norm)
        self._layer(f"{ours}.project", f"{theirs}.pointwise_conv1")
        self._layer(f"{ours}.output", f"{theirs}.pointwise_conv2")
        (weight, bias), (gain, shift) = self.pair(f"{theirs}.depthwise_conv"), self.pair(f"{theirs}.norm")
        mean, variance = (self.take(f"{theirs}.norm.running_{name}") for name in ("mean", "var"))
        gain = gain * (variance + BATCH_NORM_EPSILON).rsqrt()
        self._put(f"{ours}.depthwise", (weight * gain[:, None, None])[:, None], (bias - mean) * gain + shift)
        self.drop(f"{theirs}.norm.num_batches_tracked")

    def _subsampling(self, config: EspnetConformer.Config) -> None:
        """Our maps have their channels last."""
        for number in range(len(config.subsampling)):
            weight, bias = self.pair(f"encoder.embed.conv.{2 * number}")
            self._put(f"encoder.subsampling.convolutions.{number}", weight.movedim(1, -1).flatten(1), bias)
        older = "encoder.embed.out.0.weight" in self.theirs
        weight, bias = self.pair("encoder.embed.out.0" if older else "encoder.embed.out")
        weight, scale = weight.reshape(len(bias), len(bias), -1).mT.flatten(1), config.width**0.5
        self._put("encoder.subsampling.project", scale * weight, scale * bias)

    def encoder(self, config: EspnetConformer.Config) -> None:
        self.ours["encoder.log_mel.filters"] = CentredLogMel.halves(self.take("frontend.logmel.melmat"))
        self._subsampling(config)
        for number in range(config.layers):
            ours, theirs = f"encoder.layers.{number}.", f"encoder.encoders.{number}."
            blocks = {"first": "_macaron", "last": ""} if config.macaron else {"last": ""}
            for place, ending in blocks.items():
                names = f"{ours}{place}_feed_forward", f"{theirs}feed_forward{ending}"
                self._feed_forward(*names, f"{theirs}norm_ff{ending}", 1 / len(blocks))
            self._attention(f"{ours}attention", f"{theirs}self_attn", f"{theirs}norm_mha", project="qkv")
            if config.positions != "absolute":
                self._distances(f"{ours}attention", f"{theirs}self_attn")
            if config.kernel:
                self._convolution(f"{ours}convolution", f"{theirs}conv_module", f"{theirs}norm_conv")
                self._layer(f"{ours}norm", f"{theirs}norm_final")
        self._layer("encoder.norm", "encoder.after_norm")
        self._layer("heads.ctc.output", "ctc.ctc_lo")
        if config.conditioned:
            self._layer("encoder.feedback", "encoder.conditioning_layer")
            self._put("encoder.guess", *(self.ours[f"heads.ctc.output.{own}"] for own in ("weight", "bias")))

    def masked_decoder(self, layers: int) -> None:
        self.ours["embeddings.target.weight"] = self.take("decoder.embed.0.weight")
        for number in range(layers):
            ours, theirs = f"heads.masked.stack.layers.{number}.", f"decoder.decoders.{number}."
            self._attention(f"{ours}attention", f"{theirs}self_attn", f"{theirs}norm1", project="qkv")
            names = f"{ours}cross_attention", f"{theirs}src_attn", f"{theirs}norm2"
            self._attention(*names, query="q", key_value="kv")
            self._feed_forward(f"{ours}feed_forward", f"{theirs}feed_forward", f"{theirs}norm3")
        self._layer("heads.masked.stack.norm", "decoder.after_norm")
        self._layer("heads.masked.output", "decoder.output_layer")
