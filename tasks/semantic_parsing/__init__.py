import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from unigen.codecs.base import Codec
from unigen.data.records import Columns, Record
from unigen.derived.base import SourceWords
from unigen.derived.parses import Pointers, SlotTags, Spans
from unigen.metrics.base import Metric
from unigen.metrics.parsing import TreeScore
from unigen.storage import write_text
from unigen.streams import Example
from unigen.task import Answer, Piece, TextTask
from unigen.text.trees import read_brackets, to_brackets, to_json
from unigen.text.words import split_words
from unigen_tasks.origins import blaming
from unigen_tasks.semantic_parsing.formats import read_parses
from unigen_tasks.semantic_parsing.repair import over, repaired

LABELS = "labels.json"


class SemanticParsing(TextTask):
    """A request's intent and slots, which may nest."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        output: Literal["brackets", "json"] = "brackets"
        """How a parse is shown. Scores and teaching read the brackets either way."""

    columns: ClassVar[Columns] = {
        "source": ("text", "utterance", "request", "query", "input"),
        "target": ("tree", "parse", "semantic_parse", "output"),
    }
    request_columns: ClassVar[Columns | None] = {}
    main_metric = "exact_match"
    adjustable = ("output",)
    composes = reports_coverage = True
    takes_budget = plain_source = False
    config: Config

    def codecs(self) -> Mapping[str, Codec]:
        source, target = self.text_codecs()
        derived = {"pointers": Pointers(source), "spans": Spans(source), "slots": SlotTags(source)}
        return {"source": source, "target": target, "words": SourceWords(source), **derived}

    def metrics(self) -> Sequence[Metric]:
        return [TreeScore("exact_match"), TreeScore("intent_accuracy"), TreeScore("slot_f1")]

    def read(self, paths: Sequence[str]) -> Sequence[Record] | None:
        return read_parses(paths[0], self.columns) if len(paths) == 1 else None

    def example(self, record: Record) -> Example:
        """The tree is written anew over all of the text's words."""
        source, tree = record.text("source"), record.text("target")
        words = split_words(source)
        with blaming(record.origin):
            return {
                "source": source,
                "target": to_brackets(over(words, *read_brackets(tree), strict=True), words),
            }

    def fit(self, examples: Sequence[Example], folder: Path) -> None:
        labels = {node.label for example in examples for node in read_brackets(example["target"])[0].walk()}
        labels.update(json.loads((folder / LABELS).read_bytes()) if (folder / LABELS).exists() else ())
        folder.mkdir(parents=True, exist_ok=True)
        write_text(folder / LABELS, json.dumps(sorted(labels)))

    @cached_property
    def labels(self) -> list[str]:
        assert self.assets is not None
        return list(json.loads((self.assets / LABELS).read_bytes()))

    def join(self, request: Example, pieces: Sequence[Piece]) -> Answer:
        if not (values := pieces[0].values):
            return Answer("", {})
        source = request["source"]
        words = split_words(source)
        tree = repaired(values["target"], words, self.labels)
        parse = to_json(tree, words, source)
        brackets = to_brackets(tree, words)
        shown = json.dumps(parse, ensure_ascii=False) if self.config.output == "json" else brackets
        return Answer(shown, {"parse": parse}, brackets)
