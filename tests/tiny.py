"""Tiny random networks over three letters, for testing searches against their oracles."""

import numpy as np
import torch

from unigen.codecs.base import TokenCodec
from unigen.config import build
from unigen.data.batching import collate
from unigen.decoder_choice import create_decoder
from unigen.engines.eager import EagerEngine
from unigen.model import Model


class Letters(TokenCodec):
    """Its special ids are not the text codec's, so a decoder that assumes any would fail."""

    size, mask, end, blank, start, unknown, pad = 9, 0, 4, 5, 6, 7, 8
    padding = pad

    def encode(self, value):
        return np.array(value, np.int64)

    def decode(self, array):
        return array.tolist()


LETTERS = (1, 2, 3)
CODECS = dict.fromkeys(("source", "target"), Letters())
SOURCES = [[1], [2, 3, 1, 1, 2], [3, 3], [2, 1, 3, 2, 2, 1, 3, 1]]


def random_model(heads, seed):
    torch.manual_seed(seed)
    options = {"name": "all", "heads": heads, "width": 16, "feed_forward": 16, "encoder_layers": 1}
    model = Model(build(Model.Config, options), CODECS).eval().requires_grad_(False)
    for name, weight in model.heads.named_parameters():
        if "layers" in name and weight.ndim == 2:
            weight *= 6  # otherwise a tied network just echoes its input
    return model


def search(model, sources=SOURCES, trace=None, **section):
    engine = EagerEngine(model)
    batch = collate([{"source": np.array(row)} for row in sources], range(len(sources)), CODECS)
    found = create_decoder(section, model.config.heads, CODECS).search(engine, batch.map(engine.array), trace)
    target = found.streams["target"]
    return [ids[:length].tolist() for ids, length in zip(target.values, target.lengths, strict=True)], found


def encode(model, source):
    return model.encode(torch.tensor([source]), torch.tensor([len(source)]))
