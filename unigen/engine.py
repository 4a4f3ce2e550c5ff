"""The Engine interface: what runs a decoder's stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from unigen.streams import Array

type Stage = Callable[..., Sequence[Any]]


class Engine(ABC):
    xp: Any
    """The array API namespace of this engine's arrays."""

    device: Any = "cpu"

    description: str

    @abstractmethod
    def run(self, stage: Stage, *inputs: Array) -> Sequence[Array]: ...

    @abstractmethod
    def to_numpy(self, array: Array) -> NDArray[Any]: ...

    def array(self, values: Any) -> Array:
        return self.xp.asarray(values, device=self.device)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, dtype=self.xp.int64, device=self.device)

    def full(self, shape: tuple[int, ...], value: float) -> Array:
        """An array of bool, int64 or float32, following the type of `value`."""
        dtype = {bool: self.xp.bool, int: self.xp.int64, float: self.xp.float32}[type(value)]
        return self.xp.full(shape, value, dtype=dtype, device=self.device)

    def map[Job, Result](
        self, work: Callable[[Engine, Job], Result], jobs: Sequence[Job]
    ) -> Iterable[Result]:
        """Do independent jobs, side by side where that is faster."""
        return [work(self, job) for job in jobs]
