"""A bundle's reference: measured once for each model, runtime and calibration set, then cached."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache

import numpy as np

from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.model.calibration_set import CalibrationSet, spread_over_groups
from edge_app.model.profiles import Profile
from edge_app.outputs.drift.features import look_of
from edge_app.outputs.drift.reference import Reference
from edge_app.system.cache import cached_array
from edge_app.system.errors import LineguardError, NotInspected, Reason

MAX_FRAMES = 600
_VERSION = 3  # of the features


def reference_key(profile: Profile) -> str:
    """Equal for all the profiles that share a reference."""
    return f"{_VERSION} {profile.model_hash} {profile.runtime} {profile.calibration_set}"


def look_at(inspector: Inspector, pixels: np.ndarray) -> np.ndarray:
    """One frame's look. Raises NotInspected."""
    return look_of(pixels, inspector.score(pixels), inspector.bundle.model.preprocessing)


def load_reference(
    bundle: Bundle, profile: Profile, between_frames: Callable[[], None] = lambda: None
) -> Reference:
    rows = cached_looks(bundle, profile, between_frames)
    return Reference(rows[:, 2:], groups=rows[:, 0], defective=rows[:, 1] > 0)


def cached_looks(
    bundle: Bundle,
    profile: Profile,
    between_frames: Callable[[], None] = lambda: None,
    known: Mapping[str, np.ndarray] | None = None,
) -> np.ndarray:
    """Read the cache, or else score the calibration set on an inspector of its own.

    Looks that are `known` on the profile's runtime, by their image's hash, are not scored again.
    """
    key = reference_key(profile)
    return cached_array(
        "drift", key, lambda: _measure_set(bundle, profile, between_frames, known or {})
    )


def _measure_set(
    bundle: Bundle,
    profile: Profile,
    between_frames: Callable[[], None],
    known: Mapping[str, np.ndarray],
) -> np.ndarray:
    """One row for each frame: its group's number, whether it is defective, and its look."""
    frames = CalibrationSet.open(bundle, profile.calibration_set)
    rows = []
    with ExitStack() as loaded:
        inspector = cache(lambda: loaded.enter_context(Inspector(bundle, profile.runtime)))
        for group, frame in spread_over_groups(frames.frames)[:MAX_FRAMES]:
            between_frames()
            try:
                look = known.get(frame.image)
                if look is None:
                    look = look_at(inspector(), frames.pixels(frame))
                rows.append([group, frame.defective, *look])
            except NotInspected as error:
                if error.reason is Reason.BACKEND_FAULT:
                    raise LineguardError(f"The calibration set was not scored: {error}.") from error
    return np.array(rows, np.float32)
