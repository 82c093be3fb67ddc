"""The one object that turns a frame into a score map and a verdict."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from edge_app.backends import Outputs, Pending, Runtime, open_backend
from edge_app.inspection.familiarity import Familiarity
from edge_app.inspection.frame import Frame
from edge_app.inspection.scene import Scene
from edge_app.inspection.score_map import ScoreMap
from edge_app.inspection.verdicts import Result, Verdict
from edge_app.model.bundle import Bundle
from edge_app.model.preprocessing import Layout
from edge_app.model.profiles import (
    Profile,
    calibrated_runtime,
    default_profile,
    find_profile,
    read_profiles,
    usable_profiles,
)
from edge_app.system.errors import LineguardError, NotInspected, Reason

T = TypeVar("T")


class _Launch(NamedTuple):
    scene: Scene
    pending: Pending


class Started(NamedTuple):
    """A frame in flight, for `Inspector.finish`. It may be dropped instead."""

    frame: Frame
    profile: Profile
    familiarity: Familiarity | None
    launch: _Launch | NotInspected


class Inspector:
    """A bundle loaded on one runtime. Make it, use it and close it on one thread."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.bundle = bundle
        self.runtime = runtime
        self._backend = open_backend(bundle, runtime)
        self._familiar: dict[str, Familiarity] = {}  # by calibration set
        # Now, so that the first frame is not late. `calibrate` must open a damaged bundle too.
        with suppress(LineguardError):
            for profile in read_profiles(bundle).on(runtime).values():
                self.familiarity(profile)

    @classmethod
    def open(
        cls, path: Path | str, backend: str | None = None, precision: str | None = None
    ) -> "Inspector":
        """Load a calibrated bundle on the runtime that was calibrated on this machine."""
        bundle = Bundle.open(path)
        return cls(bundle, calibrated_runtime(bundle, backend, precision))

    def profile(self, name: str | None = None) -> Profile:
        """A profile of this model and runtime.

        With no name, it is the guard profile of the lowest α, or else the only profile.
        """
        if name is None:
            profiles = usable_profiles(self.bundle, self.runtime)
            if default := default_profile(profiles.values()):
                return default
            name, *others = profiles
            if others:
                raise LineguardError(f"Choose a --profile from {', '.join(profiles)}.")
        return find_profile(self.bundle, self.runtime, name)

    def familiarity(self, profile: Profile) -> Familiarity | None:
        """What the profile's calibration frames look like. None if it rests on no frames."""
        name = profile.calibration_set
        if profile.units and name not in self._familiar:
            self._familiar[name] = Familiarity.load(self.bundle, name)
        return self._familiar.get(name)

    def prepare(self, pixels: np.ndarray) -> tuple[Layout, list[np.ndarray]]:
        """Convert, check and cut a frame. Raises NotInspected."""
        scene = Scene.of(pixels, self.bundle.model)
        return scene.layout, scene.tiles()

    @property
    def depth(self) -> int:
        """How many frames to have started and not yet finished, for the highest rate."""
        return self._backend.depth

    def infer(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        """Run the graph. Raises NotInspected."""
        return self._collect(self._submit(tiles))

    def score(self, pixels: np.ndarray) -> ScoreMap:
        """Raises NotInspected where the frame or its scores cannot be trusted."""
        scores = self._scores(self._launch(pixels))
        if isinstance(scores, NotInspected):
            raise scores
        return scores

    def score_all(self, frames: Iterable[np.ndarray]) -> Iterator[ScoreMap | NotInspected]:
        """What `score` gives or raises for each frame, in order. It reads `depth` frames ahead."""
        return map(self._scores, _ahead(map(self._launch, frames), self.depth))

    def inspect(self, frame: Frame | np.ndarray, profile: Profile) -> Result:
        """A verdict for every frame: one that cannot be scored is NOT_INSPECTED.

        So is one that would pass, but is unlike the calibration frames. It keeps its scores.
        """
        return self.finish(self.start(frame, profile))

    def inspect_all(
        self, frames: Iterable[Frame | np.ndarray], profile: Profile
    ) -> Iterator[Result]:
        """What `inspect` gives for each frame, in order. It reads `depth` frames ahead."""
        started = (self.start(frame, profile) for frame in frames)
        return map(self.finish, _ahead(started, self.depth))

    def start(self, frame: Frame | np.ndarray, profile: Profile) -> Started:
        """The first half of `inspect`. The pixels must not change until the frame is finished."""
        if profile.model_hash != self.bundle.model_hash or profile.runtime != self.runtime:
            raise LineguardError(
                f"Profile {profile.name} was calibrated for another model or runtime. "
                f"Run `lineguard commission {self.bundle.path}`."
            )
        familiarity = self.familiarity(profile)
        if not isinstance(frame, Frame):
            frame = Frame(frame)
        if frame.fault or frame.pixels is None:
            fault = frame.fault or NotInspected(Reason.UNREADABLE, "the frame has no pixels")
            return Started(frame, profile, familiarity, fault)
        return Started(frame, profile, familiarity, self._launch(frame.pixels))

    def finish(self, started: Started) -> Result:
        """The second half: wait for the scores, and judge them. Call it once at most."""
        frame, profile, familiarity, launch = started
        scores = self._scores(launch)
        if isinstance(scores, NotInspected):
            return Result.not_inspected(frame, profile, scores)
        try:
            result = Result.of(frame, scores, profile, self.bundle.model.classes)
        except NotInspected as error:  # a GPU may fail as a map is fetched
            return Result.not_inspected(frame, profile, error)
        if result.verdict is Verdict.PASS and familiarity:
            assert isinstance(launch, _Launch)
            scene = launch.scene
            unlike = familiarity.check(scene.surface) or familiarity.check_strip(scene.layout.strip)
            if unlike:
                return replace(result, verdict=Verdict.NOT_INSPECTED, fault=unlike)
        return result

    def _launch(self, pixels: np.ndarray) -> _Launch | NotInspected:
        try:
            scene = Scene.of(pixels, self.bundle.model)
            return _Launch(scene, self._submit(scene.tiles()))
        except NotInspected as error:
            return error

    def _scores(self, launch: _Launch | NotInspected) -> ScoreMap | NotInspected:
        if isinstance(launch, NotInspected):
            return launch
        try:
            return ScoreMap.from_outputs(launch.scene.layout, self._collect(launch.pending))
        except NotInspected as error:
            return error

    def _submit(self, tiles: Sequence[np.ndarray]) -> Pending:
        return self._guarded(self._backend.submit, tiles)

    def _collect(self, pending: Pending) -> list[Outputs]:
        return self._guarded(pending)

    def _guarded(self, call: Callable[..., T], *arguments: object) -> T:
        try:
            return call(*arguments)
        except Exception as error:  # each runtime has exceptions of its own
            raise NotInspected(Reason.BACKEND_FAULT, f"{self.runtime.backend}: {error}") from error

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> "Inspector":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _ahead(items: Iterator[T], count: int) -> Iterator[T]:
    """The same items, with `count` drawn before the first is given. An error keeps its place."""
    drawn: deque[T] = deque()
    try:
        for item in items:
            drawn.append(item)
            if len(drawn) >= count:
                yield drawn.popleft()
    except Exception:
        yield from drawn
        raise
    yield from drawn
