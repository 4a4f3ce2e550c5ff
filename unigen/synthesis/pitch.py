"""A voice's fundamental frequency, from the autocorrelation of each frame (Boersma, 1993)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.synthesis.spectrogram import MelSettings, hann

LOWEST_HZ, HIGHEST_HZ, USUAL_HZ = 60.0, 600.0, 150.0
VOICED = 0.6  # the least correlation of a voiced frame
AUDIBLE = 1e-3  # the least power of one, as a share of the loudest frame's
OCTAVE_COST = 0.04  # a wave also repeats at twice its period, so the shorter one must win a near tie
WIDEST_SWING = 0.5  # in log Hz from the recording's median; beyond it lie octave errors


def log_pitch(spectra: NDArray[Any], settings: MelSettings) -> NDArray[Any]:
    """(frames,) log Hz from `magnitudes`, drawn straight across the frames that have no voice."""
    correlations = np.fft.irfft(spectra**2)
    taper = np.fft.irfft(np.abs(np.fft.rfft(hann(settings.window))) ** 2)
    longest = min(int(settings.rate / LOWEST_HZ), settings.window // 3)
    lags, power = np.arange(max(1, int(settings.rate / HIGHEST_HZ)), longest), correlations[:, :1] + 1e-12
    left, middle, right = (
        correlations[:, at] / power * taper[0] / taper[at] for at in (lags - 1, lags, lags + 1)
    )
    strengths = np.where((middle > left) & (middle >= right), middle - OCTAVE_COST * np.log2(lags), -1)
    frames, best = np.arange(len(spectra)), strengths.argmax(axis=1)
    left, middle, right = (side[frames, best] for side in (left, middle, right))
    between = 0.5 * (left - right) / np.minimum(left - 2 * middle + right, -1e-9)  # a parabola's top
    pitch = np.log(settings.rate / (lags[best] + between.clip(-0.5, 0.5)))
    voiced = (strengths[frames, best] > -1) & (middle > VOICED) & (power[:, 0] > AUDIBLE * power.max())
    if not voiced.any():
        return np.full(len(spectra), np.log(USUAL_HZ))
    voiced &= np.abs(pitch - np.quantile(pitch[voiced], 0.5, method="lower")) < WIDEST_SWING
    return np.asarray(np.interp(frames, frames[voiced], pitch[voiced]))
