"""One training run from its plan to a checkpoint, after any run that it builds on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from unigen.checkpoint import CONFIG, Checkpoint
from unigen.codecs.base import Codec
from unigen.config import Options, merge
from unigen.console import note
from unigen.data.store import Store
from unigen.engines.eager import find_device
from unigen.engines.processor import usable_cores
from unigen.errors import UserError
from unigen.evaluation import Row
from unigen.loading import create_decoder, load_generator
from unigen.model import Model
from unigen.nn.weights import borrow_weights
from unigen.training.folder import PLAN, WORK, claimed, unused_folder
from unigen.training.labelling import LABELS, label, load_labels, relabel, save_labels
from unigen.training.options import RECIPE
from unigen.training.plan import Plan, plan_run
from unigen.training.preparation import encode_rows, fit_codecs, fit_model, read_rows
from unigen.training.state import STATE
from unigen.training.trainer import Trainer
from unigen.training.validation import Validator

KERNEL_CACHE = "16384"  # CPU kernels are compiled for each shape, and the default keeps too few


class Paused(Exception):
    """Training was stopped before its budget was spent, and can be resumed."""

    def __init__(self, folder: Path, *, on_request: bool) -> None:
        self.folder = folder
        self.on_request = on_request  # by `train.stop_after`, not by a signal


@dataclass(frozen=True, slots=True)
class Result:
    folder: Path
    valid: list[Row]
    teacher: Path | None
    device: torch.device


def train(command: Options) -> Result:
    return Run(plan_run(command)).train()


class Run:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.config = config = plan.config
        automatic = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = find_device(automatic if config.device == "auto" else config.device)
        name = config.recipe or f"{config.task['name']}-{plan.model.name}"
        self.folder = Path(config.out) if config.out else unused_folder(name)
        self.teacher = self._place("teacher", config.teacher)
        self.start = self._place("init", config.init) or self.teacher

    def _place(self, role: str, reference: str | None) -> Path | None:
        if reference is None:
            return None
        return self.folder / role if reference.startswith(RECIPE) else Path(reference)

    def train(self) -> Result:
        with claimed(self.folder, self.plan.options, resume=self.config.resume):
            try:
                rows, valid = read_rows(self.plan.splits, self.plan.task)
                if not (self.folder / CONFIG).exists():
                    self._train_earlier_runs()
                trainer = self._prepare(rows, valid)
                if not trainer.run():
                    raise Paused(self.folder, on_request=trainer.reached_stop)
            except Paused as pause:
                raise Paused(self.folder, on_request=pause.on_request) from None
            except KeyboardInterrupt:
                raise Paused(self.folder, on_request=False) from None
        return Result(self.folder, valid, self.teacher, self.device)

    def _train_earlier_runs(self) -> None:
        for role, command in self.plan.earlier.items():
            if (self.folder / role / PLAN).exists():  # it knows its own options
                command = {key: command[key] for key in ("device", "threads") if key in command}
            train(command | {"out": str(self.folder / role), "resume": True})

    def _prepare(self, rows: list[Row], valid: list[Row]) -> Trainer:
        plan, config, folder = self.plan, self.config, self.folder
        torch.set_num_threads(config.threads or usable_cores())
        for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(name, KERNEL_CACHE)

        begun = (folder / CONFIG).exists()
        origin = folder if begun else self.start
        codecs = Checkpoint(origin).load_codecs(plan.task) if origin else fit_codecs(plan.task, rows)
        # A broken validation row should stop the run now, not at the first validation.
        encode_rows(valid, {name: codecs[name] for name in plan.task.inputs}, folder / WORK, "count as empty")
        store = encode_rows(self._distilled(rows), codecs, folder / WORK, "are left out")
        model = self._model(codecs, store)
        size = sum(weight.numel() for weight in model.parameters())
        note(f"Training {plan.model.name} ({size / 1e6:.1f}M parameters) on {len(store)} rows, in {folder}")

        options = merge(plan.options, {"model": {"heads": model.fitted_heads()}})
        checkpoint = Checkpoint(folder) if begun else Checkpoint.create(folder, options, codecs)
        validate = Validator(plan.task, create_decoder(config.decoder, plan.model.heads, codecs), valid)
        trainer = Trainer(
            config.train, checkpoint, model, store, validate, seed=config.seed, device=self.device
        )
        checkpoint.update(options)  # only now is a resumed run known to have the same data
        return trainer

    def _distilled(self, rows: list[Row]) -> list[Row]:
        if self.teacher is None:
            return rows
        config = self.config
        if not (self.folder / LABELS).exists():
            options = {
                "decoder": config.teacher_decoder,
                "threads": config.threads,
                "device": str(self.device),
            }
            teacher = load_generator(self.teacher, options)
            save_labels(self.folder, label(rows, teacher, recombined=config.recombined, seed=config.seed))
        return relabel(rows, load_labels(self.folder))

    def _model(self, codecs: Mapping[str, Codec], store: Store) -> Model:
        torch.manual_seed(self.config.seed)
        model = Model(self.plan.model, codecs)
        fit_model(model, store)
        if self.start and not (self.folder / STATE).exists():
            share = borrow_weights(model, Checkpoint(self.start).weights())
            if self.config.init and not share:
                raise UserError(f"no weight of {self.start} has a shape that this model can use")
            note(f"{share:.0%} of the weights start from {self.start}.")
        return model
