"""Our default model against Ultralytics' nano models."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from benchmarks.contest import (
    GOAL,
    STEEL_SIZE,
    Entry,
    name_of,
    print_table,
    race,
    through_api,
)
from benchmarks.mixed_stream import stream
from benchmarks.side_by_side import accuracy
from benchmarks.side_by_side.commands import time_commands
from benchmarks.side_by_side.peer import RUNTIMES, Peer, contender
from benchmarks.streams import Size
from calibration_tool.api import Refusal
from edge_app.model.profiles import Profile

# For each size: frames in a trial of runtimes, in the 2% stream, in the 100% stream, and in a turn.
_FRAMES = {
    STEEL_SIZE: (30, 200, 150, 25),
    (1600, 256): (6, 50, 48, 8),
    (2560, 1600): (2, 50, 12, 3),
}
_STILL_IN_THE_RUNNING = (
    1.4  # a runtime this much slower than the best is not tried on larger frames
)
_DEFAULT_CONFIDENCE = 0.25  # Ultralytics' own, for a peer that calibration refuses
_COMMAND_MS = 1500

SIZES = tuple(_FRAMES)


def compare(
    entry: Entry, peers: Sequence[Peer], data: Path, sizes: Sequence[Size], commands: bool
) -> None:
    torch.set_num_threads(1)  # the peers' runtimes get every core, and torch must not spin on one
    fastest = _try_runtimes(peers, data, sizes, entry.profile)
    thresholds = _compare_area(entry, peers, data, fastest)
    rows = []
    for size in sizes:
        _, few, many, turn = _FRAMES[size]
        with entry.open(size) as inspector:
            contenders = {"lineguard": through_api(inspector)}
            for peer in peers:
                runtime = fastest[peer][size]
                profile = _at(entry.profile, thresholds[peer, runtime])
                contenders[peer.name] = contender(peer.scorer(size, runtime), size, profile)
            for share, count in ((0.02, few), (1, many)):
                frames = stream(data, size, share, count)
                ours, *theirs = race(contenders, frames, turn).values()
                rounds = math.ceil(_COMMAND_MS / (ours.mean * count))
                through = time_commands(inspector.bundle.path, frames, rounds) if commands else ()
                rows.append(
                    [
                        name_of(size),
                        f"{share:.0%}",
                        count,
                        *(f"{ms:.2f}" for ms in (ours.mean, *through)),
                        *(f"{x.mean:.2f} ({x.mean / ours.mean:.2f}×)" for x in theirs),
                        " / ".join(x.rejected for x in (ours, *theirs)),
                    ]
                )
    header = ["Frame", "Defective", "Frames", "lineguard", *["`inspect`", "`run`"] * commands]
    header += [*(peer.name for peer in peers), "Rejected, in that order"]
    title = f"The default model on {entry.profile.runtime}: mean ms from frame to verdict"
    print_table(title, header, rows)


def _at(profile: Profile, threshold: float) -> Profile:
    return profile.model_copy(update={"threshold": threshold})


def _try_runtimes(
    peers: Sequence[Peer], data: Path, sizes: Sequence[Size], like: Profile
) -> dict[Peer, dict[Size, str]]:
    fastest, rows = {}, []
    for peer in peers:
        fastest[peer], running = {}, RUNTIMES
        for size in sizes:
            profile, count = _at(like, _DEFAULT_CONFIDENCE), _FRAMES[size][0]
            ways = {name: contender(peer.scorer(size, name), size, profile) for name in running}
            laps = race(ways, stream(data, size, 0.02, count), math.ceil(count / 3))
            times = {name: np.median(each.milliseconds) for name, each in laps.items()}
            best = fastest[peer][size] = min(times, key=times.get)
            running = [name for name in times if times[name] < _STILL_IN_THE_RUNNING * times[best]]
            cells = [f"{times[name]:.1f}" if name in times else "" for name in RUNTIMES]
            rows.append([peer.name, name_of(size), *cells, best])
    if rows:
        print_table("The peers' runtimes: median ms", ["Peer", "Frame", *RUNTIMES, "Timed"], rows)
    return fastest


def _compare_area(
    entry: Entry, peers: Sequence[Peer], data: Path, fastest: dict[Peer, dict[Size, str]]
) -> dict[tuple[Peer, str], float]:
    """Each runtime that is timed gets its own threshold. bf16 shows what int8 has cost a peer."""
    with entry.open(STEEL_SIZE) as inspector:
        ours = accuracy.measure(lambda pixels: inspector.score(pixels).values, data)
    runtime = entry.profile.runtime
    rows = [[entry.checkpoint.name, f"{runtime.backend} {runtime.precision}", "", *ours.cells()]]
    thresholds, refusals = {}, []
    for peer in peers:
        training = "from {start}, {minutes:g} min ({core_minutes} core-min)".format(**peer.training)
        for name in sorted({*fastest[peer].values(), "OpenVINO bf16"}):
            measured = accuracy.measure(peer.whole_map(name), data)
            if isinstance(measured, Refusal):
                thresholds[peer, name] = _DEFAULT_CONFIDENCE
                rows.append([peer.name, name, training, *["refused"] * 3])
                refusals.append(f"{peer.name}, {name}, is timed at its default 0.25. {measured}")
            else:
                thresholds[peer, name] = measured.threshold
                rows.append([peer.name, name, training, *measured.cells()])
    print_table(f"Steel at {GOAL.name}", ["Model", "Runtime", "Trained", *accuracy.HEADER], rows)
    print(*refusals, sep="\n\n")
    return thresholds
