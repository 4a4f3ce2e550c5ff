"""ESPnet's own Mask-CTC inference, from an audio file to text."""

import logging
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import soundfile
import torch
from espnet2.bin.asr_inference_maskctc import Speech2Text
from typeguard import suppress_type_checks

from benchmarks.espnet_training import CONFIG, WEIGHTS

logging.disable(logging.WARNING)  # it warns on every decoder pass, which would cost it time


class Recogniser:
    def __init__(self, recipe: Path, threshold: float) -> None:
        with chdir(recipe):
            self.speech_to_text = Speech2Text(CONFIG, WEIGHTS, maskctc_threshold_probability=threshold)

    def recognise(self, clip: Path) -> tuple[str, list[int]]:
        with torch.inference_mode(), suppress_type_checks():
            text, _, ids, _ = self.speech_to_text(soundfile.read(clip, dtype="float32")[0])[0]
        return text, ids

    def transcribe(self, threads: int, clips: Sequence[Path]) -> list[str]:
        torch.set_num_threads(threads)
        return [self.recognise(clip)[0] for clip in clips]
