"""Draft and verify: a left-to-right model checks a tree of guesses in one pass, and keeps its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from unigen.config import Count, Natural, NonNegative, Options, Positive, build
from unigen.console import note
from unigen.decoder import Decoder, Trace
from unigen.decoders.cache import Cache, extend, read_source
from unigen.decoders.learnt_drafts import Block, Medusa
from unigen.decoders.order import Order
from unigen.decoders.sampling import CHOICES, DRAW
from unigen.decoders.time_tokens import TimeTokens
from unigen.decoders.word_level import padded
from unigen.drafting import ngrams
from unigen.drafting.drafters import Copy, Drafter, Jacobi
from unigen.drafting.layout import Layout
from unigen.drafting.rules import Rules, is_from_transformers
from unigen.drafting.tree import Record, best_size, grow
from unigen.drafting.writing import Chance, Leniency, Writer
from unigen.engine import Engine, Stage
from unigen.errors import UserError, unknown_name
from unigen.streams import Batch, Example, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

DrafterName = Literal["copy", "ngrams", "jacobi", "medusa", "block"]
DRAFTERS: tuple[DrafterName, ...] = get_args(DrafterName)
HEADS = {"medusa": "medusa", "block": "block_draft"}  # by drafter


def begin(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """The encoder's output, for drafters, and then what `Cache` starts from."""
    memory = model.encode(values, lengths)
    return memory.states, memory.lengths, *read_source(model, memory)


