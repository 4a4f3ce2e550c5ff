"""LibriSpeech's test clips, joined and repeated into one recording, against the same clips one by one:

python -m benchmarks.long_recording root=DATA [checkpoint=NAME] [minutes=[6,60]]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import jiwer
import soundfile
from rapidfuzz.distance.Levenshtein import opcodes

import unigen
from benchmarks.children import UNIGEN
from benchmarks.corpora import librispeech
from benchmarks.measuring import machine
from unigen.cli.arguments import parse
from unigen.config import build
from unigen.console import table

RATE = 16_000


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    checkpoint: str = "hf:facebook/wav2vec2-base-960h"
    minutes: tuple[float, ...] = (6, 60)


def join(clips: Sequence[Path], minutes: float, path: Path) -> list[tuple[int, float, float]]:
    """Write the recording; return each clip's number, start and end."""
    places = []
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for number, clip in cycle(enumerate(clips)):
            if (start := file.frames / RATE) >= 60 * minutes:
                break
            file.write(soundfile.read(clip, dtype="int16")[0])
            places.append((number, start, file.frames / RATE))
    return places


def transcribe(checkpoint: str, path: Path) -> tuple[dict[str, Any], float, float]:
    """The command's row, its seconds, and its peak memory in MB."""
    options = [f"checkpoint={checkpoint}", f"input={path}", "format=jsonl", "timestamps=true"]
    start, command = time.perf_counter(), [*UNIGEN, "generate", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        row, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
    return row, time.perf_counter() - start, usage.ru_maxrss / 1024


def strays(
    words: Sequence[dict[str, Any]], spoken: Sequence[str], times: Sequence[tuple[float, float]]
) -> int:
    """Words outside the clip whose letters they match; whole words align badly where one is misspelt."""
    clips = [clip for clip, text in enumerate(spoken) for _ in f"{text} "]
    owners = [number for number, word in enumerate(words) for _ in f"{word['word']} "]
    votes, heard = [Counter[int]() for _ in words], " ".join(word["word"] for word in words)
    for start, theirs, size in opcodes(heard, " ".join(spoken)).as_matching_blocks():
        for offset in range(size):
            votes[owners[start + offset]][clips[theirs + offset]] += heard[start + offset] != " "
    homes = ([times[own.most_common(1)[0][0]]] if own.total() else times for own in votes)
    return sum(
        not any(start <= word["start"] <= word["end"] <= end for start, end in home)
        for word, home in zip(words, homes, strict=True)
    )


def main(config: Config) -> None:
    clips, references = zip(*librispeech(config.root), strict=True)
    # A child's peak memory starts at its parent's, so this process loads no model before they have run.
    subprocess.run([sys.executable, "-c", f"import unigen; unigen.load({config.checkpoint!r})"], check=True)
    runs = []
    for minutes in config.minutes:
        with tempfile.TemporaryDirectory() as folder:
            places = join(clips, minutes, path := Path(folder, "joined.flac"))
            runs.append((places, *transcribe(config.checkpoint, path)))
    alone = [output.text for output in unigen.load(config.checkpoint).generate(clips)]
    rows = []
    for places, row, seconds, memory in runs:
        spoken = [references[number] for number, _, _ in places]
        rows.append(
            {
                "minutes": places[-1][2] / 60,
                "WER": 100 * jiwer.wer(" ".join(spoken), row["output"]),
                "WER, clip by clip": 100 * jiwer.wer(spoken, [alone[number] for number, _, _ in places]),
                "words": len(row["words"]),
                "outside their clip": strays(row["words"], spoken, [place[1:] for place in places]),
                "peak MB": round(memory),
                "seconds": seconds,
            }
        )
    print(f"{machine()}\n{table(rows)}")


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
