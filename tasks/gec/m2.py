"""M2 files: tokenised sentences, each with its annotators' edits."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from unigen.console import note
from unigen.data.lines import read_lines
from unigen.data.records import Record, reference_names
from unigen.errors import UserError
from unigen.metrics.correction import Edit
from unigen.text.tokenised import detokenise, token_groups, tokenise


class Annotated(str):
    edits: Sequence[Sequence[Edit]]  # of each annotator, over `tokenise` of this text


def natural(tokenised: str) -> str:
    """With natural spacing, unless that would give the scorers other tokens."""
    text = detokenise(tokenised)
    return text if tokenise(text) == tokenise(tokenised) else " ".join(tokenised.split())


def _corrected(tokens: list[str], edits: Sequence[Edit]) -> str:
    parts, done = list[str](), 0
    for start, end, (words, *_) in sorted(edits, key=lambda edit: edit[:2]):
        if start >= done:  # of two that overlap, the first holds
            parts += [*tokens[done:start], *words]
            done = end
    return natural(" ".join([*parts, *tokens[done:]]))


def _record(origin: str, sentence: str, lines: Sequence[tuple[str, str]]) -> Record:
    places = list(accumulate(map(len, token_groups(sentence)), initial=0))
    annotators: dict[str, list[Edit]] = {}
    for where, line in lines:
        try:
            span, kind, corrections, *_, annotator = line.split("|||")
            start, end = map(int, span.split())
        except ValueError:
            raise UserError(f"{where}: expected A START END|||TYPE|||CORRECTION|||...|||ANNOTATOR") from None
        own = annotators.setdefault(annotator.strip(), [])
        if kind != "noop" and start >= 0:
            if not start <= end < len(places):  # JFLEG has some; the scorer leaves them out too
                note(f"{where}: the edit {start} {end} is outside its sentence, and is left out")
                continue
            choices = (
                () if text.strip() == "-NONE-" else tuple(tokenise(text)) for text in corrections.split("||")
            )
            own.append(Edit(places[start], places[end], tuple(choices)))
    source = Annotated(natural(sentence))
    source.edits = list(annotators.values()) or [[]]
    targets = [_corrected(tokenise(sentence), edits) for edits in source.edits]
    return Record(
        {"source": source, **dict(zip(reference_names(len(targets)), targets, strict=True))}, origin
    )


def read_m2(path: str) -> Iterator[Record]:
    sentences: list[tuple[str, str, list[tuple[str, str]]]] = []
    for number, line in enumerate(read_lines(path), 1):
        if line[:2] in ("S ", "S"):
            sentences.append((f"{path}:{number}", line[2:], []))
        elif line.startswith("A ") and sentences:
            sentences[-1][2].append((f"{path}:{number}", line[2:]))
        elif line.strip():
            raise UserError(f"{path}:{number}: expected a sentence (S ...) or one of its edits (A ...)")
    return (_record(*sentence) for sentence in sentences)
