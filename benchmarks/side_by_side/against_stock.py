"""The stock checkpoint: its bundle against torchvision, eager and through its own ONNX export."""

from pathlib import Path

import torch

from benchmarks import stock
from benchmarks.contest import GOAL, STEEL_SIZE, Entry, name_of, race, through_api
from benchmarks.side_by_side import accuracy
from benchmarks.streams import LINE, WORST_CASE, as_bgr, line_stream
from benchmarks.tables import print_table
from edge_app.backends.processor import usable_cores

_STRIP_SIZE = 1600, 256


def compare_speed(entry: Entry, data: Path) -> None:
    torch.set_num_threads(usable_cores())
    network, steel = entry.checkpoint.network, accuracy.test_frames(data)
    # Steel has no sound frame, on which stock has few masks to draw. It takes seconds for a strip.
    streams = {
        STEEL_SIZE: {
            "steel/test": steel[::3],
            "tile, 2% defective": line_stream(data / "tile", 50, LINE, STEEL_SIZE),
        },
        _STRIP_SIZE: {"steel, mirrored": line_stream(data / "steel", 3, WORST_CASE, _STRIP_SIZE)},
    }
    rows = []
    for size, named in streams.items():
        with entry.open(size) as inspector:
            example = inspector.prepare(next(line_stream(data / "steel", 1, WORST_CASE, size)))[1]
            ways = {
                "eager": stock.eager(network),
                "onnx": stock.own_onnx_export(network, example[0]),
            }
            contenders = {
                k: stock.contender(way, inspector, entry.profile) for k, way in ways.items()
            }
            contenders["ours"] = through_api(inspector)
            for name, stream in named.items():
                frames = list(map(as_bgr, stream))
                eager, onnx, ours = race(contenders, frames, -(-len(frames) // 5)).values()
                rows.append(
                    [
                        name_of(size),
                        name,
                        len(frames),
                        f"{ours.mean:.1f}",
                        *(f"{x.mean:.1f} ({x.mean / ours.mean:.1f}×)" for x in (eager, onnx)),
                        f"{ours.rejected} / {eager.rejected}",
                    ]
                )
    header = ["Frame", "Stream", "Frames", "lineguard", "Stock, eager", "Stock, its ONNX export"]
    title = f"The stock checkpoint on {entry.profile.runtime}: mean ms from frame to verdict"
    print_table(title, [*header, "Rejected, ours / stock"], rows)


def compare_area(entry: Entry, data: Path) -> None:
    torch.set_num_threads(usable_cores())
    with entry.open(STEEL_SIZE) as inspector:
        eager = stock.scorer(stock.eager(entry.checkpoint.network), inspector)
        theirs = accuracy.measure(lambda pixels: eager(pixels).values, data)
        ours = accuracy.measure(lambda pixels: inspector.score(pixels).values, data)
    rows = [
        [name, *each.cells(), f"{each.flagged_area / theirs.flagged_area - 1:+.1%}"]
        for name, each in (("Stock, eager", theirs), ("lineguard", ours))
    ]
    print_table(
        f"The stock checkpoint at {GOAL.name}", ["", *accuracy.HEADER, "Against stock"], rows
    )
