"""Calibrating a bundle, and repeating its calibrations on another runtime."""

import hashlib
import math
import platform
import statistics
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from calibration_tool.calibration import score_cache
from calibration_tool.calibration.editions import Change, changes, locked, next_edition, publish
from calibration_tool.calibration.enlarged_set import EnlargedSet
from calibration_tool.calibration.frame_sets import (
    DatasetFrames,
    FrameSet,
    class_names,
    refuse_training_images,
    spread,
    store,
)
from calibration_tool.calibration.parity import Parity, check_parity
from calibration_tool.calibration.promises import assumptions, overlap_checked, promise
from calibration_tool.calibration.reference import keep_reference
from calibration_tool.calibration.scoring import Scored, Scorer, Witness
from calibration_tool.labels import LabelOptions
from calibration_tool.method.choice import Choice, Refusal, choose
from calibration_tool.method.measures import at_rule, measured_price
from edge_app.backends import Runtime, fastest_runtime, graphs_for
from edge_app.model.bundle import Bundle
from edge_app.model.calibration_set import CalibrationSet
from edge_app.model.profiles import (
    Goal,
    Profile,
    ProfileBook,
    Risk,
    calibrated_runtime,
    read_profiles,
    revision_of,
)
from edge_app.system.cache import cache_folder
from edge_app.system.documents import write_atomically
from edge_app.system.errors import LineguardError

_TIMED_FRAMES = 20

# Told what a change of set would do, before anything is written. It raises to call that off.
Approval = Callable[[Sequence[Change]], None]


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
    only: bool = False,
    add: bool = False,
    approve: Approval | None = None,
) -> Calibration:
    """Add or replace profiles, on `data` or else on the set that the bundle carries.

    `data` replaces the carried set, or joins it with `add`. Either recalibrates the bundle's other
    goals too, unless `only` drops them, and ends the profiles of other runtimes. If every goal is
    refused, the bundle keeps what it had. The runtime is the one that was last calibrated here.
    """
    if add and data is None:
        raise LineguardError("--add needs DATA: the newly labelled parts.")
    find_runtime = calibrated_runtime if read_profiles(bundle).profiles else fastest_runtime
    runtime = find_runtime(bundle, backend, precision)
    with locked(bundle), Scorer(bundle, runtime) as scorer:
        before = read_profiles(bundle)
        frames = _frames(bundle, before, data, label_options, add)
        refuse_training_images(frames, bundle.model)
        asked = {goal.name: goal for goal in goals} or _goals(before)
        if not asked:
            raise LineguardError("There is nothing to calibrate. Give --alpha, as in --alpha 0.1.")
        wanted = asked if only else _goals(before) | asked
        built = _build_engine(bundle, runtime, before)
        return _calibrate(scorer, frames, before, wanted, asked, built, approve)


def commission_bundle(
    bundle: Bundle,
    backend: str | None = None,
    precision: str | None = None,
    witness: Witness | None = None,
) -> Calibration:
    """Give this machine's runtime an engine and a λ̂ for each goal, unless it has them."""
    runtime = fastest_runtime(bundle, backend, precision)
    with locked(bundle), Scorer(bundle, runtime, witness) as scorer:
        before = read_profiles(bundle)
        _require_same_model(bundle, before)
        built = _build_engine(bundle, runtime, before)
        if not built and _goals(before).keys() <= _settled(before, runtime):
            return Calibration(runtime, before.on(runtime), before.refusals_on(runtime))
        frames = _carried_set(bundle, before)
        refuse_training_images(frames, bundle.model)
        return _calibrate(scorer, frames, before, _goals(before), (), built)


