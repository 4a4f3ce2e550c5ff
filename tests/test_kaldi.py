from pathlib import Path

import numpy as np
import pytest
import soundfile

from unigen.codecs.audio import AudioCodec
from unigen.codecs.recordings import Clip
from unigen.data.kaldi import read_utterances
from unigen.data.splits import Splits
from unigen.errors import UserError
from unigen_tasks.asr import SpeechRecognition

RAMP = np.linspace(0.1, 0.9, 32000, dtype=np.float32)
SCP, TEXT = "a audio/a.wav\nb audio/with space.wav\n", "b  TWO WORDS\na ONE\n"


@pytest.fixture
def folder(tmp_path):
    """Write files into `data/train` of a recipe with two recordings."""
    (tmp_path / "audio").mkdir()
    for name in ("a.wav", "with space.wav"):
        soundfile.write(tmp_path / "audio" / name, RAMP, 16000, "FLOAT")
    (tmp_path / "data/train").mkdir(parents=True)

    def write(**files):
        for name, content in files.items():
            (tmp_path / "data/train" / name.replace("_", ".")).write_bytes(content.encode())
        return tmp_path / "data/train"

    return write


def read(folder, **options):
    records = Splits({"train": [str(folder)], **options}, SpeechRecognition.columns).read("train")
    return [(record.media("source"), record.text("target")) for record in records]


def test_lines_join_by_id_and_paths_start_from_the_recipe(folder, tmp_path):
    expected = [(tmp_path / "audio/a.wav", "ONE"), (tmp_path / "audio/with space.wav", "TWO WORDS")]
    assert read(folder(wav_scp=SCP, text=TEXT)) == expected
    untidy = {"wav_scp": "\ufeff" + SCP.replace("\n", " \r\n\r\n"), "text": TEXT.replace("a ", "a\t").strip()}
    assert read(folder(**untidy)) == expected


def test_a_relative_folder_and_paths_from_the_working_folder(folder, tmp_path, monkeypatch):
    folder(wav_scp="a a.wav\n", text="a\n")
    monkeypatch.chdir(tmp_path / "audio")
    ((path, text),) = read(Path("../data/train"))
    assert path.samefile(tmp_path / "audio/a.wav") and text == ""


def test_segments_cut_the_recordings(folder):
    rows = read(folder(wav_scp=SCP, segments="x a 0.5 1.25\ny a 1.5 -1\n", text="y Y\nx X\n"))
    assert [text for _, text in rows] == ["X", "Y"]
    for (clip, _), expected in zip(rows, (RAMP[8000:20000], RAMP[24000:]), strict=True):
        assert np.array_equal(AudioCodec(16000, 60).encode(clip), expected)


def test_utterances_need_no_text(folder, tmp_path):
    data = folder(wav_scp=SCP, segments="x a 0 1\n")
    assert read_utterances(data) == {"x": (f"{data}/segments:1", Clip(tmp_path / "audio/a.wav", 0, 1))}


def test_columns_name_another_file_of_text(folder):
    data = folder(wav_scp=SCP, text=TEXT, text_lc="a one\nb two\n")
    assert [text for _, text in read(data, columns=["wav.scp", "text.lc"])] == ["one", "two"]


def test_a_command_is_refused_and_not_run(folder, tmp_path, command):
    data = folder(wav_scp=f"a audio/a.wav\nb touch {tmp_path}/ran | \n", text=TEXT)
    status, _, error = command("train", "task=asr", f"data.train={data}", f"out={tmp_path}/run")
    assert status == 2 and "wav.scp:2" in error and "never runs" in error and "WAV or FLAC" in error
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav_scp": "a raw.ark:17\n"}, "wav.scp:1: .* archive"),
        ({"wav_scp": "a -\n"}, "wav.scp:1: expected"),
        ({"wav_scp": SCP + "c\n"}, "wav.scp:3: expected"),
        ({"text": TEXT + "a AGAIN\n"}, "text:3: a is already on .*text:2"),
        ({"text": TEXT + "c THREE\n"}, "text:3: the utterance c has no audio"),
        ({"text": "a ONE\n"}, "wav.scp:2: the utterance b has no line"),
        ({"segments": "a a 0\n"}, "segments:1: expected"),
        ({"segments": "a a 0,5 1\n"}, "segments:1: expected"),
        ({"segments": "a c 0 1\n"}, "segments:1: wav.scp has no recording c"),
        ({"segments": "a a 1 1\n"}, "segments:1: a segment cannot"),
        ({"segments": "a a 0 nan\n"}, "segments:1: a segment cannot"),
        ({"wav_scp": "", "text": ""}, "holds no rows"),
    ],
)
def test_faults_are_named_with_their_line(folder, files, message):
    with pytest.raises(UserError, match=message):
        read(folder(**{"wav_scp": SCP, "text": TEXT} | files))


def test_other_folders_and_tasks_are_refused(folder):
    with pytest.raises(UserError, match=r"no wav\.scp.*features"):
        read(folder(feats_scp="a raw.ark:17\n"))
    with pytest.raises(UserError, match="text: no such file"):
        read(folder(wav_scp=SCP))
    with pytest.raises(UserError, match="folder of speech"):
        Splits({"train": [str(folder(text=TEXT))]}, {"source": (), "target": ()}).read("train")
