"""Non-autoregressive generation. `unigen.load` opens a checkpoint."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from os import PathLike

    from unigen.generator import Generator


def load(checkpoint: str | PathLike[str], **options: Any) -> Generator:
    """Open a checkpoint folder. `options` are those of `unigen generate`, such as `engine="torch"`,
    `decoder="beam"`, `decoder={"iterations": 4}` or `rerank="runs/ar"`."""
    from unigen.loading import load_generator  # keeps `import unigen` instant

    return load_generator(checkpoint, options)
