from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from unigen import plugins
from unigen.codecs.base import Codec
from unigen.codecs.framed import Framed
from unigen.config import Options, Positive, without
from unigen.console import note
from unigen.data.records import Columns, Record
from unigen.data.splits import Splits
from unigen.errors import Undecided, UserError, unknown_name
from unigen.metrics.base import Metric, Scores
from unigen.streams import Example
from unigen.task import Answer, Piece, Purpose, Task, TextTask
from unigen_tasks.origins import blaming

MOST_CONTEXT = 64  # turns or sentences; each task gives only as many as it reads
MOST_REPEATS = 1000


class Tasked(Framed):
    """A source whose tag begins with its task's name."""

    task: str
    inner: Any  # the source as that task made it

    @classmethod
    def of(cls, task: str, example: Example) -> Example:
        inner = example["source"]
        tag = " ".join(filter(None, [task, getattr(inner, "tag", None)]))
        source = cls(inner if isinstance(inner, str) else repr(inner), tag, getattr(inner, "context", ()))
        source.task, source.inner = task, inner
        return {**example, "source": source}


def _inner(example: Example) -> Example:
    return {**example, "source": example["source"].inner}


class MultiTask(TextTask):
    """Several text tasks in one model, each asked for by its name."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        tasks: tuple[str, ...] = ("mt", "seq2seq")
        """Two or more tasks for one model to learn."""
        weights: tuple[Positive, ...] = ()
        """Each task's share of the training rows, in that order; by default equal."""
        options: dict[str, dict[str, Any]] = field(default_factory=dict)
        """Each task's own, as `task.options.gec.error_rate`."""
        task: str | None = None
        """The one to do for an input that names none."""

    columns: ClassVar[Columns] = {"source": ("input", "text"), "target": ("output",), "task": ()}
    request_columns: ClassVar[Columns | None] = {"task": (), "style": (), "question": ()}
    main_metric = "mean"
    adjustable = ("task",)
    composes = True
    takes_budget = plain_source = False
    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if len(set(config.tasks)) < max(2, len(config.tasks)) or "multi" in config.tasks:
            raise UserError("task.tasks needs two or more different tasks, as in [gec,summarization]")
        if config.weights and len(config.weights) != len(config.tasks):
            raise UserError(f"task.weights needs one number for each of {', '.join(config.tasks)}")
        self._members: dict[str, Task] = {
            name: plugins.create("task", config.options.get(name, {}) | {"name": name})
            for name in config.tasks
        }
        for name in filter(None, (*config.options, config.task)):
            self.member(name)
        if others := [name for name, own in self._members.items() if not isinstance(own, TextTask)]:
            raise UserError(f"only tasks from text to text can share a model, and {others[0]} is none")

    def member(self, name: str) -> Task:
        if name not in self._members:
            raise unknown_name("task of this model", name, self._members)
        self._members[name].assets = self.assets and self.assets / name
        return self._members[name]

    def codecs(self) -> Mapping[str, Codec]:
        source, target = self.text_codecs()
        return {"source": source.framing(tagged=True, context=MOST_CONTEXT), "target": target}

    def splits(self, options: Options) -> Splits:
        if options.get("name") == "mixture":
            given = options.get("of", {})
            for name in given:
                self.member(name)
            options = options | {"of": {name: given.get(name, {}) for name in self._members}}
        return super().splits(options)

    def example(self, record: Record) -> Example:
        name = record.text("task").strip()
        with blaming(record.origin):
            member = self.member(name)
        return Tasked.of(name, member.example(record))

    def prepare(self, examples: Sequence[Example], purpose: Purpose) -> Iterable[Iterable[Example]]:
        """In training, the rows of a task that has fewer than its share are repeated. None is dropped."""
        groups: dict[int, list[Example]] = {}
        places = {
            name: [n for n, own in enumerate(examples) if own["source"].task == name]
            for name in self._members
        }
        for name, own in places.items():
            made = self.member(name).prepare([_inner(examples[place]) for place in own], purpose)
            groups |= {
                place: [Tasked.of(name, one) for one in group] for place, group in zip(own, made, strict=True)
            }
        if purpose != "scoring":
            sizes = {name: sum(len(groups[place]) for place in own) for name, own in places.items()}
            if lacking := [name for name in sizes if not sizes[name]]:
                raise UserError(f"the training data has no rows for the task {lacking[0]}")
            weights = dict(zip(sizes, self.config.weights or [1.0] * len(sizes), strict=True))
            unit = max(sizes[name] / weights[name] for name in sizes)
            for name, own in places.items():
                if (repeats := unit * weights[name] / sizes[name]) > MOST_REPEATS:
                    raise UserError(f"task.weights would repeat each row of {name} over {MOST_REPEATS} times")
                note(f"{name} has {sizes[name]} rows, and each epoch takes them {repeats:.3g} times.")
                for number, place in enumerate(own):
                    groups[place] *= round((number + 1) * repeats) - round(number * repeats)
        return (groups[place] for place in range(len(examples)))

    def fit(self, examples: Sequence[Example], folder: Path) -> None:
        for name in self._members:
            self.member(name).fit(
                [_inner(own) for own in examples if own["source"].task == name], folder / name
            )

    def source_of(self, record: Record) -> Any:
        return record.fields["source"]

    def choices(self) -> dict[str, Sequence[str]]:
        own = (name for task in self._members for name in self.member(task).choices())
        return {"task": list(self._members), **dict.fromkeys(own, ())}

    def request(self, item: Any) -> Example:
        """What the task itself takes. A mapping may name it, as `task`."""
        name = self.config.task
        if isinstance(item, Tasked):
            return {"source": item}
        if isinstance(item, Mapping):
            name = item.get("task") or name
            item = {key: own for key, own in without(item, "task").items() if own or key == "source"}
            item = item["source"] if item.keys() == {"source"} else item
        if name is None:
            raise Undecided(f"say which task to do: task.task= one of {', '.join(self._members)}")
        try:
            request = self.member(str(name)).request(item)
        except Undecided as error:  # the other tasks' rows do not need that choice
            raise UserError(str(error)) from None
        if not isinstance(request["source"], str):
            raise UserError(f"the task {name} cannot take {item!r:.60}")
        return Tasked.of(name, request)

    def split(self, request: Example) -> Sequence[Example]:
        name = request["source"].task
        return [Tasked.of(name, piece) for piece in self.member(name).split(_inner(request))]

    def present(self, written: Example) -> str:
        return self.member(written["source"].task).present(_inner(written))

    def join(self, request: Example, pieces: Sequence[Piece]) -> Answer:
        if (own := self.member(request["source"].task)).composes:
            return own.join(_inner(request), pieces)
        return Answer(self.present({**request, "target": "", **pieces[0].values}), {})

    def metrics(self) -> Sequence[Metric]:
        return []

    def score(
        self,
        outputs: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[Any] | None = None,
    ) -> Scores:
        """Each task's scores, as `gec/gleu`, and the mean of their main ones."""
        if not sources or not isinstance(sources[0], Tasked):
            raise UserError("score each task's outputs under its own task=")
        scores: Scores = {}
        mains = []
        for name in self._members:
            if rows := [place for place, source in enumerate(sources) if source.task == name]:
                task = self.member(name)
                written, *wanted = ([own[row] for row in rows] for own in (outputs, *references))
                own = task.score(written, wanted, [sources[row].inner for row in rows])
                scores |= {f"{name}/{key}": value for key, value in own.items()}
                main = float(own[task.main_metric])
                mains.append(100 - main if task.lower_is_better else main)
        return {"mean": fmean(mains), **scores}
