"""The presets that no real-data table times, each beside `ar` on its task's demo corpus, at batch 1."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import unigen
from benchmarks.corpora import test_rows
from benchmarks.measuring import Table, across, show
from unigen.timing import latencies, system_of

PRESETS = {
    "speech_translation": ("orthros_cmlm", "orthros_ctc", "fast_md"),
    "summarization": ("nacc",),
    "gec": ("ttt",),
    "style_transfer": ("nast", "style_cmlm"),
    "dialogue": ("nar_mmi",),
    "semantic_parsing": ("pointer",),
}
INPUTS = 100


def _beside_the_first(folders: Sequence[Path]) -> Table:
    generators = {folder.name: unigen.load(folder) for folder in folders}
    requests = [row.example for row in across(test_rows(folders[0], None, "test"), INPUTS)]
    times = latencies({name: system_of(own) for name, own in generators.items()}, requests)
    return [
        {
            "run": name,
            "passes": fmean(output.passes for output in own.stream(requests)),
            "ms": times[name]["mean_ms"],
            "times faster": times[folders[0].name]["mean_ms"] / times[name]["mean_ms"],
        }
        for name, own in generators.items()
    ]


def measure(runs: Mapping[str, Sequence[Path]]) -> None:
    """`runs` has each task's folders, that of `ar` first."""
    show("One input at a time", [row for folders in runs.values() for row in _beside_the_first(folders)])
