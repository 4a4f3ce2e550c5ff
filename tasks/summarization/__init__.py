from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.config import Count
from unigen.console import note
from unigen.data.files import read_unpaired
from unigen.data.records import Columns, Record
from unigen.derived.base import SourceWords
from unigen.derived.selection import Selection
from unigen.metrics import EmptyOutputs, RepeatedWords
from unigen.metrics.base import Metric
from unigen.metrics.rouge import Rouge
from unigen.streams import Example
from unigen.task import Purpose, TextTask
from unigen_tasks.summarization.search import SearchTeacher
from unigen_tasks.summarization.speakers import Chat


class Summarization(TextTask):
    """Summaries of sentences, documents or chats, to a length budget if one is given."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        speakers: bool = False
        """In lines such as `Ann: hello`, let the model see a letter in each name's place."""
        unsupervised: bool = False
        """Train on the search teacher's summaries, even where the data has its own."""
        search_words: Count = 10
        """The length of those summaries."""

    columns: ClassVar[Columns] = {
        "source": ("text", "document", "article", "dialogue", "sentence", "input"),
        "target": ("summary", "highlights", "compression", "headline", "abstract", "output"),
    }
    request_columns: ClassVar[Columns | None] = {}
    main_metric = "rouge1"
    plain_source = False
    config: Config

    def codecs(self) -> Mapping[str, Codec]:
        source, target = self.text_codecs()
        return {
            "source": source,
            "target": target,
            "words": SourceWords(source),
            "selection": Selection(source),
        }

    def metrics(self) -> Sequence[Metric]:
        return [Rouge(), RepeatedWords(), EmptyOutputs()]

    def read(self, paths: Sequence[str]) -> Sequence[Record] | None:
        return read_unpaired(paths, self.columns)

    def request(self, item: Any) -> Example:
        return {"source": Chat(item) if self.config.speakers and isinstance(item, str) else item}

    def example(self, record: Record) -> Example:
        source = self.request(record.text("source"))["source"]
        target = record.text("target") if "target" in record.fields else None
        return {
            "source": source,
            "target": source.hide(target) if target and isinstance(source, Chat) else target,
        }

    def prepare(self, examples: Sequence[Example], purpose: Purpose) -> Iterable[Iterable[Example]]:
        searches = self.config.unsupervised and purpose != "scoring"
        if lacking := sum(searches or example["target"] is None for example in examples):
            note(f"Searching for {lacking} summaries of {self.config.search_words} words, as references.")
            teacher = SearchTeacher([example["source"] for example in examples], self.config.search_words)
        for example in examples:
            source = example["source"]
            yield [
                {"source": source, "target": teacher(source)}
                if searches or example["target"] is None
                else example
            ]

    def present(self, written: Example) -> str:
        source, summary = written.get("source"), str(written["target"])
        return source.reveal(summary) if isinstance(source, Chat) else summary
