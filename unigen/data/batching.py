"""Grouping rows of similar length into batches of a bounded number of tokens."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from unigen.codecs.base import Codec, value_for
from unigen.streams import Batch, Example

type Encoded = Mapping[str, NDArray[Any]]
"""One row: an array for each stream."""

ROW_STEP = 4  # large batches grow by this many rows: the CPU compiles kernels for every new shape


def encode_example(example: Example, codecs: Mapping[str, Codec]) -> Encoded:
    return {name: codec.encode(value_for(codec, example, name)) for name, codec in codecs.items()}


def tokens_in(row: Encoded, codecs: Mapping[str, Codec]) -> int:
    """What a row counts for in a batch: its longest stream."""
    return max([1, *(-(-len(array) // codecs[name].values_per_token) for name, array in row.items())])


def cut(order: Iterable[int], sizes: Sequence[int], max_tokens: int, max_rows: int = 0) -> list[list[int]]:
    """Cut rows, in this order, into batches that hold at most `max_tokens` with padding, or one row."""
    batches: list[list[int]] = []
    widest = 0
    for index in order:
        widest, rows = max(widest, sizes[index]), len(batches[-1]) if batches else 0
        wanted = rows + (ROW_STEP if rows >= 4 * ROW_STEP and not rows % ROW_STEP else 1)
        if not rows or widest * wanted > max_tokens or rows == max_rows:
            batches.append([])
            widest = sizes[index]
        batches[-1].append(index)
    return batches


def collate(rows: Sequence[Encoded], numbers: Iterable[int], codecs: Mapping[str, Codec]) -> Batch:
    return Batch(
        {name: codecs[name].collate([row[name] for row in rows]) for name in rows[0]}, tuple(numbers)
    )


def unpadded(batch: Sequence[int], sizes: Sequence[int], overhead: int) -> list[Sequence[int]]:
    """Split rows, which are longest first, wherever that saves more padding than a batch's `overhead`."""
    savings = [(sizes[batch[0]] - sizes[row]) * (len(batch) - place) for place, row in enumerate(batch)]
    if max(savings) <= overhead:
        return [batch]
    place = savings.index(max(savings))
    return [*unpadded(batch[:place], sizes, overhead), *unpadded(batch[place:], sizes, overhead)]
