"""What this process may use of the processor."""

import math
import os
import platform
from pathlib import Path

import numpy as np

CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores allowed by CPU affinity and the container's quota, which may be far fewer than the host's."""
    cores = os.process_cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup 2, cgroup 1
        try:
            quota, period = map(int, " ".join((CGROUP / name).read_text() for name in files).split())
        except OSError, ValueError:  # no such controller, or the quota is "max"
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


def int8_weight_bits() -> int:
    """Without VNNI, x86 adds pairs of byte products in 16 bits, which overflow unless weights keep to 7."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return 8
    return 8 if np._core._multiarray_umath.__cpu_features__.get("AVX512VNNI") else 7  # type: ignore[attr-defined]


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
