"""Edit distance over a corpus, divided by the length of its references."""

from collections.abc import Sequence
from dataclasses import dataclass

from unigen.errors import UserError
from unigen.metrics.base import Scores, check_aligned, percent


@dataclass(frozen=True, kw_only=True, slots=True)
class WordErrorRate:
    """WER over words split at white space. Punctuation counts."""

    case_sensitive: bool = False

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        return {"wer": _error_rate(outputs, references, words=True, case_sensitive=self.case_sensitive)}


@dataclass(frozen=True, kw_only=True, slots=True)
class CharacterErrorRate:
    """CER, in which the space between two words is one character."""

    case_sensitive: bool = False

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        return {"cer": _error_rate(outputs, references, words=False, case_sensitive=self.case_sensitive)}


def _error_rate(
    outputs: Sequence[str], references: Sequence[Sequence[str]], *, words: bool, case_sensitive: bool
) -> float:
    import jiwer

    check_aligned(outputs, references)
    if len(references) > 1:
        raise UserError(f"WER and CER take one set of references, but {len(references)} were given")

    def normalise(lines: Sequence[str]) -> list[str]:
        return [" ".join((line if case_sensitive else line.lower()).split()) for line in lines]

    align = jiwer.process_words if words else jiwer.process_characters
    edits = align(normalise(references[0]), normalise(outputs))
    wrong = edits.substitutions + edits.deletions
    return percent(wrong + edits.insertions, wrong + edits.hits)
