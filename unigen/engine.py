"""The Engine interface: what runs a decoder's stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from unigen.streams import Array

if TYPE_CHECKING:
    from unigen.decoder import Decoder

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
        self, work: Callable[[Engine, Job], Result], jobs: Iterable[Job]
    ) -> Iterator[Result]:
        """Do independent jobs, side by side where that is faster. An iterator is read only a little ahead."""
        return (work(self, job) for job in jobs)

    def apart(self) -> list[Engine]:
        """Engines that share this one's cores, and do more in all by each running its own batches."""
        return [self]

    def eager(self) -> Engine:
        """The PyTorch engine of the same weights, which has the `model` itself."""
        return self

    def prepare(self, decoder: Decoder) -> None:  # noqa: B027
        """Get ready for the stages of another decoder than the one that the engine was opened for."""
