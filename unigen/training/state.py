"""Everything that a run needs to go on exactly where it stopped, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from unigen.checkpoint import Findings
from unigen.errors import UserError
from unigen.model import Model
from unigen.nn.weights import load_weights, weights_of
from unigen.storage import replacing
from unigen.training.folder import WORK

STATE = WORK / "state.safetensors"


@dataclass(kw_only=True, slots=True)
class State:
    model: Model
    average: Model
    optimizer: torch.optim.Optimizer
    fingerprint: str  # of the encoded training data
    step: int = 0
    seconds: float = 0.0
    best: Findings | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        moments = self.optimizer.state_dict()["state"]
        groups = {
            "model": weights_of(self.model),
            "average": weights_of(self.average),
            "best": self.best_weights,
            "optimizer": {f"{n}/{key}": value for n, own in moments.items() for key, value in own.items()},
        }
        tensors = {f"{group}/{name}": value for group, own in groups.items() for name, value in own.items()}
        facts = [self.fingerprint, self.step, self.seconds, self.best and asdict(self.best)]
        with replacing(path) as draft:
            save_file(tensors, draft, {"facts": json.dumps(facts)})

    def load(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {"model": {}, "average": {}, "best": {}, "optimizer": {}}
        try:
            with safe_open(path, "pt") as file:
                fingerprint, self.step, self.seconds, best = json.loads(file.metadata()["facts"])
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups[group][name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise UserError(f"{path} is damaged: {error}") from None
        if fingerprint != self.fingerprint:
            raise UserError("the training data has changed since this run began; start a new one with init=")
        load_weights(self.model, groups["model"])
        load_weights(self.average, groups["average"])
        self.best, self.best_weights = best and Findings(**best), groups["best"]
        moments: dict[int, dict[str, Tensor]] = {}
        for name, value in groups["optimizer"].items():
            number, _, key = name.partition("/")
            moments.setdefault(int(number), {})[key] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
