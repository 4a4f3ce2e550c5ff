"""Splits that are the same on every machine and in every order of reading."""

import hashlib


def stable_hash(text: str) -> int:
    """A 64-bit hash; Python's own changes with each process."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def letters_of(text: str) -> str:
    """Equal for copies that differ in case, spacing or punctuation, which must fall in one split."""
    return "".join(filter(str.isalnum, text.casefold()))
