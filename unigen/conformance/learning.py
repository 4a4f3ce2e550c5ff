"""Checks that need a model trained on the whole demo budget, and exported."""

import pickle
import subprocess
import sys
from typing import Any, ClassVar

import numpy as np
import pytest

import unigen
from unigen.codecs.mel import MEL
from unigen.conformance.subject import Subject, Trained, content
from unigen.evaluation import Evaluation, evaluate
from unigen.metrics.speech import mel_cepstral_distortion


def _joined(trained: Trained, count: int) -> Any:
    """One input that is far longer than those of the export."""
    if trained.sees:
        return trained.inputs[count]
    if not trained.hears:
        return trained.like(" ".join(trained.inputs[:count]))
    codec = trained.checkpoint.codecs["source"]
    return codec.decode(np.concatenate([codec.encode(item) for item in trained.inputs[:count]]))


def _mistaken(trained: Trained, result: Evaluation) -> float:
    """The percentage of spoken outputs that are nearer to another row's recording than to their own."""
    recordings = [
        trained.checkpoint.codecs["target"].encode(row.example["target"])[:, MEL] for row in trained.rows
    ]
    nearest = [
        np.argmin([mel_cepstral_distortion(output.values["target"].mel, mel) for mel in recordings])
        for output in result.outputs
    ]
    return 100 * float(np.mean(nearest != np.arange(len(nearest))))


class LearningChecks(Subject):
    worst_error: ClassVar[float] = 15.0
    """How far the task's main metric may be from perfect on the demo's test set, in points."""

    @pytest.fixture(scope="class")
    @classmethod
    def learnt(cls, tmp_path_factory: pytest.TempPathFactory) -> Trained:
        budget = cls.preset().get("conformance", {})
        return Trained(cls.train(tmp_path_factory.mktemp("learnt"), {"train.validations": 1, **budget}))

    def test_it_learns_its_demo_task(self, learnt: Trained) -> None:
        task = learnt.checkpoint.task
        result = evaluate(unigen.load(learnt.folder), learnt.rows)
        score = _mistaken(learnt, result) if learnt.speaks else float(result.scores[task.main_metric])
        assert (score if task.lower_is_better else 100 - score) <= self.worst_error

    def test_engines_agree_in_fp32(self, learnt: Trained) -> None:
        pytest.importorskip("onnxruntime")
        engines = [unigen.load(learnt.folder, engine=name, precision="fp32") for name in ("torch", "onnx")]
        for inputs in (learnt.inputs, learnt.inputs[:1], [learnt.tiny], [_joined(learnt, 6), learnt.tiny]):
            eager, compiled = (engine.generate(inputs) for engine in engines)
            assert [(content(row), row.passes) for row in compiled] == [
                (content(row), row.passes) for row in eager
            ]

    def test_a_row_decodes_the_same_in_any_batch_in_int8(self, learnt: Trained) -> None:
        pytest.importorskip("onnxruntime")
        alone, together = (
            [
                content(row)
                for row in unigen.load(learnt.folder, precision="int8", batch_size=size, threads=2).generate(
                    learnt.inputs
                )
            ]
            for size in (1, 64)
        )
        assert np.mean([one == other for one, other in zip(alone, together, strict=True)]) >= 0.99

    def test_a_built_engine_imports_no_pytorch(self, learnt: Trained) -> None:
        pytest.importorskip("onnxruntime")
        item = learnt.inputs[0]
        expected = unigen.load(learnt.folder).generate([item])[0].text
        script = (
            "import pickle, sys, unigen; sys.modules['torch'] = None; "
            "print(unigen.load(sys.argv[1]).generate([pickle.load(sys.stdin.buffer)])[0].text)"
        )
        arguments = [sys.executable, "-X", "utf8", "-c", script, str(learnt.folder)]
        done = subprocess.run(arguments, input=pickle.dumps(item), check=True, stdout=subprocess.PIPE)
        assert done.stdout.decode() == expected + "\n"
