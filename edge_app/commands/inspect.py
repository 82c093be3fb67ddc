"""`lineguard inspect`."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from edge_app.commands.options import (
    BackendOption,
    BundleArgument,
    PrecisionOption,
    ProfileOption,
    SourceArgument,
)
from edge_app.inspection.verdicts import Result, Verdict
from edge_app.inspector import Inspector
from edge_app.model.profiles import STOPS_MOST_REMEDY, Profile
from edge_app.outputs.mask_files import MaskFolder
from edge_app.sources import Source, open_source
from edge_app.system.allocator import reuse_frame_buffers

_OVERLAP_AFTER = 1.0  # seconds: about what it costs to set up, which a few frames would not repay


def inspect(
    bundle: BundleArgument,
    source: SourceArgument,
    profile: ProfileOption = None,
    masks: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write each flagged set as <stem>.png."),
    ] = None,
    backend: BackendOption = None,
    precision: PrecisionOption = None,
) -> None:
    """Print one JSON line with a verdict for each frame of an image, a folder or a video."""
    counts: Counter[Verdict] = Counter()
    reuse_frame_buffers()
    with Inspector.open(bundle, backend, precision) as inspector:
        chosen = inspector.profile(profile)
        folder = MaskFolder(masks) if masks else None
        with open_source(source) as frames:
            print(f"Profile {chosen.name}, {inspector.runtime}", file=sys.stderr)
            if chosen.stops_most:
                print(chosen.price_in_words, STOPS_MOST_REMEDY, file=sys.stderr)
            for result in _results(inspector, frames, chosen):
                if folder:
                    folder.write(result)
                print(json.dumps(result.to_json()), flush=True)
                counts[result.verdict] += 1
    print(", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict), file=sys.stderr)


def _results(inspector: Inspector, source: Source, profile: Profile) -> Iterator[Result]:
    """A long recording's frames overlap. No other verdict waits for a later frame."""
    frames, began = iter(source), time.monotonic()
    for frame in frames:
        yield inspector.inspect(frame, profile)
        if source.finite and not source.live and time.monotonic() - began >= _OVERLAP_AFTER:
            yield from inspector.inspect_all(frames, profile)
            return
