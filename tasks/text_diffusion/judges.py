"""Who says whether samples are fluent, new, and have their attributes. No loss or search reads any."""

import hashlib
import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.data.batching import cut
from unigen.derived.attributes import Attributes, value_of
from unigen.errors import UserError
from unigen.ngrams.judge import Judge
from unigen.storage import replacing, write_text
from unigen.streams import Example

SEEN, LABELS = "seen.npy", "labels.json"
LITERAL = 0.4  # a field's values are looked for as words if this share of its training texts has theirs
MOST_TEXTS = 20_000  # for one field's n-gram models


def _words(text: str) -> str:
    """Without the differences of case, spacing and punctuation."""
    return " ".join("".join(own if own.isalnum() else " " for own in text.casefold()).split())


def _digests(texts: Sequence[str]) -> NDArray[np.uint64]:
    joined = b"".join(hashlib.blake2b(_words(text).encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(joined, "<u8")


def remember(texts: Sequence[str], folder: Path) -> None:
    """Only digests, beside those of the run that this one began from."""
    earlier = np.load(folder / SEEN) if (folder / SEEN).exists() else _digests([])
    with replacing(folder / SEEN) as draft, draft.open("wb") as file:
        np.save(file, np.union1d(earlier, _digests(texts)))


def count_copied(texts: Sequence[str], folder: Path) -> int:
    return int(np.isin(_digests(texts), np.load(folder / SEEN)).sum())


def mentions(text: str, label: str) -> bool:
    return f" {_words(value_of(label))} " in f" {_words(text)} "


class AttributeJudge:
    """A name or a cuisine must stand in the text. A field such as sentiment is told by n-gram models."""

    def __init__(self, folder: Path | None) -> None:
        has_any = folder and (folder / LABELS).exists()
        stored = (
            json.loads((folder / LABELS).read_bytes()) if folder and has_any else {"labels": [], "judged": []}
        )
        self.labels = Attributes(stored["labels"])
        self.judges = {field: Judge(folder / f"field-{field}") for field in stored["judged"] if folder}

    @staticmethod
    def write(examples: Sequence[Example], folder: Path) -> None:
        labels = Attributes()
        labels.fit(examples)
        if not labels.names and (folder / LABELS).exists():  # the classifier of `init=` stays too
            return
        by_field: dict[int, list[tuple[str, str]]] = {}
        for example in examples:
            for own in labels.encode(example).tolist():
                by_field.setdefault(labels.fields[own], []).append((labels.names[own], example["target"]))
        judged = []
        for field, rows in by_field.items():
            rows = rows[:: -(-len(rows) // MOST_TEXTS)]
            if sum(mentions(text, label) for label, text in rows) < LITERAL * len(rows):
                Judge.write(folder / f"field-{field}", rows)
                judged.append(field)
        write_text(folder / LABELS, json.dumps({"labels": labels.names, "judged": judged}))

    def knows(self, label: str) -> bool:
        try:
            return bool(self.labels.chosen([label]))
        except UserError:
            return False

    def holds(self, text: str, label: str) -> bool:
        (own,) = self.labels.chosen([label])
        judge, name = self.judges.get(self.labels.fields[own]), self.labels.names[own]
        return judge.style_of(text) == name if judge else mentions(text, name)


@cache
def _language_model(name: str) -> tuple[Any, Any]:
    from transformers import AutoModelForCausalLM, AutoTokenizer, logging

    from unigen.hub.fetching import fetch

    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    name = name.removeprefix("hf:")
    model = fetch(AutoModelForCausalLM, name, dtype="float32").requires_grad_(False)
    return model, fetch(AutoTokenizer, name)


def perplexity(name: str, texts: Sequence[str]) -> float:
    """For each of that model's tokens. Every text follows its start token, as does each further window."""
    model, tokenizer = _language_model(name)
    first = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    room = min(model.config.max_position_embeddings, 1024) - 1
    rows = tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True)["input_ids"]
    windows = sorted(
        ([first, *ids[at : at + room]] for ids in rows for at in range(0, len(ids), room)), key=len
    )
    nats, tokenizer.pad_token_id = 0.0, first
    for numbers in cut(range(len(windows)), list(map(len, windows)), 1024):
        batch = tokenizer.pad(
            {"input_ids": [windows[n] for n in numbers]}, padding_side="right", return_tensors="pt"
        )
        labels = batch["input_ids"].where(batch["attention_mask"] == 1, -100)
        nats += float(model(**batch, labels=labels).loss) * sum(len(windows[n]) - 1 for n in numbers)
    return math.exp(nats / max(1, sum(map(len, rows))))
