"""Inputs to outputs: encode, batch by length, search, and restore the order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain
from typing import Any, NamedTuple

from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec
from unigen.codecs.constraints import CONSTRAINTS, ConstraintCodec, Controls
from unigen.codecs.recordings import Window, windows
from unigen.confidence import calibrate
from unigen.controls import CONTROLS, asked, checked_terms, example_of, require
from unigen.data.batching import Encoded, collate, cut, tokens_in
from unigen.decoder import Decoder
from unigen.decoders.favoured import plain
from unigen.decoders.timed import SPANS, Timed
from unigen.engine import Engine
from unigen.errors import RowTooLong, UserError
from unigen.outputs import Output, Part, whole
from unigen.streams import Array, Example, Stream
from unigen.task import Task
from unigen.words import Seam, spell, words_of

ACCELERATOR_BATCHES = 32  # times the size that suits a CPU core
WINDOW_TOKENS = 100_000  # read ahead this far to sort by length; it bounds the memory for any input
AUDIO_BATCHES = 16  # recordings are read only this far ahead, so that text comes soon
CONTEXT = 0.5  # seconds that a window reaches into its neighbours


class _Row(NamedTuple):
    streams: Encoded
    number: int
    terms: tuple[str, ...] = ()  # to favour


class _Long(NamedTuple):
    """A recording that is too long to decode at once."""

    example: Example
    refusal: Output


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
    timestamps: bool = False

    def __post_init__(self) -> None:
        if self.timestamps and not self.times_words:
            raise UserError("timestamps and subtitles need a speech recogniser with a ctc head")

    @property
    def _audio(self) -> AudioCodec | None:
        source = self.codecs.get("source")
        return source if isinstance(source, AudioCodec) else None

    @property
    def times_words(self) -> bool:
        return bool(self._audio and self._audio.in_order and "ctc" in self.decoder.heads)

    def timed(self) -> Decoder:
        timed = Timed(self.decoder)
        self.engine.prepare(timed.listener)
        return timed

    def generate(
        self, inputs: Iterable[Any], *, terms: Sequence[str] = (), keep_going: bool = False
    ) -> list[Output]:
        """One output for each input, in order: strings, or for speech paths or `(samples, rate)`.

        An editing model's outputs have the `terms`, and a CTC beam favours them. An input's own controls go
        in a mapping, as in `{"source": ..., "terms": [...], "draft": ...}`.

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
        return whole(self.parts(examples, terms=terms, at_once=at_once))

    def parts(
        self, examples: Iterable[Example | UserError], *, terms: Sequence[str] = (), at_once: bool = False
    ) -> Iterator[Part]:
        """Like `stream`, but a long recording's output comes a window at a time."""
        shared = checked_terms(terms)
        self._require(Controls(shared))
        self._check_favoured(shared)
        decoder = self.timed() if self.timestamps else self.decoder
        ahead = AUDIO_BATCHES * self._batch_tokens if self._audio and not self.batch_size else WINDOW_TOKENS
        waiting: list[_Row | Output] = []
        sizes: list[int] = []
        tokens = 0
        for number, example in enumerate(examples):
            row = self._encode(example, number, shared)
            if not isinstance(row, _Long):
                waiting.append(row)
                sizes.append(1 if isinstance(row, Output) else tokens_in(row.streams, self._codecs_of(row)))
                tokens += sizes[-1]
            if at_once or tokens >= ahead or isinstance(row, _Long):
                yield from map(Part, self._decode_rows(decoder, waiting, sizes))
                waiting, sizes, tokens = [], [], 0
            if isinstance(row, _Long):
                try:
                    yield from self._decode_long(row.example, number, shared)
                except UserError as error:
                    yield Part(Output(error=str(error)))
        yield from map(Part, self._decode_rows(decoder, waiting, sizes))

    def _require(self, controls: Controls) -> None:
        if (
            controls.terms
            and "terms" not in self.decoder.honours
            and self._audio
            and "ctc" in self.decoder.heads
        ):
            raise UserError(
                "this decoder cannot honour terms=; decoder=ctc_beam favours them, without rerank="
            )
        require(self.decoder, asked(controls))

    def _check_favoured(self, terms: Sequence[str]) -> None:
        for term in terms if self.decoder.favours_terms else ():
            try:
                self.codecs["target"].encode(plain(term))
            except UserError as error:
                raise UserError(f"the term {term!r} cannot be written: {error}") from None

    @property
    def _batch_tokens(self) -> int:
        return self.decoder.batch_tokens * (1 if str(self.engine.device) == "cpu" else ACCELERATOR_BATCHES)

    def _codecs_of(self, row: _Row) -> Mapping[str, Codec]:
        return {**self.codecs, CONSTRAINTS: self._constraints} if CONSTRAINTS in row.streams else self.codecs

    @property
    def _constraints(self) -> ConstraintCodec:
        return ConstraintCodec(self.codecs["target"].tokens())

    def _encode(
        self, example: Example | UserError, number: int, terms: tuple[str, ...]
    ) -> _Row | _Long | Output:
        if isinstance(example, UserError):  # an input that could not be read still has its place
            return Output(error=str(example))
        own, favoured = example.get(CONTROLS), tuple[str, ...]()
        if own:
            self._require(own)
        try:
            row = {name: self.codecs[name].encode(example[name]) for name in self.task.inputs}
            if own or terms:
                controls = replace(own, terms=checked_terms(own.terms + terms)) if own else Controls(terms)
                if self.decoder.favours_terms:
                    self._check_favoured(own.terms if own else ())
                    favoured = controls.terms
                else:
                    row[CONSTRAINTS] = self._constraints.encode(controls)
        except RowTooLong as error:
            refusal = Output(error=str(error))
            pinned = (own or terms) and not self.decoder.favours_terms  # no window knows which are its own
            return _Long(example, refusal) if self._audio and self._audio.window and not pinned else refusal
        except UserError as error:
            return Output(error=str(error))
        if "source" in row and not len(row["source"]):  # a model would invent something
            return (
                Output(error="the input is blank, but has terms or a draft")
                if own and not favoured
                else Output(confidence=1.0)
            )
        return _Row(row, number, favoured)

    def _decode_rows(
        self, decoder: Decoder, waiting: Sequence[_Row | Output], sizes: Sequence[int]
    ) -> list[Output]:
        rows = {place: row for place, row in enumerate(waiting) if isinstance(row, _Row)}
        outputs = {place: row for place, row in enumerate(waiting) if isinstance(row, Output)}
        order = sorted(rows, key=sizes.__getitem__, reverse=True)
        batches = cut(
            order, sizes, WINDOW_TOKENS if self.batch_size else self._batch_tokens, self.batch_size or 0
        )

        def work(engine: Engine, places: list[int]) -> list[Output]:
            return self._search(engine, decoder, [rows[at] for at in places])

        for places, results in zip(batches, self.engine.map(work, batches), strict=True):
            outputs.update(zip(places, results, strict=True))
        return [outputs[place] for place in range(len(waiting))]

    def _decode_long(self, example: Example, number: int, terms: tuple[str, ...]) -> Iterator[Part]:
        """Windows overlap only if words have times, which tell whose they are."""
        audio, overlap = self._audio, self.times_words
        assert audio is not None
        decoder, seam, begun = self.timed() if overlap else self.decoder, Seam(), False
        each = self.batch_size or max(
            1, int(self._batch_tokens * audio.values_per_token / audio.rate / audio.window)
        )

        def work(engine: Engine, group: Sequence[Window]) -> list[tuple[Window, Output]]:
            rows = [self._encode({**example, "source": window.samples}, number, terms) for window in group]
            heard = [row for row in rows if isinstance(row, _Row)]
            found = iter(self._search(engine, decoder, heard) if heard else ())
            settled = (row.refusal if isinstance(row, _Long) else row for row in rows)
            outputs = (row if isinstance(row, Output) else next(found) for row in settled)
            return list(zip(group, outputs, strict=True))

        groups = batched(windows(example["source"], audio.window, CONTEXT * overlap), each, strict=False)
        for window, output in chain.from_iterable(self.engine.map(work, groups)):
            if output.error:
                raise UserError(output.error)
            words = seam.take(output.words, window.start, window.own_start, window.own_end)
            text = spell(words) if overlap else output.text and f" {output.text}"
            piece = replace(
                output, text=text if begun else text.lstrip(), words=words if self.timestamps else ()
            )
            yield Part(piece, window.own_end == window.duration, (window.own_end, window.duration))
            begun = begun or bool(text)

    def _search(self, engine: Engine, decoder: Decoder, rows: Sequence[_Row]) -> list[Output]:
        traces: list[list[str]] = [[] for _ in rows]

        def record(active: Array, canvas: Stream) -> None:
            canvas, codec = canvas.map(engine.to_numpy), self.codecs["target"].tokens()
            for row, values, length in zip(
                engine.to_numpy(active), canvas.values, canvas.lengths, strict=True
            ):
                traces[row].append(codec.sketch(values[:length]))

        if any(CONSTRAINTS in row.streams for row in rows):
            none = {CONSTRAINTS: self._constraints.encode(Controls())}
            rows = [row._replace(streams={**none, **row.streams}) for row in rows]
        encoded, numbers, terms = zip(*rows, strict=True)
        batch = collate(encoded, numbers, self._codecs_of(rows[0]))
        batch = (replace(batch, terms=terms) if any(terms) else batch).map(engine.array)
        found = decoder.search(engine, batch, record if self.trace else None)
        streams = {name: stream.map(engine.to_numpy) for name, stream in found.streams.items()}
        spans = streams.pop(SPANS, None)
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
            output = Output(text, confidences[row], passes[row], values, traces[row], unfinished[row])
            if spans is not None:
                timed = (own.values[row, : own.lengths[row]] for own in (streams["target"], spans))
                output = replace(output, words=words_of(self.codecs["target"].tokens(), *timed))
            outputs.append(output)
        return outputs
