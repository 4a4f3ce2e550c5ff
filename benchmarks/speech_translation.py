"""Orthros beside its left-to-right baseline on Mboshi: scores, and latency on a quiet machine.

python -m benchmarks.speech_translation root=DATA ar=DIR orthros=DIR [split=valid] [timed=200]
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import unigen
from benchmarks.corpora import test_rows
from benchmarks.measuring import across, machine
from unigen.cli.arguments import parse
from unigen.config import Count, build
from unigen.console import table
from unigen.metrics import Bleu, Chrf
from unigen.metrics.bootstrap import Bootstrap
from unigen.timing import latencies, throughputs

BASELINE = "ar, beam 4"


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    ar: str
    orthros: str
    split: Literal["test", "valid"] = "test"
    timed: Count = 200
    """How many recordings to time, from across the split."""


def main(config: Config) -> None:
    systems = {
        BASELINE: unigen.load(config.ar, decoder={"name": "beam", "beam_size": 4}),
        "ar, greedy": unigen.load(config.ar, decoder="greedy"),
        "orthros": unigen.load(config.orthros),
        "orthros, ranked by its own score": unigen.load(config.orthros, decoder={"rescoring": 0.0}),
    }
    rows = test_rows(Path(config.orthros), config.root, config.split)
    codec = systems[BASELINE].codecs["source"]
    # Unpacking a file costs every system the same, and depends on the format of one's copy.
    clips = [codec.decode(codec.encode(row.example["source"])) for row in rows]
    print(f"{machine()}; {len(rows)} rows of the {config.split} split")

    outputs = {name: system.generate(clips) for name, system in systems.items()}
    texts = [[output.text for output in own] for own in outputs.values()]
    bootstrap = Bootstrap([[row.example["target"] for row in rows]])
    scores = bootstrap.compare(texts, [Bleu(), Chrf()])
    quality = [
        {"system": name, **{key: own[key] for key in ("bleu", "bleu_low", "bleu_high", "chrf")}}
        | {"% of ar's bleu": 100 * own["bleu"] / scores[0]["bleu"]}
        | {"passes": sum(output.passes for output in outputs[name]) / len(rows)}
        for name, own in zip(systems, scores, strict=True)
    ]
    gain = bootstrap.compare([texts[3], texts[2]], [Bleu()])[1]
    print(table(quality))
    print(
        f"Rescoring adds {gain['bleu_difference']:.2f} BLEU (p = {gain['bleu_p_value']:.3f}).\n", flush=True
    )

    timed = across(clips, config.timed)
    calls = {name: system.generate for name, system in list(systems.items())[:3]}
    alone, batched = latencies(calls, timed), throughputs(calls, timed)
    speed = [
        {"system": name, "batch 1, mean ms": own["mean_ms"], "p99 ms": own["p99_ms"]}
        | {"times faster": alone[BASELINE]["mean_ms"] / own["mean_ms"]}
        | {"batched, a second": batched[name], "times faster, batched": batched[name] / batched[BASELINE]}
        for name, own in alone.items()
    ]
    print(table(speed))


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
