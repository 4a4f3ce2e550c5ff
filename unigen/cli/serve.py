"""`unigen serve`."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from unigen.cli.arguments import parse_with_loading
from unigen.console import note
from unigen.errors import UserError
from unigen.loading import load_generator
from unigen.serving.limits import Limits


@dataclass(frozen=True, kw_only=True, slots=True)
class ServeConfig(Limits):
    checkpoint: str
    """A checkpoint's folder, or `hf:NAME`."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Annotated[int, Meta(ge=0, le=65535)] = 8000
    """0 takes any free one."""
    api_key: str | None = None
    """By default UNIGEN_API_KEY, which other users of the machine cannot see."""


def serve(arguments: Sequence[str]) -> None:
    config, loading = parse_with_loading(ServeConfig, arguments)
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client", "python_multipart"))):
        raise UserError("serve needs its extra: pip install '.[serve]', or uv run --extra serve")
    if own := {"trace", "timestamps"} & loading.keys():
        raise UserError(f"{own.pop()}= is each request's choice, not the server's")
    import uvicorn

    from unigen.serving.app import create_app
    from unigen.serving.guard import is_loopback
    from unigen.serving.service import Service

    service = Service(load_generator(config.checkpoint, loading), Path(config.checkpoint).name, config)
    key, local = config.api_key or os.environ.get("UNIGEN_API_KEY"), is_loopback(config.host)
    if not (key or local):
        note(f"Anyone who reaches {config.host} can use this model; set UNIGEN_API_KEY to prevent that.")
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    with socket.create_server((config.host, config.port), family=family, backlog=2048) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host = f"[{config.host}]" if ":" in config.host else config.host
        note(f"Serving {service.name} at http://{host}:{listener.getsockname()[1]}")
        failures: list[Exception] = []

        def give_up(error: Exception) -> None:
            failures.append(error)
            server.should_exit = True

        app = create_app(service, give_up, api_key=key, local=local)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False))
        server.run([listener])
    if failures:
        raise failures[0]
