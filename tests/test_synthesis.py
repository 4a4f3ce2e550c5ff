"""The task `tts` as a user meets it."""

import json

import numpy as np
import pytest
import soundfile
import torch

import unigen
from unigen import conformance
from unigen.checkpoint import Checkpoint
from unigen.codecs.mel import ENERGY, PITCH, Utterance
from unigen.errors import UserError
from unigen.outputs import Output
from unigen.training.listening import align_recording
from unigen_data_prep.demo.voice import VOICE, DemoVoice

TEXT = "turn left nine"
FRAME = 0.016


class TestFastSpeech2(conformance.QuickChecks):
    task, model = "tts", "fastspeech2"


@pytest.fixture(scope="module")
def folder(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("voice"), "task=tts", "train.max_steps=100")


@pytest.fixture(scope="module")
def say(folder):
    generator = unigen.load(folder, engine="torch")
    return lambda text=TEXT, **controls: generator.generate([{"source": text, **controls}])[0].values[
        "target"
    ]


def test_validation_saves_sound_and_pictures(folder):
    assert soundfile.info(folder / "samples/100-averaged-1.wav").duration > 0.3
    assert (folder / "samples/100-averaged-1.png").read_bytes().startswith(b"\x89PNG")


def test_the_aligner_finds_a_silence_between_two_recordings(folder):
    checkpoint, records = Checkpoint(folder), DemoVoice(None, None).read("test")[:2]
    first, second = (soundfile.read(record.path("target"))[0] for record in records)
    text = ". ".join(record.text("source").capitalize() for record in records)
    gap = np.resize(first[:400], 16_000)  # a second of its own silence
    example = checkpoint.task.request(text) | {"target": Utterance(text, (np.r_[first, gap, second], 16_000))}
    ends = FRAME * align_recording(checkpoint.model(), checkpoint.codecs, example)[1].cumsum()
    stop = checkpoint.codecs["source"].decode(checkpoint.codecs["source"].encode(text)).index(".")
    assert ends[[stop - 1, stop + 1]] == pytest.approx(len(first) / 16_000 + np.array([-0.05, 1.05]), abs=0.1)


def test_speed_scales_the_length(say, folder):
    plain = len(say().samples)
    assert len(say(speed=0.5).samples) / plain == pytest.approx(2, rel=0.05)
    both = unigen.load(folder, engine="torch", decoder={"speed": 0.5}).generate(
        [{"source": TEXT, "speed": 2}]
    )
    assert len(both[0].values["target"].samples) == plain


@pytest.mark.parametrize(("name", "column"), [("pitch", PITCH), ("energy", ENERGY)])
def test_a_factor_scales_what_the_decoder_is_given(folder, name, column):
    generator, given = unigen.load(folder, engine="torch"), []
    head = generator.engine.model.heads["fastspeech"]
    head.get_submodule(f"embed_{name}").register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    plain, changed = generator.generate([{"source": TEXT, name: factor} for factor in (1, 1.25)])
    np.testing.assert_allclose((given[0].diff(dim=0) * head.spread[column]).exp(), 1.25, rtol=1e-4)
    assert np.array_equal(plain.values["target"].durations, changed.values["target"].durations)


@pytest.mark.exhaustive
def test_a_trained_voice_follows_pitch_and_energy(train, tmp_path):
    generator = unigen.load(train(tmp_path, "task=tts"), engine="torch")
    outputs = generator.generate([{"source": TEXT, "pitch": pitch} for pitch in (0.9, 1.1)])
    codec = generator.codecs["target"]
    low, high = (codec.analyse(Utterance("", own.values["target"][:2]))[:, PITCH] for own in outputs)
    assert np.exp(np.median(high - low)) == pytest.approx(1.1 / 0.9, rel=0.08)
    quiet, loud = generator.generate([{"source": TEXT, "energy": energy} for energy in (0.6, 1.5)])
    assert loud.values["target"].samples.std() > 1.2 * quiet.values["target"].samples.std()


def test_one_duration_changes_alone(say):
    text = f"{TEXT}. Stop track two."
    expected = say(text).durations
    expected[[2, -2]] = 0.48, FRAME
    assert say(text, durations={2: 0.48, len(expected) - 2: 1e-6}).durations == pytest.approx(expected)


@pytest.mark.parametrize(
    ("controls", "message"),
    [
        ({"speed": 0}, "speed=0"),
        ({"pitch": float("nan")}, "pitch=nan"),
        ({"sped": 2}, "did you mean 'speed'"),
        ({"durations": {1: 0}}, "durations="),
        ({"durations": {99: 0.1}}, "phoneme 99"),
        ({"terms": ["left"]}, "cannot honour"),
    ],
)
def test_bad_controls_are_refused(say, controls, message):
    with pytest.raises(UserError, match=message):
        say(**controls)


def test_long_text_is_its_sentences_in_turn(say):
    sentences = ["Call one two.", "Open door six."]
    whole, parts = say(" ".join(sentences * 12)), [say(sentence) for sentence in sentences] * 12
    np.testing.assert_allclose(whole.mel, np.concatenate([part.mel for part in parts]), atol=1e-3)
    assert len(whole.samples) == sum(len(part.samples) for part in parts) > 17 * whole.rate


