"""A peer's bare Python loop: on its fastest runtime, from a frame to whether it is stopped."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks.side_by_side.loop import Loop
from benchmarks.side_by_side.peer import Peer, Scorer
from benchmarks.side_by_side.peer_exports import runtimes
from benchmarks.streams import Size, examples
from calibration_tool.api import Calibrator, Refusal
from edge_app.backends.processor import processor_name, usable_cores
from edge_app.model.profiles import Risk

_NOTHING = 1.0  # a threshold that no score exceeds
_DEFAULT_CONFIDENCE = 0.25  # Ultralytics' own, for a peer that calibration refuses
_TRIAL_SECONDS = 0.2


@dataclass(frozen=True)
class PeerLoop:
    peer: Peer
    runtime: str
    score: Scorer
    threshold: float

    @classmethod
    def of(
        cls,
        peer: Peer,
        size: Size,
        example: np.ndarray,
        calibration: tuple[Path, Size | None, float],
    ) -> "PeerLoop":
        """A trained peer is calibrated on that set, frame size and α of escapes, as a guard is.

        An untrained one is given a threshold that it cannot reach. So it has no detections to
        suppress, no masks to draw and no regions to measure, and training could only slow it.
        """
        runtime = fastest_runtime(peer, size, example)
        threshold = _NOTHING
        if peer.training:
            labelled, frame_size, alpha = calibration
            threshold = _remembered(
                peer,
                f"threshold of {runtime} at {size} and α = {alpha}",
                lambda: _calibrate(peer.whole_map(size, runtime), labelled, frame_size, alpha),
            )
        return cls(peer, runtime, peer.scorer(size, runtime), threshold)

    def stops(self, pixels: np.ndarray) -> bool:
        values = self.score(pixels, self.threshold)
        if values is None:
            return False
        flagged = (values >= self.threshold).view(np.uint8)
        return cv2.connectedComponentsWithStats(flagged)[0] > 1

    def timed(self, frames: Sequence[np.ndarray]) -> Loop:
        return Loop(self.stops, [self.peer.from_camera(pixels) for pixels in frames])


def fastest_runtime(peer: Peer, size: Size, example: np.ndarray) -> str:
    """Each is tried once on a kind of machine. Its best lap counts, in case the machine is busy."""

    def trial() -> dict[str, float]:
        loops = {
            name: PeerLoop(peer, name, peer.scorer(size, name), _NOTHING).timed([example])
            for name in runtimes()
        }
        for loop in [*loops.values()] * 2:
            loop.spell(_TRIAL_SECONDS)
        return {name: round(min(loop.laps), 1) for name, loop in loops.items()}

    times = _remembered(peer, f"ms at {size}", trial)
    return min(times, key=times.get)


def _calibrate(
    score: Callable[[np.ndarray], np.ndarray], labelled: Path, size: Size | None, alpha: float
) -> float:
    frames, masks, groups = zip(*examples(labelled / "calibration", size), strict=True)
    try:
        return Calibrator(map(score, frames), masks, groups).calibrate(Risk.ESCAPE, alpha).threshold
    except Refusal:
        return _DEFAULT_CONFIDENCE


def _remembered(peer: Peer, what: str, work_out: Callable):
    path = peer.exports / "measured.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    key = f"{what}, on {usable_cores()} cores of {processor_name()}"
    if key not in known:
        known[key] = work_out()
        path.write_text(json.dumps(known, indent=1, ensure_ascii=False))
    return known[key]
