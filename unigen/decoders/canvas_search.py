"""What the searches that fill a canvas share: candidates, sampling, length budgets and controls."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from itertools import groupby
from typing import ClassVar, NamedTuple

import numpy as np

from unigen.codecs.constraints import CONTROLS, Controls
from unigen.codecs.outline import outline_of
from unigen.data.batching import cut
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import Proposer, keep_best, shorter_lengths, trace_first, without_blanks
from unigen.decoders.choosing import Chooser, Job, token_pull
from unigen.decoders.laying_out import laid_out
from unigen.decoders.refinement import Canvas
from unigen.decoders.sampling import DRAW, Draw
from unigen.derived.attributes import Attributes
from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.streams import Array, Batch, Example, Hypotheses, Stream

CHOSEN_BATCHES = 2  # times `batch_tokens`: the host holds every logit of so many places

type Steps = list[tuple[Array, Stream]]
"""A trace of candidates, kept until it is known which to show."""


class Opening(NamedTuple):
    lengths: Array  # (batch * candidates,) of the canvases
    condition: Sequence[Array]  # each (batch, ...)


def source_inputs(engine: Engine, batch: Batch) -> tuple[Array, Array]:
    """A first stage's inputs. With no source they only say how many rows there are."""
    if "source" in batch.streams:
        return batch["source"].values, batch["source"].lengths
    return engine.full((len(batch), 2), 0), engine.full((len(batch),), 0)


def requests_of(batch: Batch) -> Sequence[Example]:
    return batch.requests or [{}] * len(batch)


def _lays_out(batch: Batch) -> bool:
    """Either every row of a batch has a layout, or none has."""
    return bool((controls := requests_of(batch)[0].get(CONTROLS)) and controls.lays_out)


def generator_for(request: Example, *purpose: int) -> np.random.Generator:
    draw: Draw | None = request.get(DRAW)
    return np.random.default_rng((*(draw.seed if draw else ()), *purpose))


