"""The BLEU of most papers on parallel translation: over Moses tokens, and not comparable with sacreBLEU's."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from unigen.errors import unknown_name
from unigen.metrics.base import CountedMetric, Tally, check_aligned
from unigen.metrics.overlap import sacrebleu_tally

JOINT = "##AT##-##AT##"  # the token that stands for the hyphen of a compound


@dataclass(frozen=True, kw_only=True, slots=True)
class TokenisedBleu(CountedMetric):
    """Unsmoothed corpus BLEU, as `multi-bleu.perl` gives. Text that is already tokenised keeps its tokens."""

    language: str
    lower_case: bool = False
    split_compounds: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        """The custom of a benchmark, or plain Moses tokens for a language code."""
        from sacremoses.corpus import NonbreakingPrefixes

        known = {code: cls(language=code) for code in NonbreakingPrefixes().available_langs.values()}
        known["wmt14"] = cls(language="de", split_compounds=True)
        known["iwslt14"] = cls(language="en", lower_case=True)
        if name not in known:
            raise unknown_name("benchmark or language for tokenised_bleu", name, known)
        return known[name]

    def tally(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
        from sacrebleu.metrics.bleu import BLEU

        check_aligned(outputs, references)
        given = [_is_tokenised(lines, in_doubt=False) for lines in references]
        given.insert(0, _is_tokenised(outputs, in_doubt=given[0]))
        written, *wanted = map(self._tokens, (outputs, *references), given, strict=True)
        bleu = BLEU(tokenize="none", smooth_method="none", force=True)
        tokens = ["as-given" if done else f"moses-{self.language}" for done in given]
        signature = (
            f"not-sacrebleu|nrefs:{len(references)}|case:{'lc' if self.lower_case else 'mixed'}"
            f"|hyp:{tokens[0]}|ref:{','.join(tokens[1:])}"
            f"|compounds:{'split' if self.split_compounds else 'whole'}"
        )
        tally = sacrebleu_tally("tokenised_bleu", bleu, written, wanted)
        return replace(tally, signatures={"tokenised_bleu_signature": signature})

    def _tokens(self, lines: Sequence[str], tokenised: bool) -> list[str]:
        from sacremoses import MosesTokenizer

        if tokenised:
            lines = [html.unescape(line).replace(" @-@ ", "-") for line in lines]
        else:
            moses = MosesTokenizer(self.language)
            lines = [moses.tokenize(line, escape=False, return_str=True) for line in lines]
        if self.split_compounds:
            lines = [re.sub(r"(\S)-(\S)", rf"\1 {JOINT} \2", line) for line in lines]
        return [line.lower() if self.lower_case else line for line in lines]


def _is_tokenised(lines: Sequence[str], *, in_doubt: bool) -> bool:
    """Whether full stops and commas mostly stand apart. A second tokenising would cut up `&apos;s`."""
    text = "\n".join(lines)
    apart, joined = (len(re.findall(rf"{before}[.,](?!\S)", text)) for before in (" ", r"\w"))
    return in_doubt if apart == joined else apart > joined
