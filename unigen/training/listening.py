"""What validation saves of a model that speaks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.codecs.mel import MEL, MelCodec
from unigen.data.batching import collate, encode_example
from unigen.errors import RowTooLong
from unigen.model import Model
from unigen.models.fastspeech import FastSpeechHead
from unigen.streams import Example
from unigen.synthesis.files import draw_alignments, write_wav

SAMPLES = 2


def align_recording(
    model: Model, codecs: Mapping[str, Codec], example: Example
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """An example's log-mel frames, and the frames that training gives each phoneme, if the model aligns."""
    head = next((head for head in model.heads.values() if isinstance(head, FastSpeechHead)), None)
    try:
        row = encode_example(example, codecs)
    except RowTooLong:
        return None
    device = next(model.parameters()).device
    batch = collate([row], [0], codecs).map(lambda array: torch.from_numpy(array).to(device))
    if head is None or not head.learnable(model.frames(batch), batch):
        return None
    with torch.no_grad():
        durations = head.align(batch)[0][0].cpu().numpy()
    return row["target"][:, MEL], durations[durations > 0]


def save_samples(
    model: Model, codecs: Mapping[str, Codec], spoken: Sequence[tuple[Example, Example]], stem: Path
) -> None:
    """Sound and picture for the first few pairs of an example and its output's streams."""
    codec = codecs["target"]
    assert isinstance(codec, MelCodec)
    frame = codec.settings.frame_seconds
    for number, (example, written) in enumerate(spoken[:SAMPLES], start=1):
        speech, name = written["target"], f"{stem.name}-{number}"
        write_wav(stem.with_name(f"{name}.wav"), speech.samples, speech.rate)
        panels = {"The output, with its predicted durations": (speech.mel, speech.durations)}
        if aligned := align_recording(model, codecs, example):
            panels["The recording, as training aligns it"] = (aligned[0], frame * aligned[1])
        draw_alignments(stem.with_name(f"{name}.png"), written["source"], panels, frame)