class CanvasSearch(Proposer):
    scoring: ClassVar[Stage | None] = None
    """The stage that gives a pass's logits. With one, the search can be sampled and controlled."""

    pull: ClassVar[Stage] = token_pull
    """The stage of guidance."""

    always_chooses: ClassVar[bool] = False
    """True if even a plain request needs a `Chooser`."""

    knows_length: ClassVar[bool] = True
    """False if a canvas is only a limit, and the model ends the text itself."""

    @abstractmethod
    def open(self, engine: Engine, batch: Batch) -> Opening: ...

    @abstractmethod
    def complete(
        self, engine: Engine, canvas: Canvas, condition: Sequence[Array], trace: Trace | None
    ) -> Array:
        """Fill a canvas's masks in place, and return each row's number of passes."""

    def present(self, engine: Engine, canvas: Canvas, count: int) -> tuple[Stream, Array]:
        """The outputs on a canvas with no layout, and their scores."""
        return without_blanks(
            engine, self.codecs["target"].tokens(), canvas.tokens, canvas.lengths
        ), canvas.scores(engine)

    @property
    def mask(self) -> int:
        return self.codecs["target"].tokens().mask

    @property
    def labels(self) -> Attributes | None:
        codec = self.codecs.get("attributes")
        return codec if isinstance(codec, Attributes) and "attributes" in self.heads else None

    def for_controls(self) -> Decoder | None:
        if not (scoring := type(self).scoring):
            return None
        other, guidance = copy(self), [type(self).pull] if self.labels and self.labels.names else []
        vars(other).update(stages=(self.stages[0], scoring, *self.kept_stages(), *guidance))
        return other

    def kept_stages(self) -> Sequence[Stage]:
        """Those that a chooser's search needs besides the first and `scoring`."""
        return ()

    def for_sampling(self) -> Decoder | None:
        return self.for_controls()

    def accept(self, controls: Controls) -> None:
        outline_of(self.codecs["target"].tokens(), controls)
        if controls.attribute and not self.labels:
            raise UserError("attribute= needs a model of the task text_diffusion")
        if controls.attribute and self.labels:
            self.labels.chosen(controls.attribute)

    def rehearse_pull(self, engine: Engine, rows: int) -> None:
        if self.labels and token_pull in self.stages:
            tokens, wanted = (
                engine.full((rows, 7), self.mask),
                engine.full((rows, len(self.labels.names)), 0.0),
            )
            engine.run(token_pull, tokens, engine.full((rows,), 7), wanted)

    def job_for(self, request: Example, *purpose: int) -> Job:
        asked = request[CONTROLS].attribute if CONTROLS in request else ()
        labels = self.labels.chosen(asked) if asked and self.labels else ()
        return Job(generator_for(request, *purpose), request.get(DRAW), labels=labels)

    def _chooser(self, engine: Engine, jobs: Sequence[Job]) -> Chooser:
        scoring, wanted = type(self).scoring, None
        assert scoring is not None
        if self.labels and any(job.labels for job in jobs):
            wanted = np.zeros((len(jobs), len(self.labels.names)), np.float32)
            for row, job in enumerate(jobs):
                wanted[row, list(job.labels)] = self.config.guidance
            wanted = engine.array(wanted)
        return Chooser(engine, self.codecs["target"].tokens(), jobs, scoring, wanted)

    def _groups(self, engine: Engine, sizes: Sequence[int]) -> list[list[int]]:
        """With no source, only equal lengths go together on a CPU. Then no padding changes any rounding."""
        order, on_cpu = sorted(range(len(sizes)), key=sizes.__getitem__), str(engine.device) == "cpu"
        runs = groupby(order, sizes.__getitem__ if on_cpu and "source" not in self.codecs else lambda _: 0)
        most = self.batch_tokens * CHOSEN_BATCHES * (1 if on_cpu else 8)
        return [group for _, run in runs for group in cut(filter(sizes.__getitem__, run), sizes, most)]

    def filled(
        self,
        engine: Engine,
        lengths: Array,
        condition: Sequence[Array],
        jobs: Sequence[Job] | None,
        steps: Steps | None,
    ) -> tuple[Canvas, Array]:
        """A finished canvas with every candidate, and their passes."""
        xp = engine.xp
        shape, count = (lengths.shape[0], int(xp.max(lengths))), lengths.shape[0] // condition[0].shape[0]
        canvas = Canvas(engine.full(shape, self.mask), engine.full(shape, 0.0), lengths)
        if jobs is None:
            if count > 1:
                owners = engine.arange(shape[0]) // count
                condition = [array[owners] for array in condition]
            record = None if steps is None else lambda *step: steps.append(step)
            return canvas, self.complete(engine, canvas, condition, record)
        for row, job in enumerate(jobs):
            if job.layout:
                canvas.tokens[row, : len(job.layout.tokens)] = engine.array(job.layout.tokens)
        canvas.pinned = canvas.tokens != self.mask
        canvas.confidences, canvas.lengths = (
            xp.astype(canvas.pinned, xp.float32),
            xp.asarray(lengths, copy=True),
        )
        canvas.unfinished, passes, sizes = (
            engine.full(shape[:1], False),
            engine.full(shape[:1], 0),
            lengths.tolist(),
        )
        for group in self._groups(engine, sizes):
            rows, time = engine.array(np.array(group)), max(sizes[row] for row in group)
            part = Canvas(canvas.tokens[rows, :time], canvas.confidences[rows, :time], lengths[rows])
            part.pinned, part.chooser = (
                canvas.pinned[rows, :time],
                self._chooser(engine, [jobs[row] for row in group]),
            )
            record = None if steps is None else lambda own, shown, rows=rows: steps.append((rows[own], shown))
            passes[rows] = self.complete(engine, part, [array[rows // count] for array in condition], record)
            canvas.tokens[rows, :time], canvas.confidences[rows, :time] = part.tokens, part.confidences
            canvas.lengths[rows] = part.lengths
            canvas.unfinished[rows] = False if part.unfinished is None else part.unfinished
        return canvas, passes

    def _free(self, engine: Engine, batch: Batch, steps: Steps | None) -> Hypotheses:
        (lengths, condition), requests = self.open(engine, batch), requests_of(batch)
        count, codec = lengths.shape[0] // len(batch), self.codecs["target"].tokens()
        chooses = self.always_chooses or any(DRAW in own or CONTROLS in own for own in requests)
        passes, changed = engine.full(lengths.shape, 0), engine.full(lengths.shape, True)
        while True:  # once, unless a candidate exceeds its budget and gets a shorter canvas
            jobs = (
                [self.job_for(own, 1, number) for own in requests for number in range(count)]
                if chooses
                else None
            )
            canvas, taken = self.filled(engine, lengths, condition, jobs, steps)
            passes, (target, scores) = passes + changed * taken, self.present(engine, canvas, count)
            if (
                not self.knows_length
                or (shorter := shorter_lengths(engine, codec, batch, target, lengths)) is None
            ):
                return Hypotheses({"target": target}, scores, passes, canvas.unfinished)
            lengths, changed = shorter, shorter < lengths

    def candidates(self, engine: Engine, batch: Batch, steps: Steps | None) -> Hypotheses:
        """As `propose`, with every candidate's passes added to `steps`."""
        return laid_out(self, engine, batch, steps) if _lays_out(batch) else self._free(engine, batch, steps)

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        steps: Steps = []
        found = self.candidates(engine, batch, steps if trace else None)
        if shown := trace_first(trace, found.scores.shape[0] // len(batch)):
            for step in steps:
                shown(*step)
        return found

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        steps: Steps = []
        found, xp = self.candidates(engine, batch, steps if trace else None), engine.xp
        count = found.scores.shape[0] // len(batch)
        ranks = found.scores if _lays_out(batch) else self.ranks(engine, found, count)
        for rows, canvas in steps:
            assert trace is not None
            won = rows % count == xp.argmax(xp.reshape(ranks, (-1, count)), axis=1)[rows // count]
            trace(rows[won] // count, canvas.map(lambda array, won=won: array[won]))  # type: ignore[misc]
        return keep_best(engine, found, ranks, len(batch))
