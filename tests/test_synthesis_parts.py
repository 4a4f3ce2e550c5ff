"""The parts of speech synthesis that need no training, against their oracles."""

import itertools
import json

import numpy as np
import pytest
import soundfile
import torch

from unigen.codecs.phonemes import PhonemeCodec
from unigen.decoders.durations import LONGEST_SENTENCE, sentences_of, whole_frames
from unigen.errors import UserError
from unigen.lattices import monotonic
from unigen.metrics.speech import mel_cepstral_distortion, warped_mean
from unigen.synthesis.alignments import start_frames
from unigen.synthesis.pitch import log_pitch
from unigen.synthesis.spectrogram import MelSettings, griffin_lim, log_mel, magnitudes
from unigen.synthesis.vocoder import NeuralVocoder
from unigen_data_prep.arctic import Arctic
from unigen_data_prep.demo.voice import VOICE
from unigen_data_prep.ljspeech import LjSpeech

SETTINGS = MelSettings()
SAMPLES = soundfile.read(VOICE / "test/000.opus", dtype="float32")[0]


def mel_of(samples):
    return log_mel(magnitudes(samples, SETTINGS), SETTINGS)


def phonemes_of(text, accent="en-us"):
    codec = PhonemeCodec(accent, 20_000)
    codec.fit([text])
    return codec.decode(codec.encode(text))


@pytest.mark.parametrize("seed", range(5))
def test_monotonic_alignment_equals_enumeration(seed):
    frames, tokens = torch.tensor([7, 5, 4, 3, 1]), torch.tensor([3, 4, 4, 1, 1])
    scores = 5 * torch.randn(5, 7, 4, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    scores.requires_grad_()
    sums, best = [], []
    for own, size, count in zip(scores, frames.tolist(), tokens.tolist(), strict=True):
        paths = [np.diff([0, *cuts, size]) for cuts in itertools.combinations(range(1, size), count - 1)]
        totals = torch.stack([own[range(size), np.repeat(range(count), path)].sum() for path in paths])
        sums.append(totals.logsumexp(0))
        best.append([*paths[totals.argmax()], *[0] * (4 - count)])
    found, expected = monotonic.log_sum(scores, frames, tokens), torch.stack(sums)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(own.sum(), scores) for own in (found, expected)))
    assert monotonic.best_durations(scores, frames, tokens).tolist() == best


def test_rounding_keeps_the_total_and_a_frame_for_each_phoneme():
    wanted = np.random.default_rng(0).exponential(2, 500) - 0.5
    frames = whole_frames(wanted)
    assert frames.min() == 1
    assert np.abs(frames.cumsum() - wanted.clip(min=1).cumsum()).max() <= 0.5


def test_the_spectrogram_is_the_one_that_speecht5s_vocoder_takes():
    from transformers import SpeechT5FeatureExtractor

    theirs = SpeechT5FeatureExtractor()(audio_target=SAMPLES, sampling_rate=16_000)["input_values"][0]
    np.testing.assert_allclose(mel_of(SAMPLES), np.maximum(theirs, -5), atol=5e-3)


def test_griffin_lim_converges_on_its_spectrogram():
    mel = mel_of(SAMPLES)
    rebuilt = [griffin_lim(mel, SETTINGS, iterations) for iterations in (1, 24)]
    first, last = (
        np.linalg.norm(10 ** mel_of(own)[:-1] - 10**mel) / np.linalg.norm(10**mel) for own in rebuilt
    )
    assert last < min(0.15, first / 2)


def test_griffin_lim_has_no_seams_between_its_blocks(monkeypatch):
    mel = mel_of(SAMPLES)[:50]
    whole = griffin_lim(mel, SETTINGS, 4)
    monkeypatch.setattr("unigen.synthesis.spectrogram.BLOCK", 7)
    np.testing.assert_allclose(griffin_lim(mel, SETTINGS, 4), whole, atol=1e-4)


