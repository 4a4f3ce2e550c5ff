"""Validating weights: the task's scores, and the calibrations that travel with a checkpoint."""

from collections.abc import Sequence
from pathlib import Path

from unigen.checkpoint import Findings
from unigen.confidence import fit_curve
from unigen.decoder import Decoder
from unigen.engines.eager import EagerEngine
from unigen.engines.rehearsal import input_ranges, stage_inputs
from unigen.evaluation import Evaluation, Row, evaluate, scored_texts
from unigen.generator import Generator
from unigen.model import Model
from unigen.task import Task
from unigen.training import listening


class Validator:
    def __init__(self, task: Task, decoder: Decoder, rows: Sequence[Row]) -> None:
        self.task = task
        self.decoder = decoder
        self.rows = rows

    def __call__(self, model: Model, step: int, *, averaged: bool) -> tuple[Findings, Evaluation]:
        was_training = model.training
        generator = Generator(self.task, self.decoder.codecs, self.decoder, EagerEngine(model.eval()))
        with input_ranges(model) as ranges:
            result = evaluate(generator, self.rows, quick=True)
        with input_ranges(model) as rehearsed:  # for layers that this validation set never reached
            stage_inputs(model, self.decoder, self.task.inputs)
        model.train(was_training)
        scores, texts = (
            [output.confidence for output in result.outputs],
            scored_texts(self.task, result.outputs),
        )
        curve = (
            [] if self.task.speaks or self.task.is_sampled else fit_curve(scores, texts, result.references)
        )
        findings = Findings(
            step=step, averaged=averaged, scores=result.scores, ranges=rehearsed | ranges, confidence=curve
        )
        return findings, result

    def save_samples(self, model: Model, result: Evaluation, stem: Path) -> None:
        """Files for the outputs that text cannot show."""
        if self.task.speaks:
            pairs = zip(self.rows, result.outputs, strict=True)
            spoken = [(row.example, output.values) for row, output in pairs if output.values]
            listening.save_samples(model, self.decoder.codecs, spoken, stem)

    def at_least_as_good(self, new: Findings, old: Findings | None) -> bool:
        if old is None:
            return True
        gain = float(new.scores[self.task.main_metric]) - float(old.scores[self.task.main_metric])
        return gain <= 0 if self.task.lower_is_better else gain >= 0
