"""A bad line stops the reading, unless `unigen check` is listing them."""

from collections.abc import Callable
from contextvars import ContextVar

from unigen.errors import UserError

on_fault = ContextVar[Callable[[UserError], None] | None]("on_fault", default=None)
"""Who is told of bad lines. It is no argument, because tasks and corpora call the readers themselves."""


def refuse(error: UserError) -> None:
    """Raise the error of one line; if this returns, the caller goes on without that line."""
    if not (tell := on_fault.get()):
        raise error from None
    tell(error)
