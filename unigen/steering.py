"""Whether a model can honour a request's controls, and the form in which its search takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from unigen.codecs.base import Codec
from unigen.codecs.constraints import CONSTRAINTS, CONTROLS, LAID_OUT, ConstraintCodec, Controls
from unigen.codecs.outline import PROMISES
from unigen.config import without
from unigen.controls import LIMITS, asked, combined, require, require_budgets
from unigen.data.batching import Encoded
from unigen.decoder import Decoder
from unigen.decoders.favoured import FAVOURED, plain
from unigen.errors import UserError
from unigen.streams import Example
from unigen.task import Task
from unigen.text.budget import BUDGET, Budget


class Steered(NamedTuple):
    request: Example  # with its budget, and with the controls or terms that the search reads there
    streams: Encoded  # the tokens that an editing search starts from


def _lays_out(decoder: Decoder, control: str) -> bool:
    """Whether the search meets it by choosing the output's shape, which only some tasks allow."""
    return control in LAID_OUT and (control != "terms" or decoder.for_controls() is not None)


def usable_controls(task: Task, decoder: Decoder) -> set[str]:
    """The names that `Steering` accepts."""
    if task.takes_budget:
        return {*decoder.honours, *LIMITS}
    return {name for name in decoder.honours if not _lays_out(decoder, name)}


class Steering(NamedTuple):
    task: Task
    codecs: Mapping[str, Codec]
    decoder: Decoder
    shared: Controls  # like `budget`, for the inputs that have none of their own
    budget: Budget | None

    def require(self, controls: Controls) -> None:
        """Refuse a kind of control that would be ignored, which is a mistake of the whole call."""
        hears = "source" in self.codecs and self.codecs["source"].kind == "audio"
        if controls.terms and "terms" not in self.decoder.honours and hears and "ctc" in self.decoder.heads:
            raise UserError(
                "this decoder cannot honour terms=; decoder=ctc_beam favours them, without rerank="
            )
        require(self.decoder, asked(controls))
        if names := [name for name in asked(controls) if _lays_out(self.decoder, name)]:
            only_terms = names == ["terms"]
            require_budgets(self.task, "a masked model's terms=" if only_terms else "template= and length=")

    def check_favoured(self, terms: Sequence[str]) -> None:
        for term in terms if self.decoder.favours_terms else ():
            try:
                self.codecs["target"].encode(plain(term))
            except UserError as error:
                raise UserError(f"the term {term!r} cannot be written: {error}") from None

    def controls_for(self, request: Example) -> Controls:
        if not (own := request.get(CONTROLS)):
            return self.shared
        self.require(own)
        if self.task.is_sampled and own.template and self.shared.template:
            raise UserError("this task's input is its template, so template= cannot apply too")
        return combined(own, self.shared)

    def apply(self, request: Example, controls: Controls) -> Steered:
        """Raises `UserError` to refuse this one request."""
        own, streams = request.get(CONTROLS), {}
        request = without(request, CONTROLS) if own else request
        if self.decoder.favours_terms:
            self.check_favoured(own.terms if own else ())
            request = {**request, FAVOURED: controls.terms}
        elif asked(controls) and self.decoder.for_controls():
            self.decoder.accept(controls)
            request = {**request, CONTROLS: controls}
        elif asked(controls):
            streams[CONSTRAINTS] = ConstraintCodec(self.codecs["target"].tokens()).encode(controls)
        if budget := request.get(BUDGET) or self.budget:
            usual = self.budget or budget
            budget = Budget(budget.words or usual.words, budget.characters or usual.characters)
            if rivals := [name for name in LAID_OUT if getattr(controls, name)]:
                raise UserError(f"{rivals[0]}= and a length budget cannot both be promised; give one")
            request = {**request, BUDGET: replace(budget, present=partial(self._present, request))}
        return Steered(request, streams)

    def _present(self, request: Example, written: str) -> str:
        return self.task.present({**request, "target": written})


def broken_promise(request: Example, text: str) -> str | None:
    """The control that a final text does not meet, although its canvas did."""
    given = ((name, getattr(request.get(CONTROLS), name, None)) for name in PROMISES)
    return next((name for name, own in given if own and not PROMISES[name](text, own)), None)
