from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.text import TextCodec
from unigen.config import Count
from unigen.data.records import Columns, Record
from unigen.metrics import Bleu, Chrf, EmptyOutputs, RepeatedWords
from unigen.metrics.base import Metric
from unigen.streams import Example
from unigen_tasks.asr import AUDIO_HEADERS, SpeechTask


class TranscriptCodec(TextCodec):
    """Subwords for a stream that a whole corpus may lack."""

    def fit(self, values: Iterable[Any]) -> None:
        super().fit([value for value in values if value.strip()] or ["none"])


class SpeechTranslation(SpeechTask):
    """Speech translation: recordings to text in another language."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(SpeechTask.Config):
        transcript_vocabulary_size: Count = 400
        """The most subwords for the transcripts. Short ones teach the encoder sooner."""

    columns: ClassVar[Columns] = {
        "source": AUDIO_HEADERS,
        "target": ("translation", "tgt_text"),
        "transcript": ("transcription", "sentence", "src_text"),
    }
    main_metric = "bleu"

    def codecs(self) -> Mapping[str, Codec]:
        transcript = TranscriptCodec(self.config.transcript_vocabulary_size, self.config.max_tokens)
        return {**super().codecs(), "transcript": transcript}

    def example(self, record: Record) -> Example:
        is_transcribed = record.fields.get("transcript") is not None
        return {**super().example(record), "transcript": record.text("transcript") if is_transcribed else ""}

    def request(self, item: Any) -> Example:
        """The blank transcript lets a teacher's label make a whole example of it (`extra_sources=`)."""
        return {**super().request(item), "transcript": ""}

    def metrics(self) -> Sequence[Metric]:
        return [Bleu(), Chrf(), RepeatedWords(), EmptyOutputs()]
