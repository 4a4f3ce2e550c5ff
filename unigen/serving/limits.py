"""What a server refuses."""

from dataclasses import dataclass

from unigen.config import Count, Positive


@dataclass(frozen=True, kw_only=True, slots=True)
class Limits:
    max_body_mb: Positive = 25.0
    """Of one request."""
    max_audio_seconds: Positive = 600.0
    """Of all the recordings in one request."""
    max_inputs: Count = 256
    """In one request, with each sample counted."""
    max_queue: Count = 1024
    """Inputs that may wait. The bodies of open requests may total ten times `max_body_mb`."""