def test_generate_writes_a_wav_for_each_line_and_overwrites_none(command, folder, say, tmp_path):
    (tmp_path / "in.txt").write_bytes(f"{TEXT}\n\n".encode() + b"\xff\ncall two\n")
    out, line = (
        tmp_path / "out",
        ["generate", f"checkpoint={folder}", "engine=torch", f"input={tmp_path / 'in.txt'}"],
    )
    status, paths, errors = command(*line, f"output={out}")
    assert (status, paths) == (2, f"{out / '00001.wav'}\n\n\n{out / '00004.wav'}\n")
    assert "in.txt:3" in errors
    samples, rate = soundfile.read(out / "00001.wav")
    assert (len(samples), rate) == (len(say().samples), 16_000)
    assert samples.std() == pytest.approx(say().samples.std(), rel=0.05)

    (out / "00001.wav").write_text("mine")
    assert "overwrite=true" in command(*line, f"output={out}")[2]
    assert (out / "00001.wav").read_text() == "mine"
    command(*line, f"output={out}", "overwrite=true")
    assert soundfile.info(out / "00001.wav").frames == len(samples)
    assert "output=FOLDER" in command(*line)[2]
    assert "must be a folder" in command(*line, f"output={tmp_path / 'one.wav'}")[2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.tsv", f'Text\tspeed\tdurations\n{TEXT}\t\t\n{TEXT}\t0.5\t{{"1": 0.32}}\n'),
        ("in.jsonl", f'{{"text": "{TEXT}"}}\n{{"text": "{TEXT}", "speed": 0.5, "durations": {{"1": 0.32}}}}'),
    ],
)
def test_a_table_gives_each_row_its_controls(command, folder, say, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    files = [f"checkpoint={folder}", f"input={tmp_path / name}", f"output={tmp_path}"]
    rows = [
        json.loads(line)
        for line in command("generate", *files, "engine=torch", "format=jsonl")[1].splitlines()
    ]
    assert [row["output"] for row in rows] == [str(tmp_path / f"0000{n}.wav") for n in (1, 2)]
    assert rows[0]["phonemes"][:3] == ["_", "t", "ɜː"]
    for row, speech in zip(rows, (say(), say(speed=0.5, durations={1: 0.32})), strict=True):
        assert row["durations"] == pytest.approx(speech.durations)


def test_a_named_vocoder_makes_the_samples(folder, say, tmp_path):
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    torch.manual_seed(0)
    network = SpeechT5HifiGan(SpeechT5HifiGanConfig(upsample_initial_channel=16, initializer_range=0.2))
    network.save_pretrained(tmp_path)
    speech = (
        unigen.load(folder, engine="torch", task={"vocoder": tmp_path}).generate([TEXT])[0].values["target"]
    )
    expected = network(torch.from_numpy(say().mel)).detach()
    assert expected.std() > 1e-3
    np.testing.assert_allclose(speech.samples, expected, atol=1e-5)


def test_the_recogniser_hears_the_output_but_not_in_validation(folder, say, monkeypatch):
    class Recogniser:
        def generate(self, recordings):
            assert [(len(samples), rate) for samples, rate in recordings] == [(len(say().samples), 16_000)]
            return [Output("TURN RIGHT IT'S NINE")]

    checkpoint = Checkpoint(folder)
    checkpoint.adjust_task({"recogniser": "ears"})
    monkeypatch.setattr(unigen, "load", {"ears": Recogniser()}.get)
    text = "Turn left, it’s nine!"
    given = [{"target": say()}], [{"source": text, "target": Utterance(text, say()[:2])}]
    assert checkpoint.task.assess(*given, quick=False)["wer"] == 25
    assert "wer" not in checkpoint.task.assess(*given, quick=True)


def test_score_compares_lists_of_recordings(command, tmp_path):
    lists = [tmp_path / "first", tmp_path / "second"]
    for number, file in enumerate(lists):
        file.write_text(f"{VOICE}/test/00{number}.opus\n")
    same, other = (
        json.loads(command("score", "task=tts", f"hyp={file}", f"ref={lists[0]}", "format=json")[1])
        for file in lists
    )
    assert same == {"mcd": 0, "length_error": 0}
    assert other["mcd"] > 1


def test_fastspeech_learns_the_durations_that_it_is_given(train, tmp_path):
    """No aligner would find these: they have nothing to do with the sound."""
    (tmp_path / "a.lab").write_text("#\n0.08 1 pau\n0.48 1 n\n0.56 1 ay\n0.72 1 n\n")
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 12_800), 16_000)
    table = tmp_path / "rows.csv"
    table.write_text("audio,text,alignment\n" + "a.wav,nine,a.lab\n" * 2)
    data = [f"data.{split}={table}" for split in ("train", "valid")]
    options = ["model=fastspeech", "task.alignments=true", "model.width=32", "model.dropout=0"]
    folder = train(
        tmp_path / "run", "task=tts", *data, *options, "train.max_steps=100", "train.warmup_steps=5"
    )
    generator = unigen.load(folder, engine="torch")
    durations = generator.generate(["nine"])[0].values["target"].durations
    assert durations[:4] == pytest.approx([0.08, 0.4, 0.08, 0.16], abs=1.1 * FRAME)
    assert Checkpoint(folder).findings.scores["duration_error"] <= 1000 * FRAME
    with pytest.raises(UserError, match="model=fastspeech2"):
        generator.generate([{"source": "nine", "pitch": 1.2}])
    with pytest.raises(UserError, match="model=fastspeech2"):
        unigen.load(folder, engine="torch", decoder={"energy": 2})
