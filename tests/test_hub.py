"""Recognisers from transformers, which is their oracle. The models here are tiny and random."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
import transformers

import unigen
from unigen.checkpoint import Checkpoint
from unigen.errors import UserError
from unigen.hub import locate

LETTERS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]
SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "conv_dim": (24, 24, 24),
    "conv_kernel": (20, 8, 9),
    "conv_stride": (10, 4, 8),
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
    "initializer_range": 0.3,
    "vocab_size": len(LETTERS),
}
LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
CLIPS = [
    np.random.default_rng(size).normal(0.1, 0.1, size).astype(np.float32) for size in (9000, 4321, 16_000)
]


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def saved(folder, family="wav2vec2", **settings):
    torch.manual_seed(0)
    network = transformers.AutoModelForCTC.from_config(
        transformers.AutoConfig.for_model(family, **SIZES | settings)
    )
    network.lm_head.bias.data = torch.tensor([1.0, -50, -50, -50, 3, *[0] * 27])
    network.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({letter: n for n, letter in enumerate(LETTERS)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json")
    processor = transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)
    processor.save_pretrained(folder)
    return network.eval(), processor


@pytest.fixture(scope="module")
def name(tmp_path_factory):
    saved(folder := tmp_path_factory.mktemp("tiny"))
    return f"hf:{folder}"


@pytest.fixture
def recordings(tmp_path):
    (tmp_path / "talks/day 2").mkdir(parents=True)
    soundfile.write(tmp_path / "talks/a.wav", CLIPS[0], 16_000)
    soundfile.write(tmp_path / "talks/day 2/a.FLAC", np.tile(CLIPS[2], 35), 16_000)
    return tmp_path / "talks"


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("wav2vec2", {}),
        ("wav2vec2", LARGE | {"adapter_attn_dim": 8}),
        ("hubert", {}),
        ("wavlm", LARGE),
        ("data2vec-audio", {}),
        ("unispeech", {}),
        ("unispeech-sat", {}),
    ],
)
def test_a_padded_batch_gives_what_transformers_does_for_each_clip(tmp_path, family, settings):
    network, processor = saved(tmp_path, family, **settings)
    outputs = unigen.load(f"hf:{tmp_path}", engine="torch").generate([(clip, 16_000) for clip in CLIPS])
    for clip, output in zip(CLIPS, outputs, strict=True):
        logits = network(**processor(clip, sampling_rate=16_000, return_tensors="pt")).logits
        assert output.text.split() == processor.decode(logits[0].argmax(-1)).split()
        assert output.confidence == pytest.approx(
            logits.log_softmax(-1).amax(-1).mean().exp().item(), abs=1e-4
        )


def test_the_int8_engine_is_close_ignores_the_batch_and_needs_no_pytorch(name, recordings):
    inputs = [(clip, 16_000) for clip in CLIPS]
    exact, together = (unigen.load(name, engine=own).generate(inputs) for own in ("torch", "onnx"))
    alone = unigen.load(name, batch_size=1).generate(inputs)
    assert [output.text for output in alone] == [output.text for output in together]
    assert [own.confidence for own in together] == pytest.approx([own.confidence for own in exact], abs=0.01)
    script = f"import sys, unigen; unigen.load({name!r}).generate([{str(recordings / 'day 2/a.FLAC')!r}]); "
    subprocess.run(
        [sys.executable, "-c", script + "assert not {'torch', 'transformers'} & {*sys.modules}"], check=True
    )


@pytest.mark.parametrize("bits", [7, 8])
def test_no_two_neighbouring_weights_overflow_their_sum(bits):
    from unigen.engines.onnx_modules import Int8Product

    torch.manual_seed(0)
    product = Int8Product(linear := torch.nn.Linear(64, 50), bits)
    assert product.weight.int().view(32, 2, 50).sum(dim=1).abs().max() <= 2**bits
    assert (
        (product.weight * product.weight_steps - linear.weight.T).abs() <= 0.501 * product.weight_steps
    ).all()


def test_a_huge_input_leaves_the_others_their_levels():
    from unigen.engines.onnx_modules import FrameScaledLinear

    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 50, bias=False).requires_grad_(False), torch.randn(200, 64)
    inputs[:, 3] *= 100

    def error(sizes):
        layer = FrameScaledLinear(linear, 8, sizes, in_steps=True)
        evened = inputs if layer.evening is None else inputs * layer.evening
        steps = evened.abs().amax(dim=1, keepdim=True) / 127
        return ((evened / steps).round() * steps @ (layer.weight * layer.weight_steps) - linear(inputs)).std()

    assert error(inputs.std(dim=0)) < 0.5 * error(None) < 0.01 * linear(inputs).std()
    assert FrameScaledLinear(linear, 8, inputs[:, 4:].std(dim=0), in_steps=True).evening is None


def test_a_folder_gives_lines_words_and_subtitles(name, recordings, command, tmp_path):
    generate = ("generate", f"checkpoint={name}", "engine=torch", f"input={recordings}")
    status, text, progress = command(*generate)
    assert (status, len(text.splitlines())) == (0, 2)
    assert "00:00:35 of 00:00:35" in progress
    rows = [
        json.loads(line) for line in command(*generate, "format=jsonl", "timestamps=true")[1].splitlines()
    ]
    assert [" ".join(word["word"] for word in row["words"]) for row in rows] == text.splitlines()
    assert 34 < rows[1]["words"][-1]["end"] <= 35

    assert "output=FOLDER" in command(*generate, "format=srt")[2]
    (recordings / "broken.mp3").write_text("not sound")
    assert command(*generate, "format=srt", f"output={tmp_path / 'out'}")[0] == 2
    files = sorted(path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.*"))
    assert files == ["a.srt", "day 2/a.srt"]
    assert "overwrite=true" in command(*generate, "format=srt", f"output={tmp_path / 'out'}")[2]
    (recordings / "A.flac").write_text("")
    assert "would both write" in command(*generate, "format=vtt", f"output={tmp_path / 'out'}")[2]


def test_terms_bring_in_the_beam(name, recordings, command):
    generate = ("generate", f"checkpoint={name}", "engine=torch", f"input={recordings / 'a.wav'}")
    wide = ("decoder.symbols=32", "decoder.cutoff=0", "decoder.term_reward=20")
    assert "ZOE" not in command(*generate)[1].split()
    assert "ZOE" in command(*generate, "terms=[Zoe]", *wide)[1].split()
    assert "has no '6'" in command(*generate, "terms=[Route 66]")[2]
    with pytest.raises(UserError, match="decoder=ctc_beam"):
        unigen.load(name, engine="torch").generate([recordings / "a.wav"], terms=["Zoe"])


def test_fine_tuning_adds_a_decoder_and_moves_the_encoder_gently(name, train, tmp_path, recordings):
    (table := tmp_path / "rows.tsv").write_text(f"audio\ttext\n{recordings / 'a.wav'}\tgo on\n")
    data = (
        f"init={name}",
        f"data.train={table}",
        f"data.valid={table}",
        "train.max_steps=3",
        "train.warmup_steps=0",
    )
    tuned, start = (
        Checkpoint(train(tmp_path / "run", "model=mask_ctc", *data)),
        Checkpoint(locate(name)).weights(),
    )
    moves = {
        key: (weight - start[key]).abs().max() for key, weight in tuned.weights().items() if key in start
    }
    assert 0 < max(move for key, move in moves.items() if key.startswith("encoder.stack")) < 2e-4
    assert not any(move for key, move in moves.items() if key.startswith("encoder.convolutions"))
    assert moves["heads.ctc.output.weight"] < 0.05
    (output,) = unigen.load(tuned.folder, engine="torch", timestamps=True).generate([recordings / "a.wav"])
    assert output.passes > 1
    assert [word.text for word in output.words] == output.text.split()

    table.write_text(f"audio\ttext\n{recordings / 'a.wav'}\tÇa va?\n")
    with pytest.raises(UserError, match=r"rows.tsv:2.*task.vocabulary=learnt"):
        train(tmp_path / "refused", *data)
    codec = Checkpoint(train(tmp_path / "french", "task.vocabulary=learnt", *data)).codecs["target"]
    assert codec.decode(codec.encode("Ça va?")) == "Ça va?"


def test_other_models_are_refused(tmp_path):
    transformers.MambaConfig().save_pretrained(tmp_path / "mamba")
    transformers.Wav2Vec2Config(architectures=["Wav2Vec2ForPreTraining"]).save_pretrained(tmp_path / "bare")
    for folder, reason in (
        ("mamba", "is a mamba model"),
        ("bare", "no CTC layer"),
        ("none/at/all", "cannot load"),
    ):
        with pytest.raises(UserError, match=reason):
            unigen.load(f"hf:{tmp_path / folder}")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_hears_a_long_recording_as_the_cpu_does_and_fine_tunes(name, recordings, command, tmp_path):
    (table := tmp_path / "rows.tsv").write_text(f"audio\ttext\n{recordings / 'a.wav'}\tgo on\n")
    data = (f"init={name}", f"data.train={table}", f"data.valid={table}", "train.max_steps=3")
    assert command("train", "model=mask_ctc", "device=cuda", f"out={tmp_path / 'run'}", *data)[0] == 0
    for checkpoint in (name, tmp_path / "run"):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            cpu, gpu = (
                unigen.load(checkpoint, engine="torch", device=device, timestamps=True).generate(
                    [recordings / "day 2/a.FLAC"]
                )[0]
                for device in ("cpu", "cuda")
            )
        assert [word[:3] for word in gpu.words] == [word[:3] for word in cpu.words]
