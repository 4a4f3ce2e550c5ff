"""Orthros: a parallel search proposes, and the model's own left-to-right head ranks all in one pass."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar

from unigen.config import Count, Share
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import Proposer
from unigen.decoders.context import pack, unpack
from unigen.decoders.ctc_beam import CtcBeam, likeliest_symbols
from unigen.decoders.mask_predict import MaskPredict, fill, plan
from unigen.decoders.reranking import FAINTEST, probe_candidates
from unigen.engine import Engine, Stage
from unigen.streams import Array, Batch, Hypotheses

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def _with_context(stage: Stage, model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    """A search's first stage, and then the causal head's view of the same run of the encoder."""
    import torch

    memory = model.encode(inputs[0], inputs[1])
    encoded: Any = SimpleNamespace(heads=model.heads, encode=lambda *_: memory)
    visible, *keys_and_values = pack(model.heads["causal"].read(memory))
    return *stage(encoded, *inputs), visible, torch.cat(keys_and_values, dim=2)


def plan_with_context(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    return _with_context(plan, model, *inputs)


def symbols_with_context(model: Model, *inputs: Tensor) -> tuple[Tensor, ...]:
    return _with_context(likeliest_symbols, model, *inputs)


def rescore(
    model: Model, tokens: Tensor, lengths: Tensor, owners: Tensor, visible: Tensor, joined: Tensor
) -> tuple[Tensor]:
    """The mean log-probability of each candidate, given the source in row `owners`."""
    head = model.heads["causal"]
    arrays = [visible, *joined.chunk(2 * len(head.stack.layers), dim=2)]
    context = unpack([array.index_select(0, owners) for array in arrays])
    return (head.log_probabilities(context, tokens, lengths),)


class Rescored(Proposer):
    """Goes before a proposer among a class's bases. `stages[0]` takes the place of its stage `encoding`."""

    encoding: ClassVar[Stage]

    def check(self) -> None:
        super().check()
        self.honours = ()  # rescoring would undo any favour shown to terms

    def _tapped(self, engine: Engine) -> tuple[Engine, list[Array]]:
        """An engine for the proposer, and the list in which it leaves the causal head's context."""
        tapped, context = copy(engine), list[Array]()

        def run(stage: Stage, *inputs: Array) -> Sequence[Array]:
            if stage not in (type(self).encoding, self.stages[0]):
                return engine.run(stage, *inputs)
            outputs = engine.run(self.stages[0], *inputs)
            context[:] = outputs[-2:]
            return outputs[:-2]

        vars(tapped).update(run=run)
        return tapped, context

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, weight, (tapped, context) = engine.xp, self.config.rescoring, self._tapped(engine)
        found = super().propose(tapped, batch, trace)  # type: ignore[safe-super]
        own, target = found.scores, found.streams["target"]
        owners = engine.arange(own.shape[0]) // (own.shape[0] // len(batch))
        (verdicts,) = engine.run(rescore, target.values, target.lengths, owners, *context)
        scores = xp.exp(weight * verdicts + (1 - weight) * xp.log(xp.clip(own, min=float(FAINTEST))))
        return replace(found, scores=xp.where(own < 0, own, scores), passes=found.passes + 1)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        chosen = Proposer.search(self, engine, batch, trace)  # a canvas's own would skip `propose`
        if trace:
            trace(engine.arange(len(batch)), chosen.streams["target"])
        return chosen

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        tapped, context = self._tapped(engine)
        super().rehearse(tapped, batch)
        owners, target = probe_candidates(engine, self.codecs["target"], len(batch))
        engine.run(rescore, target.values, target.lengths, owners, *context)


class OrthrosCmlm(Rescored, MaskPredict):
    """Mask-Predict at several lengths, ranked by the causal head on the same run of the encoder."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(MaskPredict.Config):
        lengths: Count = 5
        rescoring: Share = 1.0
        """The causal head's share of a candidate's rank. The rest is the search's own score."""

    needs = (*MaskPredict.needs, "causal")
    encoding = plan
    stages = (plan_with_context, fill, rescore)
    scoring, honours = None, ()

    def for_sampling(self) -> Decoder | None:
        return self.sibling(MaskPredict, self.config).for_sampling()


class OrthrosCtc(Rescored, CtcBeam):
    """CTC prefix beam search, ranked by the causal head on the same run of the encoder."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(CtcBeam.Config):
        rescoring: Share = 1.0
        """The causal head's share of a candidate's rank. The rest is the search's own score."""

    needs = (*CtcBeam.needs, "causal")
    encoding = likeliest_symbols
    stages = (symbols_with_context, rescore)
