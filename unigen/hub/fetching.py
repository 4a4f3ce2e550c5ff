"""Loading from the hub, or from a folder that transformers saved."""

from typing import Any

from unigen.errors import UserError


def fetch(loader: Any, name: str, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"cannot load hf:{name}: {' '.join(str(error).splitlines()[:2])}") from None
