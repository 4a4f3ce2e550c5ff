"""How the other processes join a run that the first has prepared. They never read the data."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from unigen.checkpoint import CONFIG, Checkpoint
from unigen.cluster import current
from unigen.config import build
from unigen.engines.eager import find_device
from unigen.errors import UserError
from unigen.model import Model
from unigen.spreading import forget
from unigen.training.config import RunConfig
from unigen.training.trainer import Lead, Trainer

KERNEL_CACHE = "16384"  # CPU kernels are compiled for each shape, and the default keeps too few


def own_device(name: str) -> torch.device:
    return find_device(current().device(name))


def take_cores(threads: int | None) -> None:
    torch.set_num_threads(current().threads(threads))
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, KERNEL_CACHE)


def fitted_flags(model: Model) -> dict[str, dict[str, Any]]:
    """What each head holds beside its options and tensors, which its `fit` may have set."""
    return {
        name: {key: value for key, value in vars(head).items() if type(value) in (bool, int, float, str)}
        for name, head in model.heads.items()
    }


@dataclass(frozen=True, kw_only=True, slots=True)
class Assignment:
    """What every process is told."""

    config: RunConfig
    folder: Path
    device: str  # its kind
    resumes: bool
    flags: Mapping[str, Mapping[str, Any]]

    def trainer(self, checkpoint: Checkpoint, model: Model, lead: Lead | None) -> Trainer:
        forget()  # any teacher
        config, device = self.config, own_device(self.device)
        return Trainer(
            config.train, checkpoint, model, lead, seed=config.seed, device=device, resumes=self.resumes
        )

    def follow(self) -> None:
        """Build a model of the same shape, whose tensors the trainer fetches, and train."""
        if not (self.folder / CONFIG).exists():
            raise UserError(
                f"process {current().rank} cannot see {self.folder}; out= must be on a shared disk"
            )
        take_cores(self.config.threads)
        checkpoint = Checkpoint(self.folder)
        model = Model(build(Model.Config, checkpoint.options["model"]), checkpoint.codecs)
        if self.config.train.only:
            model.learn_only(self.config.train.only)
        for name, flags in self.flags.items():
            vars(model.heads[name]).update(flags)
        self.trainer(checkpoint, model, None).run()
