"""Scores in both precisions, and how often int8 gives a row the same output alone and in a batch."""

from collections.abc import Sequence

import unigen
from unigen.evaluation import Row, evaluate


def quality(folder: str, decoders: Sequence[str], rows: Sequence[Row]) -> list[dict[str, object]]:
    results: list[dict[str, object]] = []
    for decoder in decoders:
        for precision in ("fp32", "int8"):
            batched, alone = (
                evaluate(unigen.load(folder, decoder=decoder, precision=precision, batch_size=size), rows)
                for size in (None, 1)
            )
            same = sum(a.text == b.text for a, b in zip(batched.outputs, alone.outputs, strict=True))
            scores = {name: value for name, value in batched.scores.items() if isinstance(value, float)}
            passes = sum(output.passes for output in batched.outputs) / len(rows)
            facts = {"passes": passes, "same alone (%)": 100 * same / len(rows)}
            results.append({"decoder": decoder, "precision": precision, **scores, **facts})
    return results
