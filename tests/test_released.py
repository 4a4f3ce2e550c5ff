"""Tiny checkpoints that release 0.1.0 saved, with what it decoded from them."""

import json
from pathlib import Path

import numpy as np
import pytest

import unigen

RELEASED = Path(__file__).with_name("released")
INPUTS = {"text": "the dog", "speech": (np.sin(np.arange(8000) ** 2 / 2e4), 16_000)}


@pytest.mark.parametrize("name", INPUTS)
def test_a_released_checkpoint_decodes_as_it_did(name):
    for decoder, (text, passes, confidence) in json.loads((RELEASED / "outputs.json").read_bytes())[
        name
    ].items():
        (output,) = unigen.load(RELEASED / name, engine="torch", decoder=decoder).generate([INPUTS[name]])
        assert (output.text, output.passes, output.confidence) == (
            text,
            passes,
            pytest.approx(confidence, abs=1e-3),
        )
