"""The parts of `python -m benchmarks`. Each prepares what it lacks in `out`, and returns its timing."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.util import find_spec
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple

import unigen
from benchmarks import against_ar, checkpoints, translation, wide
from benchmarks.corpora import test_rows
from benchmarks.demo_runs import demo_runs
from benchmarks.measuring import show
from benchmarks.quality import quality
from benchmarks.start import start_times
from benchmarks.translation import SHALLOW, STUDENT, TEACHER
from benchmarks.wide import Wide
from unigen.checkpoint import Checkpoint
from unigen.config import Count, Natural
from unigen.evaluation import reference_sets

type Measure = Callable[[], None]


@dataclass(frozen=True, kw_only=True, slots=True)
class Fairseq:
    python: str | None = None
    checkpoint: tuple[str, ...] = ()
    iterations: tuple[Count, ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    out: str = "runs/bench"
    only: tuple[str, ...] = ()
    """By default every part that has what it needs."""
    timing: bool = True
    """If false, only prepare."""
    root: str | None = None
    split: Literal["test", "valid"] = "test"
    teacher: str | None = None
    shallow: tuple[str, ...] = ()
    student: tuple[str, ...] = ()
    recogniser: str | None = None
    shortlist: Natural = 1024
    """The common words of the translation table's shortlists; 0 for none."""
    translations: Natural = 32
    sentences: Count | None = None
    """Use only so many in the translation table."""
    wide: Wide = field(default_factory=Wide)
    checkpoint: tuple[str, ...] = ()
    demos: tuple[str, ...] = ()
    """In place of checkpoints: `TASK` or `TASK-MODEL`, by default every task and family."""
    steps: Count = 200
    every: Count = 1
    """Use only every so many of LibriSpeech's clips."""
    fairseq: Fairseq = field(default_factory=Fairseq)


def _translation(config: Config) -> Measure:
    out, teacher = Path(config.out), Path(config.teacher)
    roles = {TEACHER: [config.teacher], SHALLOW: config.shallow, STUDENT: config.student}
    listed = {"shortlist": config.shortlist, "translations": config.translations} if config.shortlist else {}
    entrants = list(translation.entrants(roles, listed, config.root, out))
    for entrant in entrants:
        entrant.prepare(out)
    rows, task = test_rows(teacher, config.root, config.split)[: config.sentences], Checkpoint(teacher).task

    def score(texts: Sequence[str]) -> dict[str, object]:
        return {"BLEU": task.score(texts, reference_sets(rows, task))["bleu"]}

    effort = translation.Effort(batch_sizes=(32, 64, 128, 256), trial=25, alone=len(rows), rounds=7)
    return partial(translation.compare, entrants, [row.example["source"] for row in rows], score, out, effort)


def _wide(config: Config) -> Measure:
    entrants = list(wide.entrants(config.wide, out := Path(config.out)))
    for entrant in entrants:
        entrant.prepare(out)
    return partial(wide.measure, config.wide, entrants, out)


def _checkpoints(config: Config) -> Measure:
    folders = [*map(Path, config.checkpoint)] or [*demo_runs(config.demos, config.steps, Path(config.out))]
    for folder in folders:
        checkpoints.prepare(folder)
    return partial(checkpoints.measure, folders, config.root if config.checkpoint else None)


def _against_ar(config: Config) -> Measure:
    runs = {
        task: [*demo_runs([f"{task}-{model}" for model in ("ar", *models)], config.steps, Path(config.out))]
        for task, models in against_ar.PRESETS.items()
    }
    return partial(against_ar.measure, runs)


def _given(config: Config) -> list[str]:
    return [own for own in (config.teacher, *config.shallow, *config.student, config.recogniser) if own]


def _quality(config: Config) -> Measure:
    def measure() -> None:
        for folder, decoders in chosen.items():
            show(
                f"Quality of {folder}",
                quality(folder, decoders, test_rows(Path(folder), config.root, config.split)),
            )

    chosen = {}
    for folder in _given(config):
        own = Checkpoint(Path(folder)).options["decoder"]["name"]
        chosen[folder] = [own, *{"greedy": ["beam"], "mask_ctc": ["ctc"]}.get(own, [])]
        for decoder, precision in product(chosen[folder], ("fp32", "int8")):
            unigen.load(folder, decoder=decoder, precision=precision)
    return measure


def _start(config: Config) -> Measure:
    inputs = {
        own: test_rows(Path(own), config.root, config.split)[0].example["source"] for own in _given(config)
    }
    return lambda: show("Whole processes", start_times(inputs))


def _espnet(config: Config) -> Measure:
    from benchmarks import recognition

    recipe = Path(config.out, "espnet").absolute()
    unigen.load(recognition.imported(Path(config.root), recipe))
    return partial(recognition.main, recognition.Config(root=config.root, recipe=str(recipe)))


def _mask_ctc(config: Config) -> Measure:
    from benchmarks import espnet_sizes

    out = Path(config.out)
    recipes = list(espnet_sizes.recipes(config.root, out))
    return partial(espnet_sizes.measure, recipes, espnet_sizes.clips_in(config.root, out))


def _training(config: Config) -> Measure:
    from benchmarks import espnet_sizes, training

    recipes = list(espnet_sizes.recipes(config.root, out := Path(config.out)))
    for size, _ in training.TEXT_SIZES:
        wide.made_language(size, out)
    return partial(training.measure, config.root, config.fairseq.python, recipes, out)


def _whisper(config: Config) -> Measure:
    from benchmarks import pretrained

    own = pretrained.Config(root=config.root, every=config.every)
    unigen.load(f"hf:{own.model}")
    return partial(pretrained.main, own)


def _fairseq(config: Config) -> Measure:
    from benchmarks import against_fairseq

    for folder in config.fairseq.checkpoint:
        unigen.load(folder)
    return partial(against_fairseq.main, against_fairseq.Config(root=config.root, **asdict(config.fairseq)))


class Part(NamedTuple):
    prepare: Callable[[Config], Measure]
    options: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()

    def lacks(self, config: Config) -> list[str]:
        options = [f"{name}=" for name in self.options if not attrgetter(name)(config)]
        return options + [f"the package {name}" for name in self.modules if not find_spec(name)]


PARTS = {
    "translation": Part(_translation, ("teacher",), ("ctranslate2",)),
    "wide": Part(_wide, (), ("ctranslate2",)),
    "checkpoints": Part(_checkpoints, (), ("uvicorn",)),
    "against_ar": Part(_against_ar),
    "espnet": Part(_espnet, ("root",), ("espnet2",)),
    "mask_ctc": Part(_mask_ctc, ("root",), ("espnet2",)),
    "training": Part(_training, ("root", "fairseq.python"), ("espnet2",)),
    "whisper": Part(_whisper, ("root",), ("faster_whisper",)),
    "fairseq": Part(_fairseq, ("root", "fairseq.python", "fairseq.checkpoint")),
    "quality": Part(_quality, ("teacher",)),
    "start": Part(_start),
}
