"""Profiles: a promise, and the threshold that keeps it on one model and one runtime."""

import platform
from datetime import datetime
from enum import Enum
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from edge_app.backends import Runtime, all_backends, fastest_runtime
from edge_app.bundle import Bundle
from edge_app.documents import Document, read_document
from edge_app.errors import LineguardError

PROFILES = "profiles.yaml"


class Risk(str, Enum):
    FNR = "fnr"
    ESCAPE = "escape"
    FDR = "fdr"
    FALSE_REJECT = "false-reject"

    @property
    def bounds_misses(self) -> bool:
        return self in (Risk.FNR, Risk.ESCAPE)


class Goal(Document):
    """What the user asked for. It is the same on every runtime, and fixed before calibration."""

    risk: Risk
    alpha: float = Field(gt=0, lt=1)
    confidence: float | None = Field(None, gt=0, lt=1)
    per_class: bool = False
    min_area: PositiveInt = 1

    @property
    def name(self) -> str:
        parts = [self.risk.value, np.format_float_positional(self.alpha)]
        if self.confidence is not None:
            parts.append(f"c{np.format_float_positional(self.confidence)}")
        if self.per_class:
            parts.append("per-class")
        return "-".join(parts)


class Estimate(Document):
    """A mean over units, with its 95% interval."""

    value: float
    low: float
    high: float
    units: int


class Price(Document):
    """What a threshold costs. None is "not measured": the data had no such frames."""

    flagged_area: Estimate | None = None
    false_rejects: Estimate | None = None
    escapes: Estimate | None = None


class Profile(Document):
    goal: Goal
    threshold: float = Field(gt=0, le=1)  # exactly a float32; a pixel is flagged at or above it
    lambda_hat: float
    revision: str
    model_hash: str
    runtime: Runtime
    machine: str  # the host name of the machine that calibrated it
    calibrated_at: datetime
    calibration_set: str
    units: int
    defective_share: float  # of the calibration frames
    promise: str
    assumptions: tuple[str, ...] = ()
    price: Price = Price()

    @model_validator(mode="after")
    def _threshold_is_whole(self) -> "Profile":
        exact = float(np.float32(self.threshold)) == self.threshold
        if not exact or abs(1 - self.threshold - self.lambda_hat) > 1e-9:
            raise ValueError("the threshold was edited or damaged: calibrate again")
        return self

    @property
    def name(self) -> str:
        return self.goal.name


class ProfileBook(Document):
    """All of a bundle's current profiles. One file, so that they are replaced all at once."""

    format: Literal[1] = 1
    profiles: tuple[Profile, ...] = ()


def read_profiles(bundle: Bundle) -> ProfileBook:
    path = bundle.path / PROFILES
    return read_document(path, ProfileBook) if path.exists() else ProfileBook()


def calibrated_runtime(
    bundle: Bundle, backend: str | None = None, precision: str | None = None
) -> Runtime:
    """The runtime that was last calibrated on this machine, or on one just like it."""
    profiles = [
        profile
        for profile in sorted(
            _require_profiles(bundle), key=lambda p: p.calibrated_at, reverse=True
        )
        if (backend or profile.runtime.backend).lower() == profile.runtime.backend
        and (precision or profile.runtime.precision).lower() == profile.runtime.precision
    ]
    for profile in profiles:
        # If this machine's own choice no longer works, that is an error: never a slower runtime.
        if profile.machine == platform.node():
            return fastest_runtime(bundle, profile.runtime.backend, profile.runtime.precision)
    for runtime in (profile.runtime for profile in profiles):
        offered = all_backends().get(runtime.backend)
        if (
            offered
            and offered.installed()
            and runtime.precision in offered.precisions()
            and offered.runtime(runtime.precision) == runtime
        ):
            return runtime
    return fastest_runtime(bundle, backend, precision)


def usable_profiles(bundle: Bundle, runtime: Runtime) -> dict[str, Profile]:
    """The profiles whose guarantee holds for this model on this runtime, by name."""
    profiles = _require_profiles(bundle)
    ours = [profile for profile in profiles if profile.model_hash == bundle.model_hash]
    if not ours:
        raise LineguardError(
            f"The profiles in {bundle.path} were calibrated for another model or other "
            f"preprocessing. Run `lineguard calibrate {bundle.path} DATA`."
        )
    usable = {profile.name: profile for profile in ours if profile.runtime == runtime}
    if not usable:
        others = "; ".join(sorted({str(profile.runtime) for profile in ours}))
        raise LineguardError(
            f"The profiles were calibrated for another runtime ({others}), not for {runtime}. "
            f"Run `lineguard commission {bundle.path} --backend {runtime.backend} "
            f"--precision {runtime.precision}`."
        )
    return usable


def find_profile(bundle: Bundle, runtime: Runtime, name: str) -> Profile:
    profiles = usable_profiles(bundle, runtime)
    if name.lower() not in profiles:
        raise LineguardError(
            f"{bundle.path} has no profile '{name}' for {runtime}. "
            f"Choose from {', '.join(profiles)}, or add it with `lineguard calibrate`."
        )
    return profiles[name.lower()]


def _require_profiles(bundle: Bundle) -> tuple[Profile, ...]:
    profiles = read_profiles(bundle).profiles
    if not profiles:
        raise LineguardError(
            f"{bundle.path} has no profiles yet. Run `lineguard calibrate {bundle.path} DATA`."
        )
    return profiles
