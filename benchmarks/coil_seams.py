"""Real pictures, cut into short frames and streamed through a station, against the whole pictures.

The short bundle is the same checkpoint, exported for frames of fewer rows, and gets the whole
bundle's thresholds. One seam is drawn from the rows of each picture's largest defect. Rows that
fill no frame are left out, with their defects. A defect is "scored differently" where the short
frames' own score maps, laid end to end, do not give it either.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from edge_app.inspection.measurement import Measurement
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.model.profiles import Profile
from edge_app.outputs.records.coils.reading import Coils
from edge_app.system.images import read_image
from tests.edge_app.station.rig import running_station, wait_until
from tests.edge_app.station.scenes import save
from tests.stand_ins import set_thresholds

_SAME = 4  # pixels, for each side of a box


def compare_cut_frames(bundle: Path, short: Path, images: Path, pictures: int) -> None:
    random, totals, seconds = np.random.default_rng(0), Counter(), []
    with tempfile.TemporaryDirectory() as scratch, Inspector.open(bundle) as inspector:
        folder, profile = Path(scratch), inspector.profile()
        (folder / "inbox").mkdir()
        _, rows = _with_thresholds(short, profile, folder / "short").model.preprocessing.frame_size
        cameras = [{"source": "watch:inbox", "bundle": "short", "mm_per_pixel": 1}]
        with running_station(folder, cameras=cameras, coil={}, deadline_ms=600_000) as rig:
            for path in sorted(images.iterdir()):
                pixels, began = read_image(path), time.process_time()
                whole = [defect.box for defect in inspector.inspect(pixels, profile).defects]
                seconds.append(time.process_time() - began)
                if not whole:
                    continue
                first = int(whole[0][1] + random.integers(whole[0][3] + 1)) % rows
                count = (len(pixels) - first) // rows
                frames = np.split(pixels[first : first + count * rows], count)
                listed, laid = _stream(rig, path.name, frames, profile.rule)
                totals.update(pictures=1, listed=len(listed), laid_end_to_end=len(laid))
                totals["listed_exactly_as_laid"] += len(set(listed) & set(laid))
                for x, y, width, height in whole:
                    if first <= y <= first + count * rows - height:
                        _compare((x, y - first, width, height), listed, laid, rows, totals)
                if totals["pictures"] == pictures:
                    break
    print(dict(totals), f"A whole frame takes {1000 * np.median(seconds):.0f} ms of CPU.")


def _compare(box, listed, laid, rows: int, totals: Counter) -> None:
    same, alike = _among(box, listed), _among(box, laid)
    totals["whole"] += 1
    totals["on_a_seam"] += box[1] % rows + box[3] > rows
    totals["same"] += same
    totals["scored_differently"] += not alike
    totals["lost_by_the_map"] += alike and not same
    totals["not_overlapped"] += not _overlapped(box, listed)


def _with_thresholds(path: Path, profile: Profile, out: Path) -> Bundle:
    bundle = Bundle.open(path)
    copy = Bundle.create(out, bundle.model, *bundle.contents())
    guard = {("guard", 0.05): (profile.pass_below, profile.reject_from, profile.threshold)}
    return set_thresholds(copy, guard, profile.runtime.backend, min_area=profile.goal.min_area)


def _stream(rig, coil_id, frames, rule):
    """The coil's defects, and those of the joined score maps, each as its box and its area."""
    coils, seen = Coils(rig.app.config.data_folder), len(rig.outcomes)
    rig.station.set_coil(coil_id, "benchmark")
    save(coils.folder.parent / "inbox", frames)
    wait_until(lambda: len(rig.outcomes) == seen + len(frames), 600)
    rig.station.set_coil(None, "benchmark")
    wait_until(lambda: (grade := rig.station.state().grade) and grade.coil_id == coil_id)
    results = [rig.evidence.pop(outcome.sequence)[0] for outcome in rig.outcomes[seen:]]
    laid, sizes = [], ("width_mm", "length_mm", "area_mm2")
    listed = [
        (one["across_from_mm"], round(1000 * one["from_m"]), *(one[key] for key in sizes))
        for one in coils.whole(coils.find(coil_id))["defects"]
    ]
    if found := Measurement(np.concatenate([r.scores.values for r in results])).defects(rule):
        regions, chosen = found
        laid = [*map(tuple, np.c_[regions.boxes(), regions.areas][chosen].tolist())]
    return listed, laid


def _corners(box) -> np.ndarray:
    return np.array([box[0], box[1], box[0] + box[2], box[1] + box[3]])


def _among(box, found) -> bool:
    return any(abs(_corners(box) - _corners(other)).max() <= _SAME for other in found)


def _overlapped(box, found) -> bool:
    own, others = _corners(box), map(_corners, found)
    return any((own[:2] < other[2:]).all() and (other[:2] < own[2:]).all() for other in others)
