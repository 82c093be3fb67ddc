"""The stock checkpoint: its bundle against torchvision, eager and through its own ONNX export."""

from collections.abc import Sequence
from pathlib import Path

import torch

from benchmarks import stock
from benchmarks.contest import GOAL, STEEL_SIZE, Entry, name_of, print_table, race, through_api
from benchmarks.mixed_stream import stream
from benchmarks.side_by_side import accuracy
from benchmarks.streams import Size
from edge_app.backends.processor import usable_cores

# Stock takes seconds for each frame of 1600×256, and ten times that for 2560×1600.
_STREAMS = {STEEL_SIZE: [(None, 198), (0.02, 100), (1, 66)], (1600, 256): [(1, 3)]}


def compare_speed(entry: Entry, data: Path, sizes: Sequence[Size]) -> None:
    torch.set_num_threads(usable_cores())
    network, steel = entry.checkpoint.network, accuracy.test_frames(data)
    rows = []
    for size in filter(_STREAMS.get, sizes):
        with entry.open(size) as inspector:
            example = inspector.prepare(stream(data, size, 1, 3)[2])[1]
            ways = {
                "eager": stock.eager(network),
                "onnx": stock.own_onnx_export(network, example[0]),
            }
            contenders = {
                k: stock.contender(way, inspector, entry.profile) for k, way in ways.items()
            }
            contenders["ours"] = through_api(inspector)
            for share, count in _STREAMS[size]:
                frames = stream(data, size, share, count) if share else steel[:count]
                eager, onnx, ours = race(
                    contenders, frames, 33 if size == STEEL_SIZE else 1
                ).values()
                rows.append(
                    [
                        name_of(size),
                        f"{share:.0%} defective" if share else "steel/test",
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
