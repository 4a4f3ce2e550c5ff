"""Reading recordings, cutting them into windows, and joining the windows' words."""

import io
from itertools import pairwise, product
from threading import current_thread

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from unigen import plugins
from unigen.codecs.audio import AudioCodec
from unigen.codecs.recordings import Clip, windows
from unigen.codecs.text import TextCodec
from unigen.decoder_choice import create_decoder
from unigen.decoders.favoured import FavouredWords
from unigen.decoders.prefixes import PrefixSearch
from unigen.decoders.timed import token_spans
from unigen.engine import Engine
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.subtitles import subtitles
from unigen.words import Seam, Word, spell, words_of

RATE, FRAME = 16_000, 320
AUDIO = AudioCodec(RATE, 60)
SYMBOLS = ["<pad>", "|", "A", "B", "C"]
TONE = np.sin(np.arange(3 * RATE) * np.linspace(0.05, 0.3, 3 * RATE)).astype(np.float32) / 2
quick = settings(max_examples=40, deadline=None, derandomize=True)


def mp3(samples):
    soundfile.write(file := io.BytesIO(), samples, RATE, format="MP3")
    return file.getvalue()


def test_joined_mp3_files_are_read_to_the_end():
    assert len(AUDIO.encode(mp3(TONE))) == len(TONE)
    assert 9 <= len(AUDIO.encode(mp3(TONE) * 3)) / RATE < 9.5


def test_joined_ogg_files_and_a_wav_with_no_length_are_read_to_the_end():
    files = [io.BytesIO() for _ in range(3)]
    for file, form in zip(files, ("OGG", "OGG", "WAV"), strict=True):
        soundfile.write(file, TONE, RATE, format=form)
    first, second, wav = (file.getvalue() for file in files)
    assert len(AUDIO.encode(first + second)) / RATE == pytest.approx(6, abs=0.1)
    assert len(AUDIO.encode(wav[:4] + bytes(4) + wav[8:40] + bytes(4) + wav[44:])) == len(TONE)


def saved(form, subtype=None):
    soundfile.write(file := io.BytesIO(), TONE, RATE, subtype, format=form)
    return file.getvalue()


