"""The Task interface: what the data means and how to score it. A task knows no model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.text import TextCodec
from unigen.config import Count
from unigen.data.records import PAIR, Columns, Record
from unigen.errors import UserError
from unigen.metrics import Chrf, EmptyOutputs, ExactMatch, RepeatedWords
from unigen.metrics.base import Metric, Scores
from unigen.streams import Example


class Task(ABC):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        """A subclass's own `Config` becomes its `task.*` options."""

    columns: ClassVar[Columns] = PAIR
    """The fields of a record, each with the other headers that a table may use for it.

    Where options add fields, an instance has its own.
    """

    inputs: ClassVar[tuple[str, ...]] = ("source",)
    """The streams that are given when generating. The model writes the others."""

    main_metric: ClassVar[str]
    """The score that picks the best weights."""

    lower_is_better: ClassVar[bool] = False

    adjustable: ClassVar[tuple[str, ...]] = ()
    """The options that may be set when generating, besides the limits, whose names begin with `max_`."""

    plain_source: bool = True
    """False if a source carries more than its content, such as a tag, so that two cannot be spliced."""

    speaks: ClassVar[bool] = False
    """True if the target is speech. Outputs are then scored by `assess`, and not by their text."""

    def __init__(self, config: Any) -> None:
        self.config = config

    @abstractmethod
    def codecs(self) -> Mapping[str, Codec]:
        """A new, unfitted codec for each stream. Streams given the same object share its vocabulary."""

    @abstractmethod
    def example(self, record: Record) -> Example:
        """Every stream of one training or test record."""

    @abstractmethod
    def metrics(self) -> Sequence[Metric]: ...

    def request(self, item: Any) -> Example:
        """The input streams for one input: a line of a file, or an item of `generate`'s list."""
        return dict.fromkeys(self.inputs, item)

    def in_context(self, requests: Iterable[Example | UserError]) -> Iterable[Example | UserError]:
        """One file's or call's requests, in turn and without reading ahead. A refused one is its error.

        Override this where a request depends on those before it.
        """
        return requests

    def kinds(self) -> dict[str, str]:
        return {name: codec.kind for name, codec in self.codecs().items()}

    def check_training(self, examples: Iterable[Example]) -> None:  # noqa: B027
        """Raise `UserError` if the training examples do not teach what the options promise."""

    def unfit_teacher(self, teacher: Task) -> str | None:
        """Why a model of the task `teacher` cannot label this task's inputs, if it cannot."""
        theirs, ours = teacher.kinds(), self.kinds()
        if not theirs.items() <= ours.items() or not {*teacher.inputs} <= {*self.inputs}:
            return f"its streams are {theirs}, and this task's are {ours}"
        return None

    def present(self, written: Example) -> str:
        """The text for a model's decoded streams; on an example, its reference."""
        return str(written["target"])

    def score(
        self,
        outputs: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[Any] | None = None,
    ) -> Scores:
        """`references` holds one or more sets. Override this for a metric that also reads the sources."""
        return {key: value for metric in self.metrics() for key, value in metric(outputs, references).items()}

    def assess(self, written: Sequence[Example], examples: Sequence[Example], *, quick: bool) -> Scores:
        """For a task that `speaks`: scores from each output's streams, of which a refused row has none.

        `quick` leaves out what is too slow for every validation.
        """
        raise NotImplementedError


class TextTask(Task):
    """Text in and text out, through one joint vocabulary."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Task.Config):
        vocabulary_size: Count = 4000
        """The most subwords to learn; a small corpus gives fewer."""
        max_tokens: Count = 1024
        """Longer rows are refused."""

    main_metric: ClassVar[str] = "chrf"

    def codecs(self) -> Mapping[str, Codec]:
        text = TextCodec(self.config.vocabulary_size, self.config.max_tokens)
        return {"source": text, "target": text}

    def example(self, record: Record) -> Example:
        return {"source": record.text("source"), "target": record.text("target")}

    def metrics(self) -> Sequence[Metric]:
        return [Chrf(), ExactMatch(), RepeatedWords(), EmptyOutputs()]
