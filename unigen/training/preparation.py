"""From records to what the trainer needs, with a count of everything that is left out."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import torch

from unigen.checkpoint import Checkpoint
from unigen.codecs.audio import AudioCodec
from unigen.codecs.base import Codec, distinct, value_for
from unigen.codecs.pretrained import Shortlist
from unigen.console import note, progress_bar
from unigen.data.batching import Encoded, encode_example
from unigen.data.files import read_unpaired
from unigen.data.noise import hide_words
from unigen.data.records import PAIR, Record
from unigen.data.sequences import Spool
from unigen.data.splits import Splits
from unigen.data.store import Redraw, Store
from unigen.derived.base import Derived
from unigen.errors import RowTooLong, UserError
from unigen.evaluation import Row, prepared, rows_of, with_references
from unigen.model import Model
from unigen.task import Purpose, Task
from unigen.training.references import as_rows, as_streams

HELD_OUT_SHARE, HELD_OUT_MOST = 0.05, 1000
MOST_CANDIDATES = 2**18  # inputs from which those held out are drawn
FITTING_BATCHES, FITTING_TOKENS = 400, 4000


def _inputs_alone(splits: Splits, task: Task) -> Sequence[Record] | None:
    """The training file's rows with blank targets, if it has none."""
    config = splits.config
    if not config.train or config.columns or config.directions or task.columns.keys() != PAIR.keys():
        return None
    records = read_unpaired(config.train, task.columns)
    if not records or "target" in records[0].fields:
        return None
    return Spool(record.with_fields(target="") for record in records)


def read_rows(splits: Splits, task: Task, purpose: Purpose = "training") -> tuple[Sequence[Row], list[Row]]:
    """The training rows, which stay on disk, and the validation rows."""
    records = (purpose == "labelling" and _inputs_alone(splits, task)) or splits.read("train")
    if not records:
        raise UserError("the corpus has no training split; give data.train=FILE")
    train: Sequence[Row] = Spool(with_references(record, task) for record in records)
    if not (valid := rows_of(splits.read("valid") or [], task)):
        train, held = hold_out(train, task)
        note(f"No validation set was given, so {len(held)} of {len(records)} training rows are held out.")
        valid = list(prepared(held, task, "scoring"))
    train = Spool(prepared(train, task, purpose))
    if not (train and valid):
        raise UserError(f"the {'validation' if train else 'training'} data gives no usable row")
    task.check_training(row.example for row in train)
    return train, valid


def _input_digest(row: Row, task: Task) -> int:
    inputs = [row.example[name] for name in task.inputs or row.example]
    return int.from_bytes(hashlib.sha256(repr(inputs).encode()).digest()[:8])


def _candidates(digests: Sequence[int]) -> list[int]:
    """The distinct ones, in order. Of too many, those below a bound, which is an even sample."""
    kept, bound = dict[int, None](), 2**64
    for digest in digests:
        if digest < bound:
            kept[digest] = None
            if len(kept) > MOST_CANDIDATES:
                bound //= 2
                kept = {own: None for own in kept if own < bound}
    return list(kept)


def hold_out(rows: Sequence[Row], task: Task) -> tuple[Sequence[Row], list[Row]]:
    """Split by input, so that no input is on both sides."""
    digests = Spool(_input_digest(row, task) for row in rows)
    if len(groups := _candidates(digests)) < 2:
        raise UserError("the data has one distinct input, too few to hold any out; give data.valid=FILE")
    count = min(HELD_OUT_MOST, max(1, round(HELD_OUT_SHARE * len(groups))))
    drawn = torch.randperm(len(groups), generator=torch.Generator().manual_seed(0))[:count]
    held = {groups[number] for number in drawn.tolist()}
    return (
        Spool(row for row, digest in zip(rows, digests, strict=True) if digest not in held),
        [rows[place] for place, digest in enumerate(digests) if digest in held],
    )


def ready_codecs(codecs: Mapping[str, Codec], rows: Sequence[Row], origin: Checkpoint | None) -> set[str]:
    """Load the codecs from the checkpoint that a run starts from, or fit those that it cannot have.

    Return the streams whose classes are no longer that checkpoint's.
    """
    changed = set()
    for name, codec in distinct(codecs).items():
        is_there = origin and (origin.has_codec(name) or not (origin.is_bare or codec.is_derived))
        if origin and is_there and not codec.follows_data:
            origin.load_codec(name, codec)
            continue
        if origin and isinstance(codec, Shortlist) and codec.alone:
            origin.load_codec("source", codec.source)
        names = [name for name, user in codecs.items() if user is codec]
        codec.fit(value_for(codec, row.example, name) for row in rows for name in names)
        if origin and is_there and isinstance(codec, Derived):
            own = codec.names
            origin.load_codec(name, codec)  # data with no classes keeps them
            if own and own != codec.names:
                codec.adopt(own)
                changed.add(name)
    return changed


