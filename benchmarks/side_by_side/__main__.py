"""lineguard, Ultralytics and stock torchvision on the CPU, on the same frames and cores.

    python -m benchmarks.side_by_side SHARED WORK [--only PART] [--models FOLDER] [--peers FOLDER]

SHARED holds data/ and models/. WORK keeps our bundles, the peers' exports and the choice of their
runtimes from run to run; delete WORK/bundles after a change to export. Ultralytics is AGPL and no
dependency of ours: use an environment of its own, with
`pip install ultralytics anomalib nncf onnxslim psutil pymodbus ".[openvino,train]"`.
"""

import sys
import tempfile
import time
from contextlib import redirect_stdout
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.contest import Entry, stock_checkpoint
from benchmarks.side_by_side import against_peers, against_stock, steel_area
from benchmarks.side_by_side.against_peers import LINES, Line
from benchmarks.side_by_side.peer import Peer
from benchmarks.side_by_side.ultralytics_offline import MODELS
from edge_app.backends.processor import processor_name, usable_cores
from export.training.checkpoint import load_checkpoint


class Part(str, Enum):
    PEER_SPEED = "peer-speed"
    PEER_AREA = "peer-area"  # on steel, which needs steel.safetensors and trained peers
    STOCK_SPEED = "stock-speed"
    STOCK_AREA = "stock-area"


def main(
    shared: Path,
    work: Path,
    only: Annotated[list[Part] | None, typer.Option(help="May be repeated.")] = None,
    line: Annotated[
        list[str] | None, typer.Option(help=f"May be repeated. Default: {', '.join(LINES)}.")
    ] = None,
    models: Annotated[
        Path | None, typer.Option(help="Holds SET.safetensors, in place of SHARED/models'.")
    ] = None,
    peers: Annotated[Path | None, typer.Option(help="From `train_peer`.")] = None,
    prepare: Annotated[bool, typer.Option(help="Only fill WORK for peer-speed.")] = False,
    backend: Annotated[str | None, typer.Option(help="Ours, on steel.")] = None,
    precision: Annotated[str | None, typer.Option(help="Ours, on steel.")] = None,
) -> None:
    """Print Markdown tables. By default, every part that has its models."""
    began, data = time.monotonic(), shared / "data"
    folders = [*[models] * bool(models), shared / "models"]
    steel = Line.parse("steel", data, folders).checkpoint
    trained = [name for name in MODELS if peers and (peers / f"steel/{name}.pt").exists()]
    parts = {Part.PEER_SPEED} if prepare else set(only or Part)
    if Part.PEER_AREA in parts and not steel.exists():
        if only:
            raise typer.BadParameter("peer-area needs steel.safetensors", param_hint="--models")
        parts.remove(Part.PEER_AREA)
    print(f"{usable_cores()} cores of {processor_name()}")
    if Part.PEER_SPEED in parts:
        lines = [Line.parse(text, data, folders) for text in line or LINES]
        against_peers.compare(lines, peers, work, prepare)
    with tempfile.TemporaryDirectory() as scratch:
        if Part.PEER_AREA in parts:
            with redirect_stdout(sys.stderr):
                rivals = [Peer(name, data / "steel", peers, work / "peers") for name in trained]
            entry = Entry(load_checkpoint(steel), data, Path(scratch, "ours"), backend, precision)
            steel_area.compare(entry, rivals, data)
        if parts & {Part.STOCK_SPEED, Part.STOCK_AREA}:
            entry = Entry(
                stock_checkpoint(shared), data, Path(scratch, "stock"), backend, precision
            )
            if Part.STOCK_SPEED in parts:
                against_stock.compare_speed(entry, data)
            if Part.STOCK_AREA in parts:
                against_stock.compare_area(entry, data)
    print(f"\nThe run took {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    typer.run(main)
