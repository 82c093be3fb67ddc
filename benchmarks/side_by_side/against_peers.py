"""Each set's own model against Ultralytics' nano models, on what a line sees."""

import hashlib
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from benchmarks.contest import name_of, overlapped
from benchmarks.line_bundle import line_bundle
from benchmarks.side_by_side.loop import Loop
from benchmarks.side_by_side.peer import Peer
from benchmarks.side_by_side.peer_loop import PeerLoop
from benchmarks.side_by_side.squares import STRIDE
from benchmarks.side_by_side.ultralytics_offline import MODELS
from benchmarks.station_run import Report, loaded_station
from benchmarks.streams import LINE, WORST_CASE, Size, defective_places, line_stream, write_frames
from benchmarks.tables import print_table
from edge_app.inspection.verdicts import Verdict
from edge_app.inspector import Inspector
from edge_app.model.preprocessing import parse_size
from edge_app.model.profiles import Profile
from edge_app.system.allocator import reuse_frame_buffers

LINES = "wood", "tile", "fabric:1600x256", "fabric:4096x256", "fabric:4096x1024"

_FRAMES = {LINE: 50, WORST_CASE: 24}
_LARGE_FRAME, _FEWER_DEFECTIVE = 2_000_000, 8  # above these pixels, the worst case has fewer frames
_ROUNDS = 3
_SPELL_SECONDS = 0.8

_UNTRAINED = (
    "A peer marked * is UNTRAINED: one class, the frame's own channels, and a threshold that it "
    "cannot reach. It has no detections, masks or regions to work on, which can only favour it."
)


@dataclass(frozen=True)
class Line:
    """A labelled set, its checkpoint, and a frame size. With none, frames keep their own."""

    labelled: Path
    checkpoint: Path
    size: Size | None

    @classmethod
    def parse(cls, text: str, data: Path, models: Sequence[Path]) -> "Line":
        """Read `SET` or `SET:WxH`. The checkpoint is from the first of `models` that has one."""
        name, _, size = text.partition(":")
        paths = [folder / f"{name}.safetensors" for folder in models]
        checkpoint = next(filter(Path.exists, paths), paths[-1])
        return cls(data / name, checkpoint, parse_size(size) if size else None)

    def __str__(self) -> str:
        return f"{self.labelled.name} {name_of(self.size)}" if self.size else self.labelled.name

    def bundle(self, work: Path) -> Path:
        digest = hashlib.sha256(self.checkpoint.read_bytes()).hexdigest()[:8]
        out = work / "bundles" / f"{self}-{digest}".replace(" ", "-").replace("×", "x")
        return line_bundle(self.checkpoint, self.labelled, self.size, out).path

    def frames(self, share: float) -> list[np.ndarray]:
        large = self.size is not None and self.size[0] * self.size[1] > _LARGE_FRAME
        count = _FEWER_DEFECTIVE if large and share == WORST_CASE else _FRAMES[share]
        return list(line_stream(self.labelled, count, share, self.size))


@dataclass(frozen=True)
class Heat:
    """One stream's timings."""

    line: Line
    share: float
    frames: int
    api: float  # mean ms a frame, overlapped
    run: float
    single: Loop  # one frame at a time
    report: Report
    peers: dict[Peer, Loop]


def compare(lines: Sequence[Line], trained: Path | None, work: Path, prepare_only: bool) -> None:
    torch.set_num_threads(1)  # the peers' runtimes get every core, and torch must not spin on one
    reuse_frame_buffers()  # as the station does; the peers' large arrays gain most
    heats, set_ups = [], []
    for line in lines:
        with redirect_stdout(sys.stderr):
            print(line)
            bundle = line.bundle(work)
            peers = [Peer(name, line.labelled, trained, work / "peers") for name in MODELS]
        with Inspector.open(bundle) as inspector:
            profile = inspector.profile()
            settings = inspector.bundle.model.preprocessing
            size = _whole_strides(settings.frame_size or settings.input_size)
            example = next(line_stream(line.labelled, 1, LINE, line.size))
            calibration = line.labelled, line.size, profile.goal.alpha
            loops = [PeerLoop.of(peer, size, example, calibration) for peer in peers]
            ours = f"`{profile.name}`, {profile.runtime.backend} {profile.runtime.precision}"
            theirs = (loop.runtime + " *" * (not loop.peer.training) for loop in loops)
            set_ups.append([line, ours, name_of(size), *theirs])
            if not prepare_only:
                heats += [_race(line, share, inspector, profile, loops) for share in _FRAMES]
    print_table("What is timed", ["Line", "lineguard", "The peers' input", *MODELS], set_ups)
    if any(cell.endswith("*") for row in set_ups for cell in row[3:]):
        print(f"\n{_UNTRAINED}")
    if heats:
        _print_rates(heats)
        _print_delays(heats)


