import sys

import numpy as np

from calibration_tool.calibration.bundles import commission_bundle
from calibration_tool.commands.outcome import show
from edge_app.commands.options import BackendOption, BundleArgument, PrecisionOption
from edge_app.inspection.score_map import ScoreMap
from edge_app.model.bundle import Bundle
from edge_app.model.calibration_set import StoredFrame
from edge_app.outputs.drift.features import look_of
from edge_app.outputs.drift.store import cached_looks
from edge_app.system.errors import LineguardError


def commission(
    bundle: BundleArgument, backend: BackendOption = None, precision: PrecisionOption = None
) -> None:
    """On the device: build the engine, check it, repeat the calibrations and time it."""
    opened = Bundle.open(bundle)
    looks: dict[str, np.ndarray] = {}

    def keep_look(frame: StoredFrame, pixels: np.ndarray, scores: ScoreMap) -> None:
        looks[frame.image] = look_of(pixels, scores, opened.model.preprocessing)

    done = commission_bundle(opened, backend, precision, keep_look)
    if done.profiles:
        # Left to the station, this would be slow, and the line would be unwatched meanwhile.
        try:
            cached_looks(opened, next(iter(done.profiles.values())), known=looks)
        except LineguardError as error:
            print(f"Warning: the drift monitor has no reference. {error}", file=sys.stderr)
    show(done, opened)
