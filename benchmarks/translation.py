"""A one-pass student against its teacher on CTranslate2 and on our own engine, text to text."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import unigen
from benchmarks.ctranslate2_peer import Translator, convert
from unigen.checkpoint import Checkpoint
from unigen.engines.processor import usable_cores
from unigen.evaluation import Row
from unigen.timing import System, latencies, throughputs

PEER = "teacher, CTranslate2 int8"
BATCH_SIZES = (32, 64, 128, 256)


def _best_settings(folder: Path, pieces: Any, texts: Sequence[str]) -> tuple[Translator, Translator]:
    """The peer's fastest set-up for one sentence at a time, and for all at once."""
    cores = usable_cores()
    single = [Translator(folder, pieces, workers=1, threads=threads, batch_size=1) for threads in {1, cores}]
    many = [
        Translator(folder, pieces, workers=cores // threads, threads=threads, batch_size=size)
        for threads in {1, cores}
        for size in BATCH_SIZES
    ]
    alone = latencies({own.settings: own for own in single}, texts[:100])
    batched = throughputs({own.settings: own for own in many}, texts, rounds=1)
    return min(single, key=lambda own: alone[own.settings]["mean_ms"]), max(
        many, key=lambda own: batched[own.settings]
    )


def against_ctranslate2(
    teacher: str, students: Sequence[str], rows: Sequence[Row]
) -> list[dict[str, object]]:
    texts, references = ([row.example[name] for row in rows] for name in ("source", "target"))
    checkpoint = Checkpoint(Path(teacher))
    codec: Any = checkpoint.codecs["source"]
    with tempfile.TemporaryDirectory() as folder:
        convert(checkpoint, Path(folder))
        single, many = _best_settings(Path(folder), codec.pieces, texts)
    print(f"\nCTranslate2's best settings: {single.settings}; {many.settings}")
    ours = {f"{Path(folder).name}, unigen int8": unigen.load(folder) for folder in (teacher, *students)}
    systems: dict[str, System] = {name: generator.generate for name, generator in ours.items()}
    alone, batched = (
        latencies({PEER: single} | systems, texts),
        throughputs({PEER: many} | systems, texts, 11),
    )
    outputs = {PEER: many(texts)} | {
        name: [out.text for out in own.generate(texts)] for name, own in ours.items()
    }
    return [
        {
            "system": name,
            "bleu": checkpoint.task.score(written, [references])["bleu"],
            **alone[name],
            "times faster": alone[PEER]["mean_ms"] / alone[name]["mean_ms"],
            "batched, a second": batched[name],
            "times faster, batched": batched[name] / batched[PEER],
        }
        for name, written in outputs.items()
    ]
