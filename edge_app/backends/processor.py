"""The CPU, as a runtime's device."""

import os
import platform
from functools import cache
from pathlib import Path

# Fields of /proc/cpuinfo that name the model: x86 has the first, Arm the others.
_MODEL_FIELDS = ("model name", "cpu family", "model", "CPU implementer", "CPU part")


@cache
def processor_name() -> str:
    """The model, with its numbers: virtual machines give many generations the same name."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    name, *numbers = [fields[key] for key in _MODEL_FIELDS if key in fields] or [platform.machine()]
    return f"{name} ({'/'.join(numbers)})" if numbers else name


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))
