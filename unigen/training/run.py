"""One training run from its plan to a checkpoint, after any run that it builds on."""

import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch

from unigen.checkpoint import ASSETS, CODECS, CONFIG, Checkpoint
from unigen.cluster import current
from unigen.config import Options, merge, read_yaml, to_yaml
from unigen.console import note
from unigen.decoder_choice import create_decoder
from unigen.errors import UserError
from unigen.evaluation import Row, examples_of
from unigen.generator import Generator
from unigen.hub import locate
from unigen.model import Model, codecs_for
from unigen.spreading import load_shared
from unigen.storage import sync, write_text
from unigen.training.borrowing import borrow
from unigen.training.config import RECIPE
from unigen.training.folder import EARLIER, PLAN, WORK, claimed, unused_folder
from unigen.training.following import Assignment, fitted_flags, own_device, take_cores
from unigen.training.inheritance import relearns_vocabulary
from unigen.training.lexicon import save_lexicon
from unigen.training.plan import Plan, plan_run
from unigen.training.preparation import (
    check_inputs,
    fit_model,
    read_rows,
    ready_codecs,
    store_rows,
)
from unigen.training.state import STATE, saved_step
from unigen.training.stopping import on_signals
from unigen.training.suitability import check_pairs
from unigen.training.teaching import Teaching
from unigen.training.trainer import Lead
from unigen.training.validation import Validator


class Paused(Exception):
    """Training was stopped before its budget was spent, and can be resumed."""

    def __init__(self, folder: Path, *, on_request: bool) -> None:
        self.folder = folder
        self.on_request = on_request  # by `train.stop_after`, not by a signal


@dataclass(frozen=True, slots=True)
class Result:
    folder: Path
    valid: list[Row]
    teachers: Mapping[str, Path]  # by role
    device: torch.device
    prompting: Options  # for loading a teacher


def train(command: Options) -> Result:
    return Run(plan_run(command)).train()