def score(model: Model, wanted: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
    """Logits (n, vocabulary) and states (n, width), at the `wanted` of the batch's positions end to end."""
    states, cache = extend(model, state)
    states = states.flatten(0, 1).index_select(0, wanted)
    return model.heads["causal"].output(states).float(), states, *cache


class Verify(Decoder):
    """The model's own greedy output or samples, in fewer passes than tokens."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        drafters: tuple[DrafterName, ...] = ("copy",)
        """Their guesses join in one tree. With none, it is plain decoding."""
        length: Natural = 15
        """The most guesses that a pass checks for one row."""
        adapts: bool = True
        """Check only the guesses that are likely to repay their time."""
        free_positions: Positive = 8.0
        """How many more positions make a pass take twice as long; `unigen accelerate` measures it."""
        relaxed_top: Count = 1
        """Above 1, a guess passes if it is among this many of the best, which changes the output."""
        relaxed_gap: NonNegative = 3.0
        """It must also be within this log-probability of the best."""
        max_new_tokens: Count | None = None
        """By default the model's own limit."""
        language: str | None = None
        """What Whisper hears, such as `en`. By default it decides for each window."""

    needs = ("causal",)
    batch_tokens = 2048  # a step has few positions a row
    outside: Sequence[Drafter] = ()
    """Drafters that options cannot build."""

    @classmethod
    def misfit(cls, heads: Mapping[str, Options]) -> str | None:
        head = heads["causal"]
        if is_from_transformers(head):
            return None
        is_plain = head.get("name", "causal") == "causal" and Order.of(head) == Order()
        return None if is_plain else "a causal head that writes one token at a time from the left"

    @cached_property
    def rules(self) -> Rules:
        codec, stored = self.codecs["target"].tokens(), self.heads["causal"].get("rules")
        own = (
            Rules(ends=(codec.end,), opening=(codec.start,), top_k=CHOICES, max_length=2**30)
            if not stored
            else build(Rules, stored)
        )
        return replace(own, max_new_tokens=self.config.max_new_tokens or own.max_new_tokens)

    @cached_property
    def drafters(self) -> list[Drafter]:
        config, codec = self.config, self.codecs["target"].tokens()
        most_rows = config.free_positions / 2 if config.adapts else np.inf

        def made(name: str) -> Drafter:
            if name == "ngrams":
                if not (self.assets and (self.assets / ngrams.FILE).exists()):
                    raise UserError(
                        "the drafter ngrams needs past outputs; `unigen accelerate` collects them"
                    )
                return ngrams.Ngrams(self.assets)
            if name in HEADS:
                return (Medusa if name == "medusa" else Block)(most_rows)
            return Copy(codec) if name == "copy" else Jacobi()

        return list(map(made, config.drafters))

    @cached_property
    def record(self) -> Record:
        return Record()

    @property
    def stages(self) -> tuple[Stage, ...]:  # type: ignore[override]
        return begin, score, *chain.from_iterable(drafter.stages for drafter in self.drafters)

    @property
    def batch_rows(self) -> int:  # type: ignore[override]
        is_whisper = is_from_transformers(self.heads["causal"]) and self.codecs["source"].kind == "audio"
        return 4 if is_whisper else 64

    def check(self) -> None:
        if lacking := next(
            (own for own in self.config.drafters if HEADS.get(own, "causal") not in self.heads), None
        ):
            raise UserError(
                f"the drafter {lacking} is not trained for this model; `unigen accelerate` does that"
            )
        known = self.heads["causal"].get("rules", {}).get("languages", ())
        if (language := self.config.language) and language not in known:
            if known:
                raise unknown_name("language", language, known)
            raise UserError("decoder.language applies only to a Whisper model of many languages")

    def announce(self) -> None:
        if self.rules.unfollowed:
            note(f"unigen decodes greedily, and leaves out this model's {', '.join(self.rules.unfollowed)}.")

    def for_sampling(self) -> Decoder:
        return self

    def for_timing(self) -> Decoder | None:
        return None if self.rules.first_time is None else TimeTokens(self, self.rules.first_time)

    def _writer(self, request: Example, prompt: Sequence[int], room: int, *, timed: bool) -> Writer:
        config, rules, draw = self.config, self.rules, request.get(DRAW)
        opening = list(rules.opening[: len(rules.opening) - timed] or prompt)
        if rules.languages:
            language = config.language or rules.language
            opening[1:] = [rules.languages[language], *opening[1:]] if language else []
        chance = draw and Chance(np.random.default_rng(draw.seed), draw.temperature, draw.top_p)
        leniency = Leniency(config.relaxed_top, config.relaxed_gap) if config.relaxed_top > 1 else None
        room += not is_from_transformers(self.heads["causal"])  # our own limits leave out the start token
        return Writer(rules, request, opening, room, chance=chance, leniency=leniency, timed=timed)

    def _pass(self, cache: Cache, rows: Sequence[Writer], drafters: Sequence[Drafter]) -> None:
        config, engine = self.config, cache.engine
        proposals = [drafter.propose(engine, rows) for drafter in drafters]
        guesses = [
            [guess for own in alike for guess in own] for _, *alike in zip(rows, *proposals, strict=True)
        ]
        floor = len(rows) / (config.free_positions + len(rows)) if config.adapts else 0.0
        trees = [
            grow(row.tokens[-1], own, self.record, floor, config.length * (not row.lacks_language))
            for row, own in zip(rows, guesses, strict=True)
        ]
        size = best_size(trees, config.free_positions) if config.adapts else config.length + 1
        layout = Layout(rows, [tree[:size] for tree in trees])
        logits, states = cache.step(
            score,
            engine.array(layout.tokens),
            engine.array(layout.wanted),
            positions=engine.array(layout.positions),
            among=engine.array(layout.among),
        )
        before = [max(len(row.tokens), row.begun) for row in rows]
        cache.keep(
            engine.array(layout.settle(engine.to_numpy(logits), states, looks_on="jacobi" in config.drafters))
        )
        for row, own, start in zip(rows, guesses, before, strict=True):
            self.record.learn(own, row.tokens[start:])

    def write(
        self, engine: Engine, batch: Batch, trace: Trace | None, *, timed: bool = False
    ) -> list[Writer]:
        """Each row, written to its end; if `timed`, with Whisper's time tokens."""
        source, drafters = batch["source"], [*self.drafters, *self.outside]
        states, frames, *read = engine.run(begin, source.values, source.lengths)
        cache, counts = Cache(engine, read), source.lengths.tolist()
        everyone, rooms = [], cache.limits.tolist()
        for row, request in enumerate(batch.requests or [{}] * len(batch)):
            prompt = () if self.rules.opening else source.values[row, : counts[row]].tolist()
            everyone.append(self._writer(request, prompt, rooms[row], timed=timed))
        for drafter in drafters:
            drafter.begin(engine, everyone, Stream("states", states, frames))
        places = list(range(len(batch)))
        while going := [at for at, place in enumerate(places) if not everyone[place].is_done]:
            if len(going) < len(places):  # finished rows leave the batch
                places = [places[at] for at in going]
                cache.select(engine.array(going))
            self._pass(cache, rows := [everyone[place] for place in places], drafters)
            if trace:
                trace(engine.array(places), self._text(engine, rows))
        return everyone

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        return self.hypotheses(engine, self.write(engine, batch, trace))

    def hypotheses(self, engine: Engine, rows: Sequence[Writer]) -> Hypotheses:
        figures = zip(*((row.confidence, row.passes, not row.has_ended) for row in rows), strict=True)
        target = self._text(engine, rows)
        return Hypotheses({"target": target}, *(engine.array(np.array(own)) for own in figures))

    def _text(self, engine: Engine, rows: Sequence[Writer]) -> Stream:
        times = self.rules.first_time or np.inf
        return Stream(
            "tokens", *padded(engine, [[own for own in row.written if own < times] for row in rows])
        )

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        states, frames, *read = engine.run(begin, batch["source"].values, batch["source"].lengths)
        cache, codec = Cache(engine, read), self.codecs["target"]
        for count in (6, 9):
            tokens = engine.array(codec.probe(len(batch) * count).reshape(-1, count).copy())
            chosen = cache.step(score, tokens, engine.arange(len(batch) * count - 1))[1][: len(batch)]
        for drafter in self.drafters:
            drafter.rehearse(engine, Stream("states", states, frames), chosen)
