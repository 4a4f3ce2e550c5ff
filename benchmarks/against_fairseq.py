"""`cmlm` and `levenshtein` against fairseq's, text to text, one sentence at a time. On a quiet machine:

python -m benchmarks.against_fairseq python=ENV/bin/python checkpoint=[CMLM,LEVENSHTEIN] root=DATA
    [sentences=200] [iterations=[1,4,10]]

fairseq needs an environment of its own, on Python 3.10. Its compiled parts serve only training and scoring,
and `READTHEDOCS` leaves them out:

ENV/bin/pip install "pip<24.1" "setuptools<70" wheel "cython<3" "numpy<1.24" sentencepiece torch==1.12.1
READTHEDOCS=1 ENV/bin/pip install --no-build-isolation torch==1.12.1 torchaudio==0.12.1 fairseq==0.12.2

`fairseq_peer.py` says how its work is made equal to ours.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import unigen
from benchmarks.children import Ask, fairseq_worker
from benchmarks.corpora import pairs_of
from benchmarks.measuring import machine
from unigen.checkpoint import CODECS, Checkpoint
from unigen.cli.arguments import parse
from unigen.codecs.text import FILE
from unigen.config import Count, build
from unigen.console import table
from unigen.data.batching import collate
from unigen.engines.processor import usable_cores
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.streams import Array, Stream
from unigen.timing import Clock, clock, take_turns

ARCHITECTURES = {"mask_predict": "cmlm_transformer", "levenshtein": "levenshtein_transformer"}
SIZES = ("width", "feed_forward", "attention_heads", "encoder_layers", "decoder_layers")
PRECISIONS = ("fp32", "int8 dense", "int8")
TRIAL = 50  # sentences on which each side's settings are chosen

type Job = dict[str, Any]  # a sentence, and the work that our search did on it


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    python: str
    checkpoint: tuple[str, ...]
    root: str
    """The folder that holds Multi30k, whose test sentences are the inputs."""
    sentences: Count = 200
    iterations: tuple[Count, ...] = ()
    """By default each checkpoint's own."""


class Peer:
    def __init__(self, worker: Ask) -> None:
        self.worker = worker

    def ask(self, jobs: Sequence[Job], precision: str, threads: int, equal_passes: bool = True) -> list[Job]:
        return self.worker(jobs=jobs, precision=precision, threads=threads, equal_passes=equal_passes)

    def clock(self, *settings: Any) -> Clock:
        """A whole turn goes down the pipe at once, so the worker's caches and threads stay warm."""
        return lambda jobs: [result["seconds"] for result in self.ask(jobs, *settings)]


@contextmanager
def started(python: str, checkpoint: Checkpoint) -> Iterator[Peer]:
    spec = {size: checkpoint.options["model"][size] for size in SIZES}
    spec["architecture"] = ARCHITECTURES[checkpoint.options["decoder"]["name"]]
    spec["subwords"] = str(checkpoint.folder / CODECS / "source" / FILE)
    with fairseq_worker(python, spec | {"work": "translation"}) as worker:
        yield Peer(worker)


def job_for(generator: Generator, text: str) -> Job:
    engine, mask = generator.engine, generator.codecs["target"].tokens().mask
    canvases: list[tuple[int, int]] = []  # tokens and masks

    def record(_: Array, canvas: Stream) -> None:
        for values, length in zip(canvas.values, canvas.lengths, strict=True):  # none once the row is done
            tokens = values[:length].tolist()
            canvases.append((len(tokens), tokens.count(mask)))

    batch = collate([{"source": generator.codecs["source"].encode(text)}], [0], generator.codecs)
    found = generator.decoder.search(engine, batch.map(engine.array), record)
    job = {"text": text, "passes": int(found.passes[0]), "tokens": int(found.streams["target"].lengths[0])}
    if lengths := getattr(generator.decoder.config, "lengths", None):
        return job | {"lengths": lengths, "length": canvases[0][0]}  # the trace shows the middle length
    return job | {"rounds": list(rounds_of(canvases))}


def rounds_of(canvases: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The tokens that each round deleted and inserted. A trace shows a round's canvas after any deletion,
    then with its masks, and then filled if it had any."""
    steps, length, deleted = iter(canvases), 0, 0
    for tokens, masks in steps:
        if tokens < length:
            deleted = length - tokens
        else:
            yield deleted, masks
            deleted = 0
            if masks:
                next(steps)
        length = tokens


def _translate(generator: Generator, jobs: Sequence[Job]) -> object:
    return generator.generate([job["text"] for job in jobs])


def _fastest[Setting](clocks: dict[Setting, Clock], jobs: Sequence[Job]) -> Setting:
    times = take_turns({str(setting): run for setting, run in clocks.items()}, jobs[:TRIAL])
    return min(clocks, key=lambda setting: times[str(setting)]["mean_ms"])


def compare(peer: Peer, folder: str, iterations: int, texts: Sequence[str]) -> Iterator[dict[str, object]]:
    counts = sorted({1, usable_cores()})
    generators = {
        count: unigen.load(folder, threads=count, decoder={"iterations": iterations}) for count in counts
    }
    jobs = [job_for(generators[1], text) for text in texts]
    ours = {count: clock(partial(_translate, generator)) for count, generator in generators.items()}
    threads = _fastest(ours, jobs)
    best = _fastest({(kind, count): peer.clock(kind, count) for kind in PRECISIONS for count in counts}, jobs)

    matches = {"same passes": True} | ({"same rounds": False} if "rounds" in jobs[0] else {})
    clocks = {match: peer.clock(*best, equal) for match, equal in matches.items()}
    times = take_turns(clocks | {"ours": ours[threads]}, jobs)
    for match, equal in matches.items():
        done = peer.ask(jobs, *best, equal)
        if equal and [result["passes"] for result in done] != [job["passes"] for job in jobs]:
            raise RuntimeError(f"fairseq did not take the same number of passes as {folder}")
        yield {
            "model": Path(folder).name,
            "iterations": iterations,
            "match": match,
            **{
                f"{key} (fairseq, unigen)": ", ".join(
                    f"{fmean(row[key] for row in side):.2f}" for side in (done, jobs)
                )
                for key in ("passes", "tokens")
            },
            "fairseq's best": f"{best[0]}, threads={best[1]}",
            "unigen's best": f"int8, threads={threads}",
            "fairseq ms": times[match]["mean_ms"],
            "unigen ms": times["ours"]["mean_ms"],
            "times faster": times[match]["mean_ms"] / times["ours"]["mean_ms"],
        }


def main(config: Config) -> None:
    checkpoints = {folder: Checkpoint(Path(folder)) for folder in config.checkpoint}
    for folder, checkpoint in checkpoints.items():
        if checkpoint.options["decoder"]["name"] not in ARCHITECTURES:
            raise UserError(f"{folder} is not decoded by {' or '.join(ARCHITECTURES)}")
    texts = [source for source, _ in pairs_of("multi30k", config.root, "test")[: config.sentences]]
    rows = []
    for folder, checkpoint in checkpoints.items():
        with started(config.python, checkpoint) as peer:
            for iterations in config.iterations or [checkpoint.options["decoder"]["iterations"]]:
                rows += compare(peer, folder, iterations, texts)
    print(f"{len(texts)} sentences, {machine()}\n{table(rows)}")


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
