"""Encoded rows to outputs: grouping them into batches, and presenting what a decoder finds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from unigen.codecs.base import Codec
from unigen.codecs.constraints import CONSTRAINTS, CONTROLS, ConstraintCodec, Controls
from unigen.confidence import calibrate
from unigen.data.batching import Encoded, collate, cut, tokens_in
from unigen.decoder import Decoder
from unigen.decoders.timed import SPANS
from unigen.engine import Engine
from unigen.outputs import Output
from unigen.steering import broken_promise
from unigen.streams import Batch, Example
from unigen.task import Task
from unigen.text.budget import BUDGET
from unigen.tracing import Tracing
from unigen.words import words_of


class EncodedRow(NamedTuple):
    streams: Encoded
    number: int
    request: Example


def batches_of(
    rows: Mapping[int, EncodedRow], sizes: Sequence[int], tokens: int, most_rows: int
) -> list[list[int]]:
    """The rows' keys, longest first. Rows with a budget, and those with a layout, keep to their own."""
    alike: dict[tuple[bool, bool], list[int]] = {}
    for at in sorted(rows, key=sizes.__getitem__, reverse=True):
        request = rows[at].request
        key = BUDGET in request, CONTROLS in request and request[CONTROLS].lays_out
        alike.setdefault(key, []).append(at)
    return [batch for places in alike.values() for batch in cut(places, sizes, tokens, most_rows)]


def _with_promises_kept(output: Output, request: Example) -> Output:
    if broken := broken_promise(request, output.text):
        return Output(error=f"{broken}= does not survive what this task does to the model's text")
    if (budget := request.get(BUDGET)) and budget.load(output.text) > 1:
        return replace(output, text=budget.cut(output.text), cut=True, unfinished=False)
    return output


class Searcher(NamedTuple):
    task: Task
    codecs: Mapping[str, Codec]
    curve: Sequence[Sequence[float]]
    trace: bool

    def _codecs_of(self, *rows: EncodedRow) -> Mapping[str, Codec]:
        if not any(CONSTRAINTS in row.streams for row in rows):
            return self.codecs
        return {**self.codecs, CONSTRAINTS: ConstraintCodec(self.codecs["target"].tokens())}

    def size(self, row: EncodedRow) -> int:
        return tokens_in(row.streams, self._codecs_of(row))

    def _batch(self, engine: Engine, rows: Sequence[EncodedRow]) -> Batch:
        encoded, numbers, requests = zip(*rows, strict=True)
        codecs = self._codecs_of(*rows)
        if CONSTRAINTS in codecs:
            none = {CONSTRAINTS: codecs[CONSTRAINTS].encode(Controls())}
            encoded = tuple({**none, **streams} for streams in encoded)
        return Batch(collate(encoded, numbers, codecs).map(engine.array).streams, numbers, requests)

    def search(self, engine: Engine, decoder: Decoder, rows: Sequence[EncodedRow]) -> list[Output]:
        tracing = Tracing(engine, self.codecs, len(rows))
        found = decoder.search(engine, self._batch(engine, rows), tracing if self.trace else None)
        streams = {name: stream.map(engine.to_numpy) for name, stream in found.streams.items()}
        spans = streams.pop(SPANS, None)
        confidences = [calibrate(score, self.curve) for score in found.scores.tolist()]
        passes = found.passes.tolist()
        unfinished = [False] * len(rows) if found.unfinished is None else found.unfinished.tolist()
        outputs = []
        for at, row in enumerate(rows):
            values = {
                name: self.codecs[name].decode(stream.values[at, : stream.lengths[at]])
                for name, stream in streams.items()
            }
            values |= found.written[at] if found.written else {}
            output = Output(
                self.task.present({**row.request, **values}),
                confidences[at],
                passes[at],
                values,
                tracing.texts[at],
                unfinished[at],
                pieces=tracing.pieces[at],
            )
            output = _with_promises_kept(output, row.request)
            if spans is not None:
                timed = (own.values[at, : own.lengths[at]] for own in (streams["target"], spans))
                output = replace(output, words=words_of(self.codecs["target"].tokens(), *timed))
            outputs.append(output)
        return outputs
