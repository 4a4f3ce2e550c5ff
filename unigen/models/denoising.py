"""How a masked head is trained: what each method shows it of the target, and where it takes the loss."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor

from unigen.losses.log_softmax import at_least_fp32
from unigen.model import Lesson
from unigen.nn.layers import within
from unigen.streams import Stream

if TYPE_CHECKING:
    from unigen.models.masked import MaskedHead

type Corruption = Literal["mask", "absorb", "all", "remask", "correct", "perturb", "unroll"]

CORRECTED = 0.3  # of the visible tokens
PERTURBED = 1 / 3  # of a target's positions


class Exercise:
    """One batch for one head. Every canvas here is token ids (batch, n)."""

    def __init__(self, head: MaskedHead, condition: Sequence[Tensor], target: Stream, lesson: Lesson) -> None:
        self.head, self.condition, self.target, self.lesson = head, condition, target, lesson
        self.gold: Tensor = target.values
        self.real = within(target.lengths, self.gold.shape[1])
        self.masks = torch.full_like(self.gold, head.codec.mask)

    def draw(self) -> Tensor:
        return self.lesson.noise.uniform(self.gold.shape[1])

    def draw_for_rows(self) -> Tensor:
        return self.lesson.noise.uniform(1)

    def some(self) -> Tensor:
        """Between one position and all of them."""
        counts = (self.draw_for_rows()[:, 0] * self.target.lengths).long() + 1
        return self.lesson.noise.choose(self.real, counts)

    def weights(self, masked: Tensor) -> Tensor:
        """(batch,) what makes the losses at `some` masks an estimate of the whole target's, in any order."""
        weights: Tensor = self.target.lengths / masked.sum(dim=1).clamp(min=1)
        return weights

    def random_tokens(self) -> Tensor:
        return self.head.ordinary[(self.draw().double() * len(self.head.ordinary)).long()]

    def guess(self, tokens: Tensor) -> Tensor:
        with self.head.guessing():
            return self.head.guess(self.head.states(tokens, self.target.lengths, self.condition))

    @torch.no_grad()
    def sample(self, states: Tensor) -> Tensor:
        bounds = at_least_fp32(self.head.output(states)).softmax(dim=2).cumsum(dim=2)
        return torch.searchsorted(bounds, self.draw()[..., None] * bounds[..., -1:], right=True)[..., 0]

    def learn(self, tokens: Tensor, scored: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's loss at the `scored` positions, and the states."""
        head, target = self.head, self.target
        return head.learn(
            *head.canvas(tokens, target.lengths, self.condition),
            lambda states: head.predict(states=states, lengths=target.lengths, target=target, hidden=scored),
            self.lesson,
        )


def hide_all(this: Exercise) -> Tensor:
    return this.learn(this.masks, this.real)[0]


def mask(this: Exercise) -> Tensor:
    """CMLM."""
    masked = this.some()
    return 2 * this.learn(this.masks.where(masked, this.gold), masked)[0]  # the trainer divides by all tokens


def absorb(this: Exercise) -> Tensor:
    """MDLM. Drawing the number of masks, and not their rate, gives the same bound with less noise."""
    masked = this.some()
    return this.weights(masked) * this.learn(this.masks.where(masked, this.gold), masked)[0]


def remask(this: Exercise) -> Tensor:
    """SMART: mask the model's own completion of a masked target, and learn every position."""
    own = this.guess(this.masks.where(this.some(), this.gold))
    return this.learn(this.masks.where(this.some(), own), this.real)[0]


def correct(this: Exercise) -> Tensor:
    """CMLMC: some visible tokens come from a first pass, and are to be put right."""
    masked, replaced = this.some(), this.real & (this.draw() < CORRECTED)
    shown = this.guess(this.masks).where(replaced, this.gold)
    return 2 * this.learn(this.masks.where(masked, shown), masked | replaced)[0]


def perturbed(this: Exercise) -> Tensor:
    """The target with some tokens made random, repeated, or swapped with the next."""
    draws, gold = this.draw() * (3 / PERTURBED), this.gold
    kinds = draws.long().where(this.real, -1)
    has_next = within(this.target.lengths - 1, gold.shape[1])
    repeats, swaps = ((kinds == kind) & has_next for kind in (1, 2))
    swaps &= ~swaps.roll(1, dims=1)  # the last position has no next, so nothing wraps round
    tokens = gold.roll(-1, dims=1).where(swaps, gold)
    tokens = gold.roll(1, dims=1).where((repeats | swaps).roll(1, dims=1), tokens)
    return this.random_tokens().where(kinds == 0, tokens)


def _rounds(this: Exercise, tokens: Tensor, following: Callable[[Tensor], Tensor]) -> Tensor:
    total, states = this.learn(tokens, this.real)
    rounds: int = this.head.config.rounds
    for _ in range(rounds - 1):
        losses, states = this.learn(following(states), this.real)
        total = total + losses
    return total / rounds


def perturb(this: Exercise) -> Tensor:
    """Iterative refinement: each later pass reads the last one's output, or half the time a noisy target."""
    return _rounds(
        this,
        this.masks,
        lambda states: this.head.guess(states).where(this.draw_for_rows() < 0.5, perturbed(this)),
    )


def unroll(this: Exercise) -> Tensor:
    """SUNDAE: start from a target with any share of random tokens, then from the model's own samples."""
    return _rounds(
        this, this.random_tokens().where(this.draw() < this.draw_for_rows(), this.gold), this.sample
    )


CORRUPTIONS: dict[Corruption, Callable[[Exercise], Tensor]] = {
    "mask": mask,
    "absorb": absorb,
    "all": hide_all,
    "remask": remask,
    "correct": correct,
    "perturb": perturb,
    "unroll": unroll,
}
