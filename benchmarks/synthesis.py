"""The figures in `docs/synthesis.md`, from a checkpoint of `recipe=arctic_fastspeech2`:

python -m benchmarks.synthesis checkpoint=DIR root=DATA [split=valid] [only=[quality,speed]]
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

import unigen
from benchmarks.corpora import test_rows
from benchmarks.measuring import Table, machine
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse
from unigen.codecs.mel import PITCH, Utterance, durations_in
from unigen.codecs.phonemes import symbols_of
from unigen.config import build
from unigen.console import table
from unigen.engines.processor import usable_cores
from unigen.evaluation import Row, evaluate
from unigen.timing import latencies, throughputs
from unigen.training.listening import align_recording
from unigen_tasks.tts.scoring import intelligibility, sounded

RECOGNISER = "hf:facebook/wav2vec2-base-960h"


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    checkpoint: str
    root: str
    split: Literal["test", "valid"] = "test"
    only: tuple[Literal["quality", "alignment", "controls", "speed"], ...] = (
        "quality",
        "alignment",
        "controls",
        "speed",
    )


def quality(folder: str, rows: Sequence[Row]) -> Table:
    generator = unigen.load(folder, task={"recogniser": RECOGNISER})
    texts, utterances = ([row.example[name] for row in rows] for name in ("source", "target"))
    codec = generator.codecs["target"]
    rebuilt = [codec.decode(codec.encode(utterance))[:2] for utterance in utterances]
    return [
        {"": f"the model, {generator.engine.description}", **evaluate(generator, rows).scores},
        {"": "Griffin-Lim on the recordings' spectrograms", **intelligibility(RECOGNISER, rebuilt, texts)},
        {"": "the recordings", **intelligibility(RECOGNISER, [own.recording for own in utterances], texts)},
    ]


def alignment(folder: str, rows: Sequence[Row]) -> Table:
    """Durations in each recording against those of its labels. Pauses are left out."""
    checkpoint = Checkpoint(Path(folder))
    model, codec = checkpoint.model(), checkpoint.codecs["target"]
    labelled = [durations_in(codec.analyse(row.example["target"])) for row in rows]
    kept = np.concatenate([sounded(row.example["source"], codec) for row in rows])
    systems = {
        "the model's aligner": [align_recording(model, checkpoint.codecs, row.example)[1] for row in rows],
        "equal shares of the recording": [np.full(len(own), own.mean()) for own in labelled],
    }

    def spans(durations: Sequence[np.ndarray]) -> np.ndarray:
        frames = np.concatenate([np.stack([own, own.cumsum() - own]) for own in durations], axis=1)
        return 1000 * codec.settings.frame_seconds * frames[:, kept]  # lengths and starts, in ms

    results: Table = []
    for name, durations in systems.items():
        lengths, starts = np.abs(spans(durations) - spans(labelled))
        results.append(
            {
                "": name,
                "phonemes": len(lengths),
                "duration error ms": lengths.mean(),
                "correlation": np.corrcoef(spans(durations)[0], spans(labelled)[0])[0, 1],
                "boundary error ms": starts.mean(),
                "within a frame %": 100 * np.mean(starts <= 1000 * codec.settings.frame_seconds + 1e-6),
            }
        )
    return results


def controls(folder: str, rows: Sequence[Row]) -> Table:
    """What each factor does to the samples, as a ratio to the plain output."""
    generator = unigen.load(folder)

    def measure(**asked: float) -> np.ndarray:
        outputs = generator.generate([{"source": row.example["source"], **asked} for row in rows[:20]])
        samples, rate = (
            np.concatenate([own.values["target"].samples for own in outputs]),
            generator.codecs["target"].settings.rate,
        )
        frames = [
            generator.codecs["target"].analyse(Utterance("", own.values["target"][:2])) for own in outputs
        ]
        return np.array(
            [rate / len(samples), np.exp(np.median(np.concatenate(frames)[:, PITCH])), samples.std()]
        )

    plain, names = measure(), ("speed", "pitch", "energy")
    factors = {"speed": (0.8, 1.25), "pitch": (0.8, 0.9, 1.15, 1.3), "energy": (0.5, 1.5)}
    return [
        {"asked": f"{name}={factor}", **dict(zip(names, measure(**{name: factor}) / plain, strict=True))}
        for name in names
        for factor in factors[name]
    ]


def speed(folder: str, rows: Sequence[Row]) -> Table:
    """From text to samples, phonemes and Griffin-Lim included."""
    texts = [row.example["source"] for row in rows]
    results: Table = []
    for threads in sorted({1, usable_cores()}):
        generator = unigen.load(folder, threads=threads)
        seconds = np.mean([output.values["target"].durations.sum() for output in generator.generate(texts)])

        def speak(inputs: Sequence[str], generate=generator.generate) -> None:
            symbols_of.cache_clear()  # or a text that comes again would skip eSpeak
            generate(inputs)

        alone = latencies({"": speak}, texts)[""]["mean_ms"]
        results.append(
            {
                "threads": threads,
                "seconds a sentence": seconds,
                "ms a sentence": alone,
                "times real time, one at a time": 1000 * seconds / alone,
                "batched": seconds * throughputs({"": speak}, texts)[""],
            }
        )
    return results


if __name__ == "__main__":
    config = build(Config, parse(sys.argv[1:]))
    print(f"{machine()}, {config.split} split")
    chosen = test_rows(Path(config.checkpoint), config.root, config.split)
    for part in (quality, alignment, controls, speed):
        if part.__name__ in config.only:
            print(f"\n{part.__name__.title()}\n{table(part(config.checkpoint, chosen))}", flush=True)
