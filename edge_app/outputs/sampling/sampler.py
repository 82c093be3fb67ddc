"""The service that keeps the sample. Its sink draws the lots, and its writer saves the frames."""

import random
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from edge_app.inspection.verdicts import Verdict
from edge_app.outputs.sampling.draw import Draw, Run
from edge_app.outputs.sampling.settings import SamplingSettings
from edge_app.outputs.sampling.store import CameraModel, SampledFrame, Store, Unit
from edge_app.station.sinks import BRIEF_PAUSE, Delivery, Sink
from edge_app.station.state import Controls
from edge_app.system.errors import LineguardError, Reason
from edge_app.system.images import encode_png
from edge_app.system.writer import Writer

ALARM = "sampling"
MAX_WAITING_BYTES = 256 << 20
# Hours of one picture would bias the sample, and after a refusal the line may make another product.
# Each view's own reason counts: the outcome's hangs on the other views' verdicts.
_LEFT_OUT = (Reason.FROZEN, Reason.NOT_READY)


@dataclass(eq=False)
class _Draft:
    """A unit that was drawn, until it is written or lost."""

    run: Run
    product: str
    began: float
    cameras: dict[str, CameraModel]
    slots: dict[int, list[SampledFrame]] = field(default_factory=dict)  # those that are written
    lost: bool = False


@dataclass(frozen=True, eq=False)
class _Pick:
    """One outcome's frames, without the score maps that its results would keep alive."""

    slot: int
    frames: list[tuple[SampledFrame, np.ndarray]]

    @property
    def size(self) -> int:
        return sum(pixels.nbytes for _, pixels in self.frames)


