import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from unigen.codecs.audio import AudioCodec
from unigen.codecs.text import TextCodec
from unigen.errors import RowTooLong, UserError

AUDIO = AudioCodec(16_000, max_seconds=2)


@pytest.fixture(scope="module")
def text():
    codec = TextCodec(400, max_tokens=200)
    codec.fit(["a little book", "<mask> and <s> are text", "all good", "x ▁ y"] * 5)
    return codec


@settings(derandomize=True, max_examples=300)
@given(
    st.text(max_size=20)
    | st.lists(st.sampled_from(["▁", " ", "a", "<mask>", "book", "\n"]), max_size=8).map("".join)
)
def test_any_text_survives(text, value):
    ids = text.encode(value)
    assert text.decode(ids) == (value if value.strip() else "")
    assert text.special.isdisjoint(ids.tolist())


def test_text_past_the_limit_is_refused(text):
    assert len(text.encode(" ".join(["book"] * 200))) == 200
    with pytest.raises(RowTooLong, match="max_tokens=200"):
        text.encode(" ".join(["book"] * 201))


def test_many_distinct_characters_do_not_overflow_the_vocabulary():
    codec, line = TextCodec(400, max_tokens=9000), "".join(map(chr, range(0x4E00, 0x4E00 + 2000)))
    codec.fit([line[at : at + 20] for at in range(0, 2000, 20)])
    assert codec.decode(codec.encode(line)) == line


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 44_100, 2, None),
        ("a.flac", 8000, 1, None),
        ("a.ogg", 48_000, 2, "OPUS"),
        ("a.mp3", 22_050, 1, None),
    ],
)
def test_any_format_rate_and_channel_count_gives_the_same_tone(tmp_path, name, rate, channels, subtype):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
    soundfile.write(tmp_path / name, np.tile(tone[:, None], channels), rate, subtype)
    for value in (tmp_path / name, str(tmp_path / name), (tmp_path / name).read_bytes()):
        samples = AUDIO.encode(value)
        assert samples.shape == (16_000,)
        assert np.abs(np.fft.rfft(samples)).argmax() == 440


def test_channels_in_opposite_phase_are_not_taken_for_silence():
    tone = np.sin(np.arange(1000) / 5)
    assert np.abs(AUDIO.encode((np.stack([tone, -tone], axis=1), 16_000))).max() > 0.9


def test_bad_recordings_are_refused_by_name(tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "long.wav", np.ones(48_000), 16_000)
    for name, message in [("text.wav", "text.wav as audio"), ("none.wav", "none.wav"), ("long.wav", "3.0 s")]:
        with pytest.raises(UserError, match=message):
            AUDIO.encode(tmp_path / name)
    with pytest.raises(UserError, match="not numbers"):
        AUDIO.encode((np.full(100, np.nan), 16_000))
    with pytest.raises(UserError, match="channels"):
        AUDIO.encode((np.ones((2, 16_000)), 16_000))
