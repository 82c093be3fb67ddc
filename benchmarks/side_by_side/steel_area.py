"""What each network's speed buys: its flagged area on steel, for the same promise."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.contest import GOAL, STEEL_SIZE, Entry
from benchmarks.side_by_side import accuracy
from benchmarks.side_by_side.peer import Peer
from benchmarks.side_by_side.peer_exports import EXPORT_SIZE
from benchmarks.side_by_side.peer_loop import fastest_runtime
from benchmarks.tables import print_table
from calibration_tool.api import Refusal


def compare(entry: Entry, peers: Sequence[Peer], data: Path) -> None:
    """Each runtime gets its own threshold. fp32 shows what its fastest has cost a peer."""
    with entry.open(STEEL_SIZE) as inspector:
        ours = accuracy.measure(lambda pixels: inspector.score(pixels).values, data)
    runtime = entry.profile.runtime
    rows = [[entry.checkpoint.name, f"{runtime.backend} {runtime.precision}", "", *ours.cells()]]
    refusals = []
    for peer in peers:
        training = "from {start}, {minutes:g} min ({core_minutes} core-min)".format(**peer.training)
        fastest = fastest_runtime(peer, EXPORT_SIZE, accuracy.test_frames(data)[0])
        for name in dict.fromkeys([fastest, "OpenVINO fp32"]):
            measured = accuracy.measure(peer.whole_map(EXPORT_SIZE, name), data)
            if isinstance(measured, Refusal):
                rows.append([peer.name, name, training, *["refused"] * 3])
                refusals.append(f"{peer.name}, {name}: {measured}")
            else:
                rows.append([peer.name, name, training, *measured.cells()])
    print_table(f"Steel at {GOAL.name}", ["Model", "Runtime", "Trained", *accuracy.HEADER], rows)
    print("", *refusals, sep="\n")
