"""Edit distance over a corpus, divided by the length of its references."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from unigen.errors import UserError
from unigen.metrics.base import CountedMetric, Tally, check_aligned, share

SPELLING = "'’-%&#@/_[]"
"""Marks that a transcript with no punctuation may still have: in words, as words, or around [noise]."""
_LONE_SIGN = re.compile(r"(?<!\d)[^\w\s]|[^\w\s](?!\d)")  # not the point of 3.5


def _is_punctuation(sign: str) -> bool:
    return unicodedata.category(sign).startswith("P") and sign not in SPELLING


def _punctuated_like(references: Sequence[str], outputs: Sequence[str]) -> Sequence[str]:
    """The outputs, without their punctuation if the references have none. So too for hyphens."""
    signs = {sign for line in references for sign in _LONE_SIGN.findall(line)}
    if any(map(_is_punctuation, signs)):
        return outputs

    def replacement(match: re.Match[str]) -> str:
        if (sign := match[0]) in signs:
            return sign
        if unicodedata.category(sign) == "Pd" or sign in ",;:!?…":  # these part two words
            return " "
        return "" if _is_punctuation(sign) else sign.replace("’", "'")

    has_lone_dash = any("-" in line.split() for line in references)
    lines = (line.replace("...", "…") for line in outputs)
    return [
        _LONE_SIGN.sub(replacement, line if has_lone_dash else line.replace(" - ", " ")) for line in lines
    ]


@dataclass(frozen=True, kw_only=True, slots=True)
class _ErrorRate(CountedMetric):
    case_sensitive: bool = False
    spoken: bool = False
    """Punctuation cannot be heard, so it counts only if the references have some."""

    def _errors(
        self, outputs: Sequence[str], references: Sequence[Sequence[str]], *, words: bool
    ) -> list[tuple[int, int]]:
        """Each row's edits, and the length of its reference."""
        import jiwer

        check_aligned(outputs, references)
        if len(references) > 1:
            raise UserError(f"WER and CER take one set of references, but {len(references)} were given")
        if self.spoken:
            outputs = _punctuated_like(references[0], outputs)

        def normalise(lines: Sequence[str]) -> list[str]:
            return [" ".join((line if self.case_sensitive else line.lower()).split()) for line in lines]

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


class WordErrorRate(_ErrorRate):
    """WER over words split at white space. Punctuation counts."""

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        return share("wer", self._errors(outputs, references, words=True))


class CharacterErrorRate(_ErrorRate):
    """CER, in which the space between two words is one character."""

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        return share("cer", self._errors(outputs, references, words=False))
