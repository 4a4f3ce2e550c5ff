"""A pretrained recogniser against transformers and faster-whisper, from a file to text, on a quiet machine:

python -m benchmarks.pretrained root=DATA [model=NAME] [whisper=[NAME,...]]
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import soundfile
import torch
import transformers
from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel

import unigen
from benchmarks.corpora import librispeech
from benchmarks.measuring import machine
from unigen.cli.arguments import parse
from unigen.config import build
from unigen.console import table
from unigen.engines.processor import usable_cores
from unigen.metrics import WordErrorRate

type System = Callable[[Sequence[Path]], list[str]]

TURNS = 3  # the systems take turns on this many parts, so that a busy moment slows them alike
ALONE = 5  # every so many clips is also timed by itself


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    model: str = "facebook/wav2vec2-base-960h"
    whisper: tuple[str, ...] = ("openai/whisper-base", "openai/whisper-tiny")
    every: int = 1
    """Use only every so many clips."""


def sharing_cores(transcribe: Callable[[Path, int], str]) -> System:
    """One clip gets every core. Many get a core each, which beats padded batches on a CPU."""

    def system(clips: Sequence[Path]) -> list[str]:
        if len(clips) == 1:
            return [transcribe(clips[0], usable_cores())]
        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(pool.map(lambda clip: transcribe(clip, 1), clips))

    return system


def in_transformers(name: str) -> System:
    network = transformers.AutoModelForCTC.from_pretrained(name)
    processor = transformers.AutoProcessor.from_pretrained(name)

    @torch.inference_mode()
    def transcribe(clip: Path, threads: int) -> str:
        torch.set_num_threads(threads)
        samples, rate = soundfile.read(clip, dtype="float32")
        logits = network(**processor(samples, sampling_rate=rate, return_tensors="pt")).logits
        return processor.decode(logits[0].argmax(-1))

    return sharing_cores(transcribe)


def in_faster_whisper(name: str) -> System:
    with tempfile.TemporaryDirectory() as folder:
        converter = TransformersConverter(name, copy_files=["tokenizer.json", "preprocessor_config.json"])
        converter.convert(folder, quantization="int8", force=True)
        models = {
            threads: WhisperModel(
                folder, "cpu", compute_type="int8", cpu_threads=threads, num_workers=usable_cores() // threads
            )
            for threads in {1, usable_cores()}
        }

    def transcribe(clip: Path, threads: int) -> str:
        samples = soundfile.read(clip, dtype="float32")[0]
        greedy = {"beam_size": 1, "temperature": 0, "without_timestamps": True}
        return " ".join(part.text for part in models[threads].transcribe(samples, "en", **greedy)[0])

    return sharing_cores(transcribe)


def main(config: Config) -> None:
    clips, references = zip(*librispeech(config.root)[:: config.every], strict=True)
    ours = unigen.load(f"hf:{config.model}")
    systems: dict[str, System] = {
        "unigen int8": lambda clips: [output.text for output in ours.generate(clips)],
        "transformers fp32": in_transformers(config.model),
        **{f"faster-whisper int8, {name}": in_faster_whisper(name) for name in config.whisper},
    }
    texts = {name: [""] * len(clips) for name in systems}
    together, alone = dict.fromkeys(systems, 0.0), dict.fromkeys(systems, 0.0)
    for system in systems.values():
        system(clips[:1]), system(clips[:2])
    for turn in range(TURNS):
        for name, system in systems.items():
            start = time.perf_counter()
            texts[name][turn::TURNS] = system(clips[turn::TURNS])
            together[name] += (middle := time.perf_counter()) - start
            for clip in clips[::ALONE][turn::TURNS]:
                system([clip])
            alone[name] += time.perf_counter() - middle

    # Whisper's own normaliser forgives its "Mr." and "1st", which the references spell out.
    whispers = transformers.WhisperTokenizer.from_pretrained(config.whisper[0]).normalize
    seconds = [soundfile.info(clip).duration for clip in clips]

    def wer(outputs: Sequence[str], normalise: Callable[[str], str]) -> float:
        return WordErrorRate()(list(map(normalise, outputs)), [list(map(normalise, references))])["wer"]

    print(f"{machine()}; {len(clips)} clips, {sum(seconds):.0f} s")
    rows = [
        {
            "": name,
            "WER": wer(texts[name], lambda text: re.sub(r"[^\w']", " ", text)),
            "WER, normalised": wer(texts[name], whispers),
            "x real time, batch 1": sum(seconds[::ALONE]) / alone[name],
            "x real time, all at once": sum(seconds) / together[name],
        }
        for name in systems
    ]
    print(table(rows))


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
