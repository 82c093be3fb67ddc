"""The service that watches each product's cameras, and raises its doubt.

It works on its sink's thread, and keeps nothing of a frame but a glance.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

from edge_app.inspection.verdicts import Verdict
from edge_app.model.profiles import Profile, Risk
from edge_app.outputs.drift.features import Glance, measure
from edge_app.outputs.drift.loader import ReferenceLoader
from edge_app.outputs.drift.store import reference_key
from edge_app.outputs.drift.watch import Finding, Watch
from edge_app.station.product import Product
from edge_app.station.sinks import Delivery, Sink
from edge_app.station.state import Controls
from edge_app.system.errors import LineguardError

_PERIOD_SECONDS = 0.08
_BATCH = 16  # frames of one camera in a period; a faster camera is sampled
_LONGEST_WAIT_SECONDS = 0.3  # for a batch to fill, since most of a round's cost is fixed
_CAPACITY = 256  # outcomes that may wait


@dataclass(frozen=True, eq=False)
class _Sighting:
    glance: Glance
    profile: Profile
    stops: bool
    coil_id: str | None
    in_doubt: bool


@dataclass(eq=False)
class _Watched:
    """One camera under one product."""

    batch: list[_Sighting] = field(default_factory=list)
    watch: Watch | None = None
    revision: str = ""  # of the profile whose verdicts the watch holds


class DriftMonitor:
    def __init__(self, controls: Controls) -> None:
        self.looked_at: Counter[str] = Counter()  # frames, by camera
        self._controls = controls
        self._references = ReferenceLoader()
        self._watched: dict[tuple[str, str], _Watched] = defaultdict(_Watched)  # product, camera
        self._in_doubt: set[str] = set()  # products
        self._last_round = -math.inf
        self._stopped = False

    def start(self) -> None:
        self._round()  # which starts to load the references
        self._controls.subscribe(
            Sink("drift", self._hear, tuple(Verdict), _PERIOD_SECONDS, _CAPACITY, latest_only=True)
        )

    def stop(self) -> None:
        self._stopped = True
        self._references.close()

    def _hear(self, delivery: Delivery) -> None:
        outcome, product, full = delivery.outcome, delivery.ticket.product, False
        coil_id = outcome.coil_id if outcome.part_id is None else None  # a part is its own piece
        for view in () if outcome.line_stopped else delivery.evidence:
            camera, pixels = view.frame.camera, view.frame.pixels
            batch = self._watched[product.name, camera].batch
            # An unfamiliar frame is NOT_INSPECTED, but has scores, and is the best sign of drift.
            if len(batch) < _BATCH and pixels is not None and view.scores is not None:
                settings = product.cameras[camera].bundle.model.preprocessing
                glance = Glance.at(pixels, view.scores, settings)
                batch.append(
                    _Sighting(glance, view.profile, view.verdict.stops, coil_id, outcome.in_doubt)
                )
            full |= len(batch) == _BATCH
        waited = delivery.decided_clock - self._last_round
        if waited >= (_PERIOD_SECONDS if full else _LONGEST_WAIT_SECONDS) and not self._stopped:
            self._last_round = delivery.decided_clock
            self._round()

    def _round(self) -> None:
        state = self._controls.state()
        self._references.keep_only(
            {reference_key(p.profile(camera)) for p in state.products for camera in p.cameras}
        )
        for product in state.products:
            if product.name in self._in_doubt and not product.doubt:
                for camera in product.cameras:  # only new frames can raise it again
                    self._watched[product.name, camera].watch = None
                self._in_doubt.remove(product.name)
            drifted = self._drifted(product, active=product.name == state.product.name)
            if drifted:
                self._controls.raise_doubt(_describe(product.doubt, drifted), product.name)
            if drifted or product.doubt:
                self._in_doubt.add(product.name)

    def _drifted(self, product: Product, active: bool) -> dict[str, list[Finding]]:
        """The findings of each camera that the product's doubt does not name yet."""
        drifted = {}
        for camera in product.cameras:
            watched, fault = self._watched[product.name, camera], None
            if not (active or watched.batch):
                continue
            try:
                findings = self._look(product, camera, watched)
            except Exception as error:  # a monitor that has failed must not look like a quiet one
                findings, fault = [], error if isinstance(error, LineguardError) else repr(error)
                error.__traceback__ = None  # the loader keeps it, and it would keep this frame
            if findings and _opening(camera) not in (product.doubt or ""):
                drifted[camera] = findings
            if active and fault:
                message = f"Drift is not watched on {camera}. {fault}"
                self._controls.raise_alarm(f"drift:{camera}", message)
            elif active:
                self._controls.clear_alarm(f"drift:{camera}")
        return drifted

    def _look(self, product: Product, camera: str, watched: _Watched) -> list[Finding]:
        profile, batch, watched.batch = product.profile(camera), watched.batch, []
        reference = self._references.get(product.cameras[camera].bundle, profile)
        # Not those from before a swap or an acknowledgement.
        batch = [
            seen
            for seen in batch
            if seen.profile.revision == profile.revision and (product.doubt or not seen.in_doubt)
        ]
        if reference is None or not batch:
            return []
        if watched.watch is None or watched.watch.reference is not reference:
            watched.watch = Watch(reference)
        if watched.revision != profile.revision:
            watched.revision = profile.revision
            watched.watch.forget_verdicts()
        for coil_id, group in groupby(batch, lambda seen: seen.coil_id):
            glances, stops = zip(*((seen.glance, seen.stops) for seen in group), strict=True)
            watched.watch.add(measure(glances), coil_id, stops)
        self.looked_at[camera] += len(batch)
        return watched.watch.findings(_usual_rejects(profile))


def _usual_rejects(profile: Profile) -> float | None:
    """The share of calibration frames that it rejected, where its promise depends on that."""
    if profile.goal.risk is not Risk.FDR:
        return None
    escapes, stopped = profile.price.escapes, profile.stopped_share
    caught = profile.defective_share * (1 - escapes.value) if escapes else 0
    return caught + ((1 - profile.defective_share) * stopped.value if stopped else 0)


def _opening(camera: str) -> str:
    return f"Frames from '{camera}' no longer look like the calibration set"


def _describe(standing: str | None, drifted: Mapping[str, list[Finding]]) -> str:
    """A doubt that stands keeps the cameras that it names, from before a restart too."""
    sentences = [standing] if standing else []
    for camera, findings in drifted.items():
        moved = "; ".join(f"{finding.feature} is {finding.change}" for finding in findings)
        sentences.append(
            f"{_opening(camera)}: {moved}. Check {findings[0].suspects}, or calibrate again."
        )
    return " ".join(sentences)
