"""The style of a row's target."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from unigen.derived.base import Derived
from unigen.errors import UserError, unknown_name
from unigen.streams import Example


class Styles(Derived):
    """One id: the style that the source's tag asks for."""

    kind = "style"

    def fit(self, values: Iterable[Example]) -> None:
        self.adopt(sorted({example["source"].tag for example in values} - {None}))
        if len(self.names) < 2:
            raise UserError(
                "this model needs a `style` column with two or more; model=cmlm learns plain pairs"
            )

    def encode(self, value: Example) -> NDArray[np.int64]:
        if (style := value["source"].tag) not in self.ids:
            raise unknown_name("style", str(style), self.names)
        return np.array([self.ids[style]], np.int64)
