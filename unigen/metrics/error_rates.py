"""Edit distance over a corpus, divided by the length of its references."""

from collections.abc import Sequence
from dataclasses import dataclass

from unigen.errors import UserError
from unigen.metrics.base import CountedMetric, Tally, check_aligned, share


@dataclass(frozen=True, kw_only=True, slots=True)
class WordErrorRate(CountedMetric):
    """WER over words split at white space. Punctuation counts."""

    case_sensitive: bool = False

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        return share("wer", _errors(outputs, references, words=True, case_sensitive=self.case_sensitive))


@dataclass(frozen=True, kw_only=True, slots=True)
class CharacterErrorRate(CountedMetric):
    """CER, in which the space between two words is one character."""

    case_sensitive: bool = False

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        return share("cer", _errors(outputs, references, words=False, case_sensitive=self.case_sensitive))


def _errors(
    outputs: Sequence[str], references: Sequence[Sequence[str]], *, words: bool, case_sensitive: bool
) -> list[tuple[int, int]]:
    """Each row's edits, and the length of its reference."""
    import jiwer

    check_aligned(outputs, references)
    if len(references) > 1:
        raise UserError(f"WER and CER take one set of references, but {len(references)} were given")

    def normalise(lines: Sequence[str]) -> list[str]:
        return [" ".join((line if case_sensitive else line.lower()).split()) for line in lines]

    align = jiwer.process_words if words else jiwer.process_characters
    edits = align(normalise(references[0]), normalise(outputs))
    costs = [
        sum(
            max(span.ref_end_idx - span.ref_start_idx, span.hyp_end_idx - span.hyp_start_idx)
            for span in spans
            if span.type != "equal"
        )
        for spans in edits.alignments
    ]
    return list(zip(costs, map(len, edits.references), strict=True))