@pytest.mark.parametrize(
    "form", [("WAV",), ("RF64",), ("AIFF",), ("FLAC",), ("MP3",), ("OGG", "OPUS")], ids=str
)
def test_a_truncated_file_is_refused_on_opening(form, capsys):
    whole = saved(*form)
    assert len(AUDIO.encode(whole)) == len(TONE)
    for size in (len(whole) // 2, len(whole) - 50):
        with pytest.raises(UserError, match="cut short"):
            next(windows(whole[:size], 0.1, 0))
    assert not capsys.readouterr().err


@pytest.mark.parametrize("form", [("FLAC",), ("MP3",), ("OGG", "OPUS")], ids=str)
def test_a_file_with_a_spoilt_middle_is_refused(form):
    content = bytearray(saved(*form))
    middle = len(content) // 2
    content[middle : middle + 900] = np.random.default_rng(0).bytes(900)
    with pytest.raises(UserError, match="cannot read the recording"):
        AUDIO.encode(bytes(content))


def test_what_writers_leave_around_whole_sound_is_no_damage(capsys):
    wav, tag = saved("WAV"), b"TAG" + bytes(125)
    piped = wav[:4] + b"\xff" * 4 + wav[8:40] + b"\xff" * 4 + wav[44:]
    for content in (piped, mp3(TONE) + tag, mp3(TONE) + bytes(300), saved("OGG", "OPUS") + tag):
        assert len(AUDIO.encode(content)) == len(TONE)
    assert not capsys.readouterr().err


def test_an_ogg_file_that_ends_between_pages_is_reported(capsys):
    assert len(AUDIO.encode(saved("OGG", "OPUS").rpartition(b"OggS")[0])) < len(TONE)
    assert "may be cut short" in capsys.readouterr().err


def test_a_videos_sound_keeps_its_time(tmp_path):
    with av.open(tmp_path / "film.mkv", "w") as file:
        picture, sound = file.add_stream("ffv1", rate=1), file.add_stream("flac", rate=RATE, layout="mono")
        still = av.VideoFrame(640, 480, "yuv420p")
        frame = av.AudioFrame.from_ndarray(TONE[None], format="fltp", layout="mono")
        still.pts, frame.rate, frame.pts = 0, RATE, 5 * RATE
        file.mux([*picture.encode(still), *picture.encode(None), *sound.encode(frame), *sound.encode(None)])
    assert np.flatnonzero(AUDIO.encode(tmp_path / "film.mkv"))[[0, -1]] / RATE == pytest.approx(
        [5, 8], abs=0.06
    )


def test_a_phone_recording_opens(tmp_path):
    with av.open(tmp_path / "memo.m4a", "w") as file:
        stream = file.add_stream("aac", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(TONE[None], format="fltp", layout="mono")
        frame.rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    assert np.corrcoef(AUDIO.encode(tmp_path / "memo.m4a")[: len(TONE)], TONE)[0, 1] > 0.99


def test_a_playlist_is_not_followed(tmp_path):
    (tmp_path / "real.mp3").write_bytes(mp3(TONE))
    (tmp_path / "list.mp3").write_text(f"ffconcat version 1.0\nfile '{tmp_path / 'real.mp3'}'\n")
    with pytest.raises(UserError, match=r"list.mp3 as audio"):
        AUDIO.encode(tmp_path / "list.mp3")


def test_a_clip_is_its_stretch_of_the_file(tmp_path):
    soundfile.write(path := tmp_path / "tone.wav", TONE, RATE, "FLOAT")
    assert np.array_equal(AUDIO.encode(Clip(path, 0.5, 2)), TONE[RATE // 2 : 2 * RATE])
    assert np.array_equal(AUDIO.encode(Clip(path, 2, 3.2)), TONE[2 * RATE :])
    with pytest.raises(UserError, match=r"lasts 3.00 s"):
        AUDIO.encode(Clip(path, 2, 9))


@quick
@given(st.integers(1, 3000), st.floats(1, 8), st.floats(0, 2))
def test_windows_share_out_the_recording(frames, seconds, context):
    samples = np.random.default_rng(frames).normal(size=(frames, 2)).astype(np.float32)
    found = list(windows((samples, 100), seconds, context))
    assert (found[0].own_start, found[-1].own_end) == (0, frames / 100)
    assert all(one.own_end == other.own_start < one.duration for one, other in pairwise(found))
    for (held, _), start, own_start, own_end, _ in found:
        assert len(held) <= 100 * seconds
        assert start <= own_start < own_end <= start + len(held) / 100 + 1e-9
        assert np.array_equal(held, samples[round(100 * start) :][: len(held)])


def test_windows_meet_in_a_pause():
    samples = np.ones(3000, np.float32)
    samples[1300:1350] = 0
    assert 13 < next(windows((samples, 100), 20, 1)).own_end < 13.5


class LevelReader(Engine):
    """A recogniser for signals whose level in each frame is a symbol's id. It mishears a window's edges."""

    xp = np

    def run(self, stage, values, lengths):
        path = np.rint(10 * values[:, FRAME // 2 :: FRAME]).astype(int)
        frames, tokens = lengths // FRAME, np.zeros_like(path)
        counts = np.zeros_like(frames)
        for row, size in enumerate(frames):
            path[row, [0, size - 1]] = np.where(path[row, [0, size - 1]] > 1, 4, 0)
            own = path[row, :size]
            written = own[(own > 0) & (np.diff(own, prepend=0) != 0)]
            tokens[row, : len(written)], counts[row] = written, len(written)
        return tokens, counts, np.ones(len(path)), path, np.full(path.shape, 0.75), frames

    def to_numpy(self, array):
        return array


def level_reader(**options):
    task = plugins.create("task", {"name": "asr", "vocabulary": "borrowed", "max_seconds": 8})
    codecs = task.codecs()
    codecs["target"].adopt(SYMBOLS, {"blank": 0}, "|")
    return Generator(
        task, codecs, create_decoder({"name": "ctc"}, {"ctc": {}}, codecs), LevelReader(), **options
    )


@pytest.mark.parametrize(("seed", "batch_size"), [(0, None), (1, 3), (2, None)])
def test_a_long_recording_gives_each_word_once_at_its_time(seed, batch_size):
    chance, path, spoken = np.random.default_rng(seed), [0], []
    for _ in range(300):  # with no pause long enough to hold a cut
        letters = chance.integers(2, 4, chance.integers(1, 5))
        spoken.append(("".join(SYMBOLS[letter] for letter in letters), len(path) * FRAME / RATE))
        path += [frame for letter in letters for frame in (letter, letter, 0)] + [1]
    signal = (np.repeat([*path, 0], FRAME) / 10, RATE)
    short = (signal[0][: 7 * FRAME * 2], RATE)
    generator = level_reader(timestamps=True, batch_size=batch_size)
    before, output, after = generator.generate([short, signal, short])
    assert output.text == " ".join(text for text, _ in spoken)
    assert [word.start for word in output.words] == pytest.approx([start for _, start in spoken], abs=0.045)
    assert {word.confidence for word in output.words} == {0.75}
    assert before == after
    assert len(list(generator.parts([{"source": signal}]))) > 6


def test_a_recording_that_fails_midway_is_refused_alone():
    broken = np.full(30 * RATE, 0.2)
    broken[-1] = np.nan
    refused, kept = level_reader().generate([(broken, RATE), (broken[:RATE], RATE)], keep_going=True)
    assert (refused.text, kept.error) == ("", None)
    assert "not numbers" in refused.error


def test_recordings_are_read_side_by_side_only_if_they_last(tmp_path, monkeypatch):
    threaded = pytest.importorskip("unigen.engines.onnx").OnnxEngine(lambda _: {}, None, "", threads=2)
    generator, readers, encode = level_reader(), set(), AudioCodec.encode
    signals = [np.repeat([0, *[2, 0] * count], FRAME) / 10 for count in (3, 1, 200, 2, 5, 4, 6)]
    expected = [output.text for output in generator.generate([(own, RATE) for own in signals])]

    def passing():
        for signal in signals:
            soundfile.write(path := tmp_path / "now.wav", signal, RATE)
            yield path
            path.unlink()

    threaded.run = generator.engine.run
    generator.engine = threaded
    monkeypatch.setattr(AudioCodec, "encode", lambda *own: readers.add(current_thread()) or encode(*own))
    assert [output.text for output in generator.generate(passing())] == expected
    readers.clear()
    short = [(own, RATE) for own in signals if len(own) < RATE]
    *outputs, lost = generator.generate([*short, tmp_path / "none.wav"], keep_going=True)
    assert [output.text for output in outputs] == expected[:2] + expected[3:]
    assert "none.wav" in lost.error
    assert current_thread() not in readers


def test_a_word_that_two_windows_time_differently_is_taken_once():
    for first, second in product((9.7, 9.85), repeat=2):  # its middle falls on either side of the cut
        seam = Seam()
        taken = seam.take([Word("on", first, first + 0.5, 1)], 0, 0, 10)
        taken += seam.take([Word("on", second - 9, second - 8.5, 1)], 9, 10, 20)
        assert len(taken) == 1
    seam = Seam()
    assert seam.take([Word("on", 9.94, 9.98, 1)], 0, 0, 10)
    assert seam.take([Word("on", 1, 1.04, 1), Word("on", 1.5, 2, 1)], 9, 10, 20) == [Word("on", 10.5, 11, 1)]


@quick
@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.lists(st.integers(1, 3), max_size=8))
def test_any_tokens_get_times_in_order(path, tokens):
    spans = token_spans(np.array(tokens), np.array(path), np.full(len(path), 0.9), blank=0)
    edges = [0, *spans[:, :2].flatten(), len(path)]
    assert edges == sorted(edges)
    assert ((spans[:, 2] > 0) & (spans[:, 2] <= 0.9)).all()


def test_a_token_that_the_path_does_not_spell_is_doubtful():
    path, certainty = np.array([0, 1, 1, 0, 2, 0, 0, 0]), np.array([1, 0.5, 0.9, 1, 0.8, 1, 0.6, 1])
    spans = token_spans(np.array([1, 3, 4]), path, certainty, blank=0)
    assert spans[0] == pytest.approx([1, 3, 0.9])
    assert spans[1:, 2].max() <= 0.4


@pytest.fixture(scope="module")
def subwords():
    codec = TextCodec(300, 100)
    codec.fit(["new york is not newark", "the yorkshire news"] * 3)
    return codec


@pytest.mark.parametrize(("text", "count"), [("new york, née", 3), ("在 New York 住了", 5), ("你好。", 2)])
def test_words_spell_the_text(subwords, text, count):
    tokens = subwords.encode(text)
    words = words_of(subwords, tokens, np.array([[n, n + 1, 0.5] for n in range(len(tokens))]))
    assert (spell(words).strip(), len(words)) == (text, count)
    assert all(one.start < one.end <= other.start for one, other in pairwise(words))


def test_subtitles():
    words = [
        Word("<b>&", 0.25, 0.5, 1),
        Word("done.", 0.5, 1, 1),
        Word("next", 1.2, 2, 1),
        Word("late", 3599, 3600.0004, 1),
    ]
    assert "".join(subtitles(words, "srt")) == (
        "1\n00:00:00,250 --> 00:00:01,200\n<b>& done.\n\n"
        "2\n00:00:01,200 --> 00:00:02,500\nnext\n\n"
        "3\n00:59:59,000 --> 01:00:00,000\nlate\n\n"
    )
    assert (
        "".join(subtitles(words[:1], "vtt"))
        == "WEBVTT\n\n1\n00:00:00.250 --> 00:00:00.500\n&lt;b&gt;&amp;\n\n"
    )
    cues = [
        cue.strip().split("\n")[2:]
        for cue in subtitles([Word("word", n / 9, n / 9, 1) for n in range(99)], "srt")
    ]
    assert all(len(lines) <= 2 and max(map(len, lines)) <= 42 for lines in cues)
    assert sum(line.count("word") for lines in cues for line in lines) == 99


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        ("new york", 11),
        ("New  York!", 11),
        ("new yorkshire", 3),
        ("newark anew", 0),
        ("née new new", 9),
        ("在北京住", 2),
    ],
)
def test_only_whole_terms_earn_the_reward(subwords, text, letters):
    favoured = FavouredWords(["New York", "new", "NÉE", "北京"], subwords, reward=2)
    state, total = favoured.start, 0
    for token in subwords.encode(text).tolist():
        state, earned = favoured.extend(state, token)
        total += earned
    assert total + favoured.end(state) == pytest.approx(2 * letters)


@pytest.mark.parametrize("seed", range(4))
def test_the_beam_with_terms_finds_what_enumeration_does(seed):
    codec = level_reader().codecs["target"]
    probabilities, masses = np.random.default_rng(seed).dirichlet(np.ones(4), 5), {}
    for path in product(range(4), repeat=5):
        tokens = tuple(now for last, now in pairwise((0, *path)) if now and now != last)
        masses[tokens] = masses.get(tokens, 0) + probabilities[range(5), path].prod()
    ranks = {
        own: np.log(mass) + 2 * codec.decode(np.array(own, int)).split().count("BA")
        for own, mass in masses.items()
    }
    search = PrefixSearch(0, 1000, FavouredWords(["ba"], codec, reward=1), weight=1)
    found = search.run(enumerate(frame) for frame in probabilities)
    assert {tuple(own.tokens): own.rank for own in found} == pytest.approx(ranks)
