from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.mel import MEL, MelCodec, Utterance, Vocoder
from unigen.codecs.phonemes import PhonemeCodec
from unigen.codecs.prosody import PROSODY, ProsodyCodec, Script
from unigen.config import Count, Positive, build
from unigen.console import note
from unigen.data.records import Columns, Record
from unigen.errors import RowTooLong, UserError
from unigen.metrics.base import Metric, Scores, check_aligned
from unigen.streams import Example
from unigen.synthesis.alignments import start_frames
from unigen.synthesis.spectrogram import MelSettings, griffin_lim
from unigen.synthesis.vocoder import NeuralVocoder
from unigen.task import Task
from unigen_tasks.asr import AUDIO_HEADERS, TRANSCRIPT_HEADERS
from unigen_tasks.tts.scoring import against_recordings, intelligibility, spectral_scores

GRIFFIN_LIM = "griffin_lim"


class SpeechSynthesis(Task):
    """Speech synthesis: text to speech in one voice."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Task.Config):
        accent: str = "en-us"
        """The eSpeak NG voice that turns text into phonemes, such as `en-us`, `en`, `de` or `fr`."""
        alignments: bool = False
        """Train on the durations in each row's `alignment` file, and not on those of the model's aligner."""
        mel: MelSettings = field(default_factory=MelSettings)
        vocoder: str = GRIFFIN_LIM
        """Or a transformers vocoder, as `hf:NAME` or a folder."""
        griffin_lim_iterations: Count = 24
        """Rounds in which that vocoder estimates the phase."""
        recogniser: str | None = None
        """A checkpoint, such as `hf:facebook/wav2vec2-base-960h`, whose WER on the output is a score."""
        max_tokens: Count = 20_000
        """Longer inputs are refused. A minute of speech has about 1,200 phonemes and marks."""
        max_seconds: Positive = 30.0
        """Longer recordings are refused."""

    columns: ClassVar[Columns] = {"source": TRANSCRIPT_HEADERS, "target": AUDIO_HEADERS}
    inputs = ("source", PROSODY)
    main_metric = "mcd"
    lower_is_better = True
    speaks = True
    adjustable = ("vocoder", "griffin_lim_iterations", "recogniser")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.alignments:
            self.columns = {**self.columns, "alignment": ("labels", "lab", "textgrid")}  # type: ignore[misc]

    @cached_property
    def _vocoder(self) -> Vocoder:
        config = self.config
        if config.vocoder != GRIFFIN_LIM:
            return NeuralVocoder(config.vocoder, config.mel)
        return partial(griffin_lim, settings=config.mel, iterations=config.griffin_lim_iterations)

    def _mel_codec(self) -> MelCodec:
        config = self.config
        phonemes = PhonemeCodec(config.accent, config.max_tokens)
        return MelCodec(
            config.mel, phonemes, self._vocoder, max_seconds=config.max_seconds, aligned=config.alignments
        )

    def codecs(self) -> Mapping[str, Codec]:
        mel = self._mel_codec()
        return {"source": mel.phonemes, PROSODY: ProsodyCodec(mel.phonemes), "target": mel}

    def example(self, record: Record) -> Example:
        text, aligned = record.text("source"), self.config.alignments or record.fields.get("alignment")
        alignment = partial(start_frames, record.path("alignment")) if aligned else None
        return {**self.request(text), "target": Utterance(text, record.media("target"), alignment)}

    def choices(self) -> dict[str, Sequence[str]]:
        return dict.fromkeys(("speed", "pitch", "energy"), ())

    def request(self, item: Any) -> Example:
        if isinstance(item, Mapping):  # a blank cell asks for nothing
            given = {key: value for key, value in item.items() if key == "source" or value not in ("", None)}
            script = build(Script, given)
        else:
            script = Script(source=item)
        return {"source": script.source, PROSODY: script}

    def unfit_teacher(self, teacher: Task) -> str | None:
        return "speech synthesis learns only from recordings"

    def present(self, written: Example) -> str:
        """An output's phonemes and pauses; an example's text."""
        source = written["source"]
        return source if isinstance(source, str) else " ".join(source)

    def metrics(self) -> Sequence[Metric]:
        return []

    def assess(self, written: Sequence[Example], examples: Sequence[Example], *, quick: bool) -> Scores:
        """A row without an output, or with too long a recording, counts only in the WER."""
        codec, spoken = self._mel_codec(), []
        codec.phonemes.fit(example["source"] for example in examples)  # so that none is unknown
        for own, example in zip(written, examples, strict=True):
            try:
                if own:
                    spoken.append((own["target"], example["target"], codec.analyse(example["target"])))
            except RowTooLong as error:
                note(f"{example['source']!r:.60} is not compared: {error}")
        if not spoken:
            raise UserError("no row has both an output and a recording to compare it with")
        scores = against_recordings(spoken, codec)
        if self.config.recogniser and not quick:
            recordings = [(own["target"].samples, own["target"].rate) if own else "" for own in written]
            scores |= intelligibility(self.config.recogniser, recordings, [row["source"] for row in examples])
        return scores

    def score(
        self,
        outputs: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[Any] | None = None,
    ) -> Scores:
        """Outputs and references are the paths of recordings."""
        check_aligned(outputs, references)
        if len(references) > 1:
            raise UserError(f"speech takes one set of references, but {len(references)} were given")
        if self.config.recogniser and not sources:
            raise UserError("task.recogniser needs the texts that were spoken, as source=FILE")
        codec = self._mel_codec()
        mels = (
            [codec.analyse(Utterance("", path))[:, MEL] for path in side] for side in (outputs, *references)
        )
        scores = spectral_scores(list(zip(*mels, strict=True)))
        if self.config.recogniser and sources:
            scores |= intelligibility(self.config.recogniser, outputs, sources)
        return scores
