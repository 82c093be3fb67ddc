"""aarch64-check's steps, in its scratch folder. This Python is the workstation."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import import_module
from pathlib import Path

import numpy as np

from edge_app.commands.cli import main
from edge_app.sources.simulator import SimulatedStrip
from edge_app.system.images import encode_png
from tests.stand_ins import contrast_bundle

CALIBRATION_FRAMES, LINE_FRAMES = 30, 8
SIZE = (96, 64)
# Emulated on a busy machine, a capture process can take longer to start than a camera is allowed.
PATIENT_MAIN = """
import sys
from edge_app.commands.cli import main
from edge_app.sources import capture
capture.OPEN_SECONDS = 300
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as stop:
        if stop.code:
            raise
"""


def workstation(*arguments: str) -> None:
    os.environ["LINEGUARD_CACHE"] = str(Path("cache-workstation").resolve())
    try:
        main(list(arguments))
    except SystemExit as stop:
        assert not stop.code, arguments


def device(*commands: str, status: int = 0) -> str:
    """One process for them all, since its imports are most of the emulator's work."""
    print("aarch64:", "; ".join(commands), flush=True)
    environment = {**os.environ, "LINEGUARD_CACHE": str(Path("cache-device").resolve())}
    command = ["./python", "-c", PATIENT_MAIN, *commands]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, timeout=600)
    print(done.stdout, end="", flush=True)
    assert done.returncode == status, done.returncode
    return done.stdout


def write_frames() -> None:
    for folder in ("labelled/images", "labelled/masks", "line"):
        Path(folder).mkdir(parents=True)
    for index in range(CALIBRATION_FRAMES):
        pixels, labels = SimulatedStrip(1, SIZE, defect_rate=0.6).frame(index)
        Path(f"labelled/images/{index}.png").write_bytes(encode_png(pixels))
        Path(f"labelled/masks/{index}.png").write_bytes(encode_png(np.minimum(labels, 1)))
    for index in range(LINE_FRAMES):
        pixels, _ = SimulatedStrip(2, SIZE, defect_rate=0.5).frame(index)
        Path(f"line/{index}.png").write_bytes(encode_png(pixels))


def config(name: str) -> str:
    camera = {"name": "top", "source": "line", "bundle": "bundle", "backend": "onnxruntime"}
    settings = {"cameras": [camera], "deadline_ms": 60_000, "data_folder": name}
    Path(f"{name}.yaml").write_text(json.dumps({**settings, "web": {"enabled": False}}))
    return f"{name}.yaml"


def verdicts(name: str) -> list[str]:
    with closing(sqlite3.connect(f"{name}/records.sqlite")) as records:
        return [row[0] for row in records.execute("SELECT verdict FROM results ORDER BY sequence")]


def compile_what_was_imported() -> None:
    """Bytecode suits any processor, and the emulator would take ten times as long over it."""
    for module in ("edge_app.sources.worker", "edge_app.commands.doctor.station"):
        import_module(module)
    roots = Path("site"), *Path("root/usr/lib").glob("python3.*")
    stems = [module.replace(".", "/") for module in sys.modules]
    files = [root / (s + end) for root in roots for s in stems for end in (".py", "/__init__.py")]
    # Debian's Python on this side is of the emulated one's version.
    command = ["/usr/bin/python3", "-m", "compileall", "-q", *filter(Path.is_file, files)]
    subprocess.run(command, check=True)


def switch_cores_off() -> None:
    """qemu looks for a file under its own root first, so this is what ONNX Runtime reads."""
    cores = Path("root/sys/devices/system/cpu")
    cores.mkdir(parents=True)
    for name, listed in {"possible": "0-7", "present": "0-7", "online": "0-3"}.items():
        (cores / name).write_text(listed + "\n")
    Path("root/proc").mkdir(exist_ok=True)
    orin = "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd42"
    described = (f"processor\t: {core}\n{orin}\nCPU revision\t: 1\n\n" for core in range(4))
    Path("root/proc/cpuinfo").write_text("".join(described))


write_frames()
contrast_bundle(Path("bundle"), SIZE)  # a stand-in: emulated, a real model takes seconds a frame
calibrate = "calibrate bundle labelled --independent-images --alpha 0.2 --backend onnxruntime"
workstation(*calibrate.split())
workstation("run", config("workstation"))
compile_what_was_imported()

said = device(f"station commission {config('device')}", "run device.yaml")
assert "Runtime: onnxruntime 1.23.2" in said
print("Verdicts:", *verdicts("device"))
assert verdicts("device") == verdicts("workstation"), verdicts("workstation")
assert len(verdicts("device")) == LINE_FRAMES and {"PASS", "REJECT"} <= set(verdicts("device"))

switch_cores_off()
assert "aborts while CPU cores are off" in device("doctor", status=1)
