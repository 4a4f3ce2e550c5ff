"""`/v1/generate`, which serves every task."""

import base64
import time
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter
from msgspec.json import encode
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from unigen.codecs.mel import Speech
from unigen.composing import Sampling
from unigen.config import Options
from unigen.outputs import Output
from unigen.serving.batcher import Mode
from unigen.serving.service import Service
from unigen.steering import usable_controls
from unigen.synthesis.files import sound_file


class Generation(BaseModel, extra="forbid", use_attribute_docstrings=True):
    inputs: list[Any] = []
    """Texts, or recordings or pictures in base64; or objects with one as `source`, and its own controls."""
    controls: dict[str, Any] = {}
    """For every input, such as `max_words`, `style`, `terms` or `template`."""
    trace: bool = False
    timestamps: bool = False
    samples: Annotated[int | None, Field(ge=1)] = None
    seed: Annotated[int | None, Field(ge=0, lt=2**63)] = None
    temperature: Annotated[float | None, Field(ge=0.001, le=10)] = None
    top_p: Annotated[float | None, Field(gt=0, le=1)] = None

    def mode(self, usual: Sampling | None) -> Mode:
        given = {name: own for name in Sampling._fields if (own := getattr(self, name)) is not None}
        if given and not (usual or self.samples):
            raise HTTPException(400, "temperature, top_p and seed apply only with samples")
        return Mode(self.trace, self.timestamps, (usual or Sampling())._replace(**given) if given else None)


def _with_bytes(item: Any, number: int) -> dict[str, Any]:
    """A medium is always its own bytes. A text here would otherwise be taken as a path on the server."""
    fields = dict(item) if isinstance(item, Mapping) else {"source": item}
    try:
        return fields | {"source": base64.b64decode("".join(fields["source"].split()), validate=True)}
    except KeyError, AttributeError, ValueError:
        raise HTTPException(400, f"input {number} must be a file's content in base64") from None


def _row(output: Output, *, timed: bool) -> Options:
    row = output.row(timed=timed) | ({"passes_in_pieces": output.pieces} if output.pieces else {})
    if isinstance(speech := output.values.get("target"), Speech):
        row["audio"] = sound_file(speech.samples, speech.rate, "wav")  # JSON has it in base64
    return row


def routes(service: Service) -> APIRouter:
    router, generator = APIRouter(prefix="/v1"), service.generator

    @router.post("/generate")
    async def generate(request: Generation) -> Response:
        """An output for each input, in order. One that is refused has an `error`, and the others go on."""
        began, items = time.perf_counter(), request.inputs
        if not items and not generator.task.is_sampled:
            raise HTTPException(400, "inputs is empty")
        if "source" in request.controls:
            raise HTTPException(400, "a source goes in inputs, not in controls")
        service.admit(len(items), mode := request.mode(generator.sampling))
        if service.reads in ("audio", "image"):
            items = [_with_bytes(item, number) for number, item in enumerate(items, 1)]
        if service.reads == "audio":
            await service.hear([item["source"] for item in items])
        outputs = await service.run(items, request.controls, mode)
        rows = [_row(output, timed=request.timestamps) for output in outputs]
        content = {"outputs": rows, "milliseconds": round(1000 * (time.perf_counter() - began), 2)}
        return Response(encode(content), media_type="application/json")

    @router.get("/info")
    async def info() -> Options:
        """What the model reads, and each control with its choices, if it has a list of them."""
        task = generator.task
        names = usable_controls(task, generator.decoder) - {"attribute"}  # the task lists its choices
        controls = dict.fromkeys(sorted(names if task.inputs else names - {"template"}), ()) | task.choices()
        return {
            "model": service.name,
            "engine": generator.engine.description,
            "reads": service.reads,
            "speaks": task.speaks,
            "controls": controls,
        }

    return router
