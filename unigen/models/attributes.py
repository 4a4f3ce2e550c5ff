"""A small classifier of noisy text, which steers a diffusion model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.config import Count
from unigen.derived.attributes import Attributes
from unigen.errors import UserError
from unigen.model import Head, Lesson, Loss, Parts, Sibling
from unigen.models.diffusion import diffusing
from unigen.nn.encoder import Memory
from unigen.nn.layers import within
from unigen.nn.vocabulary import BLOCKS, FORBIDDEN
from unigen.streams import Batch, Stream

REACH = 2  # tokens to each side
WINDOW = 2 * REACH + 1
PRIOR_COUNT = 10  # a token counts as seen this often more, evenly in every class


class AttributeHead(Head):
    """Scores each label at each window of tokens. A field has one of its values, or none.

    It shares no weight with the generator, so it can be learnt beside it or afterwards.
    """

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Head.Config):
        stream: str = "attributes"
        width: Count = 48
        """Of the classifier's token vectors."""
        features: Count = 192
        """How many features it finds in each window of tokens."""

    writes: ClassVar[tuple[str, ...]] = (Attributes.kind,)
    needs_source: ClassVar[bool] = False

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts)
        assert isinstance(parts.codec, Attributes)
        self.labels = len(parts.codec.names)
        self.is_idle = not self.labels  # data with no labels leaves it as it is
        if self.labels:  # no nn.Linear, which an engine would quantise: the gradient reads these matrices
            tokens = -(-parts.codecs["target"].tokens().size // BLOCKS) * BLOCKS
            inputs = WINDOW * config.width
            self.table = nn.Parameter(torch.randn(tokens, config.width) / 4)
            self.window = nn.Parameter(torch.randn(config.features, inputs) * inputs**-0.5)
            self.readout = nn.Parameter(torch.randn(self.labels, config.features) * config.features**-0.5)
            self.thresholds = nn.Parameter(torch.zeros(config.features))
            self.bias = nn.Parameter(torch.zeros(self.labels))
            self.fields = nn.Buffer(F.one_hot(torch.tensor(parts.codec.fields)).bool(), persistent=False)
            self.odds = nn.Buffer(torch.ones(sum(self.fields.shape), tokens))
            """How much commoner each token is with each label, and then with none of each field."""

    def _classes(self, labels: Stream) -> Tensor:
        """(batch, labels + fields) bool: each row's labels, and the fields of which it has none."""
        real = within(labels.lengths, labels.values.shape[1])[..., None]
        given = (F.one_hot(labels.values, self.labels).bool() & real).any(dim=1)
        return torch.cat([given, given.float() @ self.fields.float() == 0], dim=1)

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        batches = [batch for _, batch in sample]
        self.is_idle = not any(batch[self.config.stream].lengths.any() for batch in batches)
        if self.is_idle:
            return
        counts, totals = torch.zeros_like(self.odds), torch.zeros(self.odds.shape[1])
        for batch in batches:
            text = batch["target"]
            bags = torch.zeros(len(batch), len(totals))
            bags.scatter_add_(1, text.values, within(text.lengths, text.values.shape[1]).float())
            counts += self._classes(batch[self.config.stream]).float().T @ bags
            totals += bags.sum(dim=0)
        shares = (counts.sum(dim=1, keepdim=True) / totals.sum()).clamp(min=1e-9)
        self.odds.copy_((counts / shares + PRIOR_COUNT) / (totals + PRIOR_COUNT))

    def connect(self, heads: Mapping[str, Head]) -> None:
        if not (generator := diffusing(heads)):
            raise UserError("the attributes head steers a diffusion head, which this model lacks")
        self.generator = Sibling(generator)

    def _scores(self, vectors: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Each window's features, and its scores (batch, time, labels)."""
        time = vectors.shape[1]
        real = within(lengths.clamp(min=1), time)[..., None]
        padded = F.pad(vectors * real, (0, 0, REACH, REACH))
        windows = torch.cat([padded[:, at : at + time] for at in range(WINDOW)], dim=2)
        features = F.relu(F.linear(4 * windows, self.window, self.thresholds))
        return features, F.linear(features, self.readout, self.bias).float().where(real, FORBIDDEN)

    def _shares(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, labels) the log-probability of each, and (batch, fields) that of none."""
        pooled = scores.logsumexp(dim=1)
        totals = F.softplus(pooled[..., None].where(self.fields, FORBIDDEN).logsumexp(dim=1))
        return pooled - (totals[:, None] * self.fields).sum(dim=2), -totals

    def log_probabilities(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """(batch, labels) for token vectors (batch, time, width)."""
        return self._shares(self._scores(vectors, lengths)[1])[0]

    def gains(self, tokens: Tensor, lengths: Tensor, wanted: Tensor) -> Tensor:
        """(batch, vocabulary) what one more token would add to the `wanted` labels' log-probability.

        Bayes' rule on the counts does far better here than a gradient, which at a mask says little of a word.
        """
        shares = torch.cat(self._shares(self._scores(self.table[tokens], lengths)[1]), dim=1).exp()
        fields = self.fields.float()
        members = torch.cat([fields.T, torch.eye(fields.shape[1], device=fields.device)], dim=1)
        rivals = ((shares[:, None] * members) @ self.odds).log()  # (batch, fields, vocabulary)
        return wanted @ self.odds[: self.labels].log() - ((wanted @ fields)[..., None] * rivals).sum(dim=1)

    def pull(self, vectors: Tensor, lengths: Tensor, wanted: Tensor) -> Tensor:
        """(batch, time, vocabulary) the gradient of `wanted` labels' log-probability by each token's share.

        It is written out, so that it runs on engines that have no automatic gradient.
        """
        features, scores = self._scores(vectors, lengths)
        fields, time = self.fields.float(), vectors.shape[1]
        errors = wanted - (wanted @ fields @ fields.T) * self._shares(scores)[0].exp()
        by_window = (
            4 * ((scores.softmax(dim=1) * errors[:, None]) @ self.readout * (features > 0)) @ self.window
        )
        parts = F.pad(by_window, (0, 0, REACH, REACH)).chunk(WINDOW, dim=2)
        by_vector = torch.stack([part[:, at : at + time] for at, part in enumerate(parts[::-1])]).sum(dim=0)
        return by_vector @ self.table.T

    def loss(self, memory: Memory, batch: Batch, lesson: Lesson) -> Loss:
        if self.is_idle:
            return Loss(memory.states.new_zeros(()))
        target, labels = batch["target"], batch[self.config.stream]
        vectors = self.generator().noised(target, lesson.noise, self.table)
        logs = torch.cat(self._shares(self._scores(vectors, target.lengths)[1]), dim=1)
        return Loss(-(logs * self._classes(labels)).sum())
