"""What a line sees: the photographs of one labelled set, mostly sound, at any size.

    python -m benchmarks.streams DATA/fabric OUT [--count 100] [--defective 0.02] [--size 1600x256]

Streams come from the set's test split, which no model was trained or calibrated on. Every frame
gets a sensor's noise of its own, so that a photograph that comes round again is no frozen camera.
Nothing is flipped: a web's edge on the wrong side would be unlike the calibration frames.
"""

import csv
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import typer

from calibration_tool.labels import Labelled, read_dataset
from edge_app.model.preprocessing import parse_size
from edge_app.system.images import encode_png

Size = tuple[int, int]
Example = tuple[np.ndarray, np.ndarray, str]  # pixels, a mask of 0 and 255, and the group

LINE, WORST_CASE = 0.02, 1.0  # shares of defective frames


def line_stream(
    labelled: Path, count: int, defective: float = LINE, size: Size | None = None
) -> Iterator[np.ndarray]:
    """8-bit frames, grey or BGR as the set has them, the same on every call.

    The defective ones are where `defective_places` says. With no size, each keeps its own.
    """
    random = np.random.default_rng(0)
    photographs, _ = _split(labelled / "test")
    shuffled = [photographs[index] for index in random.permutation(len(photographs))]
    pools = [
        cycle([_cut(each, size).pixels for each in shuffled if each.defects.any() == wanted])
        for wanted in (False, True)
    ]
    for wanted in defective_places(count, defective):
        yield _with_noise(_repeat(next(pools[wanted]), size), random)


def defective_places(count: int, share: float) -> list[bool]:
    """Whether each frame of a stream is defective. They are evenly spread."""
    return np.diff(np.floor(np.arange(count + 1) * share + 0.5)).astype(bool).tolist()


def write_frames(frames: Iterable[np.ndarray], folder: Path) -> Path:
    """Uncompressed files in order of name, as raw as a machine-vision camera's pixels."""
    folder.mkdir(parents=True)
    for index, pixels in enumerate(frames):
        cv2.imwrite(str(folder / f"{index:06}.{'pgm' if pixels.ndim == 2 else 'ppm'}"), pixels)
    return folder


def examples(split: Path, size: Size | None) -> Iterator[Example]:
    """Each photograph of a split once, made into a frame as a stream's are."""
    random = np.random.default_rng(1)
    for whole, group in zip(*_split(split), strict=True):
        cut = _cut(whole, size)
        mask = _repeat(cut.defects.astype(np.uint8) * 255, size)
        yield _with_noise(_repeat(cut.pixels, size), random), mask, group


def write_labelled(frames: Iterable[Example], folder: Path) -> Path:
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    rows = [("image", "group")]
    for index, (pixels, mask, group) in enumerate(frames):
        (folder / f"images/{index}.png").write_bytes(encode_png(pixels))
        (folder / f"masks/{index}.png").write_bytes(encode_png(mask))
        rows.append((f"{index}.png", group))
    with (folder / "groups.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


def as_bgr(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels


@cache
def _split(path: Path) -> tuple[list[Labelled], list[str]]:
    dataset = read_dataset(path)
    return [sample.load() for sample in dataset.samples], dataset.groups


def _cut(whole: Labelled, size: Size | None) -> Labelled:
    """No more than `size`: round a defect, or else round the middle of the textured part."""
    shape = np.array(whole.labels.shape)
    if size is None or (shape <= size[::-1]).all():
        return whole
    wanted = whole.defects
    if not wanted.any():
        detail = np.abs(cv2.Laplacian(as_bgr(whole.pixels)[..., 1], cv2.CV_16S))
        wanted = detail >= detail.mean()
    points = np.argwhere(wanted.T)[:, ::-1]  # in order of column
    sides = np.array(size[::-1])
    top, left = np.clip(points[len(points) // 2] - sides // 2, 0, np.maximum(shape - sides, 0))
    window = np.s_[top : top + sides[0], left : left + sides[1]]
    return Labelled(whole.pixels[window], whole.labels[window])


def _repeat(image: np.ndarray, size: Size | None) -> np.ndarray:
    """Mirrored up to `size`, defects and all, so their number grows with the frame's area."""
    if size is None:
        return image
    below, right = size[1] - image.shape[0], size[0] - image.shape[1]
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REFLECT)


def _with_noise(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One grey level up, down or neither."""
    return cv2.add(pixels, random.integers(-1, 2, pixels.shape, np.int8), dtype=cv2.CV_8U)


def main(
    labelled: Path, out: Path, count: int = 100, defective: float = LINE, size: str | None = None
) -> None:
    """Write a stream into the new folder OUT, for a station to replay."""
    write_frames(line_stream(labelled, count, defective, parse_size(size) if size else None), out)


if __name__ == "__main__":
    typer.run(main)