@pytest.mark.parametrize("hz", [85, 130, 220, 410])
def test_pitch_follows_a_glide_across_a_silence(hz):
    truth = hz * np.linspace(1, 1.2, 16_000)
    phase = 2 * np.pi * truth.cumsum() / 16_000
    samples = sum(np.sin(n * phase) / abs(n - 2.4) for n in range(1, 9))  # the second harmonic is the loudest
    samples[7000:9500] = 0
    found = np.exp(log_pitch(magnitudes(samples, SETTINGS), SETTINGS))
    np.testing.assert_allclose(found[3:-3], truth[::256][3:-3], rtol=0.03)


def test_time_warping_equals_enumeration():
    def paths(row, column):
        if min(row, column) < 0:
            return []
        before = [path for up, left in ((1, 0), (0, 1), (1, 1)) for path in paths(row - up, column - left)]
        return [[*path, (row, column)] for path in before or [[]]]

    random = np.random.default_rng(0)
    for shape in [(1, 1), (1, 4), (4, 1), *[(4, 5), (5, 3)] * 10]:
        costs = random.random(shape) ** 3
        cheapest = min(([costs[at] for at in path] for path in paths(shape[0] - 1, shape[1] - 1)), key=sum)
        assert warped_mean(costs) == pytest.approx(np.mean(cheapest))


def test_distortion_ignores_gain_and_tempo_and_follows_its_formula():
    mel = mel_of(SAMPLES)
    assert mel_cepstral_distortion(mel.repeat(2, axis=0) + 1, mel) == pytest.approx(0, abs=1e-4)
    ripple = 2 * 0.1 * np.cos(3 * np.pi * (np.arange(80) + 0.5) / 80) / np.log(10)  # 0.1 in one cepstrum
    expected = 10 / np.log(10) * np.sqrt(2 * 0.1**2)
    assert mel_cepstral_distortion(mel[:1] + ripple, mel[:1]) == pytest.approx(expected, rel=1e-4)


def test_text_is_read_out():
    assert phonemes_of("Dr. Lee has 21 cats") == phonemes_of("Doctor Lee has twenty one cats.")
    pauses = [own for own in phonemes_of("Well—no; is it 3.5? Yes!") if own in "_,.?"]
    assert "".join(pauses) == "_,,?_."
    assert phonemes_of("one\0 [[two]]") == phonemes_of("one two")
    assert phonemes_of("Nacht", "de") == ["_", "n", "a", "x", "t", "."]
    with pytest.raises(UserError, match="no such voice"):
        phonemes_of("word", "nowhere")


@pytest.mark.parametrize("word", ["seven ", "777777777 "])
def test_a_long_sentence_loses_nothing(word):
    codec = PhonemeCodec("en-us", 20_000)
    codec.fit([word])
    ids = codec.encode(word * 120)
    assert codec.decode(ids).count("v") == 120 * phonemes_of(word).count("v")
    parts = list(sentences_of(ids, codec))
    assert np.array_equal(np.concatenate(parts), ids[ids != codec.end])
    assert max(map(len, parts)) <= LONGEST_SENTENCE
    assert {codec.symbols[part[0]] for part in parts} == {"_", " "}


PHONEMES = ["_", "ʃ", "iː", ",", "ɹ", "æ", "n", "."]
FESTIVAL = (
    "separator ;\n#\n0.05 125 pau\n0.1 125 pau\n0.2 125 sh\n0.3 125 iy\n0.4 125 r\n0.5 125 ae\n0.6 125 n\n"
)