def _calibrate(
    scorer: Scorer,
    frames: FrameSet,
    before: ProfileBook,
    wanted: Mapping[str, Goal],
    asked: Collection[str],
    built: bool,
    approve: Approval | None = None,
) -> Calibration:
    """Calibrate the goals asked for, and the wanted ones that the runtime lacks."""
    bundle, runtime = scorer.bundle, scorer.runtime
    book = read_profiles(bundle)  # a new engine has ended some of `before`
    parity = None
    if book.model_hash != bundle.model_hash or not book.on(runtime):
        parity = check_parity(scorer, frames)
        _unchecked_mark(bundle, runtime).unlink(missing_ok=True)
    if (book.model_hash, book.calibration_set) != (bundle.model_hash, frames.name):
        book = ProfileBook(model_hash=bundle.model_hash, calibration_set=frames.name)

    made, refusals = [], {}
    settled = _settled(book, runtime).difference(asked)
    for goal in (goal for name, goal in wanted.items() if name not in settled):
        scored = scorer.score(frames, goal.min_area)
        try:
            made.append(calibrate_profile(scorer, scored, goal))
        except Refusal as refusal:
            refusals[goal.name] = str(refusal)

    if made or (book.on(runtime) and not asked):
        edition = next_edition(book, wanted, runtime, made, refusals)
        if approve and before.calibration_set != frames.name:
            approve(changes(before, edition))
        if not isinstance(frames, CalibrationSet):
            store(frames, bundle)
        keep_reference(scorer, frames)
        # A rollback undoes a calibration. Undoing a commissioning would only call for another.
        previous = (before.edition or None) if asked else before.previous
        publish(bundle, edition, previous)
    after = read_profiles(bundle)
    profiles = after.on(runtime) if after.model_hash == bundle.model_hash else {}
    timing = _time(scorer, scored, made[0]) if made and not asked else None
    return Calibration(
        runtime, profiles, refusals, changes(before, after), scored, built, parity, timing
    )


def _settled(book: ProfileBook, runtime: Runtime) -> set[str]:
    """The goals that a runtime has met or refused. With no profile at all, it has settled none."""
    met = book.on(runtime)
    return {*met, *book.refusals_on(runtime)} if met else set()


def calibrate_profile(scorer: Scorer, scored: Scored, goal: Goal) -> Profile:
    """It writes nothing. Raises Refusal."""
    model, frames = scorer.bundle.model, scored.source
    choice = choose(scored.units, goal, class_names(frames))
    model_hash = scorer.bundle.model_hash
    profile = Profile(
        goal=goal,
        threshold=choice.threshold,
        lambda_hat=1 - choice.threshold,
        revision="",
        model_hash=model_hash,
        runtime=scorer.runtime,
        machine=platform.node(),
        calibrated_at=datetime.now(timezone.utc),
        calibration_set=frames.name,
        units=choice.units,
        defective_share=scored.defective_share,
        promise=promise(goal, choice, model, frames.index, scored.defective_share),
        assumptions=assumptions(goal, choice, model, frames.index),
        price=measured_price(at_rule(scored.units, choice.rule, choice.threshold), held_out=False),
        class_units=choice.class_units,
        not_inspected_share=scored.not_inspected_share,
        independent_images=frames.index.independent_images,
        overlap_checked=overlap_checked(model),
        boxes=frames.index.boxes,
        **(_guard_fields(choice) if goal.risk is Risk.GUARD else {}),
    )
    return profile.model_copy(update={"revision": revision_of(profile)})


def _guard_fields(choice: Choice) -> dict[str, Any]:
    rule = choice.rule
    return {
        "pass_below": rule.pass_below,
        "reject_from": rule.reject_from if math.isfinite(rule.reject_from) else None,
        "false_reject_bound": choice.bounds.get(Risk.FALSE_REJECT),
        "flagged_set_bounded": Risk.FNR in choice.bounds,
        "notes": choice.notes,
    }


def _build_engine(bundle: Bundle, runtime: Runtime, book: ProfileBook) -> bool:
    """Whether the engine is new. It may score differently, so its runtime's profiles end here."""
    builders = entry_points(group="lineguard.builders", name=runtime.backend)
    mark = _unchecked_mark(bundle, runtime)
    for builder in builders:
        for graph in graphs_for(bundle, runtime):
            if builder.load()(graph, runtime.precision):
                write_atomically(mark, b"")
    if not mark.exists():
        return False
    if book.on(runtime):
        others = tuple(profile for profile in book.profiles if profile.runtime != runtime)
        publish(bundle, book.model_copy(update={"profiles": others}), book.previous)
    score_cache.forget(bundle, runtime)
    return True


def _unchecked_mark(bundle: Bundle, runtime: Runtime) -> Path:
    """It stays until the engine passes its check, through a crash or a fresh copy of the bundle."""
    key = f"{bundle.model_hash} {runtime}"
    return cache_folder("unchecked") / hashlib.sha256(key.encode()).hexdigest()[:16]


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


def _frames(
    bundle: Bundle, book: ProfileBook, data: Path | None, options: LabelOptions | None, add: bool
) -> FrameSet:
    if data is None:
        return _carried_set(bundle, book)
    if not add:
        return DatasetFrames.read(data, bundle.model, options)
    carried = _carried_set(bundle, book)
    new = DatasetFrames.read(data, bundle.model, options, carried.index.classes)
    refuse_training_images(new, bundle.model)
    return EnlargedSet.of(carried, new)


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
