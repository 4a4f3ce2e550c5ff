"""Coloured shapes with their descriptions."""

import io
from collections.abc import Mapping
from random import Random
from typing import Any, ClassVar

from unigen.data.corpus import Split
from unigen_data_prep.demo.base import GrammarCorpus

SIDE = 32
_COLOURS = ("red", "green", "blue", "yellow")


class DemoPictures(GrammarCorpus):
    """Synthetic: a coloured box on a plain ground."""

    task = "captioning"
    sizes: ClassVar[Mapping[Split, int]] = {"train": 1000, "valid": 100, "test": 100}

    def draw(self, random: Random) -> tuple[Any, ...]:
        corner = (random.choice((1, 19)) + random.randrange(3), random.randrange(20))
        return random.choice(_COLOURS), random.choice(("black", "white")), corner, random.randint(8, 11)

    def fields(self, drawn: Any) -> dict[str, Any]:
        from PIL import Image

        colour, ground, (left, top), size = drawn
        picture, file = Image.new("RGB", (SIDE, SIDE), ground), io.BytesIO()
        picture.paste(colour, (left, top, left + size, top + size))
        picture.save(file, "PNG")
        side = "left" if left < SIDE // 2 else "right"
        return {"source": file.getvalue(), "target": f"A {colour} box on the {side} of a {ground} wall."}