def encode_rows(rows: Sequence[Row], codecs: Mapping[str, Codec], fate: str) -> Iterator[tuple[str, Encoded]]:
    """Over-long rows and those with a blank source are left out and reported; any other fault is an error."""
    left_out, firsts = Counter[str](), dict[str, str]()

    def leave_out(reason: str, detail: str) -> None:
        left_out[reason] += 1
        firsts.setdefault(reason, detail)

    with progress_bar() as bar:
        for origin, example in bar.track(rows, description="Encoding"):
            try:
                row = encode_example(example, codecs)
            except RowTooLong as error:
                leave_out("are too long", f"{origin}: {error}")
            except UserError as error:
                raise UserError(f"{origin}: {error}") from None
            else:
                if "source" in row and not len(row["source"]):
                    leave_out("have a blank or silent source", origin)
                else:
                    yield origin, row
    for reason, first in sorted(firsts.items()):
        note(f"{left_out[reason]} of {len(rows)} rows {reason} and {fate}; the first is {first}")
    if left_out.total() == len(rows):
        raise UserError("no usable row is left")


def check_inputs(rows: Sequence[Row], task: Task, codecs: Mapping[str, Codec]) -> None:
    """A broken validation row should stop a run at its start, not at its first validation."""
    names = ["target"] if task.is_sampled else task.inputs
    read = codecs if task.speaks else {name: codecs[name] for name in names}
    windowed = any(isinstance(codec, AudioCodec) and codec.window for codec in read.values())
    fate = "are decoded in windows, or as empty" if windowed else "count as empty"
    for _ in encode_rows(rows, read, "are not scored" if task.speaks or task.is_sampled else fate):
        pass


def fresh_noise(codecs: Mapping[str, Codec], share: float) -> Redraw:
    """Hide other words of a row in each epoch."""

    def redraw(row: Encoded, epoch: int) -> Encoded:
        source = hide_words(codecs["target"].decode(row["target"]), share, epoch)
        try:
            return {**row, "source": codecs["source"].encode(source)}
        except RowTooLong:  # a mask inside a subword can lengthen a row that was at the limit
            return row

    return redraw


def store_rows(
    rows: Sequence[Row], codecs: Mapping[str, Codec], model: Model, scratch: Path, denoise: float | None
) -> Store:
    if any(head.reads_references for head in model.heads.values()):
        rows, codecs = as_streams(rows, codecs)
    else:
        rows = as_rows(rows, codecs)
    redraw = fresh_noise(codecs, denoise) if denoise else None
    return Store(encode_rows(rows, codecs, "are left out"), codecs, scratch, redraw)


def fit_heads(model: Model, store: Store) -> Mapping[str, Sequence[int]]:
    """Let each head size itself on the data, and return the rows that it still cannot learn from."""
    sample = list(islice(store.epoch(FITTING_TOKENS, seed=0), FITTING_BATCHES))
    for head in (model.heads[name] for name in model.learning):
        batches = (store.batch(indices).map(torch.from_numpy) for indices in sample)
        head.fit((model.frames(batch), batch) for batch in batches)
    unfit = {name: array("q") for name in model.heads}
    for indices in store.epoch(FITTING_TOKENS, seed=0):
        batch = store.batch(indices).map(torch.from_numpy)
        for name, head in model.heads.items():
            unfit[name].extend(torch.tensor(indices)[~head.learnable(model.frames(batch), batch)].tolist())
    return unfit


def fit_model(model: Model, store: Store) -> None:
    """`fit_heads`, with a report of those rows."""
    for name, rows in fit_heads(model, store).items():
        if rows:
            head = model.heads[name]
            fault, remedy = "long", f"A larger model.heads.{name}.{head.room} makes room."
            if head.room is None:
                remedy = "It writes no more words than the source has."
            if store.codecs[head.config.stream].kind == "mel":
                fault, remedy = "short", "Check that each text belongs to its recording."
            message = (
                f"{len(rows)} of {len(store)} pairs have a target too {fault} for the {name} head to align; "
                f"the first is {store.origins[min(rows)]}. {remedy}"
            )
            if 2 * len(rows) > len(store):
                raise UserError(message)
            note(f"{message} Until then, that head's loss leaves them out.")
