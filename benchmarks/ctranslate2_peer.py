"""CTranslate2 running the weights of one of our `ar` checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
from ctranslate2.specs import TransformerSpec

from unigen.checkpoint import Checkpoint
from unigen.decoders.shortlist import filler
from unigen.generator import Generator
from unigen.streams import Stream

LONGEST = 256  # positions


def _copy(spec: Any, layer: Any) -> None:
    names = ("gamma", "beta") if isinstance(layer, torch.nn.LayerNorm) else ("weight", "bias")
    for name, value in zip(names, (layer.weight, layer.bias), strict=True):
        setattr(spec, name, value.numpy().copy())


def _copy_stack(spec: Any, stack: Any) -> None:
    spec.position_encodings.encodings = stack.positions(torch.arange(LONGEST)).numpy()
    _copy(spec.layer_norm, stack.norm)
    for theirs, ours in zip(spec.layer, stack.layers, strict=True):
        own, cross, dense = ours.attention, ours.cross_attention, ours.feed_forward
        targets = [theirs.self_attention.layer_norm, *theirs.self_attention.linear]
        targets += [theirs.ffn.layer_norm, theirs.ffn.linear_0, theirs.ffn.linear_1]
        sources = [own.norm, own.project, own.output, dense[0], dense[1], dense[3]]
        if cross is not None:
            targets += [theirs.attention.layer_norm, *theirs.attention.linear]
            sources += [cross.norm, cross.query, cross.key_value, cross.output]
        for target, source in zip(targets, sources, strict=True):
            _copy(target, source)


def convert(checkpoint: Checkpoint, folder: Path) -> None:
    model: Any = checkpoint.model().requires_grad_(False)
    head, config = model.heads["causal"], model.config
    spec = TransformerSpec.from_config(
        (config.encoder_layers, len(head.stack.layers)), config.attention_heads
    )
    _copy_stack(spec.encoder, model.encoder.stack)
    _copy_stack(spec.decoder, head.stack)
    _copy(spec.decoder.projection, head.output)
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = head.embedding.weight.numpy()
    pieces = [head.codec.pieces.IdToPiece(number) for number in range(head.codec.size)]
    pieces += [f"<unused {number}>" for number in range(len(pieces), head.embedding.num_embeddings)]
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = head.stack.norm.eps
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(folder))


def write_vocabulary_map(generator: Generator, folder: Path) -> None:
    """The generator's own shortlists. CTranslate2 gives every row of a batch the words of all its rows."""
    codec: Any = generator.codecs["target"]
    shortlists, ids = generator.decoder.shortlists, np.arange(codec.size)
    own = shortlists.own(generator.engine, Stream("tokens", ids[:, None], np.ones_like(ids)))
    pieces = codec.pieces.IdToPiece(ids.tolist())
    usable = np.array([not {*piece} & {*"\t\r\n"} for piece in pieces])  # the file has no escapes
    usable[filler(codec)] = False
    lists = {"": shortlists.common} | {pieces[token]: own[token] for token in ids[usable]}
    lines = (
        f"{key}\t{' '.join(pieces[word] for word in real)}\n"
        for key, words in lists.items()
        if (real := words[usable[words]].tolist())
    )
    (folder / "vmap.txt").write_text("".join(lines), encoding="utf-8")


def open_model(folder: Path, *, workers: int, threads: int) -> ctranslate2.Translator:
    return ctranslate2.Translator(
        str(folder), compute_type="int8", inter_threads=workers, intra_threads=threads
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class Translator:
    """Text to text, greedy and int8. CTranslate2 sorts by length itself."""

    model: ctranslate2.Translator
    pieces: Any
    batch_size: int = 1
    shortlisted: bool = False
    length: int | None = None
    """Write exactly this many tokens."""

    def __call__(self, texts: Sequence[str]) -> list[str]:
        results = self.model.translate_batch(
            [self.pieces.EncodeAsPieces(text) for text in texts],
            beam_size=1,
            max_batch_size=self.batch_size,
            min_decoding_length=self.length or 1,
            max_decoding_length=self.length or LONGEST,
            use_vmap=self.shortlisted,
        )
        return [self.pieces.DecodePieces(result.hypotheses[0]) for result in results]
