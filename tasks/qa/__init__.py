import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from unigen.codecs.base import Codec
from unigen.codecs.framed import Framed
from unigen.data.files import suffix_of
from unigen.data.lines import read_text
from unigen.data.records import Columns, Record, reference_names
from unigen.data.squad import read_articles
from unigen.derived.base import SourceWords
from unigen.errors import UserError
from unigen.metrics import EmptyOutputs
from unigen.metrics.answers import AnswerScores
from unigen.metrics.base import Metric
from unigen.metrics.ngrams import CaselessBleu
from unigen.metrics.rouge import Rouge
from unigen.streams import Example
from unigen.task import Answer, Piece, TextTask
from unigen_tasks.qa.spans import AnswerSpans, written_span

PASSAGE = ("context", "passage", "text", "paragraph")
SQUAD = re.compile(r'\s*\{.*?"paragraphs"\s*:\s*\[', re.DOTALL)


class QuestionAnswering(TextTask):
    """A passage's answer to a question, or a question about the passage."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        writes: Literal["answer", "question"] = "answer"
        """A model learns to answer questions, or to ask them."""

    columns: ClassVar[Columns] = {"source": PASSAGE, "question": (), "answer": ("answers",)}
    request_columns: ClassVar[Columns | None] = {"question": (), "answer": ()}
    composes = reports_coverage = True
    takes_budget = plain_source = False
    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.answers = config.writes == "answer"
        self.main_metric = "f1" if self.answers else "bleu"  # type: ignore[misc]

    def codecs(self) -> Mapping[str, Codec]:
        source, target = self.text_codecs()
        derived = {"words": SourceWords(source), "spans": AnswerSpans(source)} if self.answers else {}
        return {"source": source.framing(tagged=True), "target": target, **derived}

    def metrics(self) -> Sequence[Metric]:
        return [AnswerScores(), EmptyOutputs()] if self.answers else [CaselessBleu(), Rouge(), EmptyOutputs()]

    def read(self, paths: Sequence[str]) -> Sequence[Record] | None:
        """A file in SQuAD's own layout."""
        if len(paths) > 1 or suffix_of(paths[0]) != ".json" or not SQUAD.match(read_text(paths[0])):
            return None
        return [record for records in read_articles(Path(paths[0])) for record in records]

    def example(self, record: Record) -> Example:
        """An answer is a text, a list of texts, or SQuAD's `{"text": [...]}`."""
        given = record.fields.get("answer", "")
        given = given.get("text") if isinstance(given, Mapping) else given
        listed = given if isinstance(given, list) else [given]
        answer, *others = [record.with_fields(answer=own).text("answer") for own in listed] or [""]
        passage, question = record.text("source"), record.text("question")
        if not self.answers:
            return {"source": Framed(passage, answer), "target": question}
        answers = list(dict.fromkeys([answer, *others]))
        targets = dict(zip(reference_names(len(answers)), answers, strict=True))
        return {"source": Framed(passage, question), **targets}

    def choices(self) -> dict[str, Sequence[str]]:
        return {"question" if self.answers else "answer": ()}

    def request(self, item: Any) -> Example:
        """A mapping of `context` and `question` (or the `answer` to ask for), or those two around a tab."""
        key = "question" if self.answers else "answer"
        if isinstance(item, Mapping):
            passage = next((item[name] for name in ("source", *PASSAGE) if name in item), None)
            cue = item.get(key)
        elif isinstance(item, Framed) or not isinstance(item, str):
            return {"source": item}
        else:
            passage, cue = item.rsplit("\t", 1) if "\t" in item else (item, None)
        if not isinstance(passage, str) or not isinstance(cue, str | None):
            raise UserError(f"an input needs its context and its {key} as text")
        if self.answers and passage.strip() and not (cue and cue.strip()):
            raise UserError("the input has no question; put it after a tab, or in a `question` column")
        return {"source": Framed(passage, cue)}

    def join(self, request: Example, pieces: Sequence[Piece]) -> Answer:
        """An answer is always a stretch of the passage."""
        written, passage = pieces[0].values.get("target", "").strip(), str(request["source"])
        if not self.answers:
            return Answer(written, {})
        if not (span := written_span(written, passage)):
            return Answer("", {})
        return Answer(passage[slice(*span)], {"start": span[0], "end": span[1]})
