"""The Decoder interface: a search, written as stages and a loop around them.

A stage is a module-level function `(model, *tensors) -> tuple of tensors` with no branch on the data. An
engine runs it, or a compiled copy. The loop sees the engine's arrays, and uses only `engine.xp`, the Python
array API. Any axis of an input may vary, but for the last of a float array with three or more.

A decoder's module must not import PyTorch at the top; a stage may import it in its body.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.constraints import Controls
from unigen.config import Options
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch, Hypotheses, Stream

type Trace = Callable[[Array, Stream], None]
"""Called after each pass with the batch rows that took part, and their canvas: tokens, or a list of texts."""


class Decoder(ABC):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        """A subclass's own `Config` becomes its `decoder.*` options."""

    needs: ClassVar[tuple[str, ...]]
    """The heads that a model must have for this search."""

    stages: ClassVar[tuple[Stage, ...]]
    """Every stage that `search` may run."""

    batch_tokens: ClassVar[int] = 384
    """The source tokens in a batch that keep a CPU core busy and still fit its cache."""

    batch_rows = 0
    """The most rows in a batch, if their tokens do not bound its memory."""

    honours: tuple[str, ...] = ()
    """The controls that it obeys: "terms", "draft", "template", "length", "attribute"."""

    favours_terms = False
    """Terms are words to prefer, which it reads from `Batch.requests`, and not pins on a canvas."""

    heads: Mapping[str, Options]
    """The options of the model's heads, set before `check`. One that is at its default may be absent."""

    assets: Path | None = None
    """The checkpoint's folder of fitted files."""

    def __init__(self, config: Any, codecs: Mapping[str, Codec]) -> None:
        self.config = config
        self.codecs = codecs

    @classmethod
    def misfit(cls, heads: Mapping[str, Options]) -> str | None:
        """What heads that it `needs` lack, if they were not trained for this search."""
        return None

    def check(self) -> None:  # noqa: B027
        """Raise `UserError` if an option asks for what the heads cannot do."""

    def announce(self) -> None:  # noqa: B027
        """Say what a user who loads the model should know."""

    def for_timing(self) -> Decoder | None:
        """The search that also times its tokens, if it can do so without a CTC head."""
        return None

    def for_budgets(self) -> Decoder:
        """The search for requests with a length budget. What still exceeds one is cut, and flagged."""
        return self

    def for_sampling(self) -> Decoder | None:
        """The search for requests with a `Draw`, if these heads can be sampled."""
        return None

    def for_controls(self) -> Decoder | None:
        """If it reads controls from `Batch.requests`, a search with the stages that it then runs."""
        return None

    def accept(self, controls: Controls) -> None:  # noqa: B027
        """Raise `UserError` if such a search cannot meet one request's controls."""

    def sibling[Other: Decoder](self, kind: type[Other], config: Any = None) -> Other:
        """Another search of the same model."""
        other = kind(config or kind.Config(), self.codecs)
        other.heads, other.assets = self.heads, self.assets
        return other

    @abstractmethod
    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        """Decode a batch. A row's result must not depend on the other rows."""

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        """Run every stage at least once, whatever the weights, with no axis of size 0 or 1 that can be
        longer. A compiling engine learns the stages' inputs this way."""
        self.search(engine, batch)
