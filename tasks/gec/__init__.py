import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.config import Count, Share
from unigen.console import note
from unigen.data.files import read_unpaired, suffix_of
from unigen.data.records import Columns, Record
from unigen.derived.edits import EditTags
from unigen.errors import UserError
from unigen.metrics.base import Metric, Scores, check_aligned, percent
from unigen.metrics.correction import edits_between, gleu, max_match
from unigen.streams import Example
from unigen.task import Answer, Piece, Purpose, TextTask
from unigen.text.sentences import sentence_spans
from unigen.text.tokenised import tokenise
from unigen_tasks.gec.changes import changes
from unigen_tasks.gec.errors import ErrorMaker
from unigen_tasks.gec.m2 import Annotated, read_m2

_LINE = re.compile(r"\S(?:.*\S)?")
ENOUGH_PAIRS = 20_000  # a smaller clean text is spoilt several times over, up to MOST_COPIES
MOST_COPIES = 10
LONGEST_SENTENCE = 1000  # characters; a longer one of several lines is a list, and goes line by line


def _pieces(text: str) -> list[tuple[int, int]]:
    spans = []
    for start, end in sentence_spans(text):
        is_list = end - start > LONGEST_SENTENCE
        spans += [line.span() for line in _LINE.finditer(text, start, end)] if is_list else [(start, end)]
    return spans


class GrammarCorrection(TextTask):
    """Grammar and spelling correction, which leaves the rest of a paragraph as it is."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        error_rate: Share = 0.12
        """In clean text, the share of words that get a synthetic error."""
        untouched: Share = 0.4
        """The share of its sentences that get none."""
        tags: Count = 1000
        """The most edit tags."""

    columns: ClassVar[Columns] = {
        "source": ("text", "sentence", "input", "original", "incorrect", "src"),
        "target": ("correction", "corrected", "correct", "output", "tgt"),
    }
    request_columns: ClassVar[Columns | None] = {}
    main_metric = "gleu"
    composes = keeps_layout = reports_coverage = True
    takes_budget = False
    config: Config

    def codecs(self) -> Mapping[str, Codec]:
        source, target = self.text_codecs()
        return {"source": source, "target": target, "edits": EditTags(source, self.config.tags)}

    def read(self, paths: Sequence[str]) -> Sequence[Record] | None:
        if all(suffix_of(path) == ".m2" for path in paths):
            return [record for path in paths for record in read_m2(path)]
        return read_unpaired(paths, self.columns)

    def example(self, record: Record) -> Example:
        """A row of a file with no corrections is clean text."""
        return {
            "source": record.text("source"),
            "target": record.text("target") if "target" in record.fields else None,
        }

    def prepare(self, examples: Sequence[Example], purpose: Purpose) -> Iterable[Iterable[Example]]:
        clean = {
            place: [piece["source"] for piece in self.split(example) if piece["source"].strip()]
            for place, example in enumerate(examples)
            if example["target"] is None
        }
        sentences = [sentence for own in clean.values() for sentence in own]
        copies = (
            1 if purpose == "scoring" else min(MOST_COPIES, max(1, ENOUGH_PAIRS // max(1, len(sentences))))
        )
        if sentences:
            note(f"{len(sentences)} sentences have no correction, and are given synthetic errors.")
        blank = {
            place for place, own in enumerate(examples) if place not in clean and not own["target"].strip()
        }
        if blank:
            note(f"{len(blank)} of {len(examples)} rows have a blank correction, and are left out.")
        spoil, random = ErrorMaker(sentences, self.config.error_rate), Random(purpose == "scoring")
        for place, example in enumerate(examples):
            if place in clean:
                drawn = ((own, random.random() < self.config.untouched) for own in clean[place] * copies)
                yield [{"source": own if kept else spoil(own, random), "target": own} for own, kept in drawn]
                continue
            if place in blank:
                yield []
                continue
            sources, targets = (self.split({"source": example[side]}) for side in ("source", "target"))
            if purpose == "scoring" or not 1 < len(sources) == len(targets) or "target_2" in example:
                yield [example]
            else:  # a model gets one sentence at a time
                yield [
                    source | {"target": target["source"]}
                    for source, target in zip(sources, targets, strict=True)
                ]

    def split(self, request: Example) -> list[dict[str, Any]]:
        text = request["source"]
        spans = _pieces(text) if isinstance(text, str) else []
        return [{**request, "source": own} for own in [text[start:end] for start, end in spans] or [text]]

    def join(self, request: Example, pieces: Sequence[Piece]) -> Answer:
        text, edits = request["source"], []
        for (start, end), (values, confidence) in zip(_pieces(text), pieces, strict=False):
            if written := values["target"].strip():  # no sentence is ever deleted whole
                edits += changes(text[start:end], written, start, values.get("marks", ()), confidence)
        parts, done = [], 0
        for edit in edits:
            parts += [text[done : edit["start"]], edit["replacement"]]
            done = edit["end"]
        return Answer("".join([*parts, text[done:]]), {"edits": edits})

    def metrics(self) -> Sequence[Metric]:
        return []

    def score(
        self,
        outputs: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[Any] | None = None,
    ) -> Scores:
        check_aligned(outputs, references)
        if sources is None:
            raise UserError("GLEU and F0.5 read the uncorrected text too; give source=FILE, or ref=FILE.m2")
        given, written, *wanted = (list(map(tokenise, texts)) for texts in (sources, outputs, *references))
        gold = [
            source.edits if isinstance(source, Annotated) else [edits_between(tokens, own) for own in choices]
            for source, tokens, *choices in zip(sources, given, *wanted, strict=True)
        ]
        unchanged = percent(
            sum(source == output for source, output in zip(sources, outputs, strict=True)), len(outputs)
        )
        return {
            "gleu": gleu(given, written, wanted),
            **max_match(given, written, gold),
            "unchanged": unchanged,
        }
