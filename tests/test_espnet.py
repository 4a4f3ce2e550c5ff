"""Importing from ESPnet, with ESPnet as the oracle: it builds each model, and decodes one clip at a time."""

import argparse
import contextlib
import copy
import functools
import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import sentencepiece
import soundfile
import torch
import yaml

import unigen
from unigen.checkpoint import Checkpoint
from unigen.config import merge
from unigen.data.batching import collate
from unigen.data.records import PAIR
from unigen.data.splits import Splits
from unigen.hub.espnet import Files, convert

needs_espnet = pytest.mark.skipif(not find_spec("espnet2"), reason="ESPnet is not installed")
needs_onnx = pytest.mark.skipif(not find_spec("onnxruntime"), reason="ONNX Runtime is not installed")

load = functools.partial(unigen.load, threads=1)

RECORDS = Splits({"name": "demo_asr"}, PAIR).read("valid")[:12]
TEXTS = [record.text("target") for record in RECORDS]
LETTERS = ["<blank>", "<unk>", "<space>", *sorted({*"".join(TEXTS)} - {" "}), "<sos/eos>"]
MASK_CTC = {
    "token_type": "char",
    "token_list": LETTERS,
    "frontend_conf": {"fs": "16k", "n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 24},
    "encoder": "conformer",
    "encoder_conf": {
        "output_size": 32,
        "attention_heads": 2,
        "linear_units": 48,
        "num_blocks": 2,
        "macaron_style": True,
        "cnn_module_kernel": 7,
    },
    "model": "maskctc",
    "model_conf": {"ctc_weight": 0.3},
    "decoder": "mlm",
    "decoder_conf": {"attention_heads": 4, "linear_units": 40, "num_blocks": 2},
}
CTC = {"model": "espnet", "decoder": None, "model_conf": {"ctc_weight": 1.0}}
GLOBAL = {"normalize": "global_mvn", "normalize_conf": {"stats_file": "stats/feats_stats.npz"}}


@functools.cache
def clips():
    """Speech of several lengths over a little noise, as a microphone gives it."""
    import soxr

    recordings = (soxr.resample(*soundfile.read(record.path("source")), 16000) for record in RECORDS)
    noise = np.random.default_rng(0).normal(0, 0.002, 32000)
    sizes = (32000, 3001, 16160, 8319, 23999)
    return [
        (np.resize(samples, size) + noise[:size]).astype(np.float32)
        for samples, size in zip(recordings, sizes, strict=False)
    ]


def write_model(folder, *changes):
    """A recipe's folder, with random weights that are uneven enough to tell any two tensors apart."""
    from espnet2.tasks.asr import ASRTask

    settings = merge(
        ASRTask.get_default_config(), dict.fromkeys(("model_conf", "encoder_conf", "decoder_conf"))
    )
    settings = merge(settings, MASK_CTC, *changes)
    for name in ("exp", "stats"):
        (folder / name).mkdir(exist_ok=True)
    means = np.linspace(-3, -8, settings["frontend_conf"]["n_mels"])
    np.savez(folder / "stats/feats_stats.npz", count=10, sum=10 * means, sum_square=10 * (means**2 - means))
    (folder / "exp/config.yaml").write_text(yaml.safe_dump(settings))
    torch.manual_seed(0)
    with contextlib.chdir(folder):
        model = ASRTask.build_model(argparse.Namespace(**copy.deepcopy(settings))).eval()
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim == 1 and not name.startswith("normalize."):
            tensor += 0.2 * torch.randn_like(tensor).clamp(-3, 3)
    model.ctc.ctc_lo.weight.data *= 8
    if settings["model"] == "maskctc":
        for name, weight in model.decoder.named_parameters():  # so that each fill depends on the others
            weight.data *= 1 if weight.ndim == 1 else 0.2 if "embed" in name else 5
        model.decoder.output_layer.bias.data[-1] = -100  # no trained model writes a mask
        model.decoder.output_layer.bias.data[0] += 3  # but one may write a blank
    torch.save(model.state_dict(), folder / "exp/model.pth")
    return model


def files(folder):
    return {"config": str(folder / "exp/config.yaml"), "weights": str(folder / "exp/model.pth")}


def import_into(command, folder, *options):
    paths = (f"{name}={path}" for name, path in files(folder).items())
    return command("import", "espnet", *paths, f"out={folder / 'out'}", *options)


@torch.no_grad()
def their_states(model, clip):
    states = model.encode(torch.from_numpy(clip)[None], torch.tensor([len(clip)]))[0]
    return (states[0] if isinstance(states, tuple) else states)[0]


def our_ids(generator):
    """Of all the clips in one batch."""
    batch = collate([{"source": clip} for clip in clips()], range(len(clips())), generator.codecs)
    found = generator.decoder.search(generator.engine, batch.map(generator.engine.array)).streams["target"]
    return [ids[:length].tolist() for ids, length in zip(found.values, found.lengths, strict=True)]


def our_texts(generator):
    return [output.text for output in generator.generate([(clip, 16000) for clip in clips()])]


def their_results(folder, **options):
    from espnet2.bin.asr_inference_maskctc import Speech2Text

    with contextlib.chdir(folder):
        recognise = Speech2Text("exp/config.yaml", "exp/model.pth", **options)
        results = [recognise(clip)[0] for clip in clips()]
    return [" ".join(result[0].split()) for result in results], [result[2] for result in results]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    from unigen.cli.main import run

    folder = tmp_path_factory.mktemp("recipe")
    write_model(folder, GLOBAL)
    (folder / "data").mkdir()
    for number, clip in enumerate(clips()):
        soundfile.write(folder / f"data/{number}.wav", clip, 16000, "FLOAT")
    (folder / "data/wav.scp").write_text("".join(f"u{n} data/{n}.wav\n" for n in range(len(clips()))))
    (folder / "data/text").write_text("".join(f"u{n} {TEXTS[n][:2]}\n" for n in range(len(clips()))))
    assert import_into(lambda *arguments: run(list(arguments)), folder, f"calibration={folder / 'data'}") == 0
    return folder


VARIANTS = {
    "legacy": {},
    "latest": {"encoder_conf": {"rel_pos_type": "latest"}},
    "short_table": {"encoder_conf": {"max_pos_emb_len": 2000, "activation_type": "selu"}},
    "absolute": {"encoder_conf": {"pos_enc_layer_type": "abs_pos", "selfattention_layer_type": "selfattn"}},
    "plain": {"encoder_conf": {"macaron_style": False, "use_cnn_module": False, "activation_type": "relu"}},
    "conditioned": {"encoder_conf": {"interctc_layer_idx": [1], "interctc_use_conditioning": True}},
    "intermediate": {"encoder_conf": {"interctc_layer_idx": [1]}},
    **{
        name: {"encoder_conf": {"input_layer": name}} for name in ("conv2d1", "conv2d2", "conv2d6", "conv2d8")
    },
    "whole_window": {"frontend_conf": {"win_length": None, "hop_length": 128, "window": "hamming"}},
    "odd_window": {"frontend_conf": {"win_length": 321, "window": None, "htk": True, "fmin": 100}},
    "global": GLOBAL,
    "global_means": merge(GLOBAL, {"normalize_conf": {"norm_vars": False}}),
    "own_variances": {"normalize_conf": {"norm_vars": True}},
    "only_variances": {"normalize_conf": {"norm_vars": True, "norm_means": False}},
    "raw": {"normalize": None},
}


@needs_espnet
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_row_of_a_batch_has_espnets_states(variant, tmp_path):
    theirs = write_model(tmp_path, CTC, VARIANTS[variant])
    imported = convert(Files(**files(tmp_path)))
    short = clips()[0][:300]  # too short for ESPnet, which must not upset the others
    batch = imported.codecs["source"].collate([*clips(), short]).map(torch.from_numpy)
    with torch.no_grad():
        memory = imported.model.encode(batch.values, batch.lengths)
        alone = imported.codecs["source"].collate([short]).map(torch.from_numpy)
        alone = imported.model.encode(alone.values, alone.lengths).states
    for clip, states, length in zip(clips(), memory.states, memory.lengths, strict=False):
        torch.testing.assert_close(states[:length], their_states(theirs, clip), atol=2e-4, rtol=0)
    torch.testing.assert_close(memory.states[-1, :1], alone[0, :1], atol=1e-3, rtol=0)
    assert imported.model.encoder.frames(batch.values, batch.lengths).tolist() == memory.lengths.tolist()


@needs_espnet
def test_clips_are_limited_to_the_table_of_legacy_positions(tmp_path):
    write_model(tmp_path, CTC, {"encoder_conf": {"max_pos_emb_len": 500}})
    assert convert(Files(**files(tmp_path))).codecs["source"].max_seconds == 20


@needs_espnet
@pytest.mark.parametrize(("threshold", "iterations"), [(0.99, 10), (0.8, 3), (1.0, 1), (0.9, 100), (0.0, 10)])
def test_mask_ctc_writes_espnets_tokens(recipe, threshold, iterations):
    ours = load(recipe / "out", engine="torch", decoder={"threshold": threshold, "iterations": iterations})
    theirs = their_results(recipe, maskctc_n_iterations=iterations, maskctc_threshold_probability=threshold)
    assert (our_texts(ours), our_ids(ours)) == theirs
    assert len({token for ids in theirs[1] for token in ids}) > 1


@needs_espnet
def test_the_order_of_filling_is_what_sets_espnet_apart(recipe):
    decoder = {"name": "mask_ctc", "ctc_weight": 0, "threshold": 0.99}
    assert our_ids(load(recipe / "out", engine="torch", decoder=decoder)) != their_results(recipe)[1]


@needs_espnet
@needs_onnx
def test_onnx_in_fp32_writes_espnets_tokens(recipe):
    assert our_ids(load(recipe / "out", precision="fp32")) == their_results(recipe)[1]


@needs_espnet
@needs_onnx
def test_int8_is_close_ignores_the_batch_and_needs_no_pytorch(recipe):
    import jiwer

    texts = our_texts(load(recipe / "out"))
    assert texts == our_texts(load(recipe / "out", batch_size=1))
    drafts = our_texts(load(recipe / "out", decoder={"threshold": 0}))
    assert jiwer.cer(their_results(recipe, maskctc_threshold_probability=0.0)[0], drafts) < 0.15
    script = (
        "import sys, unigen; print(unigen.load(sys.argv[1]).generate(sys.argv[2:])[0].text);"
        "assert not {'torch', 'espnet2'} & sys.modules.keys()"
    )
    arguments = [sys.executable, "-c", script, recipe / "out", recipe / "data/0.wav"]
    assert subprocess.check_output(arguments, text=True).strip() == texts[0]


@needs_espnet
def test_it_fine_tunes_and_evaluates_on_a_kaldi_folder(recipe, train, command, tmp_path):
    data = [f"data.{split}={recipe / 'data'}" for split in ("train", "valid")]
    tuned = train(tmp_path / "tuned", f"init={recipe / 'out'}", *data, "train.max_steps=2", "threads=1")
    before, after = (Checkpoint(folder).weights() for folder in (recipe / "out", tuned))
    for name in ("encoder.layers.0.attention.project.weight", "heads.masked.output.weight"):
        assert 0 < (after[name] - before[name]).norm() < 0.3 * before[name].norm()
    assert torch.equal(after["encoder.normalise.mean"], before["encoder.normalise.mean"])
    _, out, _ = command(
        "evaluate",
        f"checkpoint={tuned}",
        f"data.test={recipe / 'data'}",
        "engine=torch",
        "threads=1",
        "format=json",
    )
    assert json.loads(out)["wer"] > 0


@needs_espnet
def test_generate_reads_segments_and_times_their_words(recipe, command, tmp_path):
    (tmp_path / "wav.scp").write_text(f"talk {recipe}/data/0.wav\n")
    (tmp_path / "segments").write_text("late talk 1 2\nwhole talk 0 -1\n")
    options = [f"checkpoint={recipe / 'out'}", f"input={tmp_path}", "engine=torch", "threads=1"]
    lines = command("generate", *options)[1].splitlines()
    assert len(lines) == 2 and lines[1] == their_results(recipe)[0][0]
    timed = load(recipe / "out", engine="torch", timestamps=True).generate([recipe / "data/0.wav"])[0]
    assert timed.words and all(0 <= word.start <= word.end <= 2 for word in timed.words)


@needs_espnet
def test_a_ctc_model_takes_a_new_masked_decoder(recipe, train, command, tmp_path):
    write_model(tmp_path, CTC)
    import_into(command, tmp_path, f"calibration={recipe / 'data'}")
    options = [f"data.{split}={recipe / 'data'}" for split in ("train", "valid")]
    options += [f"init={tmp_path / 'out'}", "model=mask_ctc", "model.backbone.rate_share=0", "threads=1"]
    before = Checkpoint(tmp_path / "out").weights()
    after = Checkpoint(train(tmp_path / "tuned", *options, "train.max_steps=2")).weights()
    assert "heads.masked.output.weight" in after.keys() - before.keys()
    torch.testing.assert_close(after["encoder.norm.weight"], before["encoder.norm.weight"])


@needs_espnet
def test_a_hybrid_model_gives_its_ctc_branch_and_says_so(command, tmp_path):
    words = ["<blank>", "<unk>", *sorted({*" ".join(TEXTS).split()}), "<sos/eos>"]
    hybrid = {"model": "espnet", "decoder": "transformer", "token_type": "word", "token_list": words}
    theirs = write_model(tmp_path, hybrid, {"cleaner": "tacotron"})
    status, _, remarks = import_into(command, tmp_path)
    assert status == 0 and "transformer decoder is left out" in remarks and "cleaner: tacotron" in remarks
    assert "encoder.subsampling.project" in Checkpoint(tmp_path / "out").findings.ranges
    paths = (theirs.ctc.argmax(their_states(theirs, clip)[None])[0].unique_consecutive() for clip in clips())
    expected = [" ".join(words[word] for word in path if word) for path in paths]
    assert our_texts(load(tmp_path / "out", engine="torch")) == expected


@needs_espnet
def test_subwords_are_found_under_the_recipe_or_by_option(command, tmp_path):
    (tmp_path / "data").mkdir()
    prefix = tmp_path / "data/bpe"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_prefix=prefix, vocab_size=40, model_type="bpe", minloglevel=2
    )
    cutter = sentencepiece.SentencePieceProcessor(model_file=f"{prefix}.model")
    tokens = ["<blank>", "<unk>", *cutter.IdToPiece(list(range(39, 2, -1))), "<sos/eos>"]
    write_model(tmp_path, {"token_type": "bpe", "token_list": tokens, "bpemodel": "data/bpe.model"})
    codec = convert(Files(**files(tmp_path))).codecs["target"]
    assert codec.encode(TEXTS[0]).tolist() == list(map(tokens.index, cutter.EncodeAsPieces(TEXTS[0])))
    assert codec.decode(codec.encode(TEXTS[0])) == TEXTS[0]
    expected = their_results(tmp_path)[1]

    moved = prefix.with_suffix(".model").rename(tmp_path / "moved.model")
    assert "add bpemodel=FILE" in import_into(command, tmp_path)[2]
    assert "not a SentencePiece model" in import_into(command, tmp_path, f"bpemodel={prefix}.vocab")[2]
    assert import_into(command, tmp_path, f"bpemodel={moved}")[0] == 0
    assert our_ids(load(tmp_path / "out", engine="torch")) == expected


