"""What every request passes first: who may ask, how much it may send, and the count of what happened."""

import asyncio
import secrets
import time
from ipaddress import ip_address

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unigen.serving.limits import Limits

OPEN_BODIES = 10  # times the largest
UNANSWERED, ABANDONED = 500, 499
PRIVATE = ("/v1/", "/metrics")
SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def busy() -> HTTPException:
    return HTTPException(429, "the server is busy; try again shortly", {"Retry-After": "1"})


def refusal(error: HTTPException) -> JSONResponse:
    """In the shape that OpenAI's clients show."""
    return JSONResponse({"error": {"message": error.detail}}, error.status_code, error.headers)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        self.requests = Counter("unigen_requests", "Requests answered", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "unigen_request_seconds", "Time to answer", ["route"], buckets=SECONDS, registry=own
        )
        self.batches = Histogram(
            "unigen_batch_inputs", "Inputs a batch", buckets=[2**n for n in range(9)], registry=own
        )
        self.queued = Gauge("unigen_queued_inputs", "Inputs that wait", registry=own)


class Guard:
    def __init__(
        self, app: ASGIApp, limits: Limits, metrics: Metrics, api_key: str | None, local: bool
    ) -> None:
        self.app, self.metrics, self.api_key, self.local = app, metrics, api_key, local
        self.limits, self.largest, self.held = limits, int(limits.max_body_mb * 2**20), 0

    def _admit(self, path: str, headers: Headers) -> None:
        host = headers.get("host", "")
        if self.api_key:
            given = headers.get("authorization", "").encode("latin-1")
            if path.startswith(PRIVATE) and not secrets.compare_digest(
                given, f"Bearer {self.api_key}".encode()
            ):
                raise HTTPException(
                    401, "send the API key as `Authorization: Bearer KEY`", {"WWW-Authenticate": "Bearer"}
                )
        # With no key, nothing else keeps a web page from using a visitor's browser to reach this server.
        elif self.local and not is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
            raise HTTPException(403, "without an API key this server answers only as localhost")
        elif headers.get("origin", f"//{host}").partition("//")[2] != host:
            raise HTTPException(403, "without an API key this server answers no other site's pages")
        self._measure(int(headers.get("content-length", 0)))

    def _measure(self, size: int) -> None:
        if size > self.largest:
            raise HTTPException(413, f"the body is larger than max_body_mb={self.limits.max_body_mb:g}")
        if size and self.held > OPEN_BODIES * self.largest:
            raise busy()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, size, status = time.perf_counter(), 0, UNANSWERED
        handler, watching = asyncio.current_task(), list[asyncio.Task[None]]()

        async def counted() -> Message:  # a chunked body states no length
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self.held += len(message.get("body", b""))
            self._measure(size)
            if message["type"] == "http.request" and not message.get("more_body"):
                watching.append(asyncio.create_task(watch()))
            return message

        async def watch() -> None:
            """After the body, the next message says that the client has gone, or that the reply has."""
            nonlocal status
            await receive()
            if status == UNANSWERED and handler:
                status = ABANDONED
                handler.cancel()

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._admit(scope["path"], Headers(scope=scope))
            await self.app(scope, counted, noted)
        except HTTPException as error:
            await refusal(error)(scope, receive, noted)
        except asyncio.CancelledError:
            if status != ABANDONED:
                raise
        finally:
            for task in watching:
                task.cancel()
            self.held -= size
            route = getattr(
                scope.get("route"), "path", "other"
            )  # never the path itself, which is the client's text
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(time.perf_counter() - began)
        return None
