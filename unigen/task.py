"""The Task interface: what the data means and how to score it. A task knows no model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from unigen.codecs.base import Codec
from unigen.codecs.constraints import Controls
from unigen.codecs.framed import FramingCodec
from unigen.codecs.hub_text import HUB_TARGETS, HubText
from unigen.codecs.pretrained import PretrainedText, Shortlist
from unigen.codecs.text import TextCodec
from unigen.config import Count, Options
from unigen.data.records import PAIR, Columns, Record
from unigen.data.splits import Splits
from unigen.errors import UserError
from unigen.metrics import Chrf, EmptyOutputs, ExactMatch, RepeatedWords
from unigen.metrics.base import Metric, Scores
from unigen.streams import Example

type Purpose = Literal["training", "labelling", "scoring"]
"""Labelling is training on a teacher's outputs."""

TRIAL = "trial"
"""The key that marks what was written for one of `Task.trials`."""


class Answer(NamedTuple):
    text: str
    details: Mapping[str, Any]  # further keys of a JSON row, such as edits or a tree
    target: str | None = None  # what is scored and taught, if the text is another form of it


class Piece(NamedTuple):
    """What a model wrote for one piece of a request."""

    values: Example
    confidence: float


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

    is_sampled: ClassVar[bool] = False
    """True if it has no inputs, and outputs are random draws. They are scored by `assess`, with a bound."""

    composes: ClassVar[bool] = False
    """True if a request goes through `split`, and its outputs through `join`."""

    keeps_layout: ClassVar[bool] = False
    """True if an output has its input's line breaks, so that a wrapped sentence can be one input."""

    takes_budget: ClassVar[bool] = False
    """True if `max_words=` and `max_chars=` apply."""

    reports_coverage: ClassVar[bool] = False
    """True if `evaluate` also scores the most confident rows alone."""

    request_columns: ClassVar[Columns | None] = None
    """What a table of inputs may hold beside the source. If None, only a table with controls is one."""

    assets: Path | None = None
    """The checkpoint's folder for what `fit` writes."""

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

    def read(self, paths: Sequence[str]) -> Sequence[Record] | None:
        """The records of files in a format of the task's own; None for tables and line-aligned files."""
        return None

    def splits(self, options: Options) -> Splits:
        return Splits(options, self.columns, self.read)

    def prepare(self, examples: Sequence[Example], purpose: Purpose) -> Iterable[Iterable[Example]]:
        """For each example, those to train on or score in its place: made-up pairs, a dialogue's turns."""
        return ([example] for example in examples)

    def arrange(self, example: Example) -> Iterable[Example]:
        """What to train on for an example whose target a teacher wrote."""
        return [example]

    def fit(self, examples: Sequence[Example], folder: Path) -> None:  # noqa: B027
        """Learn what scores and outputs need from the examples, into `folder`, which has any from `init=`."""

    def request(self, item: Any) -> Example:
        """The input streams for one input: a line of a file, or an item of `generate`'s list."""
        return dict.fromkeys(self.inputs, item)

    def choices(self) -> dict[str, Sequence[str]]:
        """The task's own keys of a request, each with the values that it may have, if they are few."""
        return {}

    def source_of(self, record: Record) -> Any:
        """What `request` takes, from a row of a table of inputs."""
        return record.text("source")

    def in_context(self, requests: Iterable[Example | UserError]) -> Iterable[Example | UserError]:
        """One file's or call's requests, in turn and without reading ahead. A refused one is its error.

        Override this where a request depends on those before it.
        """
        return requests

    def split(self, request: Example) -> Sequence[Example]:
        """The pieces of a request, which the model takes one by one."""
        return [request]

    def join(self, request: Example, pieces: Sequence[Piece]) -> Answer:
        raise NotImplementedError

    def kinds(self) -> dict[str, str]:
        return {name: codec.kind for name, codec in self.codecs().items() if not codec.is_derived}

    def check_training(self, examples: Iterable[Example]) -> None:  # noqa: B027
        """Raise `UserError` if the training examples do not teach what the options promise."""

    def has_pairs(self, examples: Sequence[Example]) -> bool:
        """False if the examples only reconstruct their sources, from which few models learn the task."""
        return True

    def unfit_teacher(self, teacher: Task) -> str | None:
        """Why a model of the task `teacher` cannot label this task's inputs, if it cannot."""
        theirs, ours = teacher.kinds(), self.kinds()
        if not theirs.items() <= ours.items() or not {*teacher.inputs} <= {*self.inputs}:
            return f"its streams are {theirs}, and this task's are {ours}"
        return None

    def present(self, written: Example) -> str:
        """The text for a request with a model's decoded streams; on an example, its reference."""
        return str(written["target"])

    def score(
        self,
        outputs: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[Any] | None = None,
    ) -> Scores:
        """`references` holds one or more sets. Override this for a metric that also reads the sources."""
        return {key: value for metric in self.metrics() for key, value in metric(outputs, references).items()}

    def trials(self, examples: Sequence[Example]) -> Iterable[Controls]:
        """For a task that `is_sampled`: requests that test its controls, made from held-out examples."""
        return ()

    def assess(self, written: Sequence[Example], examples: Sequence[Example], *, quick: bool) -> Scores:
        """For a task that `speaks` or `is_sampled`: scores from each output's streams, if it has any.

        `quick` leaves out what is too slow for every validation.
        """
        raise NotImplementedError


class TextTask(Task):
    """Text in and text out, through one joint vocabulary or a pretrained encoder's."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Task.Config):
        vocabulary_size: Count = 4000
        """The most subwords to learn; a small corpus gives fewer."""
        max_tokens: Count = 1024
        """Longer rows are refused."""
        vocabulary: Literal["learnt", "borrowed", "transformers", "pruned"] = "learnt"
        """Subwords learnt from the data; or a pretrained encoder's, a generative model's, or part of it."""

    main_metric: ClassVar[str] = "chrf"
    takes_budget: ClassVar[bool] = True

    def text_codecs(self, prefix: str = "") -> tuple[FramingCodec, FramingCodec]:
        """For the source and the target."""
        size, limit = self.config.vocabulary_size, self.config.max_tokens
        if self.config.vocabulary == "learnt":
            return (joint := TextCodec(size, limit)), joint
        if target := HUB_TARGETS.get(self.config.vocabulary):
            return HubText(limit, prefix if target is HubText else ""), target(limit)
        return (source := PretrainedText(limit)), Shortlist(source, size, limit)

    def codecs(self) -> Mapping[str, Codec]:
        return dict(zip(("source", "target"), self.text_codecs(), strict=True))

    def example(self, record: Record) -> Example:
        return {"source": record.text("source"), "target": record.text("target")}

    def metrics(self) -> Sequence[Metric]:
        return [Chrf(), ExactMatch(), RepeatedWords(), EmptyOutputs()]
