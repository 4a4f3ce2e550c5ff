"""Vocabulary shortlists: a row may write the commonest words, and the likely translations of its source."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from unigen.codecs.base import Codec, TokenCodec
from unigen.config import Count
from unigen.decoder import Decoder
from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.streams import Array, Stream

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from unigen.model import Model

FILE = "shortlist.safetensors"
HEADS = ("ctc", "causal")
MOST_TRANSLATIONS = 64
STEP = 32  # lists grow by this many words: the blocks of `best_tokens`, and few shapes for an engine


def filler(codec: TokenCodec) -> int:
    """An id that neither head can write."""
    return min(codec.special - {codec.end, codec.blank})


def can_shortlist(codecs: Mapping[str, Codec]) -> bool:
    return all(isinstance(codecs.get(name), TokenCodec) for name in ("source", "target"))


class Lexicon(NamedTuple):
    ranking: NDArray[Any]  # (target vocabulary,) every id, the commonest first
    translations: NDArray[Any]  # (source vocabulary, MOST_TRANSLATIONS) the likeliest first, then fillers

    def save(self, folder: Path) -> None:
        narrowest = np.min_scalar_type(len(self.ranking))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_bytes(save({key: own.astype(narrowest) for key, own in self._asdict().items()}))

    @classmethod
    def load(cls, folder: Path | None, source: TokenCodec, target: TokenCodec) -> Lexicon:
        if not (folder and (folder / FILE).is_file()):
            raise UserError(
                "decoder.shortlist needs the table that training counts, and this checkpoint has none; "
                "a short run with init= on its training data makes one"
            )
        try:
            lexicon = cls(**load_file(folder / FILE))
        except (SafetensorError, TypeError) as error:
            raise UserError(f"{folder / FILE} is damaged: {error}") from None
        shapes = [(target.size,), (source.size, MOST_TRANSLATIONS)]
        for ids, shape in zip(lexicon, shapes, strict=True):
            if ids.shape != shape or ids.dtype.kind != "u" or ids.max() >= target.size:
                raise UserError(f"{folder / FILE} was not counted with this checkpoint's vocabulary")
        return lexicon


class Shortlists:
    """The common words are a constant of the stage, so an engine lays out their weights once. Each row's
    own words are an input, and their weights are gathered for that row alone."""

    def __init__(self, lexicon: Lexicon, codecs: Mapping[str, Codec], common: int, translations: int) -> None:
        target = codecs["target"].tokens()
        self._filler = filler(target)
        ranked = dict.fromkeys([target.end, target.blank, *lexicon.ranking[:common].tolist()])
        chosen = sorted([*ranked][: max(common, 2)])
        self.common = np.array(chosen + [self._filler] * (-len(chosen) % STEP), np.int64)
        table = lexicon.translations[:, :translations].astype(np.int32)
        if codecs["source"] is target:  # names and numbers are copied
            table = np.column_stack([table, np.arange(len(table), dtype=np.int32)])
        self._none = target.size  # it sorts after every id
        self._table = np.where(np.isin(table, [*chosen, self._filler]), np.int32(self._none), table)

    def own(self, engine: Engine, source: Stream) -> Array:
        """(batch, words) each row's words beyond the common ones: each once, and then fillers."""
        ids, lengths = engine.to_numpy(source.values), engine.to_numpy(source.lengths)
        found = self._table[ids]  # (batch, time, translations)
        found[np.arange(ids.shape[1]) >= lengths[:, None]] = self._none
        words = np.sort(found.reshape(len(ids), -1), axis=1)
        words[:, 1:][words[:, 1:] == words[:, :-1]] = self._none
        words.sort(axis=1)
        real = words < self._none
        most = int(np.count_nonzero(real.any(axis=0)))
        padded = np.full((len(ids), most // STEP * STEP + STEP), self._filler, np.int64)
        np.copyto(padded[:, :most], words[:, :most], where=real[:, :most])
        return engine.array(padded)

    def stage(self, function: Stage) -> Stage:
        """The stage that runs `function(model, common, *inputs)`. Its name follows the common words."""

        @cache
        def common_on(device: torch.device) -> Tensor:
            import torch

            return torch.tensor(self.common, device=device)

        def listed(model: Model, *inputs: Tensor) -> Sequence[Tensor]:
            return function(model, common_on(inputs[0].device), *inputs)

        listed.__name__ = f"{function.__name__}_{hashlib.sha256(self.common.tobytes()).hexdigest()[:12]}"
        return listed


class Shortlisting(Decoder):
    """A search whose output layer can keep to a shortlist."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        shortlist: Count | None = None
        """Write only this many of the commonest tokens, and the likely translations of the source's."""
        translations: Annotated[int, Meta(ge=0, le=MOST_TRANSLATIONS)] = 32
        """With a shortlist, the translations that each source token adds to it."""

    @property
    def _common(self) -> int | None:
        return getattr(self.config, "shortlist", None)  # a subclass's own options may lack it

    @cached_property
    def shortlists(self) -> Shortlists | None:
        if not self._common:
            return None
        lexicon = Lexicon.load(self.assets, self.codecs["source"].tokens(), self.codecs["target"].tokens())
        return Shortlists(lexicon, self.codecs, self._common, self.config.translations)

    def check(self) -> None:
        super().check()
        if self._common and not can_shortlist(self.codecs):
            raise UserError("decoder.shortlist needs a model that reads text")
