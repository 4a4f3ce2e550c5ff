"""Inputs to outputs: encode, batch by length, search, and restore the order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from unigen.codecs.base import Codec
from unigen.codecs.constraints import CONSTRAINTS, ConstraintCodec, Controls
from unigen.confidence import calibrate
from unigen.controls import CONTROLS, asked, checked_terms, example_of, require
from unigen.data.batching import Encoded, collate, cut, tokens_in
from unigen.decoder import Decoder
from unigen.engine import Engine
from unigen.errors import UserError
from unigen.streams import Array, Example, Stream
from unigen.task import Task

ACCELERATOR_BATCHES = 32  # times the size that suits a CPU core
WINDOW_TOKENS = 100_000  # read ahead this far to sort by length; it bounds the memory for any input


@dataclass(frozen=True, slots=True)
class Output:
    text: str = ""
    confidence: float = 0.0
    """The expected similarity to a reference, 0 to 1, as calibrated on the validation set."""
    passes: int = 0
    """Decoder network calls."""
    values: Example = field(default_factory=dict)
    """Each written stream, decoded."""
    trace: Sequence[str] = ()
    """The canvas after each pass, if it was asked for."""
    unfinished: bool = False
    """The model had not ended the output when it reached the length limit."""
    error: str | None = None
    """Why the input was refused."""


@dataclass(slots=True)
class Generator:
    task: Task
    codecs: Mapping[str, Codec]
    decoder: Decoder
    engine: Engine
    curve: Sequence[Sequence[float]] = ()
    batch_size: int | None = None
    """Rows a batch; by default batches are sized in tokens."""
    trace: bool = False

    def generate(
        self, inputs: Iterable[Any], *, terms: Sequence[str] = (), keep_going: bool = False
    ) -> list[Output]:
        """One output for each input, in order: strings, or for speech paths or `(samples, rate)`.

        Every output has the `terms`. An input's own controls go in a mapping, as in
        `{"source": ..., "terms": [...], "draft": ...}`.

        A refused input raises `UserError`; with `keep_going` it gets an empty output with `error` set.
        """
        if isinstance(inputs, str | bytes):
            raise UserError("generate takes a list of inputs; put a single one in a list")
        outputs = []
        for number, output in enumerate(self.stream(self.requests(inputs), terms=terms), start=1):
            if output.error and not keep_going:
                raise UserError(f"input {number}: {output.error}")
            outputs.append(output)
        return outputs

    def requests(self, inputs: Iterable[Any]) -> Iterable[Example | UserError]:
        """What `stream` takes for one file's or call's inputs."""
        return self.task.in_context(map(self._request, inputs))

    def _request(self, item: Any) -> Example | UserError:
        try:
            return item if isinstance(item, UserError) else example_of(item, self.task)
        except UserError as error:
            return error

    def stream(
        self, examples: Iterable[Example | UserError], *, terms: Sequence[str] = (), at_once: bool = False
    ) -> Iterator[Output]:
        """Outputs as they come, in bounded memory. `at_once` answers each example before reading the next."""
        shared = checked_terms(terms)
        require(self.decoder, asked(Controls(shared)))
        window: dict[int, Encoded | Output] = {}
        sizes: list[int] = []
        tokens = 0
        for number, example in enumerate(examples):
            window[number] = row = self._encode(example, shared)
            sizes.append(1 if isinstance(row, Output) else tokens_in(row, self._codecs_of(row)))
            tokens += sizes[-1]
            if at_once or tokens >= WINDOW_TOKENS:
                yield from self._decode_window(window, sizes)
                window, sizes, tokens = {}, [], 0
        yield from self._decode_window(window, sizes)

    def _codecs_of(self, row: Encoded) -> Mapping[str, Codec]:
        return {**self.codecs, CONSTRAINTS: self._constraints} if CONSTRAINTS in row else self.codecs

    @property
    def _constraints(self) -> ConstraintCodec:
        return ConstraintCodec(self.codecs["target"].tokens())

    def _encode(self, example: Example | UserError, terms: tuple[str, ...]) -> Encoded | Output:
        if isinstance(example, UserError):  # an input that could not be read still has its place
            return Output(error=str(example))
        own = example.get(CONTROLS)
        if own:
            require(self.decoder, asked(own))
        try:
            row = {name: self.codecs[name].encode(example[name]) for name in self.task.inputs}
            if own or terms:
                controls = replace(own, terms=checked_terms(own.terms + terms)) if own else Controls(terms)
                row[CONSTRAINTS] = self._constraints.encode(controls)
        except UserError as error:
            return Output(error=str(error))
        if "source" in row and not len(row["source"]):  # a model would invent something
            return (
                Output(error="the input is blank, but has terms or a draft")
                if own
                else Output(confidence=1.0)
            )
        return row

    def _decode_window(self, window: Mapping[int, Encoded | Output], sizes: Sequence[int]) -> list[Output]:
        numbers = list(window)
        rows = {place: row for place, row in enumerate(window.values()) if not isinstance(row, Output)}
        outputs = {place: row for place, row in enumerate(window.values()) if isinstance(row, Output)}
        budget = self.decoder.batch_tokens * (1 if str(self.engine.device) == "cpu" else ACCELERATOR_BATCHES)
        order = sorted(rows, key=sizes.__getitem__, reverse=True)
        batches = cut(order, sizes, WINDOW_TOKENS if self.batch_size else budget, self.batch_size or 0)

        def work(engine: Engine, places: list[int]) -> list[Output]:
            return self._search(engine, [rows[at] for at in places], [numbers[at] for at in places])

        for places, results in zip(batches, self.engine.map(work, batches), strict=True):
            outputs.update(zip(places, results, strict=True))
        return [outputs[place] for place in range(len(window))]

    def _search(self, engine: Engine, rows: Sequence[Encoded], numbers: Sequence[int]) -> list[Output]:
        traces: list[list[str]] = [[] for _ in rows]

        def record(active: Array, canvas: Stream) -> None:
            canvas, codec = canvas.map(engine.to_numpy), self.codecs["target"].tokens()
            for row, values, length in zip(
                engine.to_numpy(active), canvas.values, canvas.lengths, strict=True
            ):
                traces[row].append(codec.sketch(values[:length]))

        if any(CONSTRAINTS in row for row in rows):
            rows = [{CONSTRAINTS: self._constraints.encode(Controls()), **row} for row in rows]
        batch = collate(rows, numbers, self._codecs_of(rows[0])).map(engine.array)
        found = self.decoder.search(engine, batch, record if self.trace else None)
        streams = {name: stream.map(engine.to_numpy) for name, stream in found.streams.items()}
        confidences = [calibrate(score, self.curve) for score in found.scores.tolist()]
        passes = found.passes.tolist()
        unfinished = [False] * len(rows) if found.unfinished is None else found.unfinished.tolist()
        outputs = []
        for row in range(len(rows)):
            values = {
                name: self.codecs[name].decode(stream.values[row, : stream.lengths[row]])
                for name, stream in streams.items()
            }
            text = self.task.present(values)
            outputs.append(Output(text, confidences[row], passes[row], values, traces[row], unfinished[row]))
        return outputs
