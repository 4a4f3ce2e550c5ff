"""`unigen serve`, through real sockets on the loopback address."""

import base64
import http.client
import io
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache

import numpy as np
import openai
import pytest
import soundfile
import uvicorn

import unigen
from unigen.conformance.subject import Trained
from unigen.serving.app import create_app
from unigen.serving.limits import Limits
from unigen.serving.service import Service
from unigen.synthesis.files import sound_file

pytestmark = pytest.mark.usefixtures("few_rows")

TINY = ("train.max_steps=3", "model.width=32", "model.feed_forward=32", "threads=1")
CHUNKED = {"Transfer-Encoding": "chunked"}  # a body that states no length
MODELS = {
    "seq2seq": "cmlm",
    "asr": "ctc",
    "tts": "fastspeech2",
    "gec": "ctc",
    "semantic_parsing": "span_pointer",
}


def call(url, body=None, **headers):
    data = body if body is None or not isinstance(body, dict) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **headers})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=60
        ) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def generate(url, inputs, **fields):
    status, content = call(f"{url}/v1/generate", {"inputs": inputs, **fields})
    return status, json.loads(content).get("outputs") or json.loads(content)["error"]["message"]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def serving(generator, *, api_key=None, wait=True, **limits):
    service = Service(generator, "test", Limits(**limits))
    server = uvicorn.Server(uvicorn.Config(create_app(service, print, api_key=api_key), log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            until(lambda: call(f"{url}/health")[0] == 200 or not wait)
            yield url, service
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    return cache(
        lambda task: train(tmp_path_factory.mktemp(task), f"task={task}", f"model={MODELS[task]}", *TINY)
    )


@pytest.fixture(scope="module")
def load(run):
    return lambda task: unigen.load(run(task), engine="torch", threads=1)


def gated(generator):
    """Its search waits for the gate, notes each batch's sources, and fails on the text "boom"."""
    gate, batches, search = threading.Event(), [], generator.decoder.search

    def waiting(engine, batch, trace=None):
        batches.append([request["source"] for request in batch.requests])
        assert gate.wait(60)
        if "boom" in batches[-1]:
            raise RuntimeError("a fault in one row")
        return search(engine, batch, trace)

    generator.decoder.search = waiting
    return gate, batches


def test_requests_share_a_batch_and_a_bad_one_fails_alone(load):
    generator, texts = load("seq2seq"), [f"call anna on {'nine ' * n}" for n in range(1, 7)]
    expected = [output.text for output in generator.generate(texts)]
    gate, batches = gated(generator)
    with serving(generator, wait=False, max_queue=9) as (url, service), ThreadPoolExecutor(12) as pool:
        assert (call(f"{url}/health")[0], generate(url, ["a"])[0]) == (503, 503)
        gate.set()
        until(lambda: service.is_ready)
        gate.clear(), batches.clear()
        first = pool.submit(generate, url, ["first"])
        until(lambda: batches)
        bad = [["boom"], [{"source": "a", "draft": "b"}], [7]]
        replies = [pool.submit(generate, url, inputs) for inputs in [*([text] for text in texts), *bad[1:]]]
        crash = pool.submit(call, f"{url}/v1/generate", {"inputs": bad[0]})
        until(lambda: service.batcher.queued == 9)
        assert generate(url, ["one too many"])[0] == 429
        gate.set()
        *good, drafted, number = (reply.result() for reply in replies)
        assert [rows[0]["output"] for _, rows in good] == expected
        assert (first.result()[0], crash.result()[0], drafted[0]) == (200, 500, 400)
        assert "cannot honour draft" in drafted[1] and "expected text" in number[1][0]["error"]
        assert max(map(len, batches)) > 1
        assert re.search(rb'requests_total{route="/v1/generate",status="200"} 8', call(f"{url}/metrics")[1])


def test_a_request_whose_client_has_gone_leaves_the_queue(load):
    generator = load("seq2seq")
    gate, batches = gated(generator)
    gate.set()
    with serving(generator) as (url, service), ThreadPoolExecutor() as pool:
        gate.clear(), batches.clear()
        first = pool.submit(generate, url, ["first"])
        until(lambda: batches)
        with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
            connection.request(
                "POST", "/v1/generate", '{"inputs": ["gone"]}', {"Content-Type": "application/json"}
            )
            until(lambda: service.batcher.queued)
        until(lambda: not service.batcher.queued)
        gate.set()
        assert (first.result()[0], generate(url, ["next"])[0], batches) == (200, 200, [["first"], ["next"]])


def test_controls_traces_and_samples_are_each_requests_own(load):
    with serving(load("seq2seq")) as (url, _):
        rows = generate(
            url, ["call otto", {"source": "text emma", "length": 2}], controls={"length": 5}, trace=True
        )[1]
        assert [len(row["output"].split()) for row in rows] == [5, 2]
        last = rows[0]["passes_in_pieces"][-1]
        assert "".join(text for text, _ in last).strip() == rows[0]["output"]
        assert all(0 <= share <= 1 for _, share in last)
        both = generate(
            url, [{"source": "a", "terms": ["one"], "length": None}], controls={"terms": ["two"], "length": 4}
        )[1]
        assert ("one" in both[0]["output"], "two" in both[0]["output"], len(both[0]["output"].split())) == (
            True,
            True,
            4,
        )
        assert len(generate(url, ["call otto"], samples=3, seed=1)[1][0]["samples"]) == 3
        assert generate(url, ["call otto"])[1][0].keys() == {"output", "confidence", "passes"}
        assert "/v1/generate" in json.loads(call(f"{url}/openapi.json")[1])["paths"]


def test_limits_and_mistakes_are_refused_with_their_reason(load):
    with serving(load("seq2seq"), max_body_mb=0.01, max_inputs=4) as (url, _):
        for (status, message), (expected, reason) in (
            (generate(url, ["a" * 20_000]), (413, "max_body_mb")),
            (
                call(f"{url}/v1/generate", b"4000\r\n" + b" " * 0x4000 + b"\r\n0\r\n\r\n", **CHUNKED),
                (413, b"max_body_mb"),
            ),
            (generate(url, ["a", "b"], samples=3), (413, "max_inputs")),
            (generate(url, ["a"], temperature=1), (400, "only with samples")),
            (generate(url, ["a"], checkpoint="x"), (400, "checkpoint")),
            (generate(url, ["\ud800"]), (400, "half a character")),
            (generate(url, []), (400, "empty")),
            (call(f"{url}/v1/generate", b"{"), (400, b"JSON")),
            (call(f"{url}/v1/info", Host="example.org"), (403, b"localhost")),
            (call(f"{url}/v1/info", Origin="https://example.org"), (403, b"other site")),
        ):
            assert (status, reason in message) == (expected, True)


def test_an_api_key_guards_the_model_and_not_the_health_check(load):
    with serving(load("seq2seq"), api_key="s3cret") as (url, _):
        assert [call(f"{url}/{path}")[0] for path in ("v1/info", "metrics", "health")] == [401, 401, 200]
        assert [call(f"{url}/v1/info", Authorization=f"Bearer {key}")[0] for key in ("é", "s3cret")] == [
            401,
            200,
        ]


def client_of(url):
    return openai.OpenAI(
        base_url=f"{url}/v1",
        api_key="none",
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    )


def test_openais_client_transcribes_and_no_request_names_a_file(load, run):
    generator, path = load("asr"), Trained(run("asr")).inputs[0]
    sound = sound_file(*generator.codecs["source"].decode(generator.codecs["source"].encode(path)), "wav")
    expected = generator.generate([sound])[0].text
    with serving(generator, max_audio_seconds=5) as (url, _), client_of(url) as client:

        def transcribe(content, **own):
            return client.audio.transcriptions.create(model="any", file=content, **own)

        assert (
            transcribe(sound).text
            == generate(url, [base64.b64encode(sound).decode()])[1][0]["output"]
            == expected
        )
        assert transcribe(sound, response_format="vtt").startswith("WEBVTT")
        assert transcribe(sound, response_format="verbose_json").duration > 0.5
        with pytest.raises(openai.BadRequestError, match="cannot read"):
            transcribe(str(path).encode())
        for form in ("flac", "mp3"):
            with pytest.raises(openai.APIStatusError, match="max_audio_seconds"):
                transcribe(sound_file(np.zeros(60 * 16_000), 16_000, form))
        named = (
            generate(url, [str(path)]),
            generate(url, [{"path": str(path)}]),
            generate(url, [""], controls={"source": str(path)}),
        )
        assert [status for status, _ in named] == [400] * 3


def test_openais_client_speaks(load):
    generator = load("tts")
    speech = generator.generate(["turn left"])[0].values["target"]
    with serving(generator) as (url, _), client_of(url) as client:
        for form in ("wav", "mp3", "flac", "opus"):
            reply = client.audio.speech.create(
                model="any", voice="any", input="turn left", response_format=form
            )
            assert soundfile.info(io.BytesIO(reply.content)).duration == pytest.approx(
                len(speech.samples) / speech.rate, abs=0.1
            )
        with pytest.raises(openai.BadRequestError, match="does not read audio"):
            client.audio.transcriptions.create(model="any", file=b"x")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_the_command_serves_and_shutdown_finishes_accepted_work(run):
    arguments = [
        sys.executable,
        "-m",
        "unigen",
        "serve",
        f"checkpoint={run('seq2seq')}",
        "engine=torch",
        "port=0",
        "threads=1",
    ]
    with (
        subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor() as pool,
    ):
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            until(lambda: call(f"{url}/health")[0] == 200)
            reply = pool.submit(generate, url, ["call anna on nine " * 10] * 200)
            until(lambda: re.search(rb"batch_inputs_count ([3-9]|\d\d)", call(f"{url}/metrics")[1]))
            server.send_signal(signal.SIGTERM)
            assert len(reply.result()[1]) == 200
            assert server.wait(30) in (0, -signal.SIGTERM)
        finally:
            server.kill()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_playground_in_a_browser(load, run):
    from playwright.sync_api import expect, sync_playwright

    views = {
        "seq2seq": "#passes .token",
        "gec": "#view ins",
        "semantic_parsing": "#view strong",
        "tts": "audio",
        "asr": "#passes li",
    }
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for task, view in views.items():
            with serving(load(task)) as (url, _), browser.new_page() as page:
                asked, faults = [], []
                page.on("request", lambda request, asked=asked: asked.append(request.url))
                page.on("pageerror", lambda error, faults=faults: faults.append(error))
                page.goto(url)
                expect(page.locator("#model")).to_contain_text("test")
                if task == "asr":
                    source = Trained(run("asr")).inputs[0]
                    page.set_input_files("#file", getattr(source, "path", source))
                else:
                    page.fill("#text", "the doctor open book")
                if task == "seq2seq":
                    page.fill("[name=template]", "<b>bold</b> _")
                page.click("button")
                expect(page.locator(view).first).to_be_attached(timeout=30_000)
                expect(page.locator("#figures")).to_contain_text(" ms")
                assert ("<b>bold</b>" in page.inner_text("#output")) == (task == "seq2seq")
                assert not faults and not page.locator("main b").count()
                assert all(own.startswith((url, "data:")) for own in asked)