def _whole_strides(size: Size) -> Size:
    """Rounded down, so that a peer never has more pixels than we do."""
    return size[0] - size[0] % STRIDE, size[1] - size[1] % STRIDE


def _race(
    line: Line, share: float, inspector: Inspector, profile: Profile, loops: Sequence[PeerLoop]
) -> Heat:
    """Our time depends on what a frame shows, so each of our three ways plays the whole stream."""
    frames = line.frames(share)

    def stops(pixels: np.ndarray) -> bool:
        return inspector.inspect(pixels, profile).verdict is not Verdict.PASS

    single, endless = Loop(stops, frames), cycle(frames)
    peers = {loop.peer: loop.timed(frames) for loop in loops}
    api, run, least = [], [], -(-len(frames) // _ROUNDS)
    with tempfile.TemporaryDirectory() as folder:
        files = write_frames(frames, Path(folder, "frames"))
        with loaded_station(inspector.bundle.path, files) as station:
            for _ in range(_ROUNDS):
                single.spell(_SPELL_SECONDS, least)
                count = max(least, round(1000 * _SPELL_SECONDS / single.mean))
                api.append(overlapped(inspector, profile, list(islice(endless, count))))
                run.append(1000 / station.rate(count * api[-1] / 1000))
                for peer in peers.values():
                    peer.spell(_SPELL_SECONDS)
    means = statistics.mean(api), statistics.mean(run)
    return Heat(line, share, len(frames), *means, single, station.report, peers)


def _print_rates(heats: Sequence[Heat]) -> None:
    rows = []
    for heat in heats:
        run, report = heat.run, heat.report
        shares = [statistics.mean(heat.single.stopped[: heat.frames])]
        shares += [statistics.mean(x.stopped) for peer, x in heat.peers.items() if peer.training]
        rows.append(
            [
                heat.line,
                f"{heat.share:.0%}",
                f"{heat.api:.1f}",
                f"{run:.1f} ({heat.api / run:.0%})",
                *(_against(peer, loop.mean, run) for peer, loop in heat.peers.items()),
                " / ".join(f"{share:.0%}" for share in shares),
                f"{sum(report.not_inspected.values())} / {report.pictures_lost} / "
                f"{report.pictures_waiting} of {report.outcomes}",
            ]
        )
    header = ["Line", "Defective", "Python API", "`run` (share of the API's rate)", *MODELS]
    header += ["Stopped: ours / trained peers", "`run`: not inspected / pictures lost / waiting"]
    print_table("Mean ms a frame, and each peer's time over `run`'s", header, rows)


def _print_delays(heats: Sequence[Heat]) -> None:
    rows = []
    for heat in heats:
        defective = heat.share == WORST_CASE
        places = defective_places(heat.frames, heat.share)
        laps = zip(heat.single.laps, cycle(places))
        ours = statistics.mean(lap for lap, place in laps if place == defective)
        cells = (_against(peer, loop.mean, ours) for peer, loop in heat.peers.items())
        rows.append([heat.line, "defective" if defective else "sound", f"{ours:.1f}", *cells])
    title = "Mean ms from pixels to verdict, one frame at a time"
    print_table(title, ["Line", "Frames", "`Inspector.inspect`", *MODELS], rows)


def _against(peer: Peer, theirs: float, ours: float) -> str:
    return f"{theirs:.1f} ({theirs / ours:.2f}×){' *' * (not peer.training)}"
