"""The stand-in for an int8 output layer that a shortlist reads in part."""

import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic

from unigen.decoder import Decoder
from unigen.decoders.shortlist import HEADS, Shortlisting
from unigen.engines.onnx_modules import Int8Linear
from unigen.model import Model


class GatheredOutput(nn.Module):
    """It takes the whole layer's bytes and scales, so a listed word keeps its logit."""

    def __init__(self, whole: Int8Linear) -> None:
        super().__init__()
        self.whole = whole
        self.rows = nn.Buffer(whole.weight.T.contiguous())  # (vocabulary, width): a word is one copy

    def forward(self, states: Tensor, among: Tensor | None = None) -> Tensor:
        """If `among` is a constant, ONNX Runtime gathers and packs its weights as the session opens."""
        whole = self.whole
        if among is None:
            return whole.forward(states)
        assert whole.bias is not None
        weight = torch.embedding(self.rows, among).transpose(-1, -2)  # ([batch,] width, words)
        columns = among if among.ndim == 1 else among[:, None]
        steps, bias = (
            torch.embedding(own[:, None], columns).squeeze(-1) for own in (whole.weight_steps, whole.bias)
        )
        levels = symbolic(
            "QuantizeLinear", (states, whole.step, whole.zero), dtype=torch.uint8, shape=states.shape
        )
        logits = symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (levels, weight, whole.step, steps, whole.zero, None, bias if among.ndim == 1 else None),
            dtype=torch.float32,
            shape=(*states.shape[:-1], among.shape[-1]),
            version=1,
        )
        return logits if among.ndim == 1 else logits + bias


def gather_outputs(model: Model, decoder: Decoder) -> None:
    """Swap it in after `fuse`, if the decoder has a shortlist."""
    if isinstance(decoder, Shortlisting) and decoder.shortlists:
        for head in (model.heads[name] for name in HEADS if name in decoder.needs):
            if isinstance(head.output, Int8Linear):
                head.output = GatheredOutput(head.output)
