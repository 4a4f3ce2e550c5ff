"""SynST's plan: the target as a row of typed chunks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from unigen.config import Count, Natural
from unigen.console import note
from unigen.data.parses import read_parses
from unigen.errors import UserError
from unigen.model import Briefing, Lesson, Loss, Parts
from unigen.models.chunkers import MarkerChunker, ParseChunker
from unigen.models.plan import PlanHead
from unigen.models.tokens import id_lists
from unigen.nn.encoder import Memory
from unigen.streams import Batch, Stream


def _numbered(config: ChunksHead.Config) -> dict[int | str | None, int]:
    types = dict.fromkeys([None, *(config.marker_ids or ()), *(config.labels or ())])
    return {name: number for number, name in enumerate(types)}


class ChunksHead(PlanHead):
    """Predicts the type and size of each of the target's chunks, from left to right."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(PlanHead.Config):
        longest: Count = 6
        """The most subwords in a chunk."""
        vary: bool = False
        """In training, draw each row's limit evenly from 1 to `longest`."""
        parses: str | None = None
        """A file of the training targets' bracketed parses, one a line. Only training reads it."""
        markers: Natural = 32
        """How many of the commonest words open a chunk, in a target that has no parse."""
        marker_ids: tuple[Natural, ...] | None = None
        """Those words' ids. Fitted to the data."""
        labels: tuple[str, ...] | None = None
        """The parses' labels. Fitted to the data."""

        def __post_init__(self) -> None:
            if self.parses:  # so that a run resumes from any folder
                object.__setattr__(self, "parses", str(Path(self.parses).absolute()))

    def __init__(self, config: Config, parts: Parts) -> None:
        super().__init__(config, parts, longest=config.longest, types=len(_numbered(config)))
        self.by_markers, self.by_parses = MarkerChunker(self.codec), ParseChunker(self.codec, {})

    def fit(self, sample: Iterable[tuple[Tensor, Batch]]) -> None:
        name = self.config.stream
        sample = [(frames, Batch({name: batch[name]}, batch.rows)) for frames, batch in sample]
        super().fit(sample)
        targets = [ids for _, batch in sample for ids in id_lists(batch[name])]
        labels = self._read_parses(targets) if self.config.parses else []
        if self.config.marker_ids is None or len(self.config.marker_ids) != self.config.markers:
            markers = self.by_markers.commonest(targets, self.config.markers)
            self.config = replace(self.config, marker_ids=markers)
        self.config = replace(
            self.config, labels=tuple(dict.fromkeys([*(self.config.labels or ()), *labels]))
        )
        self.allow_types(len(_numbered(self.config)))

    def _read_parses(self, targets: Sequence[Sequence[int]]) -> list[str]:
        path = self.config.parses
        self.by_parses.lines, labels = read_parses(path)
        if lacking := [ids for ids in targets if ids and not self.by_parses.knows(ids)]:
            count = f"{len(lacking)} of {len(targets)} training targets checked have no parse in {path}"
            example = f"one is {self.codec.decode(np.array(lacking[0]))!r}"
            if len(lacking) == sum(map(bool, targets)):
                raise UserError(f"{count}; {example}. With a teacher, the targets are the teacher's outputs.")
            note(f"{count}; {example}. The built-in chunker cuts them.")
        return labels

    def derive(self, target: Stream, limits: Sequence[int]) -> tuple[Tensor, int]:
        """The plan (batch, steps, 1) under each row's limit on sizes, and how many rows had no parse."""
        numbers, rows, unparsed = _numbered(self.config), [], 0
        for ids, longest in zip(id_lists(target), limits, strict=True):
            chunks = self.by_parses.cut(ids, longest) if self.by_parses.lines else None
            if chunks is None:
                chunks = self.by_markers.cut(ids, self.config.marker_ids or (), longest)
                unparsed += bool(ids)
            rows.append([self.label(numbers[chunk.type], chunk.size) for chunk in chunks])
        steps = max(map(len, rows)) + 1
        plan = torch.tensor([row + [0] * (steps - len(row)) for row in rows], device=target.values.device)
        return plan[..., None], unparsed

    def brief(self, memory: Memory, batch: Batch, lesson: Lesson) -> Briefing:
        target, limits = batch[self.config.stream], [self.longest] * len(batch)
        if self.config.vary:
            limits = (1 + (lesson.noise.uniform(1)[:, 0] * self.longest).long()).tolist()
        plan, unparsed = self.derive(target, limits)
        figures = {"unparsed": unparsed / len(batch)} if self.config.parses else {}
        vectors = self.spread(plan, torch.arange(target.values.shape[1], device=plan.device))
        return self.hand_over(memory, batch, vectors, Loss(self.learn(memory, plan)[0], figures=figures))
