"""What a coil's map needs of one frame: no pixels, but for a few at its seams."""

import base64
from dataclasses import dataclass, replace

import numpy as np

from edge_app.inspection.overlay import draw_overlay
from edge_app.inspection.verdicts import MAX_DEFECTS, Result, Verdict, list_defects
from edge_app.model.profiles import Profile
from edge_app.station.coils.passage import Passage
from edge_app.station.coils.settings import Cause
from edge_app.station.sinks import Delivery
from edge_app.system.errors import Reason
from edge_app.system.images import encode_png

MARGIN = 40  # pixels round a defect, in its picture
_MOST_PATCHES, _LARGEST_PATCH = 4, 160 * 160  # for one frame; pixels

Box = tuple[int, int, int, int]  # x, y, width, height


@dataclass(frozen=True, slots=True)
class Piece:
    """A region of one frame. One that does not stop it may yet be the end of one that does."""

    box: Box
    area: int
    score: float
    class_name: str | None
    stops: bool = True
    # The columns that it has in the first row and in the last, as the bits of a number.
    top: int = 0
    bottom: int = 0
    patch: str | None = None  # a PNG in base64 of the box and its margin, where no frame is kept
    slant: float = 0.0  # pixels by which the left edge at its row is right of the frame's mean


@dataclass(frozen=True, slots=True)
class Sighting:
    camera: str
    sequence: int  # its outcome's
    number: int  # the camera's own count
    taken: float  # by the steady clock
    passage: Passage | None
    step: int  # the passage's frames of moving strip so far
    stopped: bool
    size: tuple[int, int] | None  # where it is known
    scale: tuple[float, float]  # mm across and along, for each pixel
    product: str
    profile: Profile
    fault: Reason | None = None
    edges: tuple[float, float] | None = None
    pieces: tuple[Piece, ...] = ()
    causes: tuple[Cause, ...] = ()  # to hold its coil
    counted: bool = True  # otherwise it stands for a time with no camera, and not for one frame

    @classmethod
    def of(cls, delivery: Delivery) -> "Sighting":
        ticket, outcome = delivery.ticket, delivery.outcome
        (view,) = outcome.views
        setup = ticket.product.cameras[view.camera]
        model = setup.bundle.model
        assert setup.settings.mm_per_pixel
        pieces = [Piece(d["box"], d["area"], d["score"], d["class"]) for d in view.defects]
        if delivery.evidence and not view.reason:
            bit_depth = model.preprocessing.bit_depth
            pieces = _with_seams(pieces, delivery.evidence[0], model.classes, bit_depth)
            pieces = _with_slants(pieces, delivery.evidence[0])
        elif view.size:
            pieces = [_by_its_box(piece, view.size[1]) for piece in pieces]
        unlisted = len(view.defects) >= MAX_DEFECTS or (view.budget_full and view.verdict.stops)
        causes = {
            Cause.DOUBT: outcome.in_doubt,
            Cause.SHADOW: outcome.shadow,
            Cause.UNLISTED: unlisted,
        }
        return cls(
            view.camera,
            outcome.sequence,
            view.frame,
            ticket.opened,
            ticket.passage,
            ticket.step,
            ticket.line_stopped,
            view.size or model.preprocessing.frame_size,
            setup.settings.mm_per_pixel,
            outcome.product,
            ticket.product.profile(view.camera),
            outcome.reason,
            delivery.edges,
            tuple(pieces),
            tuple(cause for cause, stands in causes.items() if stands),
            bool(view.size) or view.reason not in (Reason.NO_CAMERA, Reason.NOT_READY),
        )


def _by_its_box(piece: Piece, height: int) -> Piece:
    """Where the frame's evidence has been shed."""
    x, y, width, length = piece.box
    columns = ((1 << width) - 1) << x
    top, bottom = columns * (y == 0), columns * (y + length == height)
    return Piece(piece.box, piece.area, piece.score, piece.class_name, True, top, bottom)


def _with_slants(pieces: list[Piece], result: Result) -> list[Piece]:
    layout = result.scores and result.scores.layout
    if not (pieces and layout and layout.strip):
        return pieces
    slants = layout.strip.bounds[0] - layout.strip.bounds[0].mean()
    rows = [piece.box[1] + piece.box[3] // 2 - layout.region.y for piece in pieces]
    found = slants.take(rows, mode="clip").tolist()
    return [replace(piece, slant=slant) for piece, slant in zip(pieces, found, strict=True)]


def _with_seams(
    listed: list[Piece], result: Result, classes: tuple[str, ...], bit_depth: int
) -> list[Piece]:
    """The listed defects, and every other region on a seam, each with its columns there."""
    measurement, scores, pixels = result.measurement, result.scores, result.frame.pixels
    threshold = result.profile.rule.defects_from
    if not (measurement and scores and measurement.reaches_seam(threshold)) or pixels is None:
        return listed
    regions = measurement.regions(threshold)
    assert regions
    rows = regions.in_row(0), regions.in_row(-1)
    on_seams = np.unique(np.concatenate(rows))
    on_seams = on_seams[on_seams >= 0]
    pieces = {(piece.box, piece.area): piece for piece in listed}
    on_seams = on_seams[np.argsort(-regions.areas[on_seams], kind="stable")]
    found = list_defects(regions, on_seams, scores, classes)
    for rank, (index, one) in enumerate(zip(on_seams, found, strict=False)):
        key, unkept = (one.box, one.area), result.verdict is Verdict.PASS and rank < _MOST_PATCHES
        top, bottom = (_bits(row == index) for row in rows)
        patch = _patch(pixels, one.box, bit_depth) if unkept else None
        pieces[key] = Piece(*key, one.score, one.class_name, key in pieces, top, bottom, patch)
    return list(pieces.values())


def _bits(columns: np.ndarray) -> int:
    return int.from_bytes(np.packbits(columns, bitorder="little").tobytes(), "little")


def surroundings(box: Box) -> tuple[slice, slice]:
    """The rows and columns of a box and its margin."""
    x, y, width, height = box
    rows = slice(max(y - MARGIN, 0), y + height + MARGIN)
    return rows, slice(max(x - MARGIN, 0), x + width + MARGIN)


def _patch(pixels: np.ndarray, box: Box, bit_depth: int) -> str | None:
    crop = pixels[surroundings(box)]
    if crop.shape[0] * crop.shape[1] > _LARGEST_PATCH:
        return None
    shown = draw_overlay(np.ascontiguousarray(crop), [], max(crop.shape), bit_depth)
    return base64.b64encode(encode_png(shown)).decode()
