"""What travels between tasks, models and decoders: named, padded streams."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

type Array = Any
"""A NumPy array or a tensor, as the engine gives it."""

type Example = Mapping[str, Any]
"""One row before encoding: stream name to text, a recording's path, or whatever its codec takes."""


@dataclass(frozen=True, slots=True)
class Stream:
    kind: str  # "tokens", "audio", or a plugin's own
    values: Array  # (batch, time, ...) padded on the right
    lengths: Array  # (batch,)
    offsets: Array | None = None  # (batch, time) where in the source each value came from
    confidences: Array | None = None  # (batch, time) of each value, in a trace

    def map(self, convert: Callable[[Array], Array]) -> Stream:
        further = (None if own is None else convert(own) for own in (self.offsets, self.confidences))
        return Stream(self.kind, convert(self.values), convert(self.lengths), *further)


@dataclass(frozen=True, slots=True)
class Batch:
    """Any number of streams, even none. The encoder reads the one called "source"."""

    streams: Mapping[str, Stream]
    rows: tuple[int, ...]  # each row's number in its data set or request, which seeds its noise
    requests: tuple[Example, ...] = ()  # when generating: each row before encoding, for work on the host

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Stream:
        return self.streams[name]

    def map(self, convert: Callable[[Array], Array]) -> Batch:
        return replace(self, streams={name: stream.map(convert) for name, stream in self.streams.items()})


@dataclass(frozen=True, slots=True)
class Hypotheses:
    streams: Mapping[str, Stream]
    scores: Array  # (batch,) the model's own certainty, 0 to 1, before calibration
    passes: Array  # (batch,) decoder network calls
    unfinished: Array | None = None  # (batch,) bool, True where the length limit ended the search
    written: Sequence[Example] = ()  # each row's decoded streams, from a search that spells them itself
