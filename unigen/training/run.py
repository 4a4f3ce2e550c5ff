"""One training run from options to checkpoint, after any run that it builds on."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from unigen.checkpoint import CONFIG, Checkpoint
from unigen.codecs.base import Codec
from unigen.config import Options, build, merge
from unigen.console import note
from unigen.engines.eager import find_device
from unigen.engines.processor import usable_cores
from unigen.errors import UserError
from unigen.evaluation import Row
from unigen.loading import create_decoder, load_generator
from unigen.model import Model
from unigen.nn.weights import borrow_weights
from unigen.storage import require_unused
from unigen.training.config import BUDGET, RunConfig
from unigen.training.labelling import Label, label, load_labels, relabel, save_labels
from unigen.training.options import resolve, stack, user_options
from unigen.training.plan import Plan, make_plan, require_same_run
from unigen.training.preparation import encode_rows, fit_codecs, fit_model, read_rows
from unigen.training.state import STATE
from unigen.training.trainer import Trainer
from unigen.training.validation import Validator

RECIPE = "recipe:"
"""`teacher=recipe:NAME` or `init=recipe:NAME` trains that recipe first, in a folder inside the run's."""

ROLES = ("teacher", "init")


class Paused(Exception):
    """Training was stopped before its budget was spent. The folder is usable and can be resumed."""

    def __init__(self, folder: Path, *, on_request: bool) -> None:
        self.folder = folder
        self.on_request = on_request  # by `train.stop_after`, not by a signal


@dataclass(frozen=True, slots=True)
class Result:
    folder: Path
    valid: list[Row]
    teacher: Path | None
    device: torch.device


def plan_run(command: Options) -> Plan:
    """Resolve and check the options. A run that exists supplies its own."""
    user = user_options(command)
    config = build(RunConfig, user)
    if config.out and config.resume and Path(config.out, CONFIG).exists():
        stored = Checkpoint(Path(config.out)).options
        names = {key: {"name": user[key]["name"]} for key in ("task", "model") if "name" in user.get(key, {})}
        require_same_run(stored, names)
        plan = make_plan(stack([stored, user]))
        require_same_run(stored, plan.options)
        return plan
    start = config.init or config.teacher
    if start and start.startswith(RECIPE):
        return make_plan(resolve(user, plan_run(_earlier(start, command)).options))
    return make_plan(resolve(user, Checkpoint(Path(start)).options if start else None))


def train(command: Options) -> Result:
    plan = plan_run(command)
    config = plan.config
    device = find_device(config.device.replace("auto", "cuda" if torch.cuda.is_available() else "cpu"))
    folder = Path(config.out) if config.out else _new_folder(plan)
    resuming = config.resume and (folder / CONFIG).exists()
    if not resuming and not (
        config.resume and any((folder / own).exists() for own in (*ROLES, STATE.parent))
    ):
        require_unused(folder, ", or add resume=true to go on with its run")
    if resuming and not (folder / STATE.parent).exists():
        raise UserError(f"{folder} holds no training state; start a new run from it with init=")
    rows, valid = read_rows(plan.splits, plan.task)
    teacher, init = (_obtain(role, plan, command, folder, train_it=not resuming) for role in ROLES)
    torch.set_num_threads(config.threads or usable_cores())
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):  # CPU kernels, one for each shape
        os.environ.setdefault(name, "32768")

    start = Checkpoint(folder) if resuming else Checkpoint(path) if (path := init or teacher) else None
    codecs = start.load_codecs(plan.task) if start else fit_codecs(plan.task, rows)
    _check_readable(valid, plan, codecs)
    labels = []
    if teacher:
        labels = load_labels(folder) if resuming else _ask(teacher, rows, config, device)
        rows = relabel(rows, labels)
    store = encode_rows(rows, codecs)

    torch.manual_seed(config.seed)
    model = Model(plan.model, codecs)
    fit_model(model, store)
    if start and not resuming:
        _start_from(start, model, required=init is not None)
    elif not (folder / STATE).exists() and (path := init or teacher):  # stopped before its first save
        _start_from(Checkpoint(path), model, required=False)
    size = sum(weight.numel() for weight in model.parameters())
    note(f"Training {plan.model.name} ({size / 1e6:.1f}M parameters) on {len(store)} rows, in {folder}")

    with _locked(folder):
        if not resuming and (folder / CONFIG).exists():
            require_unused(folder)  # another run took it meanwhile
        if labels and not resuming:
            save_labels(folder, labels)
        checkpoint = Checkpoint.create(folder, plan.options | {"model": _fitted(plan, model)}, codecs)
        validate = Validator(plan.task, create_decoder(config.decoder, plan.model.heads, codecs), valid)
        trainer = Trainer(config.train, checkpoint, model, store, validate, seed=config.seed, device=device)
        if not trainer.run():
            raise Paused(folder, on_request=trainer.state.step == config.train.stop_after)
    return Result(folder, valid, teacher, device)


def _ask(teacher: Path, rows: list[Row], config: RunConfig, device: torch.device) -> list[Label]:
    options = {"decoder": config.teacher_decoder, "threads": config.threads, "device": str(device)}
    return label(rows, load_generator(teacher, options), recombined=config.recombined, seed=config.seed)


def _fitted(plan: Plan, model: Model) -> Options:
    return merge(plan.options["model"], {"heads": model.fitted_heads()})


def _start_from(start: Checkpoint, model: Model, *, required: bool) -> None:
    share = borrow_weights(model, start.weights())
    if required and not share:
        raise UserError(f"no weight of {start.folder} has a shape that this model can use")
    note(f"{share:.0%} of the weights start from {start.folder}.")


def _check_readable(rows: list[Row], plan: Plan, codecs: Mapping[str, Codec]) -> None:
    """Find a broken validation row now, not at the first validation."""
    encode_rows(rows, {name: codecs[name] for name in plan.task.inputs}, fate="will count as empty")


def _earlier(reference: str, command: Options) -> Options:
    """The command for a recipe that this run builds on, with its data folder, seed and budget."""
    shared = {key: command[key] for key in ("seed", "device", "threads") if key in command}
    data = {key: value for key, value in command.get("data", {}).items() if key == "root"}
    budget = {key: value for key, value in command.get("train", {}).items() if key in BUDGET}
    return shared | {"recipe": reference.removeprefix(RECIPE), "data": data, "train": budget}


def _obtain(role: str, plan: Plan, command: Options, folder: Path, *, train_it: bool) -> Path | None:
    reference: str | None = getattr(plan.config, role)
    if reference is None or not reference.startswith(RECIPE):
        return Path(reference) if reference else None
    if train_it:
        try:
            train(_earlier(reference, command) | {"out": str(folder / role), "resume": True})
        except Paused as pause:
            raise Paused(folder, on_request=pause.on_request) from None
    return folder / role


def _new_folder(plan: Plan) -> Path:
    name = plan.config.recipe or f"{plan.config.task['name']}-{plan.model.name}"
    folders = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    (folder / STATE.parent).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / STATE.parent / "lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"another process is training in {folder}") from None
    with lock:
        yield
