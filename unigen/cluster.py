"""The processes that torchrun starts. The first runs the command, and hands the others jobs.

So options are checked, data is read and files are written once. A process that is alone imports no PyTorch.
"""

import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NoReturn

from unigen.data.sequences import pickled
from unigen.engines.processor import usable_cores
from unigen.errors import UserError

LAUNCH_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
PATIENCE = timedelta(days=7)  # the others wait while the first prepares a corpus or validates


class Lost(UserError):
    """Another process has ended, and has said why if it could."""


@contextmanager
def _connection() -> Iterator[Any]:
    import torch.distributed

    try:
        yield torch.distributed
    except RuntimeError as error:
        raise Lost("another process of this job has ended, or cannot be reached") from error


@dataclass(slots=True)
class Cluster:
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # on this machine
    local_size: int = 1
    busy: bool = False  # the others are at a job, and do not listen for the next

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def threads(self, asked: int | None) -> int:
        """By default, this process's share of the machine's cores."""
        return asked or max(1, usable_cores() // self.local_size)

    def device(self, name: str) -> str:
        """This process's own device of that kind."""
        if self.size == 1 or name == "cpu":
            return name
        if name != "cuda":
            raise UserError(f"device={name} cannot serve several processes; give device=cuda or device=cpu")
        return f"cuda:{self.local_rank}"

    def scatter[T](self, shares: Sequence[T]) -> T:
        """This process's item of the first one's `shares`. All must call it."""
        if self.size > 1:
            sent, got = [b"", *map(pickled, shares[1:])] if self.leads else None, [b""]
            with _connection() as distributed:
                distributed.scatter_object_list(got, sent, src=0)
        return shares[0] if self.leads else pickle.loads(got[0])

    def exchange[T](self, value: T) -> list[T]:
        """Every process's value, by rank. All must call it."""
        if self.size == 1:
            return [value]
        sent, got = pickled(value), [b""] * self.size
        with _connection() as distributed:
            distributed.all_gather_object(got, sent)
        return list(map(pickle.loads, got))

    def run[T](self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """From the first process: have each do its job, and return the results by rank."""
        job = self.scatter(jobs)
        self.busy = True
        results = [job(), *self._hand_in(None)]
        self.busy = False
        return results

    def _hand_in(self, result: object) -> list[Any]:
        if self.size == 1:
            return []
        sent, got = pickled(result), [b""] * self.size
        with _connection() as distributed:
            distributed.gather_object(sent, got if self.leads else None, dst=0)
        return list(map(pickle.loads, got[1:])) if self.leads else []

    def fail(self, message: str) -> NoReturn:
        """End a job over a fault that all have found. Only the first says so; the others wait for its end."""
        if not self.leads:
            self.exchange(None)
        raise UserError(message)

    def follow(self) -> int:
        """Do the first process's jobs until it has no more. It also decides when a signal ends the work."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        job: Callable[[], object] | None
        with suppress(Lost):
            while job := self.scatter(()):
                self._hand_in(job())
            return 0
        return 1


_current: ContextVar[Cluster] = ContextVar("cluster")


def current() -> Cluster:
    return _current.get(None) or Cluster()


def led(command: Callable[[], int]) -> int:
    """Run a command in the first process, with any others at its service. Return the exit status."""
    is_launched = os.environ.keys() >= set(LAUNCH_VARIABLES) and os.environ["WORLD_SIZE"] != "1"
    if not is_launched or current().size > 1:
        return command()
    from torch import distributed

    distributed.init_process_group("gloo", timeout=PATIENCE)
    local = int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    cluster = Cluster(distributed.get_rank(), distributed.get_world_size(), *local)
    with _current.set(cluster):
        try:
            return command() if cluster.leads else cluster.follow()
        finally:
            if cluster.leads and not cluster.busy:
                with suppress(Lost):
                    cluster.scatter([None] * cluster.size)
            distributed.destroy_process_group()
