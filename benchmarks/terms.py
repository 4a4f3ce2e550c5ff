"""What required terms do: two words of each reference are forced on the first Multi30k test sentences.

python -m benchmarks.terms root=DATA checkpoint=DIR [sentences=200] [words=2] [seed=0]
"""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import unigen
from benchmarks.corpora import pairs_of
from unigen.cli.arguments import parse
from unigen.config import Count, Natural, build
from unigen.console import table

WORD = re.compile(r"\w+(?:[-'’]\w+)*")


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    checkpoint: str
    sentences: Count = 200
    words: Count = 2
    seed: Natural = 0


def draw_terms(reference: str, count: int, random: Random) -> list[str]:
    """Different words of the reference, in its order and without its punctuation."""
    words, drawn = WORD.findall(reference), dict[str, int]()
    for place in random.sample(range(len(words)), len(words)):
        if len(drawn) < count:
            drawn.setdefault(words[place], place)
    return sorted(drawn, key=drawn.__getitem__)


def share_present(outputs: Sequence[str], terms: Sequence[Sequence[str]]) -> float:
    """The percentage of terms that are whole words of their outputs."""
    found = [term in WORD.findall(text) for text, own in zip(outputs, terms, strict=True) for term in own]
    return 100 * sum(found) / len(found)


def compare(config: Config) -> list[dict[str, object]]:
    generator, random = unigen.load(config.checkpoint), Random(config.seed)
    sources, references = zip(*pairs_of("multi30k", config.root, "test")[: config.sentences], strict=True)
    terms = [draw_terms(reference, config.words, random) for reference in references]
    constrained = [{"source": source, "terms": own} for source, own in zip(sources, terms, strict=True)]
    results: list[dict[str, object]] = []
    for name, inputs in (("without terms", sources), ("with terms", constrained)):
        outputs = generator.generate(inputs)
        texts = [output.text for output in outputs]
        results.append(
            {
                "decoding": name,
                "terms present (%)": share_present(texts, terms),
                "bleu": generator.task.score(texts, [references])["bleu"],
                "passes": sum(output.passes for output in outputs) / len(outputs),
            }
        )
    return results


if __name__ == "__main__":
    print(table(compare(build(Config, parse(sys.argv[1:])))))
