from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec
from unigen.codecs.text import TextCodec
from unigen.config import Positive
from unigen.data.records import Columns, Record
from unigen.metrics import CharacterErrorRate, EmptyOutputs, RepeatedWords, WordErrorRate
from unigen.metrics.base import Metric
from unigen.streams import Example
from unigen.task import Task, TextTask

SAMPLE_RATE = 16_000


class SpeechRecognition(Task):
    """Speech recognition: recordings to transcripts."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        max_seconds: Positive = 60.0
        """Longer recordings are refused."""

    columns: ClassVar[Columns] = {
        "source": ("audio", "audio_filepath", "path", "file", "wav"),
        "target": ("text", "transcript", "transcription", "sentence"),
    }
    main_metric = "wer"
    lower_is_better = True

    def codecs(self) -> Mapping[str, Codec]:
        return {
            "source": AudioCodec(SAMPLE_RATE, self.config.max_seconds),
            "target": TextCodec(self.config.vocabulary_size, self.config.max_tokens),
        }

    def example(self, record: Record) -> Example:
        return {"source": record.media("source"), "target": record.text("target")}

    def metrics(self) -> Sequence[Metric]:
        return [WordErrorRate(), CharacterErrorRate(), RepeatedWords(), EmptyOutputs()]
