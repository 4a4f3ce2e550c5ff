from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.framed import Framed
from unigen.config import Count
from unigen.data.files import read_unpaired
from unigen.data.records import Columns, Record
from unigen.errors import UserError
from unigen.metrics import EmptyOutputs, RepeatedWords
from unigen.metrics.base import Metric
from unigen.metrics.ngrams import CaselessBleu, Distinct
from unigen.streams import Example
from unigen.task import Purpose, TextTask
from unigen_tasks.origins import blaming

END_OF_TURN = "__eou__"
ASSISTANT = ("assistant", "gpt", "bot", "model")
TURNS = "turns"  # the key of a whole conversation, before it becomes a row for each reply


def turns_of(given: Any) -> list[tuple[str | None, str]]:
    """Each turn's role and text, from a list of texts or of messages, or from one text."""
    if isinstance(given, str):
        given = given.split(END_OF_TURN if END_OF_TURN in given else "\n")
    if not isinstance(given, list | tuple):
        raise UserError(f"a conversation is a text or a list of turns, not {given!r:.60}")
    turns = []
    for turn in given:
        role, text = None, turn
        if isinstance(turn, Mapping):
            role = str(turn.get("role", turn.get("from", ""))).casefold()
            text = turn.get("content", turn.get("value"))
        if not isinstance(text, str):
            raise UserError(f"a turn is a text, or a message whose content is one, not {turn!r:.60}")
        turns += [(role, text.strip())] if text.strip() else []
    return turns


class Dialogue(TextTask):
    """The next turn of a conversation."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        turns: Count = 3
        """How many of the last turns the model reads."""

    columns: ClassVar[Columns] = {
        "source": (
            "messages",
            "conversations",
            "conversation",
            "dialogue",
            "dialog",
            "turns",
            "context",
            "prompt",
        ),
        "target": ("response", "reply"),
    }
    request_columns: ClassVar[Columns | None] = {}
    main_metric = "bleu2"
    plain_source = False
    config: Config

    def codecs(self) -> Mapping[str, Codec]:
        source, target = self.text_codecs()
        return {"source": source.framing(context=self.config.turns - 1), "target": target}

    def metrics(self) -> Sequence[Metric]:
        return [
            CaselessBleu("bleu1", 1),
            CaselessBleu("bleu2", 2),
            Distinct(),
            RepeatedWords(),
            EmptyOutputs(),
        ]

    def read(self, paths: Sequence[str]) -> Sequence[Record] | None:
        return read_unpaired(paths, self.columns)

    def _context(self, turns: Sequence[tuple[str | None, str]]) -> Framed:
        last, *earlier = [text for _, text in turns[-self.config.turns :]][::-1] or [""]
        return Framed(last, None, earlier)

    def source_of(self, record: Record) -> Any:
        return record.fields["source"]

    def request(self, item: Any) -> Example:
        """A text, a list of turns or of messages, or a mapping with `messages`."""
        if isinstance(item, Mapping) and item.keys() == {"messages"}:
            item = item["messages"]
        return {"source": item if isinstance(item, Mapping | Framed) else self._context(turns_of(item))}

    def example(self, record: Record) -> Example:
        with blaming(record.origin):
            turns = turns_of(record.fields["source"])
        if "target" in record.fields:
            return {"source": self._context(turns), "target": record.text("target")}
        if len(turns) == 1:
            raise UserError(
                f"{record.origin}: a conversation needs two turns, as a list or with {END_OF_TURN} between"
            )
        return {"source": turns, TURNS: turns}

    def prepare(self, examples: Sequence[Example], purpose: Purpose) -> Iterable[Iterable[Example]]:
        """Every turn but the first is a reply; or only the assistant's, where there is one."""
        for example in examples:
            turns = example.get(TURNS, ())
            places = [place for place, (role, _) in enumerate(turns) if role in ASSISTANT] or range(
                len(turns)
            )
            replies = [
                {"source": self._context(turns[:place]), "target": turns[place][1]}
                for place in places
                if place
            ]
            yield replies if TURNS in example else [example]
