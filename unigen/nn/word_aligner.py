"""Word alignment by IBM model 2, with fast_align's prior for the diagonal."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.nn.layers import within
from unigen.streams import Stream

TENSION = 4.0  # how sharply the prior falls away from the diagonal
NULL_ODDS = 0.08 / 0.92  # that a target word translates no source word
CONCENTRATION = 0.01  # of a Dirichlet prior, which stops a rare word from explaining all its neighbours
ROUNDS = 5
UNSEEN = math.log(1e-9)
PAIRS_PER_WORD = 16  # the table's room, for each word of the target vocabulary
MOST_LINKS = 10_000_000  # (source word, target word) pairs that fitting reads: a few seconds, about 1 GB
EMPTY = torch.iinfo(torch.int64).max


def _log_prior(source: Stream, target: Stream) -> Tensor:
    """(batch, target time, 1 + source time), not normalised. Column 0 is for no source word."""

    def places(side: Stream) -> Tensor:
        centres = torch.arange(side.values.shape[1], device=side.values.device) + 0.5
        relative: Tensor = centres / side.lengths.clamp(min=1)[:, None]
        return relative

    scores = -TENSION * (places(target)[:, :, None] - places(source)[:, None]).abs()
    real = within(source.lengths.clamp(min=1), source.values.shape[1])
    scores = scores.masked_fill(~real[:, None], -torch.inf)
    return torch.cat([scores.logsumexp(dim=2, keepdim=True) + math.log(NULL_ODDS), scores], dim=2)


class WordAligner(nn.Module):
    """Holds log P(target word | source word) for the commonest pairs, in buffers of a fixed size."""

    def __init__(self, target_words: int) -> None:
        super().__init__()
        self.target_words = target_words
        self.pairs = nn.Buffer(torch.full((PAIRS_PER_WORD * target_words + 1,), EMPTY))  # sorted
        self.log_probabilities = nn.Buffer(torch.full(self.pairs.shape, UNSEEN))

    def _links(self, source: Stream, target: Stream) -> Tensor:
        """(batch, target time, 1 + source time) a number for each pair of words."""
        links: Tensor = (
            F.pad(source.values + 1, (1, 0))[:, None] * self.target_words + target.values[..., None]
        )
        return links

    def fit(self, batches: Iterable[tuple[Stream, Stream]]) -> None:
        """Expectation maximisation, on as many (source, target) batches as hold `MOST_LINKS`."""
        parts, words, size = [], 0, 0
        for source, target in batches:
            prior = _log_prior(source, target)
            real = prior.isfinite() & within(target.lengths, prior.shape[1])[..., None]
            owners = words + torch.arange(prior.shape[0] * prior.shape[1]).view(*prior.shape[:2], 1)
            parts.append((self._links(source, target)[real], prior[real].exp(), owners.expand_as(real)[real]))
            words, size = words + owners.numel(), size + int(real.sum())
            if size >= MOST_LINKS:
                break
        if not size:
            return
        links, priors, owners = map(torch.cat, zip(*parts, strict=True))  # (links,)
        del parts
        pairs, links = links.unique(return_inverse=True)
        givens = pairs // self.target_words
        table = torch.zeros(len(pairs))
        for _ in range(ROUNDS):
            shares = priors * table.exp().index_select(0, links)
            shares /= owners.bincount(shares).index_select(0, owners)
            counts = links.bincount(shares.double()) + CONCENTRATION
            table = (counts.digamma() - givens.bincount(counts).digamma()[givens]).clamp(min=UNSEEN).float()
        kept = counts.argsort(descending=True, stable=True)[: len(self.pairs) - 1].sort().values
        self.pairs.fill_(EMPTY)[: len(kept)] = pairs[kept]
        self.log_probabilities[: len(kept)] = table[kept]

    def forward(self, source: Stream, target: Stream, *, forced: bool = False) -> Tensor:
        """(batch, target time) the source position that each target word translates; -1 on padding and,
        unless `forced`, for a word that translates none."""
        links = self._links(source, target)
        places = torch.searchsorted(self.pairs, links)  # the last entry is always EMPTY
        scores = self.log_probabilities[places].where(self.pairs[places] == links, UNSEEN)
        scores += _log_prior(source, target)
        best = scores[..., 1:].argmax(dim=2) if forced else scores.argmax(dim=2) - 1
        return best.where(within(target.lengths, best.shape[1]), -1)
