"""Pretrained text and vision encoders, with transformers as their oracle. They are tiny and random here."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import unigen
from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.codecs.pretrained import Shortlist
from unigen.config import build
from unigen.conformance.stand_in import SIZES, save_bert, stand_in
from unigen.errors import RowTooLong, UserError
from unigen.hub import locate
from unigen.model import Model
from unigen.nn.weights import borrow_weights

TEXTS = ["The Dog sees a cat.", "a\ncat"]
BRIEF = ("train.max_steps=4", "train.warmup_steps=1")

pytestmark = pytest.mark.usefixtures("few_rows")


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def opened(folder, source=None, **backbone):
    checkpoint = Checkpoint(locate(f"hf:{folder}"))
    if source is None:
        checkpoint.load_codec("source", source := checkpoint.task.codecs()["source"])
    options = checkpoint.options["model"]
    model = Model(
        build(Model.Config, options | {"backbone": options["backbone"] | backbone}), {"source": source}
    )
    borrow_weights(model, checkpoint.weights())
    return model.eval(), source


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("tuning", ["tuned", "adapters"])
def test_states_equal_those_of_transformers(tmp_path, family, tuning):
    save_bert(tmp_path, TEXTS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    sizes = {"dim": 64, "n_layers": 2, "n_heads": 4, "hidden_dim": 96} if family == "distilbert" else SIZES
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=0, initializer_range=0.2, **sizes
    )
    (network := transformers.AutoModel.from_config(config).eval()).save_pretrained(tmp_path)
    model, codec = opened(tmp_path, tuning=tuning)
    stream = codec.collate([codec.encode(text) for text in TEXTS]).map(torch.from_numpy)
    memory = model.encode(stream.values, stream.lengths)
    for text, states, length in zip(TEXTS, memory.states, memory.lengths, strict=True):
        expected = network(tokenizer(text, return_tensors="pt").input_ids).last_hidden_state[0, 1:]
        torch.testing.assert_close(states[:length], expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def shortlist(tmp_path_factory, own_cache):
    save_bert(folder := tmp_path_factory.mktemp("bert"), TEXTS)
    (codec := Shortlist(opened(folder)[1], 300, 1000)).fit(TEXTS)
    return codec


@settings(max_examples=200, derandomize=True, deadline=None)
@given(text=st.text(max_size=30).filter(str.strip) | st.sampled_from([" The  Dog [MASK] ", "ﬁ é\u200b"]))
def test_an_uncased_encoder_loses_no_output_text(shortlist, text):
    assert shortlist.decode(shortlist.encode(text)) == text
    assert shortlist.source.mask not in shortlist.source.encode(text)


def test_case_reaches_the_encoder_and_long_text_is_refused(shortlist):
    source = shortlist.source
    ids = [source.encode(text)[0] for text in ("dog", "Dog", "DOG")]
    assert (len(set(ids)), len({own % source.pieces for own in ids})) == (3, 1)
    with pytest.raises(RowTooLong, match="510"):
        source.encode("a " * 511)


@pytest.mark.parametrize(
    ("options", "moved"),
    [(["model=ab_net"], {"adapter"}), (["model=ctc", "model.backbone.tuning=frozen"], set())],
)
def test_frozen_weights_never_move(train, tmp_path, options, moved):
    before = Checkpoint(stand_in("mt")).weights()
    after = Checkpoint(train(tmp_path, "task=mt", f"init={stand_in('mt')}", *options, *BRIEF)).weights()
    assert all(torch.equal(after[name], weight) for name, weight in before.items())
    assert {"adapter" for name in after if name.endswith("adapter.2.weight") and after[name].any()} == moved
    if moved:
        name = "stack.layers.1.widen.weight"
        assert torch.equal(after[f"heads.masked.{name}"], before[f"encoder.{name}"])


def test_a_left_to_right_model_on_pretrained_layers_runs_on_both_engines(train, tmp_path):
    options = (f"init={stand_in('mt')}", "model.pretrained_decoder=tuned", "model.backbone.layers=1")
    folder = train(tmp_path, "task=mt", "model=ar", *options, "train.max_steps=40")
    eager, compiled = (
        unigen.load(folder, engine=own, precision="fp32").generate(TEXTS) for own in ("torch", "onnx")
    )
    assert [row.text for row in eager] == [row.text for row in compiled]


def test_an_encoder_alone_is_refused_with_the_remedy(train, tmp_path):
    with pytest.raises(UserError, match="init="):
        unigen.load(stand_in("mt"))
    with pytest.raises(UserError, match="has 2"):
        train(tmp_path, "task=mt", f"init={stand_in('mt')}", "model.backbone.layers=3", *BRIEF)


@pytest.mark.parametrize("family", ["vit", "dinov2"])
def test_a_vision_encoder_sees_as_in_transformers(tmp_path, train, family):
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "patch_size": 16,
        "image_size": 32,
    }
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **sizes)).eval()
    network.save_pretrained(tmp_path / "saved")
    (processor := transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})).save_pretrained(
        tmp_path / "saved"
    )
    codec = plugins.create("task", {"name": "captioning", "image_size": 32}).codecs()["source"]
    picture = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    stream = codec.collate([codec.encode(picture)]).map(torch.from_numpy)
    states = opened(tmp_path / "saved", codec, pooling=1)[0].encode(stream.values, stream.lengths).states
    expected = network(**processor(picture, return_tensors="pt")).last_hidden_state
    torch.testing.assert_close(states, expected, atol=1e-3, rtol=1e-3)
    folder = train(tmp_path / "run", "task=captioning", f"init=hf:{tmp_path / 'saved'}", *BRIEF)
    assert unigen.load(folder, engine="torch").generate([picture])[0].passes
