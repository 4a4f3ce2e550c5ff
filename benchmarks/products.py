"""How much of the int8 engine's time goes to matrix products, and how near those come to a core's peak."""

import json
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import count, product
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import onnxruntime
from onnx import numpy_helper, parser

from benchmarks.measuring import Table, seconds
from unigen.generator import Generator

PRODUCTS = ("MatMul", "Gemm")  # parts of operators' names
PEAK_SHAPES = ((96, 256, 512), (512, 1024), (256, 512))  # rows, inputs and outputs that fit a core's cache
PEAK_RUNS = 100
PEAK_GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
peak (uint8[rows, inputs] levels) => (int32[rows, outputs] sums) { sums = MatMulInteger(levels, weight) }
"""


@cache
def peak_rate() -> float:
    """Multiply-adds a second on one core: the quickest run of a bare int8 product, over several shapes."""
    options, rates = onnxruntime.SessionOptions(), []
    options.intra_op_num_threads = 1
    for rows, inputs, outputs in product(*PEAK_SHAPES):
        model = parser.parse_model(PEAK_GRAPH)
        model.graph.initializer.append(numpy_helper.from_array(np.ones((inputs, outputs), np.int8), "weight"))
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        run = partial(session.run, None, {"levels": np.ones((rows, inputs), np.uint8)})
        rates.append(rows * inputs * outputs / min(seconds(run) for _ in range(PEAK_RUNS)))
    return max(rates)


@contextmanager
def _profiling(events: list[dict[str, Any]]) -> Iterator[None]:
    """Collect the kernel calls of sessions opened inside the block, less the first half, which warms up."""
    plain, sessions, numbers = onnxruntime.InferenceSession, [], count()

    def profiled(content: bytes, options: onnxruntime.SessionOptions, **others: Any) -> Any:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/{next(numbers)}"
        sessions.append(plain(content, options, **others))
        return sessions[-1]

    with tempfile.TemporaryDirectory() as folder, patch.object(onnxruntime, "InferenceSession", profiled):
        yield
        for session in sessions:
            profile = json.loads(Path(session.end_profiling()).read_bytes())
            kernels = [event for event in profile if event["name"].endswith("_kernel_time")]
            events += kernels[len(kernels) // 2 :]


def _first_shape(shapes: Sequence[Mapping[str, list[int]]]) -> list[int]:
    return next(iter(shapes[0].values()))


def _totals(kernels: Sequence[Mapping[str, Any]]) -> Counter[str]:
    """Each time includes the profiler's own, which is taken to be that of the quickest kind of operator."""
    totals, by_kind = Counter[str](), defaultdict(list)
    for kernel in kernels:
        by_kind[kernel["args"]["op_name"]].append(kernel["dur"])
    overhead = min(map(median, by_kind.values()))
    for kernel in kernels:
        about, taken = kernel["args"], (kernel["dur"] - overhead) / 1e6
        if any(name in about["op_name"] for name in PRODUCTS):
            depth = _first_shape(about["input_type_shape"])[-1]
            totals["work"] += depth * math.prod(_first_shape(about["output_type_shape"]))
            totals["products"] += taken
        elif "Attention" in about["op_name"]:
            totals["attention"] += taken
    return totals


def _run(generator: Generator, calls: Sequence[Sequence[str]]) -> None:
    for texts in calls:
        generator.generate(texts)


def shares(load: Callable[[], Generator], ways: Mapping[str, Sequence[Sequence[str]]]) -> Table:
    """`load` opens a single-threaded generator, and each way is a list of calls.

    The kernels' times are from ONNX Runtime's profiler. The whole, from text to text, is timed without it.
    """
    plain, rows = load(), []
    for way, calls in ways.items():
        whole = min(seconds(partial(_run, plain, calls)) for _ in range(3))
        events: list[dict[str, Any]] = []
        with _profiling(events):
            _run(load(), [*calls, *calls])
        totals = _totals(events)
        rate = totals["work"] / totals["products"]
        rows.append(
            {
                "inputs": way,
                "M multiply-adds a sentence": totals["work"] / sum(map(len, calls)) / 1e6,
                "products, % of time": 100 * totals["products"] / whole,
                "attention, %": 100 * totals["attention"] / whole,
                "G multiply-adds a second": rate / 1e9,
                "% of peak": 100 * rate / peak_rate(),
            }
        )
    return rows