@needs_espnet
def test_other_layouts_of_the_weights_give_the_same_model(tmp_path):
    weights = write_model(tmp_path, GLOBAL).state_dict()
    expected = convert(Files(**files(tmp_path))).model.encoder.state_dict()
    older = {name.replace("embed.out.", "embed.out.0."): own for name, own in weights.items()}
    bare = {name: own for name, own in weights.items() if not name.startswith("normalize.")}
    stats = {"stats": str(tmp_path / "stats/feats_stats.npz")}
    for content, options in (
        (older, {}),
        ({"model": weights, "scaler": None}, {}),
        (bare, {}),
        (weights, stats),
    ):
        torch.save(content, tmp_path / "exp/model.pth")
        found = convert(Files(**files(tmp_path), **options)).model.encoder.state_dict()
        torch.testing.assert_close(found, expected)


@needs_espnet
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder_conf": {"num_blocks": 1}}, "encoder.encoders.1."),
        ({"encoder_conf": {"num_blocks": 3}}, "is missing"),
        ({"encoder_conf": {"linear_units": 64}}, "another shape"),
        ({"token_list": LETTERS[:-1]}, "token_list calls for"),
        ({"normalize": None}, "normalize.mean has no place"),
    ],
)
def test_weights_of_another_model_are_refused(recipe, command, tmp_path, change, message):
    (tmp_path / "exp").mkdir()
    (tmp_path / "exp/model.pth").symlink_to(recipe / "exp/model.pth")
    (tmp_path / "exp/config.yaml").write_text(yaml.safe_dump(merge(MASK_CTC, GLOBAL, change)))
    status, _, error = import_into(command, tmp_path)
    assert status == 2 and "does not match" in error and message in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder": "e_branchformer"}, "encoder: e_branchformer is not implemented"),
        ({"encoder_conf": {"normalize_before": False}}, "encoder_conf.normalize_before: false is not"),
        ({"encoder_conf": {"novelty": 1}}, "encoder_conf.novelty is not implemented"),
        ({"encoder_conf": {"pos_enc_layer_type": "abs_pos"}}, "selfattention_layer_type"),
        ({"decoder_conf": {"concat_after": True}}, "decoder_conf.concat_after"),
        ({"frontend": "s3prl"}, "frontend: s3prl"),
        ({"frontend_conf": {"fs": "8k"}}, "frontend_conf.fs: 8k"),
        ({"frontend_conf": {"frontend_conf": {"use_wpe": True}}}, "use_wpe"),
        ({"input_size": 83}, "input_size: 83"),
        ({"speech_volume_normalize": 1.0}, "speech_volume_normalize"),
        ({"token_type": "phn"}, "token_type: phn"),
        ({"model_conf": {"ctc_weight": 0.0}}, "no CTC branch"),
        ({"token_list": "tokens.txt"}, "the config.yaml that training wrote"),
        ({}, "model.pth: No such file"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(command, tmp_path, change, message):
    (tmp_path / "exp").mkdir()
    (tmp_path / "exp/config.yaml").write_text(yaml.safe_dump(merge(MASK_CTC, change)))
    status, _, error = import_into(command, tmp_path)
    assert status == 2 and message in error


def test_only_tensors_are_loaded_and_nothing_is_overwritten(command, tmp_path):
    (tmp_path / "exp").mkdir()
    (tmp_path / "exp/config.yaml").write_text(yaml.safe_dump(MASK_CTC))
    torch.save({"args": argparse.Namespace(seed=0)}, tmp_path / "exp/model.pth")
    assert "holds more than tensors" in import_into(command, tmp_path)[2]
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes").touch()
    assert "never overwritten" in import_into(command, tmp_path)[2]
