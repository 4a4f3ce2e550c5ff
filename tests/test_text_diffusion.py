"""The task text_diffusion as users meet it, and the controls on every model that has them."""

import itertools
import json
import re

import numpy as np
import pytest
import torch
import transformers
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import unigen
from unigen.checkpoint import Checkpoint
from unigen.codecs.outline import best_places, fits_template
from unigen.conformance.stand_in import SIZES, save_bert
from unigen.errors import UserError
from unigen_data_prep.e2e import E2e, E2eText
from unigen_tasks.text_diffusion.judges import perplexity

REVIEW = re.compile(r"The \w+ in [\w ]+ was \w+ on \w+day(, and \w+ was \w+ to the \w+)?\.")
ALONE = ("mdlm", "d3pm", "block_diffusion", "diffusion_lm")
SOURCED = ("cmlm", "smart", "disco", "sundae", "glat", "mdlm", "block_diffusion", "diffuseq")
BRIEF = ("train.max_steps=2", "model.width=16", "model.feed_forward=16", "model.decoder_layers=1")


@pytest.fixture(scope="module")
def reviews(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("reviews"), "task=text_diffusion", "model.decoder_layers=2")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    file = tmp_path_factory.mktemp("pairs") / "pairs.tsv"
    words = itertools.permutations(("the", "café", "is", "near", "public", "pubs."), 3)
    file.write_text("source\ttarget\n" + "".join(f"{a} {b}\t{b}, {a} {c}\n" for a, b, c in words))
    return file


@pytest.fixture(
    scope="module",
    params=[*(("text_diffusion", own) for own in ALONE), *(("seq2seq", own) for own in SOURCED)],
    ids=str,
)
def untrained(request, train, pairs, tmp_path_factory):
    """A model that writes nonsense, so that only the search can make a control hold."""
    task, model = request.param
    fewer = ["decoder.iterations=3"] * (model in ("d3pm", "diffusion_lm", "diffuseq"))
    options = (f"task={task}", f"model={model}", f"data.train={pairs}", *BRIEF, *fewer)
    return unigen.load(train(tmp_path_factory.mktemp(model), *options), engine="torch")


WORDS = st.sampled_from(["pub", "Zürich", "the café", "模型", "it's", "£20"])
TEMPLATES = st.sampled_from(["_", "The _", "___ near the pub.", "A _, _ _ (_) and\n_!", "snake_case _."])


@settings(max_examples=8, deadline=None, derandomize=True)
@given(TEMPLATES, st.lists(WORDS, max_size=3), st.none() | st.integers(1, 14), st.booleans())
def test_every_control_holds(untrained, template, terms, length, sampled):
    request = {"source": "the pubs"} if untrained.task.inputs else {}
    request |= {"template": template, "terms": terms, "length": length}
    if sampled and untrained.task.inputs:
        untrained = type(untrained)(
            untrained.task, untrained.codecs, untrained.decoder.for_sampling(), untrained.engine
        )
        untrained.sampling = unigen.composing.Sampling(1, temperature=3.0)
    (output,) = untrained.generate([request], keep_going=True)
    assume("too short" not in (output.error or ""))
    pattern = "(?s)" + ".+".join(map(re.escape, re.split(r"(?<![a-z])_+", template)))
    assert re.fullmatch(pattern, output.text), output
    edge = r"[^\W_\u2e80-\ud7ff]"  # Chinese has no spaces between words
    assert all(
        re.search(term if term == "模型" else f"(?<!{edge}){term}(?!{edge})", output.text) for term in terms
    )
    assert length in (None, len(output.text.split()))


def test_phrases_are_placed_as_well_as_by_enumeration():
    random, size, widths, rooms = np.random.default_rng(0), 12, (1, 2, 3, 0), (0, 1, 0, 2)
    for _ in range(20):
        fits = [random.normal(size=size - width + 1) for width in widths]
        choices = [
            (0, a, b, size)
            for a, b in itertools.product(range(size), repeat=2)
            if a >= 2 and b >= a + 2 and size >= b + 5
        ]
        best = max(choices, key=lambda places: sum(fit[at] for fit, at in zip(fits, places, strict=True)))
        assert best_places(fits, rooms, size) == list(best)


def test_a_template_is_met_only_with_something_in_each_gap():
    assert fits_template("a x b b y.", "a _ b _.")
    assert not any(fits_template(text, "a _ b _.") for text in ("a  b y.", "a x b .", "a x b y", "c x b y."))