class Run:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.config = config = plan.config
        automatic = "cuda" if torch.cuda.is_available() else "cpu"
        self.device_name = automatic if config.device == "auto" else config.device
        self.device = own_device(self.device_name)
        name = config.recipe or f"{config.task['name']}-{plan.model.name}"
        self.folder = Path(config.out) if config.out else unused_folder(name)
        self.helpers = {
            role: self.folder / role if reference.startswith(RECIPE) else locate(reference)
            for role, reference in config.helpers.items()
        }
        self.teachers = {role: path for role, path in self.helpers.items() if role.startswith("teacher")}
        prefix = config.task.get("prefix")
        self.prompting: Options = {"task": {"prefix": prefix}} if prefix else {}
        self.start = self.helpers.get("init") or self.helpers.get("teacher")

    def train(self, conclude: Callable[[Result], None] | None = None) -> Result:
        """The run counts as unfinished until `conclude` has returned."""
        with (
            claimed(self.folder, self.plan.options, resume=self.config.resume),
            on_signals(signal.default_int_handler),  # SIGTERM is as Ctrl-C
        ):
            try:
                rows, valid = read_rows(
                    self.plan.splits, self.plan.task, "labelling" if self.teachers else "training"
                )
                teaching = Teaching(
                    self.config, self.plan.task, self.folder, self.helpers, self._load_teacher
                )
                if self.plan.earlier and not (self.folder / CONFIG).exists():
                    self._train_earlier_runs()
                if teaching.lacks_targets(valid):
                    valid = teaching.with_references(valid)
                self._train_everywhere(*self._prepare(rows, valid, teaching))
                result = Result(self.folder, valid, self.teachers, self.device, self.prompting)
                if conclude:
                    conclude(result)
            except Paused as pause:
                raise Paused(self.folder, on_request=pause.on_request) from None
            except KeyboardInterrupt:
                raise Paused(self.folder, on_request=False) from None
        return result

    def _train_everywhere(self, checkpoint: Checkpoint, model: Model, lead: Lead) -> None:
        cluster = current()
        assignment = Assignment(
            config=self.config,
            folder=self.folder.absolute(),
            device=self.device_name,
            resumes=(self.folder / STATE).exists(),
            flags=fitted_flags(model),
        )

        def own() -> Paused | None:
            trainer = assignment.trainer(checkpoint, model, lead)
            return None if trainer.run() else Paused(self.folder, on_request=trainer.reached_stop)

        if cluster.size > 1:
            note(f"{cluster.size} processes share each batch ({self.config.train.parallel}).")
        if pause := cluster.run([own, *[assignment.follow] * (cluster.size - 1)])[0]:
            raise pause

    def _train_earlier_runs(self) -> None:
        if not (self.folder / EARLIER).exists():
            write_text(self.folder / EARLIER, to_yaml(dict(self.plan.earlier)))
        first_asked = read_yaml(self.folder / EARLIER)
        for role, command in self.plan.earlier.items():
            command = command | {key: command[key] or first_asked[role][key] for key in ("task", "train")}
            if (self.folder / role / PLAN).exists():  # it knows its own options, but its data may have moved
                command = {key: command[key] for key in ("data", "device", "threads") if key in command}
            train(command | {"out": str(self.folder / role), "resume": True})

    def _prepare(
        self, rows: Sequence[Row], valid: list[Row], teaching: Teaching
    ) -> tuple[Checkpoint, Model, Lead]:
        plan, config, folder = self.plan, self.config, self.folder
        take_cores(config.threads)

        begun = (folder / CONFIG).exists()
        origin = folder if begun else self.start
        if origin and relearns_vocabulary(Checkpoint(origin).options["task"], plan.options["task"]):
            origin = None
        examples = examples_of(rows)
        check_pairs(plan.model, plan.task, examples)
        codecs = codecs_for(plan.model.heads, plan.task.codecs())
        taught = cache(partial(teaching.taught, rows))  # slow, so as late as it can be
        texts = taught() if teaching.lacks_targets(rows) else rows
        changed = ready_codecs(codecs, texts, Checkpoint(origin) if origin else None)
        check_inputs(valid, plan.task, codecs)
        rows = taught()
        for name, codec in codecs.items():
            if codec.is_unfitted:
                codec.fit(row.example[name] for row in rows)
        torch.manual_seed(config.seed)
        model = Model(plan.model, codecs)
        store = store_rows(rows, codecs, model, folder / WORK, plan.splits.config.denoise)
        fresh = [name for name, head in model.heads.items() if head.config.stream in changed]
        if config.train.only and (idle := set(fresh).difference(config.train.only)):
            raise UserError(f"the data has other classes than init=, so train.only must include {min(idle)}")
        if self.start and not (folder / STATE).exists():
            borrow(model, codecs, self.start, fresh, config.init)
        if config.train.only:
            model.learn_only(config.train.only)
            if not any(weight.requires_grad for weight in model.parameters()):
                raise UserError("train.only leaves no weight to learn; has the data what those heads read?")
        fit_model(model, store)  # second, so that fitted tables follow this data
        size = sum(weight.numel() for weight in model.parameters())
        note(f"Training {plan.model.name} ({size / 1e6:.1f}M parameters) on {len(store)} rows, in {folder}")

        options = merge(plan.options, {"model": {"heads": model.fitted_heads()}})
        plan.task.assets = folder / ASSETS
        if not begun:
            start = Checkpoint(self.start) if self.start else None
            if start and type(start.task) is type(plan.task):
                start.copy_assets(folder)
            plan.task.fit(examples, folder / ASSETS)
            save_lexicon(store, plan.model.heads, folder / ASSETS)
        checkpoint = Checkpoint(folder) if begun else Checkpoint.create(folder, options, codecs)
        validate = Validator(plan.task, create_decoder(config.decoder, plan.model.heads, codecs), valid)
        validate.decoder.assets = folder / ASSETS
        for path in () if begun else (*(folder / CODECS).rglob("*"), *(folder / ASSETS).rglob("*")):
            sync(path)
        if (folder / STATE).exists():
            step = saved_step(folder / STATE, store.fingerprint)
            if config.train.stop_after and config.train.stop_after <= step:
                raise UserError(f"train.stop_after must be past step {step}, where the run stands")
            note(f"Resuming from step {step}.")
        checkpoint.update(options)  # only now is a resumed run known to have the same data
        return checkpoint, model, Lead(store, validate)

    def _load_teacher(self, folder: Path) -> Generator:
        config = self.config
        options = {"decoder": config.teacher_decoder, "threads": config.threads, "device": self.device_name}
        return load_shared(folder, options | self.prompting)
