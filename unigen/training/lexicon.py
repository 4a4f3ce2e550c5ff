"""Counting the table behind `decoder.shortlist` on the training pairs."""

from collections.abc import Container
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from unigen.data.store import Store
from unigen.decoders.shortlist import HEADS, MOST_TRANSLATIONS, Lexicon, can_shortlist, filler

MOST_TOKENS = 2**23  # of a larger corpus, evenly spaced pairs are counted
PAIRS_AT_ONCE, WORDS_AT_ONCE = 1024, 256


def _occurrences(store: Store) -> tuple[sparse.csr_array, sparse.csr_array]:
    """For the sources and the targets: (pairs, vocabulary), 1 where a pair has the token."""
    parts: dict[str, list[sparse.csr_array]] = {"source": [], "target": []}
    stride = max(1, -(-int(store.sizes.sum()) // MOST_TOKENS))
    for indices in batched(range(0, len(store), stride), PAIRS_AT_ONCE, strict=False):
        batch = store.batch(indices)
        for name, own in parts.items():
            ids, size = batch[name].values, store.codecs[name].tokens().size
            real = np.arange(ids.shape[1]) < batch[name].lengths[:, None]
            places = real.nonzero()[0].astype(np.int32), ids[real].astype(np.int32)
            own.append(sparse.csr_array((real[real], places), (len(ids), size)).astype(np.float32))
    return sparse.vstack(parts["source"]), sparse.vstack(parts["target"])


def count_lexicon(store: Store) -> Lexicon:
    """Translations are ranked by Dice's coefficient, which does not favour words for being common."""
    sources, targets = _occurrences(store)
    source_counts, target_counts, by_word = sources.sum(axis=0), targets.sum(axis=0), sources.T.tocsr()
    table: NDArray[np.int32] = np.full(
        (len(source_counts), MOST_TRANSLATIONS), filler(store.codecs["target"].tokens()), np.int32
    )
    for first in range(0, len(table), WORDS_AT_ONCE):
        together = by_word[first : first + WORDS_AT_ONCE] @ targets
        for row in np.flatnonzero(np.diff(together.indptr)):
            span = slice(*together.indptr[row : row + 2])
            words = together.indices[span]
            dice = together.data[span] / (source_counts[first + row] + target_counts[words])
            best = words[np.lexsort((words, -dice))[:MOST_TRANSLATIONS]]
            table[first + row, : len(best)] = best
    return Lexicon(np.argsort(-target_counts, kind="stable"), table)


def save_lexicon(store: Store, heads: Container[str], folder: Path) -> None:
    """Only for a model with a search that can use it."""
    if can_shortlist(store.codecs) and any(name in heads for name in HEADS):
        count_lexicon(store).save(folder)
