"""The routes that OpenAI's audio clients call."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Form, UploadFile
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, PlainTextResponse, Response

from unigen.serving.batcher import Mode
from unigen.serving.service import Service
from unigen.subtitles import subtitles
from unigen.synthesis.files import SOUND_FORMATS, sound_file

LONGEST_SPEECH = 4096  # characters


class Speech(BaseModel):
    input: Annotated[str, Field(max_length=LONGEST_SPEECH)]
    response_format: Literal["mp3", "wav", "flac", "opus", "pcm"] = "mp3"
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1.0
    stream_format: Literal["audio"] = "audio"


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1/audio")

    @router.post("/transcriptions")
    async def transcribe(
        file: UploadFile,
        response_format: Annotated[Literal["json", "text", "srt", "vtt", "verbose_json"], Form()] = "json",
        stream: Annotated[bool, Form()] = False,
    ) -> Response:
        """`model`, `language`, `prompt` and `temperature` are accepted, and change nothing."""
        if service.reads != "audio":
            raise HTTPException(400, "this server's model does not read audio")
        if stream:
            raise HTTPException(400, "a transcript is not streamed; leave out stream")
        seconds = await service.hear([recording := await file.read()])
        timed = response_format in ("srt", "vtt") or (
            response_format == "verbose_json" and service.generator.times_words
        )
        output = await service.one(recording, Mode(timestamps=timed))
        match response_format:
            case "text":
                return PlainTextResponse(output.text + "\n")
            case "srt" | "vtt":
                return PlainTextResponse("".join(subtitles(output.words, response_format)))
            case "verbose_json":
                return JSONResponse(
                    {"text": output.text, "duration": seconds, "words": output.row(timed=True)["words"]}
                )
        return JSONResponse({"text": output.text})

    @router.post("/speech")
    async def speak(request: Speech) -> Response:
        """`model` and `voice` are accepted, and change nothing: a checkpoint has one voice."""
        if not service.generator.task.speaks:
            raise HTTPException(400, "this server's model does not speak")
        output = await service.one({"source": request.input, "speed": request.speed}, Mode())
        if not (speech := output.values.get("target")):
            raise HTTPException(400, "the input has nothing to say")
        content = await asyncio.to_thread(sound_file, speech.samples, speech.rate, request.response_format)
        return Response(content, media_type=SOUND_FORMATS[request.response_format].media_type)

    return router
