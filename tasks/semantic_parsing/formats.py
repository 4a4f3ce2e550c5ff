"""Parses as people keep them: bracketed trees, BIO tags, or JSON with an intent and slots."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

from unigen.data.files import read_named, suffix_of
from unigen.data.lines import read_aligned, read_lines
from unigen.data.records import Columns, Record
from unigen.errors import UserError
from unigen.text.tokenised import detokenise
from unigen.text.trees import INTENT, SLOT, Node, label_of, slots_of, to_brackets, well_formed
from unigen.text.words import split_words
from unigen_tasks.origins import blaming

type Span = tuple[str, int, int]  # a slot's label, and its characters

_INTENT_LINE = re.compile(r"#\s*intent\s*[:=]\s*(.+)", re.I)


def _record(origin: str, text: str, intent: str, spans: Sequence[Span]) -> Record:
    words = split_words(text)
    ends, starts = [word.end for word in words], [word.start for word in words]
    slots = [Node(label, bisect_right(ends, start), bisect_left(starts, end)) for label, start, end in spans]
    tree = well_formed(Node(label_of(INTENT, intent), 0, len(words), slots))
    if sorted((own.start, own.end) for own in slots) != [(own.start, own.end) for own in tree.children]:
        raise UserError("a slot is empty, or overlaps another")
    return Record({"source": text, "target": to_brackets(tree, words)}, origin)


def _tagged(origin: str, tokens: Sequence[str], tags: Sequence[str], intent: str) -> Record:
    tags = [tag[:1].upper() + tag[1:] for tag in tags]
    with blaming(origin):
        if len(tokens) != len(tags):
            raise UserError(f"there are {len(tokens)} words but {len(tags)} tags")
        if bad := [tag for tag in tags if not re.fullmatch(r"O|[BI][-_].+", tag)]:
            raise UserError(f"a tag is O, B-NAME or I-NAME, not {bad[0]!r}")
        starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))
        spans = [(slot.label, starts[slot.start], starts[slot.end] - 1) for slot in slots_of(tags)]
        return _record(origin, " ".join(tokens), intent, spans)


def _plain_or_gzipped(path: Path) -> Path:
    return next(filter(Path.exists, (path, Path(f"{path}.gz"))), path)


def read_tagged_folder(folder: Path) -> list[Record]:
    paths = [_plain_or_gzipped(folder / name) for name in ("seq.in", "seq.out", "label")]
    return [
        _tagged(f"{paths[0]}:{number}", text.split(), tags.split(), intent)
        for number, (text, tags, intent) in enumerate(read_aligned(paths), 1)
        if text.strip() or tags.strip()
    ]


def _read_columns(path: str) -> Iterator[Record]:
    """A word and its tag on each line, a blank line after each request, and `# intent: NAME` before it."""
    for is_filled, group in groupby(enumerate(read_lines(path), 1), lambda line: bool(line[1].strip())):
        if is_filled:
            lines = list(group)
            origin = f"{path}:{lines[0][0]}"
            intents = [match[1] for _, line in lines if (match := _INTENT_LINE.fullmatch(line.strip()))]
            cells = [
                own
                for _, line in lines
                if (own := line.split())[0][0] != "#" or re.fullmatch(r"O|[BI]-.+", own[-1])
            ]
            if len(intents) != 1 or not cells or min(map(len, cells)) < 2:
                raise UserError(f"{origin}: expected `# intent: NAME`, then a word and its tag on each line")
            yield _tagged(origin, [own[0] for own in cells], [own[-1] for own in cells], intents[0])


def _spans(text: str, slots: Any) -> list[Span]:
    if isinstance(slots, Mapping):
        each = (
            (name, own)
            for name, value in slots.items()
            for own in (value if isinstance(value, list) else [value])
        )
        slots = [{"name": name, "value": value} for name, value in each if value is not None]
    if not isinstance(slots, list) or not all(isinstance(slot, Mapping) for slot in slots):
        raise UserError("slots must map names to values, or be a list of objects")
    spans: list[Span] = []
    for slot in sorted(slots, key=lambda slot: ("start" not in slot, -len(str(slot.get("value", ""))))):
        label = label_of(
            SLOT, str(next((slot[key] for key in ("name", "slot", "label", "entity") if key in slot), ""))
        )
        value = str(slot.get("value", "")).strip()
        if slot.get("intents"):
            raise UserError("a slot that holds an intent must be given as a bracketed tree")
        if str(slot.get("start")).isdecimal() and str(slot.get("end")).isdecimal():
            start, end = int(slot["start"]), int(slot["end"])
            if end > len(text) or (value and value in text and value != text[start:end].strip()):
                raise UserError(
                    f"a slot's start and end count characters, and {start} to {end} is {text[start:end]!r}"
                )
            spans.append((label, start, end))
            continue
        places = (
            match.span() for match in re.finditer(rf"(?<![a-z\d]){re.escape(value)}(?![a-z\d])", text, re.I)
        )
        free = (
            own
            for own in places
            if value and all(own[1] <= start or end <= own[0] for _, start, end in spans)
        )
        if not (place := next(free, None)):
            raise UserError(
                f"the value {value!r} of the slot {label.removeprefix(SLOT)!r} is not in the text"
            )
        spans.append((label, *place))
    return spans


def _from_json(record: Record) -> Record:
    text, intent = record.text("source"), record.text("intent")
    with blaming(record.origin):
        return _record(record.origin, text, intent, _spans(text, record.fields["slots"] or []))


def read_trees(path: str) -> list[Record] | None:
    """Lines that end in a tree, with or without the text and a tab before it; None for any other file."""
    rows = [(number, line.split("\t")) for number, line in enumerate(read_lines(path), 1) if line.strip()]
    if not rows or not rows[0][1][-1].lstrip().upper().startswith("[IN:"):
        return None
    records = []
    for number, (*texts, tree) in rows:
        bare = re.sub(r"(?i)\\(.)|\[(?:IN|SL):[^\s\[\]]+|\]", lambda match: match[1] or " ", tree)
        records.append(
            Record({"source": texts[0] if texts else detokenise(bare), "target": tree}, f"{path}:{number}")
        )
    return records


def read_parses(path: str, columns: Columns) -> Sequence[Record] | None:
    if Path(path).is_dir():
        return read_tagged_folder(Path(path))
    if suffix_of(path) in (".bio", ".iob", ".conll"):
        return list(_read_columns(path))
    if path.startswith("hf:") or suffix_of(path) in (".json", ".jsonl", ".ndjson", ".parquet"):
        rows = read_named(path, {"source": columns["source"], "intent": (), "slots": ("entities",)})
        if rows is None and read_named(path, {"intent": ()}) is not None:
            raise UserError(f"{path}: every row with an intent needs `text` and `slots`, which may be empty")
        return None if rows is None else list(map(_from_json, rows))
    return read_trees(path)
