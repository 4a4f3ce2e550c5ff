from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from msgspec import Meta

from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec
from unigen.codecs.hub_text import HUB_TARGETS
from unigen.codecs.symbols import SymbolCodec
from unigen.codecs.text import TextCodec
from unigen.config import Positive
from unigen.data.records import Columns, Record
from unigen.errors import UserError
from unigen.metrics import CharacterErrorRate, EmptyOutputs, RepeatedWords, WordErrorRate
from unigen.metrics.base import Metric
from unigen.streams import Example
from unigen.task import Task, TextTask

SAMPLE_RATE, WHISPER_SECONDS = 16_000, 30
AUDIO_HEADERS = ("audio", "audio_filepath", "path", "file", "wav")
TRANSCRIPT_HEADERS = ("text", "transcript", "transcription", "sentence")


class SpeechTask(Task):
    """A recording in, and text out."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        max_seconds: Positive = 60.0
        """Longer recordings are left out of training, and decoded in windows."""
        window_seconds: Annotated[float, Meta(ge=1, le=1e9)] = 12.0
        """The longest of those windows."""

        def __post_init__(self) -> None:
            if self.vocabulary in HUB_TARGETS and self.max_seconds > WHISPER_SECONDS:
                raise UserError(
                    f"a speech model from transformers hears at most task.max_seconds={WHISPER_SECONDS}"
                )

    adjustable: ClassVar[tuple[str, ...]] = ("window_seconds",)

    in_order: ClassVar[bool] = False
    """The text's words follow the audio, so that each has a time."""

    def codecs(self) -> Mapping[str, Codec]:
        size, limit = self.config.vocabulary_size, self.config.max_tokens
        borrowed = HUB_TARGETS.get(self.config.vocabulary, SymbolCodec)
        return {
            "source": AudioCodec(
                SAMPLE_RATE, self.config.max_seconds, self.config.window_seconds, in_order=self.in_order
            ),
            "target": TextCodec(size, limit) if self.config.vocabulary == "learnt" else borrowed(limit),
        }

    def example(self, record: Record) -> Example:
        return {"source": record.media("source"), "target": record.text("target")}


class SpeechRecognition(SpeechTask):
    """Speech recognition: recordings to transcripts."""

    columns: ClassVar[Columns] = {"source": AUDIO_HEADERS, "target": TRANSCRIPT_HEADERS}
    main_metric = "wer"
    lower_is_better = True
    in_order = True

    def metrics(self) -> Sequence[Metric]:
        return [WordErrorRate(spoken=True), CharacterErrorRate(spoken=True), RepeatedWords(), EmptyOutputs()]