def test_samples_are_reviews_both_short_and_long(reviews):
    texts = [output.text for output in unigen.load(reviews).sample(100)]
    assert sum(bool(REVIEW.fullmatch(text)) for text in texts) >= 85
    assert 40 <= sum("," in text for text in texts) <= 80  # as in the corpus
    assert len(set(texts)) >= 90


def test_a_seed_gives_the_same_sample_at_any_batch_size(reviews):
    def sample(count, **options):
        return [
            output.text for output in unigen.load(reviews, temperature=1.5, top_p=1, **options).sample(count)
        ]

    assert sample(40, seed=3) == sample(40, seed=3, batch_size=1) != sample(40, seed=4)
    assert sample(5, seed=3, batch_size=2) == sample(40, seed=3)[:5]


def test_guidance_steers_with_no_word_pinned(reviews):
    def share(*words, **controls):
        outputs = unigen.load(reviews).sample(60, **controls)
        return np.mean([any(word in output.text for word in words) for output in outputs])

    assert share("pizza") < 0.35 < 0.7 < share("pizza", attribute="food:pizza")
    assert share("great", "fresh", "tasty", attribute={"sentiment": "negative"}) < 0.25


def test_the_command_samples_fills_and_traces(reviews, command, tmp_path):
    status, out, err = command("generate", f"checkpoint={reviews}", "samples=3", "length=8", "trace=true")
    assert (status, [len(line.split()) for line in out.splitlines()]) == (0, [8, 8, 8])
    assert re.search(r"sample 1 pass 1: .*_", err)
    assert all(f": {line}\n" in err for line in out.splitlines())

    (tmp_path / "in.txt").write_text("The soup in ___ was _ on Friday.\n\nThe cake in Oslo\n")
    filled, blank, continued = command("generate", f"checkpoint={reviews}", f"input={tmp_path / 'in.txt'}")[
        1
    ].splitlines()
    assert re.fullmatch(r"The soup in [A-Z].* was .+ on Friday\.", filled)
    assert (blank, continued[:20]) == ("", "The cake in Oslo was")

    (tmp_path / "in.csv").write_text("Template;Terms;Length\nThe _;Lima;\n;;9\n")
    first, second = command("generate", f"checkpoint={reviews}", f"input={tmp_path / 'in.csv'}")[
        1
    ].splitlines()
    assert ("Lima" in first, len(second.split())) == (True, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["template=no gap"], "needs a gap"),
        (["template=one two three _", "length=3"], "needs 4 words"),
        (["temperature=1e-40"], "temperature"),
        (["length=100000"], "task.max_tokens"),
        (["attribute=food:piza"], "did you mean 'food:pizza'"),
        (["attribute=[pizza,soup]"], "exclude each other"),
        (["length=5", "max_words=4"], "cannot both be promised"),
        (["decoder.lengths=3"], "has none"),
        (["decoder.order=schedule", "decoder.threshold=0.5"], "does not go with"),
    ],
)
def test_controls_that_cannot_hold_are_refused(reviews, command, options, message):
    status, out, err = command("generate", f"checkpoint={reviews}", "engine=torch", *options)
    assert (status, out.strip(), message in err) == (2, "", True)


def test_a_model_without_the_control_names_those_that_have_it(train, pairs, tmp_path):
    teacher = train(tmp_path, "task=seq2seq", "model=ar", f"data.train={pairs}", *BRIEF)
    with pytest.raises(UserError, match=r"cannot honour template=.*cmlm.*mdlm"):
        unigen.load(teacher, engine="torch", template="a _")


def test_evaluate_reports_the_bound_diversity_copies_and_controls(reviews, command):
    options = ("task.language_model=none", "samples=50", "format=json")
    scores = json.loads(command("evaluate", f"checkpoint={reviews}", *options)[1])
    assert 1.8 < scores["perplexity_bound"] < 2.6  # the grammar's own entropy gives about 1.9
    assert 0 < scores["copied"] < 60 < scores["self_bleu"]
    assert [scores[f"{name}_success"] for name in ("length", "template", "terms")] == [100, 100, 100]
    assert scores["attribute_success"] > 50


