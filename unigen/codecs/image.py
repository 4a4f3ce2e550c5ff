"""Pictures as rows of square patches."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.errors import RowTooLong, UserError

PATCH = 8  # pixels a side
PICTURES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic"}
"""HEIC cannot be read, but a folder's are refused one by one, and not passed over."""
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF")  # none of them runs another program


class ImageCodec(Codec):
    """A path, a file's bytes, a Pillow image or an array (height, width, 3), scaled whole to a square."""

    kind = "image"
    values_per_token = 4

    def __init__(self, side: int, max_pixels: int) -> None:
        if side % PATCH:
            raise UserError(f"task.image_size={side} must be a multiple of {PATCH}")
        self.side, self.max_pixels = side, max_pixels

    def encode(self, value: Any) -> NDArray[np.uint8]:
        """(patches, 3 * PATCH * PATCH)"""
        from PIL import Image, ImageOps

        if isinstance(value, str) and not value.strip():
            return np.zeros((0, 3 * PATCH**2), np.uint8)
        name = value if isinstance(value, str | Path) else "the picture"
        try:
            if isinstance(value, np.ndarray):
                value = Image.fromarray(value)
            elif not isinstance(value, Image.Image):
                value = Image.open(io.BytesIO(value) if isinstance(value, bytes) else value, formats=FORMATS)
            if value.width * value.height > self.max_pixels:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(value).convert("RGBA")
        except Image.DecompressionBombError:
            raise RowTooLong(f"{name} has more than task.max_pixels={self.max_pixels:,} pixels") from None
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise UserError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
        square = upright.resize((self.side, self.side), Image.Resampling.BICUBIC)
        pixels = np.asarray(Image.alpha_composite(Image.new("RGBA", square.size, "white"), square))[..., :3]
        across = self.side // PATCH
        return pixels.reshape(across, PATCH, across, PATCH, 3).swapaxes(1, 2).reshape(across**2, -1)

    def decode(self, array: NDArray[Any]) -> NDArray[np.uint8]:
        across = self.side // PATCH
        return array.reshape(across, across, PATCH, PATCH, 3).swapaxes(1, 2).reshape(self.side, self.side, 3)

    def probe(self, tokens: int) -> NDArray[np.uint8]:
        return np.random.default_rng(tokens).integers(
            256, size=((self.side // PATCH) ** 2, 3 * PATCH**2), dtype=np.uint8
        )
