"""Loading from the hub, or from a folder that transformers saved."""

from collections.abc import Iterable
from typing import Any

from unigen.config import Options, without
from unigen.errors import UserError


def fetch(loader: Any, name: str, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"cannot load hf:{name}: {' '.join(str(error).splitlines()[:2])}") from None


def fetch_network(loader: Any, name: str) -> tuple[Any, list[str]]:
    """The network in float32, and the names of the weights that its files lack."""
    network, report = fetch(loader, name, dtype="float32", output_loading_info=True)
    return network, sorted(report["missing_keys"])


def require_weights(name: str, missing: Iterable[str]) -> None:
    if first := next(iter(missing), None):
        raise UserError(f"hf:{name} lacks the weights {first}")


def structure(settings: Options) -> Options:
    """A network's configuration, without what only describes its files or labels."""
    return without(settings, "transformers_version", "id2label", "label2id", "dtype")
