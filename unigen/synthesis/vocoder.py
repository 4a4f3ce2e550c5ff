"""A neural vocoder from transformers. Its settings are checked at once, and its weights load at first use."""

import json
import math
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.config import Options, as_options
from unigen.errors import UserError
from unigen.synthesis.spectrogram import MelSettings

ARCHITECTURE = "SpeechT5HifiGan"


def _settings_file(name: str, file: str) -> Options | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        path = Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))
        settings: Options = dict(json.loads(path.read_bytes()))
    except EntryNotFoundError, FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError) as error:
        raise UserError(
            f"cannot read the {file} of the vocoder {name}: {str(error).splitlines()[0]}"
        ) from None
    return settings


def _mel_settings(name: str) -> Options:
    """What the vocoder was trained on. What its files leave unsaid is as in SpeechT5's feature extractor."""
    config = _settings_file(name, "config.json")
    if config is None:
        raise UserError(f"found no config.json for the vocoder {name}; check its name, and the network")
    if ARCHITECTURE not in (config.get("architectures") or ()):
        raise UserError(f"the vocoder {name} is a {config.get('architectures')}; unigen runs {ARCHITECTURE}")
    features = _settings_file(name, "preprocessor_config.json") or {}
    rate = config.get("sampling_rate", 16_000)
    return {
        "rate": rate,
        "bins": config.get("model_in_dim", 80),
        "hop": math.prod(config.get("upsample_rates", [256])),
        "window": features["win_length"] * rate // 1000 if "win_length" in features else 1024,
        "lowest_hz": features.get("fmin", 80),
        "highest_hz": features.get("fmax", 7600),
    }


class NeuralVocoder:
    def __init__(self, name: str, settings: MelSettings) -> None:
        """`name` is `hf:NAME`, or a folder that transformers saved."""
        if not name.startswith("hf:") and not Path(name).is_dir():
            raise UserError(f"task.vocoder={name}: give griffin_lim, hf:NAME, or a folder that exists")
        self.name = name.removeprefix("hf:")
        theirs, ours = _mel_settings(self.name), as_options(settings)
        if differing := [key for key in ours if theirs[key] != ours[key]]:
            wanted, own = (
                " ".join(f"task.mel.{key}={side[key]:g}" for key in differing) for side in (theirs, ours)
            )
            raise UserError(f"the vocoder {self.name} needs a model trained with {wanted}, not {own}")
        self._network: Any = None
        self._turn = threading.Lock()  # PyTorch spreads one call over the cores by itself

    def _load(self) -> Any:
        import transformers

        try:
            network, report = getattr(transformers, ARCHITECTURE).from_pretrained(
                self.name, dtype="float32", output_loading_info=True
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise UserError(f"cannot load the vocoder {self.name}: {str(error).splitlines()[0]}") from None
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"the vocoder {self.name} lacks the weights {missing[0]}")
        return network.eval()

    def __call__(self, mel: NDArray[Any]) -> NDArray[np.float32]:
        import torch

        with self._turn, torch.no_grad():
            self._network = self._network or self._load()
            samples: NDArray[np.float32] = self._network(torch.from_numpy(mel)).numpy()
        return samples
