"""Streams that a method derives from a task's text, such as edit tags. None needs PyTorch."""
