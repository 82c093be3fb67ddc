"""Calibrating a bundle, and repeating its calibrations on another runtime."""

import hashlib
import platform
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from importlib.metadata import entry_points
from pathlib import Path

from calibration_tool import score_cache
from calibration_tool.editions import Change, changes, locked, publish
from calibration_tool.frame_sets import (
    DatasetFrames,
    FrameSet,
    class_names,
    refuse_training_images,
    spread,
)
from calibration_tool.labels import LabelOptions
from calibration_tool.method.measures import at_threshold, measured_price
from calibration_tool.method.selection import Refusal, choose
from calibration_tool.parity import Parity, check_parity
from calibration_tool.promises import assumptions, overlap_checked, promise
from calibration_tool.scoring import Scored, Scorer
from edge_app.backends import Runtime, fastest_runtime, graph_for
from edge_app.bundle import Bundle
from edge_app.calibration_set import CalibrationSet
from edge_app.errors import LineguardError
from edge_app.profiles import Goal, Profile, ProfileBook, Refused, read_profiles

_TIMED_FRAMES = 20


@dataclass(frozen=True)
class Calibration:
    """What a calibration or a commissioning did. A refused goal is listed here, not raised."""

    runtime: Runtime
    profiles: Mapping[str, Profile]  # all that this runtime now has
    refusals: Mapping[str, str] = field(default_factory=dict)  # the message for each profile name
    changes: Sequence[Change] = ()  # on every runtime
    scored: Scored | None = None  # None where all was current
    built: bool = False
    parity: Parity | None = None
    milliseconds: float | None = None  # the median from frame to verdict


def calibrate_bundle(
    bundle: Bundle,
    data: Path | None,
    goals: Iterable[Goal],
    label_options: LabelOptions | None = None,
    backend: str | None = None,
    precision: str | None = None,
) -> Calibration:
    """Add or replace profiles, on `data` or else on the set that the bundle carries.

    New data recalibrates the bundle's other goals too, and ends the profiles of other runtimes.
    If every goal is refused, the bundle keeps what it had.
    """
    runtime = fastest_runtime(bundle, backend, precision)
    given = None if data is None else DatasetFrames.read(data, bundle.model, label_options)
    with locked(bundle), Scorer(bundle, runtime) as scorer:
        before = read_profiles(bundle)
        frames: FrameSet = given or _carried_set(bundle, before)
        refuse_training_images(frames, bundle.model)
        wanted = _goals(before) | {goal.name: goal for goal in goals}
        if not wanted:
            raise LineguardError("There is nothing to calibrate. Give --alpha, as in --alpha 0.1.")
        built = _build_engine(bundle, runtime, before)
        return _calibrate(scorer, frames, wanted, before, built, commissioning=False)


def commission_bundle(
    bundle: Bundle, backend: str | None = None, precision: str | None = None
) -> Calibration:
    """Give this machine's runtime an engine and a λ̂ for each goal, unless it has them."""
    runtime = fastest_runtime(bundle, backend, precision)
    with locked(bundle), Scorer(bundle, runtime) as scorer:
        before = read_profiles(bundle)
        _require_same_model(bundle, before)
        built = _build_engine(bundle, runtime, before)
        refusals = {each.name: each.reason for each in before.refused if each.runtime == runtime}
        profiles = before.on(runtime)
        if not built and profiles and _goals(before).keys() <= {*profiles, *refusals}:
            return Calibration(runtime, profiles, refusals)
        frames = _carried_set(bundle, before)
        refuse_training_images(frames, bundle.model)
        return _calibrate(scorer, frames, _goals(before), before, built, commissioning=True)


def _calibrate(
    scorer: Scorer,
    frames: FrameSet,
    goals: dict[str, Goal],
    before: ProfileBook,
    built: bool,
    commissioning: bool,
) -> Calibration:
    bundle, runtime = scorer.bundle, scorer.runtime
    standing = [p for p in read_profiles(bundle).profiles if p.model_hash == bundle.model_hash]
    trusted = any(profile.runtime == runtime for profile in standing)
    parity = None if trusted else check_parity(scorer, frames)
    standing = [profile for profile in standing if profile.calibration_set == frames.name]

    made, refusals = {}, {}
    for name, goal in goals.items():
        scored = scorer.score(frames, goal.min_area)
        try:
            made[name] = _profile(scorer, scored, goal)
        except Refusal as refusal:
            refusals[name] = str(refusal)

    if made:
        if isinstance(frames, DatasetFrames):
            frames.store(bundle)
        book = _merge(bundle, runtime, frames.name, before, standing, made, refusals)
        # A rollback undoes a calibration. Undoing a commissioning would only call for another.
        publish(bundle, book, before.previous if commissioning else before.edition or None)
    after = read_profiles(bundle)
    timing = _time(scorer, scored, next(iter(made.values()))) if made and commissioning else None
    profiles = {n: p for n, p in after.on(runtime).items() if p.model_hash == bundle.model_hash}
    return Calibration(
        runtime, profiles, refusals, changes(before, after), scored, built, parity, timing
    )


