"""Everything that a run needs to go on exactly where it stopped, in one safetensors file.

The file holds whole tensors, so any number of processes can resume it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from unigen.checkpoint import Findings
from unigen.cluster import Cluster
from unigen.errors import UserError
from unigen.model import Model
from unigen.nn.weights import load_weights, weights_of
from unigen.storage import replacing
from unigen.training.folder import WORK
from unigen.training.parallel import gathered
from unigen.training.shards import sharded_like

STATE = WORK / "state.safetensors"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}") from None


def saved_step(path: Path, fingerprint: str) -> int:
    """Where the saved run stands, if it has learnt from data with this fingerprint."""
    with _opened(path) as file:
        own, step, *_ = json.loads(file.metadata()["facts"])
    if own != fingerprint:
        raise UserError("the training data has changed since this run began; start a new one with init=")
    return int(step)


@dataclass(kw_only=True, slots=True)
class State:
    model: Model
    average: Model
    optimizer: torch.optim.Optimizer
    cluster: Cluster
    step: int = 0
    seconds: float = 0.0
    validation_due: bool = False
    fingerprint: str = ""  # of the encoded training data. Only the first process knows this and the rest
    best: Findings | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """All processes must call it, and the first one writes."""
        moments = self.optimizer.state_dict()["state"]
        groups = {
            "model": weights_of(self.model),
            "average": weights_of(self.average),
            "best": self.best_weights,
            "optimizer": {
                f"{n}/{key}": own[key] for n, own in sorted(moments.items()) for key in sorted(own)
            },
        }
        tensors = {f"{group}/{name}": value for group, own in groups.items() for name, value in own.items()}
        tensors = gathered(tensors, self.cluster)
        if self.cluster.leads:
            facts = [self.fingerprint, self.step, self.seconds, self.best and asdict(self.best)]
            with replacing(path) as draft:
                save_file(
                    tensors, draft, {"facts": json.dumps(facts), "due": json.dumps(self.validation_due)}
                )

    def load(self, path: Path) -> None:
        with _opened(path) as file:

            def read(group: str) -> Iterator[tuple[str, Tensor]]:
                keys = (key for key in file.keys() if key.startswith(f"{group}/"))  # noqa: SIM118
                return ((key.partition("/")[2], file.get_tensor(key).clone()) for key in keys)

            _, self.step, self.seconds, best = json.loads(file.metadata()["facts"])
            self.validation_due = json.loads(file.metadata().get("due", "false"))
            if self.cluster.leads:
                self.best, self.best_weights = best and Findings(**best), dict(read("best"))
            for group, model in (("model", self.model), ("average", self.average)):
                own = weights_of(model)
                load_weights(
                    model, {name: sharded_like(own.get(name, new), new) for name, new in read(group)}
                )
            weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
            moments: dict[int, dict[str, Tensor]] = {}
            for name, value in read("optimizer"):
                number, _, key = name.partition("/")
                moments.setdefault(int(number), {})[key] = sharded_like(weights[int(number)], value)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
