"""Setting the demo up: a scratch folder, a calibrated bundle, a station's config and its screen."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from calibration_tool.calibration.bundles import Calibration, calibrate_bundle
from calibration_tool.labels import LabelOptions
from edge_app.app import App
from edge_app.config import StationConfig
from edge_app.model.bundle import Bundle
from edge_app.model.profiles import Goal, Risk
from edge_app.model.strip import Edges
from edge_app.outputs.web.accounts import Account, Accounts, new_token
from edge_app.outputs.web.server import WebServer
from edge_app.outputs.web.settings import WebSettings
from edge_app.sources.settings import SimulatorSettings
from edge_app.sources.simulated_coils import ROLL_ROWS, SimulatedCoils
from edge_app.system.errors import LineguardError
from edge_app.system.images import encode_png

MODEL = Path(str(files("calibration_tool.demo") / "bundle"))
GOALS = tuple(Goal(risk=Risk.GUARD, alpha=alpha, false_rejects=0.05) for alpha in (0.05, 0.1, 0.2))
# Three seeds: the model's training, its calibration and the line share no frame.
LINE = SimulatedCoils(
    seed=7005, defect_rate=0.05, faint=0.15, harmless=0.15, margin=40, wander=16, coil_frames=32
)
# Each of a guard's promises is about one kind of frame, so the mix of the two may differ.
CALIBRATION = replace(LINE, seed=7001, defect_rate=0.5, coil_frames=0)
CALIBRATION_FRAMES = 160
PORT = 8080
MM_PER_PIXEL = 2
COIL = {
    "rolls_mm": {"work": ROLL_ROWS * MM_PER_PIXEL, "backup": 4712},
    "grades": {
        "rules": [
            {"name": "Long", "min_length_mm": 500},
            {"name": "Crowded", "allowed": 8, "per_m": 5},
        ]
    },
}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It takes the caches too, so that the demo leaves nothing behind."""
    before = os.environ.get("LINEGUARD_CACHE")
    with tempfile.TemporaryDirectory(prefix="lineguard-demo-") as folder:
        os.environ["LINEGUARD_CACHE"] = str(Path(folder) / "cache")
        try:
            yield Path(folder)
        finally:
            del os.environ["LINEGUARD_CACHE"]
            if before is not None:
                os.environ["LINEGUARD_CACHE"] = before


def calibrate(folder: Path) -> Calibration:
    """Copy the bundled model to `folder`, set to find edges, and calibrate it there."""
    shipped = Bundle.open(MODEL)
    preprocessing = shipped.model.preprocessing.model_copy(update={"edges": Edges()})
    Bundle.create(
        folder / "bundle",
        shipped.model.model_copy(update={"preprocessing": preprocessing}),
        *shipped.contents(),
    )
    for kind in ("images", "masks"):
        (folder / "labelled" / kind).mkdir(parents=True)
    for index in range(CALIBRATION_FRAMES):
        pixels, labels = CALIBRATION.frame(index)
        mask = (labels > 0).astype(np.uint8)
        for kind, image in (("images", pixels), ("masks", mask)):
            (folder / "labelled" / kind / f"{index:03}.png").write_bytes(encode_png(image))
    done = calibrate_bundle(
        Bundle.open(folder / "bundle"),
        folder / "labelled",
        GOALS,
        LabelOptions(independent_images=True),
        backend="onnxruntime",  # every installation has it, and it builds no engine
    )
    if done.refusals:
        raise LineguardError(" ".join(done.refusals.values()))
    return done


def station_config(folder: Path, frames: int | None, frame_rate: float | None) -> StationConfig:
    source = {
        "address": "simulator",
        "frames": frames,
        "frame_rate": frame_rate,
        "simulator": {k: v for k, v in asdict(LINE).items() if k in SimulatorSettings.model_fields},
    }
    return StationConfig.model_validate(
        {
            "name": "Steel strip demo",
            "cameras": [
                {
                    "name": "simulator",
                    "source": source,
                    "bundle": folder / "bundle",
                    "mm_per_pixel": MM_PER_PIXEL,
                }
            ],
            "coil": COIL,
            "deadline_ms": 10_000,  # a visitor's machine may be busy with other things
            "data_folder": folder / "station",
            "web": {"enabled": False},  # `screen` serves it
            "drift": {"enabled": False},
            "sampling": {"share": 0},
        }
    )


@contextmanager
def screen(app: App, port: int | None) -> Iterator[str]:
    """Serve the screen on loopback, with whoever opens it logged in as a visitor.

    With no port given, it takes any free one where the usual one is busy.
    """
    folder, token = app.config.data_folder, new_token()
    Accounts(folder).add(Account.with_token("visitor", "operator", token))

    def serve(port: int) -> WebServer:
        server = WebServer(WebSettings(port=port), app.station, app.history, folder, token)
        server.start()
        return server

    try:
        server = serve(PORT if port is None else port)
    except LineguardError:
        if port is not None:
            raise
        server = serve(0)
    try:
        yield server.url
    finally:
        server.stop()
