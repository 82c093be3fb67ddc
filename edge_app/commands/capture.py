"""`lineguard capture`: the first images, before any model exists."""

import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_app.system.errors import LineguardError, NotInspected, Reason

if TYPE_CHECKING:
    from edge_app.inspection.frame import Frame
    from edge_app.sources.capture import Capture

_DEFAULT_FRAMES = 100
_MOST_UNUSABLE = 1000  # frames in a row


def capture(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A camera, stream, pipeline, video or folder, or a YAML file of its settings.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="Gets images/ and groups.csv. It is added to.")],
    group: Annotated[
        str | None, typer.Option(help="The coil or part in view. By default, the date and time.")
    ] = None,
    parts: Annotated[
        bool, typer.Option("--parts", help="Wait for each part: press Enter, or scan its id.")
    ] = False,
    frames: Annotated[
        int | None,
        typer.Option(min=1, help="For each group. Default: 1 a part, all of a file, else 100."),
    ] = None,
    every: Annotated[float, typer.Option(min=0, help="Seconds between a camera's frames.")] = 0,
) -> None:
    """Save frames losslessly, each with the part or coil that it shows."""
    from edge_app.inspection.image_checks import check_image
    from edge_app.model.image_limits import ImageLimits
    from edge_app.sources.capture import Capture
    from edge_app.sources.collection import Collection, checked_group
    from edge_app.sources.settings import SourceSettings
    from edge_app.system.documents import read_document

    if source.lower().endswith((".yaml", ".yml")) and "://" not in source:
        settings = read_document(Path(source), SourceSettings).relative_to(Path(source).parent)
    else:
        settings = SourceSettings.of(source)
    if parts and group:
        raise LineguardError("With --parts each part is a group of its own: leave out --group.")
    if every and not settings.live:
        raise LineguardError("--every is for cameras. Leave it out to save a file's frames.")
    run = checked_group(time.strftime("%Y%m%d-%H%M%S") if group is None else group)
    wanted = frames or (1 if parts else None if settings.finite else _DEFAULT_FRAMES)
    collection = Collection(out)
    saved: Counter[str] = Counter()
    notes: Counter[str] = Counter()

    with suppress(KeyboardInterrupt), Capture(settings) as camera:
        camera.require_frames()
        for name in _parts(run) if parts else [run]:
            for frame in itertools.islice(_usable(camera, every, parts, notes), wanted):
                assert frame.pixels is not None
                path = collection.add(frame.pixels, name)
                saved[name] += 1
                print(path, flush=True)
                try:
                    if frame.pixels.dtype == "uint8":
                        check_image(frame.pixels, ImageLimits())
                except NotInspected as fault:
                    notes[f"saved, but {fault.reason.value}: check the light and exposure"] += 1
            if camera.finished:
                break

    for note, count in notes.items():
        print(f"{count} frame(s) {note}.", file=sys.stderr)
    if not saved:
        raise LineguardError(f"No frame of {settings} was saved.")
    print(f"Saved {saved.total()} image(s) in {len(saved)} group(s) to {out}.", file=sys.stderr)


def _parts(run: str) -> Iterator[str]:
    from edge_app.sources.collection import checked_group

    for number in itertools.count(1):
        print("Place a part, then scan its id or press Enter (Ctrl-D ends): ", file=sys.stderr)
        line = sys.stdin.readline()
        if not line:
            return
        try:
            yield checked_group(line.strip() or f"{run}-{number}")
        except LineguardError as error:
            print(f"Nothing was saved. {error}", file=sys.stderr)


def _usable(camera: "Capture", every: float, fresh: bool, notes: Counter[str]) -> Iterator["Frame"]:
    """Frames with pixels that differ from the last. With `fresh`, none from before the call."""
    from edge_app.inspection.frozen import FreezeWatch

    due = time.monotonic() if fresh or every else None
    # As for a loop, only an exact repeat of the last counts: a part may well lie still here.
    repeats = FreezeWatch(camera.settings.live, triggered=fresh, looped=True)
    unusable = 0
    while not camera.finished:
        if unusable >= _MOST_UNUSABLE and camera.settings.live:
            raise LineguardError(f"{unusable} frames in a row were {notes.most_common()[0][0]}.")
        frame = camera.read(1)
        if frame is None or (due and frame.earliest < due):
            continue
        outage = frame.fault and frame.fault.reason is Reason.NO_CAMERA
        unusable += not outage  # a camera that is away is waited for
        if frame.pixels is None:
            notes[f"left out: {frame.fault.reason.value if frame.fault else 'empty'}"] += 1
        elif repeats.check(frame.pixels, frame.captured_clock, line_stopped=False):
            notes["left out: the same as the one before"] += 1
        else:
            unusable = 0
            due = max(frame.captured_clock, due or 0) + every if every else None
            yield frame
