"""A tiny BERT with random weights, so that presets on pretrained encoders are checked with no download."""

import string
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from unigen import plugins
from unigen.hub.conversion import convert
from unigen.text.words import word_texts
from unigen.training.options import preset

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 192}


def save_bert(folder: Path, texts: Iterable[str]) -> None:
    """Its pieces are the texts' commonest words, and single characters."""
    words = Counter(word for text in texts for word in word_texts(text.lower()))
    characters = sorted({*"".join(words), *string.ascii_lowercase, *string.punctuation})
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = dict.fromkeys(
        [*special, *characters, *(f"##{own}" for own in characters), *dict(words.most_common(500))]
    )
    tokenizer = transformers.BertTokenizer(
        vocab={piece: n for n, piece in enumerate(pieces)}, strip_accents=False
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(
            "bert", vocab_size=len(pieces), initializer_range=0.1, **SIZES
        )
        transformers.AutoModel.from_config(config).save_pretrained(folder)  # type: ignore[no-untyped-call]
    tokenizer.save_pretrained(folder)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


@cache
def stand_in(task: str) -> Path:
    """A checkpoint for `init=`, whose vocabulary suits the task's demo corpus."""
    records = plugins.create("task", {"name": task}).splits(preset("task", task)["data"]).read("train")
    folder = Path(_scratch().name, task)
    save_bert(
        folder / "saved",
        (text for record in records for text in record.fields.values() if isinstance(text, str)),
    )
    convert(str(folder / "saved"), folder / "converted")
    return folder / "converted"
