"""The audio front end, its augmentation and the Conformer."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torchaudio.transforms import MelSpectrogram  # type: ignore[import-untyped]

from unigen.nn.augment import Augmentation, hide, stretch
from unigen.nn.conformer import Conformer
from unigen.nn.layers import Size
from unigen.nn.log_mel import FLOOR, AudioFrontEnd, LogMel
from unigen.nn.noise import Noise

SIZE = Size(width=32, attention_heads=2, feed_forward=64, dropout=0.0)
LENGTHS = (1, 80, 319, 320, 961, 1600, 5003, 16000, 23456)
_zeros: dict[str, Any] = {field.name: 0 for field in fields(Augmentation)}
NO_AUGMENTATION = Augmentation(**_zeros)


class Encoder(nn.Module):
    def __init__(self, augmentation: Augmentation | None = None) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.front_end = AudioFrontEnd(SIZE.width, augmentation=augmentation or Augmentation())
        self.conformer = Conformer(SIZE, 2)
        self.eval()

    def forward(self, samples: Tensor, lengths: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        states, frames = self.front_end(samples, lengths, noise)
        return self.conformer(states, frames), frames


def clips(*lengths: int) -> tuple[Tensor, Tensor]:
    """A padded batch of noise, in which a clip depends on its length alone."""
    rows = [torch.randn(length, generator=torch.Generator().manual_seed(length)) for length in lengths]
    samples = pad_sequence(rows, batch_first=True) * 0.1
    return F.pad(samples, (0, max(0, 1600 - samples.shape[1]))), torch.tensor(lengths)


def test_log_mel_matches_torchaudio() -> None:
    samples, lengths = clips(8000)
    mel = MelSpectrogram(n_fft=320, hop_length=160, f_min=20, n_mels=64, center=False)(samples).mT
    features, frames = LogMel(16000, 64)(samples, lengths)
    assert frames.tolist() == [mel.shape[1]]
    torch.testing.assert_close(features, torch.log(mel / mel.mean() + FLOOR), atol=1e-4, rtol=0)


@pytest.mark.parametrize("augmented", [False, True])
def test_a_row_is_the_same_alone_and_in_a_batch(augmented: bool) -> None:
    encoder = Encoder()
    together, frames = encoder(*clips(*LENGTHS), Noise(1, 2, range(len(LENGTHS))) if augmented else None)
    for row, length in enumerate(LENGTHS):
        alone, (count,) = encoder(*clips(length), Noise(1, 2, [row]) if augmented else None)
        assert count == frames[row] >= 1
        torch.testing.assert_close(alone[0, :count], together[row, :count], atol=1e-4, rtol=0)


def test_frames_are_known_beforehand() -> None:
    front_end = Encoder().front_end
    states, frames = front_end(*clips(*LENGTHS))
    assert torch.equal(frames, front_end.frames(torch.tensor(LENGTHS)))
    assert states.shape == (len(LENGTHS), frames.max(), SIZE.width)


def test_gain_does_not_matter() -> None:
    samples, lengths = clips(16000)
    encoder = Encoder()
    torch.testing.assert_close(encoder(samples / 1000, lengths), encoder(samples, lengths), atol=1e-4, rtol=0)


def test_silence_gives_finite_states_and_gradients() -> None:
    encoder = Encoder()
    with torch.autocast("cpu", torch.bfloat16):
        states, _ = encoder(torch.zeros(2, 4000), torch.tensor([1, 4000]), Noise(0, 0, [0, 1]))
    states[..., 0].sum().backward()
    assert states.isfinite().all()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in encoder.parameters())


def test_zeros_turn_augmentation_off() -> None:
    encoder, batch = Encoder(NO_AUGMENTATION), clips(16000, 23456)
    (plain, frames), (augmented, _) = encoder(*batch), encoder(*batch, Noise(0, 0, [0, 1]))
    for row, count in enumerate(frames):
        torch.testing.assert_close(augmented[row, :count], plain[row, :count])


def test_stretching_keeps_the_whole_clip() -> None:
    ramps, lengths = torch.arange(100.0)[None, :, None].expand(50, -1, 8), torch.full((50,), 100)
    settings = replace(NO_AUGMENTATION, time_stretch=0.2)
    features, stretched = stretch(ramps, lengths, settings, Noise(0, 0, range(50)))
    assert 80 <= stretched.min() < 90 < 110 < stretched.max() <= 120
    assert (features[:, 0] == 0).all()
    assert (features[torch.arange(50), stretched - 1] > 98).all()


def test_masks_hide_the_share_asked_for() -> None:
    ones, lengths, noise = torch.ones(500, 200, 64), torch.full((500,), 200), Noise(0, 0, range(500))
    bands = replace(NO_AUGMENTATION, frequency_masks=1, frequency_mask_share=0.2)
    spans = replace(NO_AUGMENTATION, time_masks_per_second=0.25, time_mask_seconds=0.4)
    assert hide(ones, lengths, bands, noise).mean() == pytest.approx(0.9, abs=0.01)
    assert hide(ones, lengths, spans, noise).mean() == pytest.approx(0.95, abs=0.01)


def test_an_even_kernel_is_refused() -> None:
    with pytest.raises(ValueError, match="odd"):
        Conformer(SIZE, 1, kernel=4)


def test_the_export_agrees_at_other_sizes(tmp_path: Path) -> None:
    runtime = pytest.importorskip("onnxruntime")
    encoder, path, dynamic = Encoder(), tmp_path / "encoder.onnx", torch.export.Dim.DYNAMIC
    shapes = ({0: dynamic, 1: dynamic}, {0: dynamic})
    torch.onnx.export(encoder, clips(8000, 7000), path, dynamic_shapes=shapes, verbose=False)
    session = runtime.InferenceSession(path)
    for samples, lengths in (clips(80), clips(4321), clips(*LENGTHS)):
        states, frames = session.run(None, {"samples": samples.numpy(), "lengths": lengths.numpy()})
        with torch.no_grad():
            expected, expected_frames = encoder(samples, lengths)
        assert frames.tolist() == expected_frames.tolist()
        for row, count in enumerate(frames):
            np.testing.assert_allclose(states[row, :count], expected[row, :count].numpy(), atol=2e-3)
