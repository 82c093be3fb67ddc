"""What the station's benchmarks share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from edge_app.bundle import Bundle
from edge_app.demo.strip import FRAME_SIZE


def frame_size(bundle: Path) -> tuple[int, int]:
    return Bundle.open(bundle).model.preprocessing.frame_size or FRAME_SIZE


def simulated_source(bundle: Path, **settings: Any) -> dict[str, Any]:
    return {"address": "simulator", "frame_size": list(frame_size(bundle)), **settings}


def write_config(folder: Path, bundle: Path, source: Any, **settings: Any) -> Path:
    """Everything is at its default, so the screen, drift and sampling all run."""
    cameras = [{"source": source, "bundle": str(bundle.resolve())}]
    path = folder / "station.yaml"
    config = {"cameras": cameras, "data_folder": "data", "web": {"port": 0}, **settings}
    path.write_text(yaml.safe_dump(config))
    return path


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the station made no progress")
        time.sleep(0.005)
