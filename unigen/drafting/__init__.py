"""Draft and verify, on the host: what a model may write next, and the guesses that let it write more."""
