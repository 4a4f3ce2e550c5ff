"""What the searches that take a language model share: its options, and opening it."""

import threading
from dataclasses import dataclass

from unigen.codecs.base import TokenCodec
from unigen.config import Count, NonNegative
from unigen.decoders.language_model import LanguageModel, find_language_model, open_language_model
from unigen.errors import UserError


@dataclass(frozen=True, kw_only=True, slots=True)
class FusionConfig:
    lm: str | None = None
    """An ARPA file of words, or a file of sentences to estimate a model from; either may be gzipped."""
    lm_order: Count | None = None
    """The tokens in an n-gram of a model that is estimated from sentences; by default 5."""
    lm_weight: NonNegative | None = None
    """Multiplies the language model's log-probability."""

    def __post_init__(self) -> None:
        if self.lm is None and (self.lm_order, self.lm_weight) != (None, None):
            raise UserError("decoder.lm_order and decoder.lm_weight apply only with a decoder.lm=FILE")


class Fusion:
    """The model is opened at first use: training creates its decoder before there is a vocabulary."""

    def __init__(self, config: FusionConfig, usual_weight: float) -> None:
        self.config = config
        self.weight = 0.0
        if config.lm is not None:
            find_language_model(config.lm)
            self.weight = usual_weight if config.lm_weight is None else config.lm_weight
        self._model: LanguageModel | None = None
        self._opening = threading.Lock()

    def model(self, codec: TokenCodec) -> LanguageModel | None:
        with self._opening:
            if self._model is None and self.config.lm is not None:
                self._model = open_language_model(self.config.lm, codec, self.config.lm_order)
        return self._model
