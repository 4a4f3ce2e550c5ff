"""Checks that need only a few steps of training."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from safetensors.torch import load_file

import unigen
from unigen.cli.main import run as command
from unigen.conformance.subject import Subject, Trained, content
from unigen.engines.eager import EagerEngine
from unigen.errors import UserError
from unigen.model import Lesson
from unigen.nn.noise import Noise
from unigen.streams import Batch
from unigen.training.gradient import accumulate
from unigen.training.run import Paused
from unigen.training.state import STATE

BRIEF = {"train.max_steps": 20, "train.warmup_steps": 3, "train.validations": 1, "model.dropout": 0.1}
AWKWARD_TEXT = [
    "bookkeeper aaaa  Schifffahrt",
    "<mask> <blank> <pad> <unk> <s> </s> <0x41>",
    " 模型 🙂 ﬁ é e\u0301 \u00a0\t▁ ▁x▁ y ",
]


class QuickChecks(Subject):
    @pytest.fixture(scope="class")
    @classmethod
    def brief(cls, tmp_path_factory: pytest.TempPathFactory) -> Trained:
        return Trained(cls.train(tmp_path_factory.mktemp("brief"), BRIEF))

    def test_a_row_decodes_the_same_in_any_batch(self, brief: Trained) -> None:
        generator, inputs = unigen.load(brief.folder, engine="torch"), brief.inputs[:16]
        alone, together = [generator.generate([item])[0] for item in inputs], generator.generate(inputs)
        assert [(content(row), row.passes) for row in together] == [
            (content(row), row.passes) for row in alone
        ]
        assert [row.confidence for row in together] == pytest.approx(
            [row.confidence for row in alone], abs=1e-3
        )

    def test_every_input_has_its_output_in_order(self, brief: Trained) -> None:
        generator, (first, second) = unigen.load(brief.folder, engine="torch"), brief.inputs[:2]
        blank: list[Any] = (
            [(np.zeros(0), 16_000), (np.zeros(16_000), 16_000), ""] if brief.hears else ["", " ", "\t"]
        )
        blank = blank if brief.hears else list(map(brief.like, blank))
        texts = [content(row) for row in generator.generate([first, *blank, brief.tiny, second])]
        alone = [content(generator.generate([item])[0]) for item in (first, brief.tiny, second)]
        assert [texts[0], *texts[4:]] == alone
        assert [str(text).strip() for text in texts[1:4]] == ["", "", ""]
        assert generator.generate([]) == []

    def test_only_a_newline_ends_a_line(
        self, brief: Trained, tmp_path: Path, capsys: pytest.CaptureFixture[str]
    ) -> None:
        if brief.is_tagged:
            pytest.skip("an input is more than a line")
        line = "a\u2028b\x85c\x0cd\x1ce"
        if brief.hears:
            shutil.copyfile(brief.inputs[0], tmp_path / line)
        elif brief.sees:
            Image.fromarray(brief.tiny).save(tmp_path / line, "PNG")
        (tmp_path / "in").write_bytes(f"{line}\n\n{line}\r\n{line}".encode())
        files = [f"checkpoint={brief.folder}", f"input={tmp_path / 'in'}", f"output={tmp_path / 'out'}"]
        assert command(["generate", *files, "engine=torch"]) == 0
        if brief.speaks:
            paths = capsys.readouterr().out.split("\n")
            first, *others = (b"%d" % soundfile.info(path).frames if path else b"" for path in paths)
        else:
            first, *others = (tmp_path / "out").read_bytes().split(b"\n")
        assert others == [b"", first, first, b""]

    def test_an_over_long_row_is_refused_alone(self, brief: Trained) -> None:
        if brief.windowed:
            pytest.skip("the task decodes a long recording in windows")
        generator, good = unigen.load(brief.folder, engine="torch"), brief.inputs[0]
        long: Any = (
            (np.full(8000 * 3600, 0.1, np.float32), 8000) if brief.hears else brief.like("word " * 100_000)
        )
        long = Image.new("1", (10_000, 10_000)) if brief.sees else long
        refused, kept = generator.generate([long, good], keep_going=True)
        assert "task.max_" in (refused.error or "")
        assert (kept.error, content(kept)) == (None, content(generator.generate([good])[0]))
        with pytest.raises(UserError, match="input 2"):
            generator.generate([good, long])

    def test_a_long_recording_is_heard_to_its_end(self, brief: Trained) -> None:
        if not brief.windowed:
            pytest.skip("the task refuses long inputs")
        generator = unigen.load(brief.folder, engine="torch", task={"max_seconds": 3})
        samples, rate = generator.codecs["source"].decode(generator.codecs["source"].encode(brief.inputs[0]))
        long = (np.resize(samples, 7 * rate), rate)
        *earlier, last = generator.parts(generator.requests([long]))
        assert len(earlier) > 1
        assert (last.output.error, last.seconds) == (None, (7, 7))
        outputs = generator.generate([long, brief.inputs[0]])
        assert outputs[0].text == "".join(part.output.text for part in (*earlier, last))
        assert outputs[1].text == generator.generate(brief.inputs[:1])[0].text

    def test_rows_that_cannot_align_are_counted(self, brief: Trained) -> None:
        model, batch = brief.checkpoint.model(), brief.batch(range(3)).map(torch.from_numpy)
        target = batch["target"]
        lengths = torch.tensor([2 if brief.speaks else 400, *target.lengths[1:]])
        values = torch.cat([target.values, target.values[:, [0] * 400]], dim=1)
        values[0] = values[0, 0]
        batch = Batch(
            {**batch.streams, "target": replace(target, values=values, lengths=lengths)}, batch.rows
        )
        for name, loss in model(batch, Lesson(0.0, Noise(0, 0, batch.rows))).items():
            assert loss.unaligned == (~model.heads[name].learnable(model.frames(batch), batch)).sum()
            assert 0 <= loss.total < torch.inf

    def test_files_of_unequal_length_are_refused(self, brief: Trained, tmp_path: Path) -> None:
        files = [tmp_path / f"{name}.txt" for name in brief.checkpoint.task.columns]
        if len(files) == 1:
            pytest.skip("the task reads one file")
        for number, file in enumerate(files):
            file.write_text("line\n" * (17 if number else 23))
        with pytest.raises(UserError, match=r"(?s)\b23\b.*\b17\b"):
            self.train(tmp_path / "run", {"data.train": [str(file) for file in files]})

    def test_text_survives_tokenisation(self, brief: Trained) -> None:
        if brief.speaks:
            pytest.skip("the task writes no tokens")
        codec = brief.checkpoint.codecs["target"].tokens()
        assert len({codec.mask, codec.blank, codec.pad, codec.unknown}) == 4
        for text in AWKWARD_TEXT:
            assert codec.decode(codec.encode(text)) == text
            assert codec.special.isdisjoint(codec.encode(text).tolist())

    def test_special_tokens_are_never_written(self, brief: Trained) -> None:
        streams = [brief.checkpoint.codecs[head["stream"]] for head in brief.heads]
        if brief.speaks or any(own.is_derived and not own.follows_data for own in streams):
            pytest.skip("the model writes no tokens")
        model, codec = brief.checkpoint.model(), brief.checkpoint.codecs["target"].tokens()
        with torch.no_grad():  # make them the loudest rows of the output layer
            for embedding in model.embeddings.values():
                embedding.get_parameter("weight")[[codec.mask, codec.pad, codec.unknown]] *= 50
        engine, decoder = EagerEngine(model), unigen.load(brief.folder, engine="torch").decoder
        target = decoder.search(engine, brief.batch(range(8)).map(engine.array)).streams["target"]
        for ids, length in zip(target.values, target.lengths, strict=True):
            assert codec.special.isdisjoint(ids[:length].tolist())

    def test_every_phoneme_is_spoken_at_any_speed(self, brief: Trained) -> None:
        if not brief.speaks:
            pytest.skip("the task writes no speech")
        generator = unigen.load(brief.folder, engine="torch")
        for output in generator.generate(
            [{"source": text, "speed": 4} for text in [*brief.inputs[:3], *AWKWARD_TEXT]]
        ):
            speech = output.values["target"]
            assert len(speech.durations) == len(output.values["source"])
            assert speech.durations.min() > 0
            assert len(speech.samples) == round(speech.durations.sum() * speech.rate)
            assert 0 < np.abs(speech.samples).max() <= 1

    def test_the_gradient_is_the_same_however_a_batch_is_split(self, brief: Trained) -> None:
        def gradient(*parts: range) -> torch.Tensor:
            model = brief.checkpoint.model()
            model.training = True  # augmentation and corruption, but the layers keep dropout off
            for name, part in list(model.named_modules()):
                if isinstance(part, torch.nn.ReLU):  # rounding can move a unit across its kink
                    model.set_submodule(name, torch.nn.SiLU())
            accumulate(model, [brief.batch(part) for part in parts], seed=1, step=2, progress=0.5)
            return torch.cat(
                [weight.grad.flatten() for weight in model.parameters() if weight.grad is not None]
            )

        whole = gradient(range(9))
        assert (gradient(range(1), range(1, 4), range(4, 9)) - whole).norm() < 1e-4 * whole.norm()

    def test_a_resumed_run_equals_an_unbroken_one(self, brief: Trained, tmp_path: Path) -> None:
        with pytest.raises(Paused):
            self.train(tmp_path, BRIEF | {"train.stop_after": 7})
        assert Trained(tmp_path).checkpoint.findings.step == 7
        self.train(tmp_path, {"resume": True})
        for file in (STATE, "model.safetensors"):
            torch.testing.assert_close(
                load_file(tmp_path / file), load_file(brief.folder / file), rtol=0, atol=0
            )

    def test_training_never_overwrites_a_run(self, brief: Trained) -> None:
        before = (brief.folder / "model.safetensors").read_bytes()
        with pytest.raises(UserError, match="never overwritten"):
            self.train(brief.folder, BRIEF)
        with pytest.raises(UserError, match="differs from the run"):
            self.train(brief.folder, {"resume": True, "seed": 5})
        assert (brief.folder / "model.safetensors").read_bytes() == before

    def test_a_checkpoint_works_alone_and_has_no_pickle(self, brief: Trained, tmp_path: Path) -> None:
        inputs = brief.inputs[:3]
        expected = [content(row) for row in unigen.load(brief.folder, engine="torch").generate(inputs)]
        moved = Path(shutil.move(brief.folder, tmp_path / "a=1, b#2 (模型)"))
        try:
            assert [content(row) for row in unigen.load(moved, engine="torch").generate(inputs)] == expected
            for file in (file for file in moved.rglob("*") if file.is_file()):
                stored = file.read_bytes()
                if file.suffix == ".safetensors":
                    assert json.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])
                else:  # neither a pickle, nor the zip of them that torch.save writes
                    assert not stored.startswith((b"\x80", b"PK"))
        finally:
            shutil.move(moved, brief.folder)

    def test_an_option_that_cannot_apply_is_refused(self, brief: Trained) -> None:
        own = brief.checkpoint.options["decoder"]
        option = next(name for name in ("iterations", "beam_size", "no_such_option") if name not in own)
        with pytest.raises(UserError, match=option):
            unigen.load(brief.folder, engine="torch", decoder={option: 10})
