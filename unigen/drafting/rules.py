"""A left-to-right model's generation settings, as transformers defines them."""

from dataclasses import dataclass, field

from unigen.config import Count, Natural, Options, Positive


@dataclass(frozen=True, kw_only=True, slots=True)
class Rules:
    """A length counts the opening, and a decoder-only model's prompt."""

    ends: tuple[int, ...]
    """The tokens that end an output."""
    opening: tuple[int, ...] = ()
    """The tokens before the first choice. With none, the model goes on from the input."""
    room: Count = 2**30
    """The positions that the model has."""
    max_length: Count | None = None
    """The most tokens in all, unless `max_new_tokens` is given."""
    max_new_tokens: Count | None = None
    """The most tokens that the model adds; with neither limit, 512."""
    min_length: Natural = 0
    """No end comes before this many tokens in all."""
    min_new_tokens: Natural = 0
    """No end comes before the model has added this many tokens."""
    forces_end: bool = False
    """The last token that the length allows is an end."""
    no_repeat_ngram_size: Natural = 0
    """No run of this many tokens may come twice; 0 allows any."""
    repetition_penalty: Positive = 1.0
    """For a token that came before, it divides a positive logit and multiplies a negative one."""
    top_k: Natural = 0
    """A sample is drawn from this many of the likeliest tokens; 0 is all."""
    suppressed: tuple[int, ...] = ()
    """Tokens that are never written."""
    suppressed_first: tuple[int, ...] = ()
    """Tokens that never begin an output."""
    languages: dict[str, int] = field(default_factory=dict)
    """Whisper's. One of them follows the first token of the opening."""
    language: str | None = None
    """The one that it is set to hear."""
    first_time: int | None = None
    """Whisper's token for second 0. The opening then ends with the one that forbids times."""
    unfollowed: tuple[str, ...] = ()
    """The model's settings that unigen does not follow."""


def is_from_transformers(head: Options) -> bool:
    """Whether a stored causal head is someone else's decoder. Only those bring rules."""
    return "rules" in head
