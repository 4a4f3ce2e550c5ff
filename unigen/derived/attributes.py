"""The attributes of a row's text, such as `food:Italian`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.config import as_list
from unigen.derived.base import Derived
from unigen.errors import UserError, unknown_name
from unigen.streams import Example

MOST_LABELS = 2000


def labels_in(value: Any) -> tuple[str, ...]:
    """From `positive`, `food:Thai|area:north`, `[food:Thai,area:north]`, a list, or a mapping of fields."""
    if isinstance(value, Mapping):
        value = [f"{field}:{own}" for field, own in value.items() if own is not None and str(own).strip()]
    elif not isinstance(value, list | tuple):
        value = as_list(str(value).strip()) if value is not None else []
    if stranger := [own for own in value if not isinstance(own, str | int | float)]:
        raise UserError(f"an attribute is text, such as food:Thai, not {stranger[0]!r:.60}")
    labels = (":".join(map(str.strip, own.split(":", 1))) for cell in value for own in str(cell).split("|"))
    return tuple(dict.fromkeys(filter(None, labels)))


def field_of(label: str) -> str:
    """Labels with no field are each other's alternatives."""
    return label.partition(":")[0] if ":" in label else ""


def value_of(label: str) -> str:
    return label.split(":", 1)[-1]


def _key(label: str) -> str:
    return "".join(label.split()).casefold()


class Attributes(Derived):
    """The ids of a row's labels. Spellings that differ only in case or spacing are one label."""

    kind = "attributes"
    follows_data = True

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.adopt(names)

    def adopt(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.ids = {_key(name): number for number, name in enumerate(names)}
        fields = [_key(field_of(name)) for name in names]
        self.fields = np.unique(fields, return_inverse=True)[1].tolist()

    def fit(self, values: Iterable[Example]) -> None:
        spellings: dict[str, str] = {}
        for example in values:
            for label in example.get("attributes", ()):
                spellings.setdefault(_key(label), label)
        if len(spellings) > MOST_LABELS:
            raise UserError(
                f"the data has {len(spellings)} different attributes, and at most {MOST_LABELS} are learnt; "
                "if that column holds no classes, rename it"
            )
        self.adopt(sorted(spellings.values()))

    def encode(self, value: Example) -> NDArray[np.int64]:
        keys = {_key(label) for label in value.get("attributes", ())}
        return np.array(sorted(self.ids[key] for key in keys & self.ids.keys()), np.int64)

    def chosen(self, labels: Sequence[str]) -> list[int]:
        """The ids that a request asks for. A value stands for its label, if no other field has it."""
        if not self.names:
            raise UserError("attribute= needs a model whose training data had an `attributes` column")
        ids = list(dict.fromkeys(map(self._id, labels)))
        for place, own in enumerate(ids):
            if rivals := [other for other in ids[:place] if self.fields[other] == self.fields[own]]:
                raise UserError(
                    f"the attributes {self.names[rivals[0]]} and {self.names[own]} exclude each other"
                )
        return ids

    def _id(self, label: str) -> int:
        if _key(label) in self.ids:
            return self.ids[_key(label)]
        found = [name for name in self.names if _key(value_of(name)) == _key(label)]
        if len(found) > 1:
            raise UserError(f"the attribute {label!r} may mean {' or '.join(found)}; say which")
        if not found:
            raise unknown_name("attribute", label, self.names)
        return self.ids[_key(found[0])]