def test_a_classifier_is_added_without_changing_the_generator(reviews, train, tmp_path):
    texts = [output.text for output in unigen.load(reviews).sample(300)]
    rows = (json.dumps({"Text": text, "label": "north" if "Oslo" in text else "south"}) for text in texts)
    (tmp_path / "places.jsonl").write_text("\n".join(rows))
    options = (f"init={reviews}", f"data.train={tmp_path / 'places.jsonl'}", "train.only=attributes")
    steered = train(tmp_path / "run", *options, "train.max_steps=150", "train.warmup_steps=5")
    before, after = Checkpoint(reviews).weights(), Checkpoint(steered).weights()
    assert all(torch.equal(before[name], after[name]) for name in before if "attributes" not in name)
    outputs = unigen.load(steered, engine="torch").sample(40, attribute="north")
    assert sum("Oslo" in output.text for output in outputs) > 24

    (tmp_path / "plain.txt").write_text("\n".join(texts))
    tuned = Checkpoint(
        train(
            tmp_path / "tuned", f"init={steered}", f"data.train={tmp_path / 'plain.txt'}", "train.max_steps=2"
        )
    )
    assert tuned.codecs["attributes"].names == ["north", "south"]
    assert all(torch.equal(after[name], tuned.weights()[name]) for name in after if "attributes" in name)


@pytest.mark.parametrize("task", ["text_diffusion", "seq2seq"])
def test_mdlm_starts_as_the_pretrained_masked_language_model(task, train, pairs, tmp_path):
    save_bert(tmp_path / "bert", [pairs.read_text()])
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "bert")
    peer = transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=len(tokenizer), initializer_range=0.3, **SIZES)
    )
    torch.nn.init.normal_(peer.cls.predictions.bias)
    peer.eval().save_pretrained(tmp_path / "bert")
    options = (f"task={task}", "model=mdlm", f"init=hf:{tmp_path / 'bert'}", f"data.train={pairs}")
    checkpoint = Checkpoint(train(tmp_path / "run", *options, "train.max_steps=1", "train.rate=1e-12"))
    model, codec = checkpoint.model(), checkpoint.codecs["target"]
    tokens = torch.from_numpy(codec.encode("the public is near"))[None]
    tokens[0, 1] = codec.mask
    head = model.heads["masked"]
    condition = head.condition(model.encode(torch.tensor([[7, 8]]), torch.tensor([2])))
    logits = head.output(head.states(torch.cat([tokens, tokens], dim=1), torch.tensor([4]), condition))[0, 1]
    theirs = peer(**tokenizer("the [MASK] is near", return_tensors="pt")).logits[0, 2]
    words = ["the", "public", "near", "is"]
    own = logits[[int(codec.encode(word)[0]) for word in words]]
    torch.testing.assert_close(own, theirs[tokenizer.convert_tokens_to_ids(words)], atol=2e-3, rtol=0)


def test_perplexity_equals_the_language_models_own_loss(tmp_path):
    texts = ["a b c", "c", "b b a c a b"]
    save_bert(tmp_path, texts)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path, bos_token="[CLS]")
    sizes = {"vocab_size": len(tokenizer), "n_embd": 8, "n_layer": 1, "n_head": 1, "initializer_range": 1.0}
    peer = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).eval().requires_grad_(False)
    peer.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    rows = [torch.tensor([tokenizer(text)["input_ids"][:-1]]) for text in texts]
    nats = sum(float(peer(ids, labels=ids).loss) * (ids.shape[1] - 1) for ids in rows)
    assert perplexity(f"hf:{tmp_path}", texts) == pytest.approx(np.exp(nats / 10), rel=1e-4)


def test_e2e_groups_references_and_reads_attributes(tmp_path):
    (tmp_path / "e2e").mkdir()
    mr = '"name[Zizzi], customer rating[5 out of 5]"'
    for name in ("trainset", "devset"):
        (tmp_path / "e2e" / f"{name}.csv").write_bytes(
            f'mr,ref\r\n{mr},"One\nline."\r\n{mr},Two.\r\n'.encode()
        )
    corpus = E2e(E2e.Config(), tmp_path)
    assert [row.text("target") for row in corpus.read("train")] == ["One line.", "Two."]
    assert [(row.text("target"), row.text("target_2")) for row in corpus.read("valid")] == [
        ("One line.", "Two.")
    ]
    plain = E2eText(E2e.Config(), tmp_path).read("valid")
    assert plain[1].fields["attributes"] == {"name": "Zizzi", "customer rating": "5 out of 5"}
