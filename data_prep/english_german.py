"""The direction option of the English-German benchmarks."""

from dataclasses import dataclass

from unigen.errors import UserError


@dataclass(frozen=True, kw_only=True, slots=True)
class Direction:
    source: str = "en"
    """Language to translate from: en or de."""
    target: str = "de"
    """Language to translate into."""

    def __post_init__(self) -> None:
        if {self.source, self.target} != {"en", "de"}:
            raise UserError(
                f"data.source={self.source} and data.target={self.target}: one must be en and the other de"
            )
