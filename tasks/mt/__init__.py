from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.framed import Framed
from unigen.config import Natural
from unigen.data.records import Columns, Record
from unigen.errors import Undecided, UserError, unknown_name
from unigen.metrics import Bleu, Chrf, EmptyOutputs, RepeatedWords
from unigen.metrics.base import Metric
from unigen.streams import Example
from unigen.task import Task, TextTask
from unigen_tasks.origins import blaming


class Translation(TextTask):
    """Machine translation, into one language or several, with or without the sentences before."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        languages: tuple[str, ...] = ()
        """The languages that the model writes, each asked for by a tag. `data.directions` sets them."""
        language: str | None = None
        """The one to write for an input that names none."""
        context: Natural = 0
        """How many preceding source sentences the model reads."""
        use_context: bool = True
        """False takes each input alone, for lines that are unrelated."""

    columns: ClassVar[Columns] = {"source": ("src",), "target": ("tgt", "trg", "reference")}
    main_metric = "bleu"
    adjustable = ("language", "use_context")
    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.plain_source = not (config.languages or config.context)
        self._reach = config.context if config.use_context else 0
        if not all(language.strip() for language in config.languages):
            raise UserError("task.languages holds a blank name")
        if config.language is not None:
            self._language(config.language)
        columns = dict(self.columns)
        if config.languages:
            columns["language"] = ("target_language", "tgt_lang", "lang")
        if config.context:
            columns["document"] = ("doc", "document_id", "doc_id", "docid")
        self.columns = columns  # type: ignore[misc]

    def codecs(self) -> Mapping[str, Codec]:
        source, target = self.text_codecs()
        source.framing(tagged=bool(self.config.languages), context=self.config.context, rewrites=True)
        return {"source": source, "target": target}

    def metrics(self) -> Sequence[Metric]:
        return [Bleu(), Chrf(), RepeatedWords(), EmptyOutputs()]

    def example(self, record: Record) -> Example:
        pair = super().example(record)
        if self.plain_source:
            return pair
        asked = record.text("language").strip() if "language" in record.fields else None
        with blaming(record.origin):
            language = self._language(asked or None)
        context = [earlier.text("source") for earlier in record.preceding(self._reach)]
        return {**pair, "source": Framed(pair["source"], language, context)}

    def choices(self) -> dict[str, Sequence[str]]:
        return {"language": self.config.languages} if len(self.config.languages) > 1 else {}

    def request(self, item: Any) -> Example:
        """`item` is the text, or a mapping of `source` and `language`."""
        if isinstance(item, Mapping) and item.keys() == {"source", "language"}:
            item, language = item["source"], self._language(item["language"])
        else:
            language = self._language(None)
        is_plain = self.plain_source or not isinstance(item, str)  # the codec refuses what is not text
        return {"source": item if is_plain else Framed(item, language)}

    def in_context(self, requests: Iterable[Example | UserError]) -> Iterator[Example | UserError]:
        """An input's context is the inputs before it, back to a blank one."""
        context: deque[str] = deque(maxlen=self._reach)
        for request in requests:
            if isinstance(request, UserError) or not isinstance(text := request["source"], Framed):
                yield request
                continue
            yield {**request, "source": Framed(text, text.tag, tuple(context))}
            if text.strip():
                context.appendleft(text)
            else:
                context.clear()

    def _language(self, asked: str | None) -> str | None:
        known = self.config.languages
        language = self.config.language if asked is None else asked
        if language is None:
            if len(known) > 1:
                raise Undecided(f"say which language to write: task.language= one of {', '.join(known)}")
            return known[0] if known else None
        if not known:
            raise UserError(f"the language {language!r} cannot be chosen: this model has no task.languages")
        if language not in known:
            raise unknown_name("target language", str(language), known)
        return language

    def check_training(self, examples: Iterable[Example]) -> None:
        if self.config.languages:
            seen = {example["source"].tag for example in examples}
            if unseen := [language for language in self.config.languages if language not in seen]:
                raise UserError(f"task.languages has {unseen[0]!r}, but no training row is in that language")

    def unfit_teacher(self, teacher: Task) -> str | None:
        theirs = teacher.config.languages if isinstance(teacher, Translation) else ()
        if lacking := [language for language in self.config.languages if language not in theirs]:
            return f"it has no tag for {lacking[0]!r}"
        if theirs and not self.config.languages:
            return "it needs a language tag; give task.languages or data.directions"
        return super().unfit_teacher(teacher)
