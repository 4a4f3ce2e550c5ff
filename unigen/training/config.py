"""The options of `unigen train`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from unigen.config import Count, Natural, NonNegative, Positive, Share

DEFAULT_MINUTES = 10.0
BUDGET = ("max_steps", "max_minutes")
RECIPE = "recipe:"
"""`teacher=recipe:NAME` or `init=recipe:NAME` trains that recipe first, in a folder inside the run's."""


@dataclass(frozen=True, kw_only=True, slots=True)
class TrainConfig:
    max_steps: Count | None = None
    """The budget in updates."""
    max_minutes: Positive | None = None
    """With both set, training ends at the first; with neither, after ten minutes."""
    stop_after: Count | None = None
    """Pause at this step, as Ctrl-C does, without changing the schedule."""
    batch_tokens: Count = 1200
    """Tokens an update, padding included. A second of audio counts as 25."""
    join: Share = 0.0
    """The share of rows that get a random other row appended, source and target alike."""
    splits: Count = 1
    """Compute each update in this many parts, to save memory; rounded up to a multiple of the processes."""
    parallel: Literal["ddp", "fsdp"] = "ddp"
    """Under torchrun, each process holds the whole model (`ddp`) or a shard of it (`fsdp`)."""
    rate: Positive = 4e-3
    """The learning rate at its peak."""
    warmup_steps: Natural = 100
    """The steps over which the rate rises to that."""
    decay: Share = 0.6
    """The share of the budget, at its end, over which the rate falls to zero."""
    weight_decay: NonNegative = 0.1
    """Decoupled from the gradient, as in AdamW."""
    clip: Positive = 1.0
    """The largest gradient norm."""
    averaging: Share = 0.05
    """The averaged weights remember about this share of the steps so far."""
    validations: Count = 8
    """How many times to validate and save, evenly over the budget."""
    save_minutes: NonNegative = 10.0
    """Between validations, save this often, which bounds what a crash can cost; 0 saves every step."""
    only: tuple[str, ...] = ()
    """The heads to train. Every other weight stays as `init=` has it."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the hardware has it."""

    def progress(self, step: int, seconds: float) -> float:
        """The share of the budget that is spent."""
        minutes = self.max_minutes or (None if self.max_steps else DEFAULT_MINUTES)
        return min(
            1.0, max(step / self.max_steps if self.max_steps else 0, seconds / 60 / minutes if minutes else 0)
        )

    def rate_at(self, step: int, progress: float) -> float:
        warming = (step + 1) / (self.warmup_steps + 1)
        cooling = (1 - progress) / self.decay if self.decay else 1.0
        return self.rate * min(1.0, warming, cooling)


@dataclass(frozen=True, kw_only=True, slots=True)
class RunConfig:
    task: dict[str, Any] = field(default_factory=dict)
    """`task=NAME` and its options."""
    model: dict[str, Any] = field(default_factory=dict)
    """`model=PRESET`, its sizes and its heads' options."""
    decoder: dict[str, Any] = field(default_factory=dict)
    """The search for validation, which becomes the checkpoint's default."""
    loss: dict[str, Any] = field(default_factory=dict)
    """The losses that take the place of the heads' own, and `loss.NAME.OPTION`. Only the heads store it."""
    data: dict[str, Any] = field(default_factory=dict)
    """`data=CORPUS`, or files such as `data.train`."""
    train: TrainConfig = field(default_factory=TrainConfig)
    seed: Natural = 0
    """Of the first weights, the order of batches and all noise."""
    init: str | None = None
    """A checkpoint whose vocabulary, sizes and weights to start from."""
    teacher: str | tuple[str, ...] | None = None
    """Checkpoints whose outputs replace the training targets. The first is the default for `init`."""
    teacher_decoder: dict[str, Any] = field(default_factory=dict)
    """The search by which teachers label; by default each one's own."""
    recombined: NonNegative = 0.0
    """For each training row, let the teacher label this many more inputs, spliced from the others."""
    extra_sources: tuple[str, ...] = ()
    """Files of further inputs for the teacher to label."""
    backward_teacher: str | None = None
    """A checkpoint from target to source. Each source that it writes for a real target adds a row."""
    reverse_distillation: bool = True
    """False keeps the backward teacher to `extra_targets`, and off the training rows."""
    extra_targets: tuple[str, ...] = ()
    """Files of target-language text for the backward teacher to translate back."""
    device: str = "auto"
    """`auto` takes a CUDA device if there is one."""
    threads: Count | None = None
    """By default this process's share of the cores."""
    out: str | None = None
    """By default a new folder under `runs/`."""
    resume: bool = False
    """Go on with the run in `out`."""
    recipe: str | None = None
    """A preset for a whole run, from `unigen list recipes`."""
    config: str | None = None
    """A YAML file of these options."""
    dry_run: bool = False
    """Print every option with its value, and stop."""

    @property
    def teachers(self) -> tuple[str, ...]:
        return (self.teacher,) if isinstance(self.teacher, str) else self.teacher or ()

    @property
    def helpers(self) -> dict[str, str]:
        """Every checkpoint that the run builds on, by its role, which also names a recipe's folder."""
        teachers = {f"teacher-{n}" if n > 1 else "teacher": own for n, own in enumerate(self.teachers, 1)}
        others = {"backward_teacher": self.backward_teacher, "init": self.init}
        return teachers | {role: own for role, own in others.items() if own}
