"""The training loop, which every process runs in step. Only the first has data, validates and writes."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice, repeat
from typing import NamedTuple

import torch

from unigen.checkpoint import Checkpoint
from unigen.console import note
from unigen.data.store import Store
from unigen.errors import UserError
from unigen.model import Model
from unigen.nn.weights import weights_of
from unigen.streams import Batch
from unigen.training.config import TrainConfig
from unigen.training.journal import Journal, journal
from unigen.training.learner import Learner
from unigen.training.state import STATE
from unigen.training.stopping import Interrupted, Stop, on_signals
from unigen.training.validation import Validator

SAMPLES = "samples"


class Lead(NamedTuple):
    """What only the first process has."""

    store: Store
    validate: Validator


class Trainer(Learner):
    journal: Journal  # in the first process, while it runs

    def __init__(
        self,
        config: TrainConfig,
        checkpoint: Checkpoint,
        model: Model,
        lead: Lead | None,
        *,
        seed: int,
        device: torch.device,
        resumes: bool,
    ) -> None:
        super().__init__(config, model, seed=seed, device=device)
        self.checkpoint, self.lead, self.stop = checkpoint, lead, Stop()
        self.state.fingerprint = lead.store.fingerprint if lead else ""
        if resumes:
            self.state.load(checkpoint.folder / STATE)

    @property
    def reached_stop(self) -> bool:
        return self.state.step >= (self.config.stop_after or math.inf)

    def run(self) -> bool:
        """Train until the budget is spent (True) or a stop is asked for (False)."""
        state, config, lead = self.state, self.config, self.lead
        epochs = lead.store.epochs(config.batch_tokens, self.seed, config.join) if lead else repeat(())
        batches = islice(epochs, state.step, None)
        with on_signals(self.stop), ExitStack() as stack:
            if lead:
                self.journal = stack.enter_context(journal(self.checkpoint.folder, state.step))
            self._began, self._saved = time.monotonic() - state.seconds, state.seconds
            while self.progress < 1 or state.validation_due:
                stopping = not state.validation_due and self._advance(next(batches))
                if state.validation_due and not stopping:
                    stopping = self._validate()
                if stopping or (self.reached_stop and self.progress < 1):
                    self._pause()
                    return False
                if state.seconds - self._saved >= 60 * config.save_minutes:
                    self._save()
            self._publish_best()  # a resumed run may have been stopped between its two files
        return not self.stop.asked  # or a recipe would go on to its next run

    def _advance(self, indices: Sequence[int]) -> bool:
        """Take a step, and return whether any process was asked to stop. All follow the first's clock."""
        state, validations = self.state, int(self.progress * self.config.validations)
        figures = self.step(self._parts(indices))
        own = figures, time.monotonic() - self._began, self.stop.asked
        terms, clocks, stops = zip(*self.cluster.exchange(own), strict=True)
        state.seconds = clocks[0]
        state.validation_due = int(self.progress * self.config.validations) > validations
        if self.lead:
            for other in terms[1:]:
                figures.update(other)
            self.journal.step(state.step, self.progress, figures)
        return any(stops)

    def _parts(self, indices: Sequence[int]) -> list[Batch]:
        count = math.ceil(self.config.splits / self.cluster.size) * self.cluster.size
        shares = (indices[n::count] for n in range(min(count, len(indices))))
        return list(map(self.lead.store.batch, shares)) if self.lead else []

    def _validate(self) -> bool:
        """Try the averaged weights, and at the end the plain ones too. Return True if a stop came first."""
        state = self.state
        for model in [state.model, state.average] if self.progress == 1 else [state.average]:
            with self.layout.usable(model) as usable:
                cut = self.lead and not self._keep_if_best(self.lead, usable, averaged=model is state.average)
            if any(self.cluster.exchange(cut)):
                return True
        state.validation_due = False
        self._save()
        self._publish_best()
        return False

    def _keep_if_best(self, lead: Lead, model: Model, *, averaged: bool) -> bool:
        """False if it was interrupted."""
        state = self.state
        try:
            with self.stop.at_once():
                findings, result = lead.validate(model, state.step, averaged=averaged)
        except Interrupted:
            return False
        stem = self.checkpoint.folder / SAMPLES / f"{state.step}-{'averaged' if averaged else 'plain'}"
        lead.validate.save_samples(model, result, stem)
        if best := lead.validate.at_least_as_good(findings, state.best):
            state.best = findings
            state.best_weights = {name: weight.cpu().clone() for name, weight in weights_of(model).items()}
        self.journal.validation(findings, result, state.seconds, best=best)
        return True

    def _save(self) -> None:
        self.state.save(self.checkpoint.folder / STATE)
        self._saved = self.state.seconds

    def _publish_best(self) -> None:
        if not self.lead:
            return
        if self.state.best is None:
            raise UserError("the budget is already spent, before any validation; raise it")
        self.checkpoint.publish(self.state.best_weights, self.state.best)

    def _pause(self) -> None:
        """Save, then leave the best usable checkpoint without changing what the resumed run will do."""
        state = self.state
        self._save()
        with self.layout.usable(state.average) as average:
            if self.lead:
                note(f"Saved at step {state.step}.")
                findings = self.lead.validate(average, state.step, averaged=True)[0]
                if self.lead.validate.at_least_as_good(findings, state.best):
                    self.checkpoint.publish(weights_of(average), findings)
                else:
                    self._publish_best()