class Sampler(Writer):
    """A unit that cannot be kept whole is left out whole, counted, and raises an alarm."""

    job = "keep the random sample"
    period = 0.2
    parting_seconds = 6.0

    def __init__(
        self,
        settings: SamplingSettings,
        controls: Controls,
        state_folder: Path,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self._settings = settings
        self._controls = controls
        self._state_folder = state_folder
        self._chance = random.Random(seed)
        self._draws: dict[str, Draw] = {}  # by product
        self._drafts: dict[str, _Draft] = {}
        self._heard: int | None = None  # the last sequence number
        self._waiting: deque[tuple[_Draft, _Pick | None]] = deque()  # None ends the unit
        self._queued_bytes = self._written_bytes = 0  # each has one thread that adds to it
        self._missed: Counter[str] = Counter()  # units lost since the last that was kept
        self._lost_at = 0  # units that were drawn before this number are no sign of recovery
        self._store: Store | None = None

    def start(self) -> None:
        super().start()
        self._controls.subscribe(
            Sink(
                "sample", self._hear, tuple(Verdict), BRIEF_PAUSE, max_pixel_bytes=MAX_WAITING_BYTES
            )
        )

    def stop(self) -> None:
        """A coil that is under way is kept as far as it got."""
        for product in list(self._draws):
            self._end_unit(product)
        super().stop()

    def _hear(self, delivery: Delivery) -> None:
        outcome = delivery.outcome
        if self._heard is not None and outcome.sequence != self._heard + 1:
            self._lose("outcomes came faster than they could be drawn", *self._drafts.values())
        self._heard = outcome.sequence
        for product, draw in list(self._draws.items()):
            if not draw.goes_on(outcome.part_id, outcome.coil_id, product == outcome.product):
                self._end_unit(product)
        left_out = outcome.line_stopped or any(view.reason in _LEFT_OUT for view in outcome.views)
        if left_out or not any(view.size for view in outcome.views):
            return
        draw = self._draws.setdefault(outcome.product, Draw(self._settings, self._chance))
        slot = draw.place(outcome.sequence, outcome.part_id, outcome.coil_id)
        if draw.run and slot is not None:
            if outcome.product not in self._drafts:
                self._drafts[outcome.product] = _draft(draw.run, delivery)
            self._send(self._drafts[outcome.product], slot, delivery)
        if draw.is_complete:
            self._end_unit(outcome.product)

    def _send(self, draft: _Draft, slot: int, delivery: Delivery) -> None:
        if draft.lost:
            return
        if not delivery.evidence:
            self._lose("frames came faster than they could be taken", draft)
        elif self._queued_bytes - self._written_bytes > MAX_WAITING_BYTES:
            self._lose("the disk cannot keep up", draft)
        elif (pick := _pick(slot, delivery)).frames:
            self._queued_bytes += pick.size
            self._waiting.append((draft, pick))

    def _end_unit(self, product: str) -> None:
        self._draws.pop(product, None)
        if draft := self._drafts.pop(product, None):
            self._waiting.append((draft, None))

    def _lose(self, cause: str, *drafts: _Draft) -> None:
        for draft in drafts:
            draft.lost = True
        self._lost_at = max((draft.run.number for draft in drafts), default=self._heard or 0)
        self._controls.raise_alarm(
            ALARM,
            f"Parts are missing from the random sample: {cause}. Inspection goes on. "
            "Check the disk and the config's sampling section.",
        )

    def write(self) -> None:
        while self._waiting:
            draft, pick = self._waiting.popleft()
            try:
                if not draft.lost:
                    self._save(draft, pick)
            except (OSError, LineguardError) as error:
                self._lose(getattr(error, "strerror", None) or str(error), draft)
            self._written_bytes += pick.size if pick else 0
            if draft.lost and not pick:
                self._missed[draft.product] += 1
                if self._store:
                    self._store.discard(draft.run.number)

    def _save(self, draft: _Draft, pick: _Pick | None) -> None:
        quota = round(self._settings.quota_gb * 1e9)
        store = self._store = self._store or Store(self._state_folder, quota)
        run = draft.run
        if pick:
            for frame, pixels in pick.frames:
                store.put(run.number, frame.file, encode_png(pixels))
            draft.slots[pick.slot] = [frame for frame, _ in pick.frames]
            if run.kind == "coil" and not self._waiting:  # it may stay open for hours
                store.describe(self._unit(draft))
        elif draft.slots:
            store.close(self._unit(draft))
            del self._missed[draft.product]
            if run.number > self._lost_at:
                self._controls.clear_alarm(ALARM)

    def _unit(self, draft: _Draft) -> Unit:
        run, frames = draft.run, (frame for frames in draft.slots.values() for frame in frames)
        return Unit(
            number=run.number,
            product=draft.product,
            kind=run.kind,
            id=run.id,
            sampled_at=datetime.fromtimestamp(draft.began, timezone.utc),
            outcomes=run.seen,
            missed_before=self._missed[draft.product],
            cameras=draft.cameras,
            frames=sorted(frames, key=lambda frame: frame.sequence),
        )


def _draft(run: Run, delivery: Delivery) -> _Draft:
    models = {name: one.bundle.model for name, one in delivery.ticket.product.cameras.items()}
    cameras = {
        name: CameraModel(classes=model.classes, bit_depth=model.preprocessing.bit_depth)
        for name, model in models.items()
    }
    return _Draft(run, delivery.outcome.product, delivery.outcome.decided_at, cameras)


def _pick(slot: int, delivery: Delivery) -> _Pick:
    frames = [
        (
            SampledFrame(
                camera=result.frame.camera,
                sequence=delivery.outcome.sequence,
                file=f"{slot}-{place}.png",
                verdict=result.verdict,
            ),
            np.asarray(result.frame.pixels),
        )
        for place, result in enumerate(delivery.evidence)
        if _is_picture(result.frame.pixels)
    ]
    return _Pick(slot, frames)


def _is_picture(pixels: np.ndarray | None) -> bool:
    if pixels is None or not pixels.size or pixels.dtype not in (np.uint8, np.uint16):
        return False
    return pixels.ndim == 2 or pixels.shape[2:] in ((1,), (3,), (4,))
