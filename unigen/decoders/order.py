"""The order in which a causal head writes, for the searches over its cache."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from unigen.config import Count, Options, build, field_names
from unigen.decoder import Decoder
from unigen.drafting.rules import is_from_transformers
from unigen.engine import Engine
from unigen.errors import UserError
from unigen.streams import Array, Stream


@dataclass(frozen=True, kw_only=True, slots=True)
class Order:
    """The options of a causal head that a search must follow."""

    reverse: bool = False
    group: Count = 1
    groups: tuple[Count, ...] = ()
    """Every size that the head was trained for, if there are several."""
    stride: Count = 1
    """What the head can skip by."""

    @classmethod
    def of(cls, head: Options, group: int | None = None) -> Order:
        order = build(cls, {name: head[name] for name in field_names(cls) if name in head})
        trained = order.groups or (order.group,)
        if group is not None and group not in trained:
            sizes = ", ".join(map(str, trained))
            raise UserError(f"decoder.group={group} was not trained; this model writes groups of {sizes}")
        return replace(order, group=group or order.group)

    def among(self, engine: Engine) -> Array | None:
        """For `Cache.step`: the tokens of a group all see each other."""
        return engine.full((self.group, self.group), True) if self.group > 1 else None

    def to_read(self, engine: Engine, tokens: Array, lengths: Array) -> Stream:
        """Tokens (batch, time) as they were written, in reading order."""
        if self.reverse:
            places = engine.arange(tokens.shape[1])
            mirrored = engine.xp.where(places < lengths[:, None], lengths[:, None] - 1 - places, places)
            tokens = engine.xp.take_along_axis(tokens, mirrored, axis=1)
        return Stream("tokens", tokens, lengths)


class Sequential(Decoder):
    """A search that extends a prefix."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        group: Count | None = None
        """The tokens of one pass, for a model that was trained with several sizes."""

    needs: ClassVar[tuple[str, ...]] = ("causal",)

    @classmethod
    def misfit(cls, heads: Mapping[str, Options]) -> str | None:
        return "a causal head that unigen trained" if is_from_transformers(heads["causal"]) else None

    @cached_property
    def order(self) -> Order:
        return Order.of(self.heads["causal"], getattr(self.config, "group", None))  # a subclass may have none

    def for_sampling(self) -> Decoder | None:
        from unigen.decoders.greedy import Sampled

        return self.sibling(Sampled, Sequential.Config(group=self.order.group))

    def check(self) -> None:
        _ = self.order  # refuses a group that was not trained