def _merge(
    bundle: Bundle,
    runtime: Runtime,
    set_name: str,
    before: ProfileBook,
    standing: Sequence[Profile],
    made: Mapping[str, Profile],
    refusals: Mapping[str, str],
) -> ProfileBook:
    """The next edition. `standing` has the profiles of this model and this calibration set."""
    earlier = _goals(before)
    goals = {profile.name: profile.goal for profile in (*standing, *made.values())}
    if (before.model_hash, before.calibration_set) == (bundle.model_hash, set_name):
        goals = earlier | goals
        refused = [each for each in before.refused if each.runtime != runtime]
    else:
        refused = []
    profiles = [
        profile
        for profile in standing
        if profile.goal == goals[profile.name]
        and not (profile.runtime == runtime and profile.name in made)
    ]
    here = {profile.name for profile in profiles if profile.runtime == runtime}
    refused = [each for each in refused if goals[each.name] == earlier[each.name]] + [
        Refused(name=name, runtime=runtime, reason=reason)
        for name, reason in refusals.items()
        if name in goals.keys() - here
    ]
    return ProfileBook(
        model_hash=bundle.model_hash,
        calibration_set=set_name,
        goals=sorted(goals.values(), key=_goal_order),
        profiles=sorted([*profiles, *made.values()], key=lambda p: _goal_order(p.goal)),
        refused=refused,
    )


def _goal_order(goal: Goal) -> tuple[bool, bool, str, float, str]:
    return not goal.risk.bounds_misses, goal.per_class, goal.risk.value, goal.alpha, goal.name


def _profile(scorer: Scorer, scored: Scored, goal: Goal) -> Profile:
    model, frames = scorer.bundle.model, scored.source
    choice = choose(scored.units, goal, class_names(frames))
    identity = [
        goal.model_dump_json(exclude_defaults=True),
        choice.threshold,
        scorer.bundle.model_hash,
        scorer.runtime,
        frames.name,
    ]
    return Profile(
        goal=goal,
        threshold=choice.threshold,
        lambda_hat=1 - choice.threshold,
        revision=hashlib.sha256("\n".join(map(str, identity)).encode()).hexdigest()[:12],
        model_hash=scorer.bundle.model_hash,
        runtime=scorer.runtime,
        machine=platform.node(),
        calibrated_at=datetime.now(timezone.utc),
        calibration_set=frames.name,
        units=choice.units,
        defective_share=scored.defective_share,
        promise=promise(goal, model, frames.index, scored.defective_share),
        assumptions=assumptions(goal, model, frames.index),
        price=measured_price(at_threshold(scored.units, choice.threshold), held_out=False),
        class_units=choice.class_units,
        not_inspected_share=scored.not_inspected_share,
        independent_images=frames.index.independent_images,
        overlap_checked=overlap_checked(model),
        boxes=frames.index.boxes,
    )


def _build_engine(bundle: Bundle, runtime: Runtime, book: ProfileBook) -> bool:
    """A new engine may score differently, so its runtime's profiles end before it is checked."""
    builders = entry_points(group="lineguard.builders", name=runtime.backend)
    if not any(each.load()(graph_for(bundle, runtime), runtime.precision) for each in builders):
        return False
    if book.on(runtime):
        others = tuple(profile for profile in book.profiles if profile.runtime != runtime)
        publish(bundle, book.model_copy(update={"profiles": others}), book.previous)
    score_cache.forget(bundle, runtime)
    return True


def _goals(book: ProfileBook) -> dict[str, Goal]:
    return {goal.name: goal for goal in book.goals or [each.goal for each in book.profiles]}


def _require_same_model(bundle: Bundle, book: ProfileBook) -> None:
    remedy = f"Run `lineguard calibrate {bundle.path} DATA`."
    if not _goals(book):
        raise LineguardError(f"{bundle.path} has no calibration set or profiles yet. {remedy}")
    hashes = {book.model_hash, *(profile.model_hash for profile in book.profiles)} - {None}
    if hashes != {bundle.model_hash}:
        raise LineguardError(
            f"The profiles in {bundle.path} were calibrated for another model or other "
            f"preprocessing. {remedy}"
        )


def _carried_set(bundle: Bundle, book: ProfileBook) -> CalibrationSet:
    _require_same_model(bundle, book)
    return CalibrationSet.open(bundle, book.calibration_set or book.profiles[0].calibration_set)


def _time(scorer: Scorer, scored: Scored, profile: Profile) -> float:
    inspector, seconds = scorer.inspector, []
    for frame, _ in spread(scored.inspected, _TIMED_FRAMES):
        pixels = scored.source.pixels(frame)
        start = time.perf_counter()
        inspector.inspect(pixels, profile)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)
