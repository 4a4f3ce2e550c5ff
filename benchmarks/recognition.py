"""Mask-CTC against ESPnet's, from an audio file to text, one clip at a time."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

import unigen
from benchmarks.espnet_peer import Recogniser
from unigen.checkpoint import Checkpoint
from unigen.engines.processor import usable_cores
from unigen.evaluation import Row
from unigen.timing import System, latencies, throughputs


def _transcribe(peer: Recogniser, threads: int, clips: Sequence[Path]) -> list[str]:
    torch.set_num_threads(threads)
    return [peer.transcribe(clip) for clip in clips]


def against_espnet(folder: str, rows: Sequence[Row]) -> list[dict[str, object]]:
    clips, checkpoint = [row.example["source"] for row in rows], Checkpoint(Path(folder))
    own = checkpoint.options["decoder"]
    results: list[dict[str, object]] = []
    for threshold in (own["threshold"], 1.0):  # the recipe's, and one that masks every token
        ours = unigen.load(folder, decoder={"threshold": threshold})
        peer = Recogniser(checkpoint, clips, iterations=own["iterations"], threshold=threshold)
        peers: dict[str, System] = {f"{n}": partial(_transcribe, peer, n) for n in {1, usable_cores()}}
        times = latencies(peers | {"ours": ours.generate}, clips * 3)
        best = min(times[name]["mean_ms"] for name in peers)
        results.append(
            {
                "threshold": str(threshold),
                "passes": sum(output.passes for output in ours.generate(clips)) / len(clips),
                "parameters (ESPnet, unigen)": ", ".join(f"{count / 1e6:.2f}M" for count in peer.parameters),
                "ESPnet ms": best,
                "unigen ms": times["ours"]["mean_ms"],
                "times faster": best / times["ours"]["mean_ms"],
                "unigen batched, a second": throughputs({"ours": ours.generate}, clips)["ours"],
            }
        )
    return results
