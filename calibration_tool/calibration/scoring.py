"""Labelled frames, scored through the station's own code."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rich.console import Console
from rich.progress import track

from calibration_tool.calibration import score_cache
from calibration_tool.calibration.frame_sets import FrameSet
from calibration_tool.calibration.score_cache import Counted
from calibration_tool.labels import IGNORE
from calibration_tool.method.counts import FrameCounts, count_frame
from edge_app.backends import Runtime
from edge_app.inspection.score_map import ScoreMap
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.model.calibration_set import StoredFrame
from edge_app.system.errors import LineguardError, NotInspected, Reason

# Shown each frame that is scored, with its pixels, so that other work needs no inference.
Witness = Callable[[StoredFrame, np.ndarray, ScoreMap], None]


@dataclass(frozen=True, eq=False)
class Scored:
    source: FrameSet
    counts: list[Counted]  # one for each of the source's frames

    @cached_property
    def inspected(self) -> list[tuple[StoredFrame, FrameCounts]]:
        pairs = zip(self.source.index.frames, self.counts, strict=True)
        return [(frame, counts) for frame, counts in pairs if isinstance(counts, FrameCounts)]

    @cached_property
    def units(self) -> dict[str, list[FrameCounts]]:
        """The inspected frames of each group, in order of the groups' names."""
        units: dict[str, list[FrameCounts]] = {}
        for frame, counts in self.inspected:
            units.setdefault(frame.group, []).append(counts)
        return dict(sorted(units.items()))

    @property
    def not_inspected(self) -> dict[str, int]:
        """How many frames were left out, by reason."""
        return dict(Counter(frame.value for frame in self.counts if isinstance(frame, Reason)))

    @property
    def not_inspected_share(self) -> float:
        return (len(self.counts) - len(self.inspected)) / len(self.counts)

    @cached_property
    def defective_share(self) -> float:
        return sum(bool(counts.defects) for _, counts in self.inspected) / len(self.inspected)


class Scorer:
    """A bundle on one runtime. The model is loaded only if some frames are not in the cache."""

    def __init__(self, bundle: Bundle, runtime: Runtime, witness: Witness | None = None) -> None:
        self.bundle = bundle
        self.runtime = runtime
        self._witness = witness
        self._inspector: Inspector | None = None
        self._scored: dict[tuple[str, int], Scored] = {}

    @property
    def inspector(self) -> Inspector:
        self._inspector = self._inspector or Inspector(self.bundle, self.runtime)
        return self._inspector

    def score(self, frames: FrameSet, min_area: int = 1) -> Scored:
        key = frames.name, min_area
        if key not in self._scored:
            file = score_cache.cache_file(self.bundle, self.runtime, *key)
            counts = score_cache.load(file)
            if counts is None:
                counts = self._count(frames, min_area)
                score_cache.save(file, counts)
            self._scored[key] = Scored(frames, counts)
        return self._scored[key]

    def _count(self, frames: FrameSet, min_area: int) -> list[Counted]:
        console = Console(stderr=True)
        counts: list[Counted] = []
        fault = ""
        region = self.bundle.model.preprocessing.region
        inside = region.slices if region else ...  # the rest is never flagged, nor part of a share
        listed = frames.index.frames
        in_flight: deque[tuple[np.ndarray, np.ndarray]] = deque()  # a `tee` would hold dozens

        def load(frame: StoredFrame) -> np.ndarray:
            in_flight.append(frames.load(frame))
            return in_flight[-1][0]

        for frame, scores in track(
            zip(listed, self.inspector.score_all(map(load, listed)), strict=True),
            "Scoring",
            total=len(listed),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        ):
            pixels, labels = in_flight.popleft()
            try:
                if isinstance(scores, NotInspected):
                    raise scores
                values = scores.values[inside]  # from a GPU, this is a fetch that may fail too
                if self._witness:
                    self._witness(frame, pixels, scores)
            except NotInspected as error:
                fault = f"{frame.name}: {error}"
                if error.reason is Reason.BACKEND_FAULT:
                    raise LineguardError(
                        f"The backend failed on {fault}. `lineguard doctor` checks its set-up."
                    ) from error
                counts.append(error.reason)
            else:
                counts.append(count_frame(values, labels[inside], min_area=min_area, ignore=IGNORE))
        if not any(isinstance(frame, FrameCounts) for frame in counts):
            raise LineguardError(
                f"None of the {len(counts):,} frames can be inspected ({fault}). "
                "Use frames from the camera that the bundle was exported for."
            )
        return counts

    def __enter__(self) -> "Scorer":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._inspector:
            self._inspector.close()
