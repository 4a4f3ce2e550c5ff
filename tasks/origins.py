"""Errors that say which row of a user's file is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager

from unigen.errors import UserError


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Put `origin` before the message of a `UserError`. A `Record`'s accessors do so themselves."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{origin}: {error}") from None
