"""A Mask-CTC model that ESPnet trained, run by ESPnet and by unigen on AN4's test clips, one at a time:

python -m benchmarks.recognition root=DATA recipe=DIR [threads=N] [thresholds=[0.99,0]]

If DIR does not exist, ESPnet first trains the model there.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import unigen
from benchmarks.corpora import clips_of
from benchmarks.espnet_peer import Recogniser
from benchmarks.espnet_training import CONFIG, WEIGHTS, train_on_an4
from unigen.cli.arguments import parse
from unigen.cli.importing import import_model
from unigen.config import Count, Share, build
from unigen.console import table
from unigen.data.batching import collate
from unigen.engines.processor import processor_name, usable_cores
from unigen.generator import Generator
from unigen.timing import System, latencies, throughputs


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    recipe: str
    threads: Count | None = None
    thresholds: tuple[Share, ...] = (0.99,)
    """ESPnet's default; 0 is greedy CTC."""


def imported(root: Path, recipe: Path) -> Path:
    if not recipe.exists():
        train_on_an4(root, recipe)
    files = {"config": CONFIG, "weights": WEIGHTS, "calibration": "data/valid", "out": "unigen"}
    if not (recipe / files["out"]).exists():
        import_model(["espnet", *(f"{option}={recipe / path}" for option, path in files.items())])
    return recipe / files["out"]


def _ids(generator: Generator, clip: Path) -> list[int]:
    row, engine = {"source": generator.codecs["source"].encode(clip)}, generator.engine
    found = generator.decoder.search(engine, collate([row], [0], generator.codecs).map(engine.array))
    return list(found.streams["target"].values[0, : found.streams["target"].lengths[0]].tolist())


def against_espnet(config: Config, threshold: float) -> list[dict[str, object]]:
    recipe, threads = Path(config.recipe), config.threads or usable_cores()
    checkpoint = imported(Path(config.root), recipe)
    clips, references = zip(*clips_of("an4", config.root), strict=True)
    peer = Recogniser(recipe, threshold)
    ours = {
        f"unigen {precision}": unigen.load(
            checkpoint, precision=precision, threads=threads, decoder={"threshold": threshold}
        )
        for precision in ("fp32", "int8")
    }
    peers: dict[str, System] = {
        f"ESPnet, threads={n}": partial(peer.transcribe, n) for n in sorted({1, threads})
    }
    times = latencies(peers | {name: own.generate for name, own in ours.items()}, clips)
    best = min(times[name]["mean_ms"] for name in peers)
    their_texts, their_ids = zip(*map(peer.recognise, clips), strict=True)

    def row(name: str, texts: Sequence[str]) -> dict[str, object]:
        scores = ours["unigen fp32"].task.score(texts, [references], clips)
        speed = {"ms a clip": times[name]["mean_ms"], "times faster": best / times[name]["mean_ms"]}
        return {"system": name, "WER": scores["wer"], **speed}

    rows = [row(name, their_texts) for name in peers]
    for name, own in ours.items():
        outputs = own.generate(clips)
        same = sum(_ids(own, clip) == ids for clip, ids in zip(clips, their_ids, strict=True))
        batched = 1000 / throughputs({name: own.generate}, clips, rounds=1)[name]
        rows.append(
            row(name, [output.text for output in outputs])
            | {
                "same tokens": f"{same} of {len(clips)}",
                "passes": sum(output.passes for output in outputs) / len(clips),
                "batched, ms a clip": batched,
                "batched, times faster": best / batched,
            }
        )
    return [dict.fromkeys(rows[-1], "") | own for own in rows]


def main(config: Config) -> None:
    print(f"{config.threads or usable_cores()} cores of {processor_name()}")
    for threshold in config.thresholds:
        print(f"\nThreshold {threshold:g}\n{table(against_espnet(config, threshold))}", flush=True)


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
