"""The training loop."""

import copy
import math
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import torch
from accelerate import Accelerator
from torch.utils.tensorboard import SummaryWriter

from unigen.checkpoint import Checkpoint, Findings
from unigen.console import note, progress_bar, show
from unigen.data.store import Store
from unigen.errors import UserError
from unigen.model import Model
from unigen.nn.weights import weights_of
from unigen.training.config import TrainConfig
from unigen.training.gradient import accumulate
from unigen.training.optimizer import build_optimizer, has_fast_bf16
from unigen.training.state import STATE, State
from unigen.training.validation import Validator

LOG_EVERY = 20  # steps
SAMPLES = "samples"


@contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a flag, so that the step can end and be saved."""
    requested = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def handle(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    previous = {number: signal.signal(number, handle) for number in signals}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Trainer:
    def __init__(
        self,
        config: TrainConfig,
        checkpoint: Checkpoint,
        model: Model,
        store: Store,
        validate: Validator,
        *,
        seed: int,
        device: torch.device,
    ) -> None:
        self.config = config
        self.checkpoint = checkpoint
        self.store = store
        self.validate = validate
        self.seed = seed
        self.accelerator = Accelerator(device_placement=False)
        if self.accelerator.num_processes > 1:
            raise UserError("training runs in one process; start it without torchrun")
        self.bf16 = config.precision == "bf16" or (config.precision == "auto" and has_fast_bf16(device))
        model = self.accelerator.prepare(model.to(device).train())
        self.state = State(
            model=model,
            average=copy.deepcopy(model).eval().requires_grad_(False),
            optimizer=build_optimizer(model, rate=config.rate, weight_decay=config.weight_decay),
            fingerprint=store.fingerprint,
        )
        if (checkpoint.folder / STATE).exists():
            self.state.load(checkpoint.folder / STATE)
            if self.reached_stop:
                raise UserError(f"train.stop_after must be past step {self.state.step}, where the run stands")
            note(f"Resuming from step {self.state.step}.")

    @property
    def progress(self) -> float:
        return self.config.progress(self.state.step, self.state.seconds)

    @property
    def reached_stop(self) -> bool:
        return self.state.step >= (self.config.stop_after or math.inf)

    def run(self) -> bool:
        """Train until the budget is spent (True) or a stop is asked for (False)."""
        state, config = self.state, self.config
        batches = islice(self.store.epochs(config.batch_tokens, self.seed, config.join), state.step, None)
        log = SummaryWriter(self.checkpoint.folder / "tensorboard", purge_step=state.step + 1)
        began, figures = time.monotonic() - state.seconds, Counter[str]()
        with log, progress_bar() as bar, _stop_request() as stop:
            shown = bar.add_task("Training", total=1.0)
            while self.progress < 1:
                validations_due = int(self.progress * config.validations)
                figures.update(self._step(next(batches)))
                state.seconds = time.monotonic() - began
                if figures["steps"] == LOG_EVERY:
                    loss = self._log(log, figures)
                    bar.update(
                        shown, completed=self.progress, description=f"step {state.step}, loss {loss:.3f}"
                    )
                    figures.clear()
                if int(self.progress * config.validations) > validations_due:
                    self._keep_best(log)
                    self._save()
                if self.progress < 1 and (stop.is_set() or self.reached_stop):
                    self._pause()
                    return False
            self._publish_best()  # a resumed run may have been stopped between its two files
        return True

    def _step(self, indices: Sequence[int]) -> Counter[str]:
        state, config = self.state, self.config
        # Dropout follows the step, so that a resumed run needs no generator state.
        torch.default_generator.manual_seed(hash((self.seed, state.step)))
        if next(state.model.parameters()).is_cuda:
            torch.cuda.manual_seed_all(hash((self.seed, state.step)))
        parts = [
            self.store.batch(indices[n :: config.splits]) for n in range(min(config.splits, len(indices)))
        ]
        figures = accumulate(
            state.model,
            parts,
            seed=self.seed,
            step=state.step,
            progress=self.progress,
            bf16=self.bf16,
            backward=self.accelerator.backward,
        )
        weights: list[torch.Tensor] = list(state.model.parameters())
        norm = float(torch.nn.utils.clip_grad_norm_(weights, config.clip, foreach=True))
        if not math.isfinite(norm):
            raise UserError(f"training diverged at step {state.step}; start again with a lower train.rate")
        rate = config.rate_at(state.step, self.progress)
        for group in state.optimizer.param_groups:
            group["lr"] = rate
        state.optimizer.step()
        state.optimizer.zero_grad()
        with torch.no_grad():
            torch._foreach_lerp_(
                list(state.average.parameters()), weights, 1 / (1 + config.averaging * state.step)
            )
        state.step += 1
        figures.update({"gradient_norm": norm, "rate": rate, "steps": 1})
        return figures

    def _log(self, log: SummaryWriter, figures: Counter[str]) -> float:
        means = {name: total / figures["steps"] for name, total in figures.items() if name != "steps"}
        for name, mean in means.items():
            log.add_scalar(f"train/{name}", mean, self.state.step)
        return sum(mean for name, mean in means.items() if name.startswith("loss/"))

    def _keep_best(self, log: SummaryWriter) -> None:
        """Validate the averaged weights, and at the end the plain ones too."""
        state = self.state
        for model in [state.model, state.average] if self.progress == 1 else [state.average]:
            averaged = model is state.average
            findings, result = self.validate(model, state.step, averaged=averaged)
            label = "averaged" if averaged else "plain"
            numbers = {name: value for name, value in findings.scores.items() if not isinstance(value, str)}
            for name, value in numbers.items():
                log.add_scalar(f"valid/{label}/{name}", value, state.step)
            log.add_text(f"valid/{label}/samples", f"```\n{result.samples(8)}\n```", state.step)
            self.validate.save_samples(
                model, result, self.checkpoint.folder / SAMPLES / f"{state.step}-{label}"
            )
            if best := self.validate.at_least_as_good(findings, state.best):
                state.best = findings
                state.best_weights = {
                    name: weight.cpu().clone() for name, weight in weights_of(model).items()
                }
            scores = ", ".join(f"{name} {show(value)}" for name, value in numbers.items())
            when = f"step {state.step} ({state.seconds / 60:.1f} min, {label})"
            note(f"{when}: {scores}{' (best)' if best else ''}\n{result.samples(2)}")

    def _save(self) -> None:
        self.state.save(self.checkpoint.folder / STATE)
        self._publish_best()

    def _publish_best(self) -> None:
        if self.state.best is None:
            raise UserError("the budget is already spent, before any validation; raise it")
        self.checkpoint.publish(self.state.best_weights, self.state.best)

    def _pause(self) -> None:
        """Leave the best usable checkpoint, without changing what the resumed run will do."""
        state = self.state
        note(f"Saving at step {state.step}.")
        state.save(self.checkpoint.folder / STATE)
        findings: Findings = self.validate(state.average, state.step, averaged=True)[0]
        if self.validate.at_least_as_good(findings, state.best):
            self.checkpoint.publish(weights_of(state.average), findings)
