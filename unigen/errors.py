"""The exceptions that a user can fix."""

from collections.abc import Iterable


class UserError(Exception):
    """A mistake in options or data. The command prints the message alone and exits with status 2."""


class RowTooLong(UserError):
    """One row is past a stated limit; the others can go on without it."""


class Undecided(UserError):
    """A choice that every input needs, such as a language, was not made. It stops the whole call."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a misspelt name: it offers the nearest one, or else lists them all."""
    from difflib import get_close_matches

    choices = sorted(known)
    if nearest := get_close_matches(name, choices, n=1):
        return UserError(f"unknown {what} {name!r}; did you mean {nearest[0]!r}?")
    return UserError(f"unknown {what} {name!r}; the choices are: {', '.join(choices) or 'none'}")


def require_pytorch(what: str) -> None:
    """An export's environment has none."""
    from importlib.util import find_spec

    if not find_spec("torch"):
        raise UserError(f"{what} needs PyTorch, which comes with the full install of unigen")
