"""The recognisers on AN4, each from scratch for the same steps, on one thread.

python -m benchmarks.recognisers root=corpora out=runs/recognisers [steps=N] [only=[ar,ctc]] [split=valid]
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import unigen
from benchmarks.corpora import test_rows
from benchmarks.measuring import models_table
from unigen.checkpoint import WEIGHTS
from unigen.cli.arguments import parse
from unigen.comparison import measure
from unigen.config import Count, Options, build, nest
from unigen.training.run import train

PRESETS = ("ar", "ctc", "sc_ctc", "mask_ctc", "mask_ctc_dlp", "align_refine", "paraformer", "imputer")
# Attention alone finds no alignment in so short a run, so `ar` has a CTC loss beside it, as ESPnet's does.
TRAINING: dict[str, Options] = {"ar": {"model.heads.causal.weight": 0.7, "model.heads.ctc.weight": 0.3}}
OTHER_SEARCHES = {
    "ar": "beam",
    **dict.fromkeys(("mask_ctc", "mask_ctc_dlp", "align_refine", "paraformer"), "ctc"),
}
HEADERS = {"wer": "WER", "cer": "CER", "passes": "Passes"}


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    out: str
    """Finished runs in this folder are used again."""
    steps: Count = 1000
    only: tuple[str, ...] = PRESETS
    split: Literal["test", "valid"] = "test"


def main(config: Config) -> None:
    shared = {"data": "an4", "data.root": config.root, "threads": 1, "resume": True}
    shared |= {"train.max_steps": config.steps, "train.validations": 1}
    choices: dict[str, Options] = {}
    for name in config.only:
        if not ((folder := Path(config.out, name)) / WEIGHTS).exists():
            train(nest((shared | {"model": name, "out": str(folder)} | TRAINING.get(name, {})).items()))
        choices[name] = {"checkpoint": folder}
        if other := OTHER_SEARCHES.get(name):
            choices[f"{name}, decoder={other}"] = {"checkpoint": folder, "decoder": other}
    generators = {label: unigen.load(**options) for label, options in choices.items()}
    results = measure(generators, test_rows(folder, config.root, config.split))
    print(models_table(results, HEADERS, ".2f"))


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
