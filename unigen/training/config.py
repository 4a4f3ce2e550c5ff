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
    warmup_steps: Natural = 100
    decay: Share = 0.6
    """The share of the budget, at its end, over which the rate falls to zero."""
    weight_decay: NonNegative = 0.1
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
    model: dict[str, Any] = field(default_factory=dict)
    decoder: dict[str, Any] = field(default_factory=dict)
    loss: dict[str, Any] = field(default_factory=dict)
    """The losses that take the place of the heads' own, and `loss.NAME.OPTION`. Only the heads store it."""
    data: dict[str, Any] = field(default_factory=dict)
    train: TrainConfig = field(default_factory=TrainConfig)
    seed: Natural = 0
    init: str | None = None
    """A checkpoint whose vocabulary, sizes and weights to start from."""
    teacher: str | tuple[str, ...] | None = None
    """Checkpoints whose outputs replace the training targets. The first is the default for `init`."""
    teacher_decoder: dict[str, Any] = field(default_factory=dict)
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
    threads: Count | None = None
    out: str | None = None
    """By default a new folder under `runs/`."""
    resume: bool = False
    recipe: str | None = None
    config: str | None = None
    """A YAML file of these options."""
    dry_run: bool = False

    @property
    def teachers(self) -> tuple[str, ...]:
        return (self.teacher,) if isinstance(self.teacher, str) else self.teacher or ()

    @property
    def helpers(self) -> dict[str, str]:
        """Every checkpoint that the run builds on, by its role, which also names a recipe's folder."""
        teachers = {f"teacher-{n}" if n > 1 else "teacher": own for n, own in enumerate(self.teachers, 1)}
        others = {"backward_teacher": self.backward_teacher, "init": self.init}
        return teachers | {role: own for role, own in others.items() if own}
