"""Inputs to outputs: encode, batch by length, search, and restore the order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec
from unigen.codecs.constraints import CONTROLS, Controls
from unigen.composing import Request, Run, Sampling, in_pieces, sampled
from unigen.controls import asked, checked_terms, combined, example_of, require_budgets, with_shared
from unigen.data.batching import unpadded
from unigen.decoder import Decoder
from unigen.decoders.favoured import FAVOURED
from unigen.decoders.timed import Timed
from unigen.engine import Engine
from unigen.errors import RowTooLong, Undecided, UserError
from unigen.long_recordings import in_windows
from unigen.outputs import Output, Part, whole
from unigen.searching import EncodedRow, Searcher, batches_of
from unigen.steering import Steering
from unigen.streams import Example
from unigen.task import Task
from unigen.text.budget import BUDGET, Budget

ACCELERATOR_BATCHES = 32  # times the size that suits a CPU core
WINDOW_TOKENS = 100_000  # read ahead this far to sort by length; it bounds the memory for any input
OVERHEADS = 10  # starting a batch costs about this part of a full one
AUDIO_BATCHES = 16  # recordings are read only this far ahead, so that text comes soon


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
    budget: Budget | None = None
    """For the inputs that have none of their own."""
    sampling: Sampling | None = None
    controls: Controls = field(default_factory=Controls)
    """For the inputs that have none of their own."""

    def __post_init__(self) -> None:
        if self.timestamps and not self.times_words:
            raise UserError("timestamps and subtitles need a speech recogniser with a ctc head, or Whisper")
        if self.budget:
            require_budgets(self.task)
        if self.task.is_sampled:
            self.sampling = self.sampling or Sampling()
        if self.sampling:
            self._prepared(self._sampler())
        if asked(self.controls):
            self.decoder.accept(self._steering().shared)

    def _sampler(self) -> Decoder:
        if self.task.speaks or self._audio or not (sampler := self.decoder.for_sampling()):
            raise UserError("samples= needs text or pictures, and a model such as ar, cmlm or cg_nar")
        return sampler

    def _prepared(self, decoder: Decoder) -> Decoder:
        self.engine.prepare(decoder)
        return decoder

    @property
    def _audio(self) -> AudioCodec | None:
        source = self.codecs.get("source")
        return source if isinstance(source, AudioCodec) else None

    @property
    def times_words(self) -> bool:
        can = "ctc" in self.decoder.heads or self.decoder.for_timing()
        return bool(self._audio and self._audio.in_order and can)

    def timed(self) -> Decoder:
        if own := self.decoder.for_timing():
            return own
        timed = Timed(self.decoder)
        self.engine.prepare(timed.listener)
        return timed

    def prepare_everything(self) -> None:
        """Build every stage that a later request could need, which is otherwise built on first use."""
        if self.times_words:  # long recordings may need a stage of their own
            self.timed()
        if self.task.takes_budget:
            own = self.decoder
            for other in filter(None, (own.for_budgets(), own.for_sampling(), own.for_controls())):
                self.engine.prepare(other)

    def generate(
        self, inputs: Iterable[Any], *, terms: Sequence[str] = (), keep_going: bool = False, **controls: Any
    ) -> list[Output]:
        """One output for each input, in order: strings, or for speech paths or `(samples, rate)`.

        An editing or masked model's outputs have the `terms`, and a CTC beam favours them. An input's own
        controls go in a mapping, as in `{"source": ..., "terms": [...], "draft": ...}`. `controls`, such as
        `max_words=10` or `style="formal"`, hold for the inputs that do not set them.

        A refused input raises `UserError`; with `keep_going` it gets an empty output with `error` set.
        """
        if isinstance(inputs, str | bytes):
            raise UserError("generate takes a list of inputs; put a single one in a list")
        requests, outputs = self.requests(inputs, **controls), []
        for number, output in enumerate(
            whole(self.parts(requests, terms=terms, lasting=isinstance(inputs, Sequence))), start=1
        ):
            if output.error and not keep_going:
                raise UserError(f"input {number}: {output.error}")
            outputs.append(output)
        return outputs

    def texts(self, requests: Sequence[Example]) -> list[str]:
        """For another model's requests, without their controls."""
        plain = ({name: request[name] for name in self.task.inputs} for request in requests)
        return [output.text for output in self.stream(plain)]

    def sample(self, count: int | None = None, **controls: Any) -> list[Output]:
        """Texts from a model that needs no input: `count`, or as many as `samples=` said."""
        outputs = list(self.stream(self.draws(count, **controls)))
        if refusal := next((output.error for output in outputs if output.error), None):
            raise UserError(refusal)
        return outputs

    def draws(self, count: int | None = None, /, **controls: Any) -> Iterator[Example]:
        """What `stream` takes for those. The nth is the same whatever the count."""
        if not self.task.is_sampled or not (sampling := self.sampling):
            raise UserError("this model needs an input; only text_diffusion models write without one")
        if count is not None and (type(count) is not int or count < 0):
            raise UserError(f"the number of samples must be a whole number, not {count!r:.60}")
        request = example_of(controls, self.task)
        self.decoder.accept(combined(request.get(CONTROLS, Controls()), self.controls))
        return (
            sampling.draw(request, number)
            for number in range(sampling.samples or 1 if count is None else count)
        )

    def requests(self, inputs: Iterable[Any], /, **controls: Any) -> Iterable[Request]:
        """What `stream` takes for one file's or call's inputs."""
        if controls:
            inputs = (with_shared(item, controls) for item in inputs)
        return self.task.in_context(map(self._request, inputs))

    def checked(self, requests: Iterable[Request]) -> list[Request]:
        """The same requests, or the error with which `stream` would stop at one of their controls."""
        listed, steering = list(requests), self._steering()
        for request in listed:
            if not isinstance(request, UserError):
                steering.controls_for(request)
        return listed

    def _request(self, item: Any) -> Request:
        try:
            return item if isinstance(item, UserError) else example_of(item, self.task)
        except Undecided:
            raise
        except UserError as error:
            return error

    def stream(
        self, examples: Iterable[Request], *, terms: Sequence[str] = (), at_once: bool = False
    ) -> Iterator[Output]:
        """Outputs as they come, in bounded memory. `at_once` answers each example before reading the next."""
        return whole(self.parts(examples, terms=terms, at_once=at_once))

    def parts(
        self,
        examples: Iterable[Request],
        *,
        terms: Sequence[str] = (),
        at_once: bool = False,
        lasting: bool = False,
    ) -> Iterator[Part]:
        """Like `stream`, but a long recording's output comes a window at a time.

        `lasting` promises that a recording stays readable once the next is taken, as those of a list do.
        Then the engine's threads share the reading, which can take longer than a small model does.
        """
        side_by_side = (lasting or isinstance(examples, Sequence)) and self._audio is not None and not at_once
        parts = partial(self._parts, terms=terms, at_once=at_once, side_by_side=side_by_side)
        run: Run = lambda requests: whole(parts(requests))  # noqa: E731
        if self.task.composes:
            run = partial(in_pieces, self.task, run)
        if self.sampling:
            run = partial(sampled, run, self.sampling)
        if self.task.composes or self.sampling:
            return map(Part, run(examples))
        return parts(examples)

    def _parts(
        self, examples: Iterable[Request], *, terms: Sequence[str], at_once: bool, side_by_side: bool
    ) -> Iterator[Part]:
        steering, searcher = self._steering(terms), self._searcher
        decoder = self.timed() if self.timestamps else self._sampler() if self.sampling else self.decoder
        ahead = AUDIO_BATCHES * self._batch_tokens if self._audio and not self.batch_size else WINDOW_TOKENS
        waiting: list[EncodedRow | Output] = []
        sizes: list[int] = []
        tokens = 0

        def encode(_: Engine, job: tuple[int, Request]) -> EncodedRow | _Long | Output:
            return self._encode(job[1], job[0], steering)

        jobs = enumerate(examples)
        rows = self.engine.map(encode, jobs) if side_by_side else map(partial(encode, self.engine), jobs)
        for number, row in enumerate(rows):
            if not isinstance(row, _Long):
                waiting.append(row)
                sizes.append(1 if isinstance(row, Output) else searcher.size(row))
                tokens += sizes[-1]
            if at_once or tokens >= ahead or isinstance(row, _Long):
                yield from map(Part, self._decode_rows(decoder, waiting, sizes))
                waiting, sizes, tokens = [], [], 0
            if isinstance(row, _Long):
                try:
                    yield from self._decode_long(row.example, number, steering)
                except UserError as error:
                    yield Part(Output(error=str(error)))
        yield from map(Part, self._decode_rows(decoder, waiting, sizes))

    def _steering(self, terms: Sequence[str] = ()) -> Steering:
        shared = combined(Controls(checked_terms(terms)), self.controls) if terms else self.controls
        steering = Steering(self.task, self.codecs, self.decoder, shared, self.budget)
        steering.require(shared)
        steering.check_favoured(shared.terms)
        return steering

    @property
    def _batch_tokens(self) -> int:
        return self.decoder.batch_tokens * (1 if str(self.engine.device) == "cpu" else ACCELERATOR_BATCHES)

    @property
    def _searcher(self) -> Searcher:
        return Searcher(self.task, self.codecs, self.curve, self.trace)

    def _encode(self, example: Request, number: int, steering: Steering) -> EncodedRow | _Long | Output:
        if isinstance(example, UserError):  # an input that could not be read still has its place
            return Output(error=str(example))
        own, controls = example.get(CONTROLS), steering.controls_for(example)
        if self.task.is_sampled and not own and not example.get("source", "_").strip():
            return Output(confidence=1.0)
        try:
            row = {name: self.codecs[name].encode(example[name]) for name in self.task.inputs}
            request, streams = steering.apply(example, controls)
        except RowTooLong as error:
            refusal = Output(error=str(error))
            pinned = asked(controls) and not self.decoder.favours_terms  # no window knows which are its own
            return _Long(example, refusal) if self._audio and self._audio.window and not pinned else refusal
        except UserError as error:
            return Output(error=str(error))
        if "source" in row and not len(row["source"]):  # a model would invent something
            if own and not request.get(FAVOURED):
                return Output(error=f"the input is blank, but has {' and '.join(asked(own))}")
            return Output(confidence=1.0)
        return EncodedRow({**row, **streams}, number, request)

    def _decode_rows(
        self, decoder: Decoder, waiting: Sequence[EncodedRow | Output], sizes: Sequence[int]
    ) -> list[Output]:
        rows = {place: row for place, row in enumerate(waiting) if isinstance(row, EncodedRow)}
        outputs = {place: row for place, row in enumerate(waiting) if isinstance(row, Output)}
        tokens = WINDOW_TOKENS if self.batch_size else self._batch_tokens
        batches: Sequence[Sequence[int]] = batches_of(
            rows, sizes, tokens, self.batch_size or decoder.batch_rows
        )
        if not self.batch_size:
            batches = [part for batch in batches for part in unpadded(batch, sizes, tokens // OVERHEADS)]
        has_budgets = any(BUDGET in row.request for row in rows.values())
        to_budget = self._prepared(decoder.for_budgets()) if has_budgets else decoder
        if any(CONTROLS in row.request for row in rows.values()) and (steered := self.decoder.for_controls()):
            self.engine.prepare(steered)

        def work(engine: Engine, places: Sequence[int]) -> list[Output]:
            search = to_budget if BUDGET in rows[places[0]].request else decoder
            return self._searcher.search(engine, search, [rows[at] for at in places])

        for places, results in zip(batches, self.engine.map(work, batches), strict=True):
            outputs.update(zip(places, results, strict=True))
        return [outputs[place] for place in range(len(waiting))]

    def _decode_long(self, example: Example, number: int, steering: Steering) -> Iterator[Part]:
        audio, overlap = self._audio, self.times_words and "ctc" in self.decoder.heads  # its times are exact
        assert audio is not None
        decoder = self.timed() if overlap or self.timestamps else self.decoder
        fitting = int(self._batch_tokens * audio.values_per_token / audio.rate / audio.window)

        def decode(engine: Engine, clips: Sequence[Any]) -> list[Output]:
            rows = [self._encode({**example, "source": clip}, number, steering) for clip in clips]
            heard = [row for row in rows if isinstance(row, EncodedRow)]
            found = iter(self._searcher.search(engine, decoder, heard) if heard else ())
            settled = (row.refusal if isinstance(row, _Long) else row for row in rows)
            return [row if isinstance(row, Output) else next(found) for row in settled]

        each = self.batch_size or max(1, fitting)
        return in_windows(
            example["source"],
            self.engine,
            decode,
            seconds=audio.window,
            each=each,
            overlap=overlap,
            timestamps=self.timestamps,
        )
