"""The application: its routes behind the guard, and the playground's files."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.staticfiles import StaticFiles

from unigen.serving import audio, generation
from unigen.serving.guard import Guard, refusal
from unigen.serving.service import Service

PLAYGROUND = Path(__file__).parent / "playground"
POLICY = "default-src 'self'; media-src data:; img-src data:; frame-ancestors 'none'"


def create_app(
    service: Service,
    give_up: Callable[[Exception], object],
    *,
    api_key: str | None = None,
    local: bool = True,
) -> FastAPI:
    """`local` says that the server listens on a loopback address. `give_up` hears of a failed warm-up."""

    async def warm_up() -> None:
        try:
            await service.warm_up()
        except Exception as error:
            give_up(error)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        warming = asyncio.create_task(warm_up())
        yield
        warming.cancel()

    app = FastAPI(title="unigen", version=version("unigen-nar"), lifespan=lifespan, redoc_url=None)
    app.include_router(generation.routes(service))
    app.include_router(audio.routes(service))
    app.mount("/playground", StaticFiles(directory=PLAYGROUND))
    app.add_middleware(Guard, service.limits, service.metrics, api_key, local)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        if not any(own in request.headers.get("content-type", "") for own in ("json", "multipart")):
            return refusal(
                HTTPException(415, "send JSON with `Content-Type: application/json`, or a file as a form")
            )
        first = error.errors()[0]  # without its input, which may be megabytes
        return refusal(HTTPException(400, f"{'.'.join(map(str, first['loc']))!a:.80}: {first['msg']}"))

    @app.get("/health")
    async def health() -> Response:
        """200 once the model has warmed up, and 503 until then."""
        if service.is_ready:
            return JSONResponse({"status": "ready"})
        return JSONResponse({"status": "warming up"}, 503)

    @app.get("/metrics")
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def playground() -> Response:
        return FileResponse(PLAYGROUND / "index.html", headers={"Content-Security-Policy": POLICY})

    return app