def textgrid(names):
    intervals = "".join(f'{n / 10}\n{(n + 1) / 10}\n"{name}"\n' for n, name in enumerate(names))
    words = '"IntervalTier"\n"words"\n0\n0.7\n1\n0\n0.7\n"she ran"\n'
    tiers = f'{words}"IntervalTier"\n"phones"\n0\n0.7\n7\n{intervals}'
    return f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n0.7\n<exists>\n2\n{tiers}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.lab", FESTIVAL + "\n"),
        ("a.TextGrid", textgrid(["sil", "SH", "IY1", "R", "AE1", "N", ""])),
        ("a.textgrid", textgrid(["", "ʃ", "iː", "ɹ", "æ", "n", ""])),
    ],
)
def test_labels_are_carried_over_to_the_phonemes(tmp_path, name, text, encoding, newline):
    (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
    assert start_frames(tmp_path / name, PHONEMES, 70, 0.01).tolist() == [0, 10, 20, 29, 30, 40, 50, 60]
    assert start_frames(tmp_path / name, PHONEMES, 8, 0.1).tolist() == list(range(8))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.lab", "she ran", "Festival labels"),
        ("a.lab", "#\n", "no phones"),
        ("a.lab", "#\n0.1 125 pau\n0.2 sh", r"a\.lab:3"),
        ("a.lab", "#\n0.2 125 pau\n0.1 125 sh", r"a\.lab:3"),
        ("a.lab", "#\n9 125 sh", "runs to 9 s"),
        ("a.lab", "#\n0.1 125 k\n0.2 125 s\n0.3 125 t", "not those of its text"),
        ("a.TextGrid", "she ran", "not a TextGrid"),
        ("a.TextGrid", textgrid("abcdefg").replace("phones", "other"), "tier called 'phones'"),
    ],
)
def test_bad_labels_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        start_frames(tmp_path / name, PHONEMES, 70, 0.01)


@pytest.mark.parametrize(
    ("config", "features", "message"),
    [
        ({"sampling_rate": 22_050}, {}, "task.mel.rate=22050, not task.mel.rate=16000"),
        ({"upsample_rates": [8, 5, 5], "model_in_dim": 100}, {}, "task.mel.bins=100 task.mel.hop=200"),
        ({}, {"fmax": 8000}, "task.mel.highest_hz=8000"),
        ({"architectures": ["UnivNetModel"]}, {}, "unigen runs SpeechT5HifiGan"),
    ],
)
def test_a_vocoder_for_other_spectrograms_is_refused(tmp_path, config, features, message):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["SpeechT5HifiGan"]} | config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(features))
    with pytest.raises(UserError, match=message):
        NeuralVocoder(str(tmp_path), SETTINGS)


def touch(folder, names):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).touch()


def test_arctic_is_split_by_sentence(tmp_path):
    voice, names = tmp_path / "cmu_us_bdl_arctic", [f"arctic_a{n:04}" for n in range(130)]
    touch(voice / "wav", [f"{name}.flac" for name in names])
    touch(voice / "lab", [f"{names[0]}.lab"])
    touch(voice / "etc", [])
    (voice / "etc/txt.done.data").write_text("".join(f'( {name} "Say \\"{name}\\"." )\r\n' for name in names))
    corpus = Arctic(Arctic.Config(voice="bdl"), tmp_path)
    splits = [corpus.read(split) for split in ("train", "valid", "test")]
    assert list(map(len, splits)) == [30, 40, 60]
    records = {record.path("target").stem: record for split in splits for record in split}
    assert [records[name].text("source") for name in names] == [f'Say "{name}".' for name in names]
    assert [name for name in names if "alignment" in records[name].fields] == names[:1]
    (voice / "etc/txt.done.data").write_text("\narctic_a0001 Text")
    with pytest.raises(UserError, match=r"txt\.done\.data:2"):
        corpus.read("train")


def test_ljspeech_keeps_unpaired_quotes_and_holds_out_chapters(tmp_path):
    folder = tmp_path / "LJSpeech-1.1"
    touch(folder / "wavs", ["LJ001-0001.wav", "LJ003-0001.wav", "LJ004-0001.wav", "LJ004-0002.wav"])
    lines = ['LJ004-0001|"In 9|"In nine', "LJ004-0002|Plain|", "", "LJ003-0001|b|b", "LJ001-0001|c|c"]
    (folder / "metadata.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    corpus = LjSpeech(LjSpeech.Config(), tmp_path)
    texts = [[record.text("source") for record in corpus.read(own)] for own in ("train", "valid", "test")]
    assert texts == [['"In nine', "Plain"], ["b"], ["c"]]
