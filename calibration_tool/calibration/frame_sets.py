"""Labelled frames, from a user's files or from a bundle, each identified by its content."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from calibration_tool.labels import (
    IGNORE,
    Dataset,
    LabelOptions,
    Sample,
    copies_among,
    fingerprint,
    merge_copies,
    read_dataset,
)
from calibration_tool.labels.files import in_parallel, some
from edge_app.model.bundle import Bundle, Model
from edge_app.model.calibration_set import (
    FOLDER,
    INDEX,
    CalibrationSet,
    SetIndex,
    StoredFrame,
    set_name,
)
from edge_app.model.preprocessing import Region
from edge_app.system.documents import write_atomically
from edge_app.system.errors import LineguardError, NotInspected
from edge_app.system.images import encode_png, image_hash

T = TypeVar("T")
_MOST_LEFT_OUT = 30  # groups that a refusal spells out as options


class FrameSet(Protocol):
    """Labels are 0 outside the inspected region. Any change of content changes the name."""

    @property
    def name(self) -> str: ...

    @property
    def index(self) -> SetIndex: ...

    def pixels(self, frame: StoredFrame) -> np.ndarray: ...

    def load(self, frame: StoredFrame) -> tuple[np.ndarray, np.ndarray]:
        """Its pixels and its labels."""


@dataclass(frozen=True, eq=False)
class DatasetFrames:
    """A user's labelled set, with groups merged where they hold copies of one image."""

    dataset: Dataset
    index: SetIndex
    region: Region | None
    fingerprints: tuple[str, ...]

    @classmethod
    def read(
        cls,
        data: Path,
        model: Model,
        options: LabelOptions | None = None,
        classes: Sequence[str] = (),
    ) -> "DatasetFrames":
        """Labels take the values of `classes`, or else of the model's.

        All that calibrates, tests or audits a promise reads its frames here, so this is where a
        set that was chosen by score is refused.
        """
        dataset = read_dataset(data, options, classes or model.classes)
        dataset.refuse_chosen_by_score()
        dataset.require_groups()
        region = model.preprocessing.region

        def describe(sample: Sample) -> tuple[StoredFrame, str]:
            pixels, labels = _load(sample, region)
            ignored = int(np.count_nonzero(labels == IGNORE))
            frame = StoredFrame(
                name=sample.name.encode(errors="replace").decode(),
                group=sample.group.encode(errors="backslashreplace").decode(),
                image=image_hash(pixels),
                labels=image_hash(labels),
                defective=int(np.count_nonzero(labels)) > ignored,
                ignores=ignored > 0,
            )
            return frame, fingerprint(pixels, sample.name)

        frames, fingerprints = zip(*in_parallel(describe, dataset.samples), strict=True)
        groups = merge_copies([frame.group for frame in frames], fingerprints)
        index = SetIndex(
            classes=dataset.classes,
            independent_images=dataset.independent_images,
            boxes=dataset.boxes,
            frames=tuple(
                frame.model_copy(update={"group": group})
                for frame, group in zip(frames, groups, strict=True)
            ),
        )
        return cls(dataset, index, region, fingerprints)

    @cached_property
    def name(self) -> str:
        return set_name(self.index.to_bytes())

    def as_stated(self, groups: Collection[str]) -> list[str]:
        """The user's own groups that were merged into these."""
        pairs = zip(self.dataset.groups, self.index.frames, strict=True)
        return sorted({group for group, frame in pairs if frame.group in groups})

    @cached_property
    def _samples(self) -> dict[StoredFrame, Sample]:
        return dict(zip(self.index.frames, self.dataset.samples, strict=True))

    def pixels(self, frame: StoredFrame) -> np.ndarray:
        return self.load(frame)[0]

    def load(self, frame: StoredFrame) -> tuple[np.ndarray, np.ndarray]:
        pixels, labels = _load(self._samples[frame], self.region)
        if (image_hash(pixels), image_hash(labels)) != (frame.image, frame.labels):
            raise LineguardError(f"{frame.name} changed while it was being read. Try again.")
        return pixels, labels


def store(frames: FrameSet, bundle: Bundle) -> None:
    """Put a set in the bundle, or mend the copy there. Without its index it is no set."""
    stored = CalibrationSet(bundle.path / FOLDER / frames.name, frames.index)
    written: set[Path] = set()  # every sound frame of one size has the same file of labels

    def keep(frame: StoredFrame) -> None:
        try:
            stored.load(frame)
        except LineguardError:
            for file, image in zip(stored.files(frame), frames.load(frame), strict=True):
                if file not in written:
                    written.add(file)
                    write_atomically(file, encode_png(image))

    list(in_parallel(keep, frames.index.frames))
    write_atomically(stored.path / INDEX, frames.index.to_bytes())


def _load(sample: Sample, region: Region | None) -> tuple[np.ndarray, np.ndarray]:
    try:
        labelled = sample.load()
    except NotInspected as error:
        raise LineguardError(
            f"{error}. Restore {sample.path}, or take it out of the set."
        ) from error
    pixels, labels = labelled.pixels, labelled.labels
    if pixels.dtype not in (np.uint8, np.uint16):
        raise LineguardError(f"{sample.path} has {pixels.dtype} pixels. Save it with 8 or 16 bits.")
    if region:
        labels = np.zeros_like(labels)
        labels[region.slices] = labelled.labels[region.slices]
    return pixels, labels


def class_names(frames: FrameSet) -> dict[int, str]:
    return dict(enumerate(frames.index.classes, 1))


def unknown_classes(frames: FrameSet, model: Model) -> list[str]:
    """The labels' classes that the model does not have. A model without classes lacks none."""
    return list(frames.index.classes[len(model.classes) :]) if model.classes else []


def groups_sharing(frames: FrameSet, images: Sequence[str]) -> list[str]:
    return sorted({frame.group for frame in _shared(frames, images)})


def _shared(frames: FrameSet, images: Sequence[str]) -> list[StoredFrame]:
    """The frames whose hash is among `images`, or that copy a fingerprint there.

    Only a user's files are searched for copies: a set that a bundle carries has been accepted.
    """
    known, listed = set(images), frames.index.frames
    copies = copies_among(frames.fingerprints, images) if isinstance(frames, DatasetFrames) else ()
    same = (frame for frame in listed if frame.image in known)
    return list(dict.fromkeys(chain(same, compress(listed, copies))))


def refuse_training_images(frames: FrameSet, model: Model) -> None:
    if not (shared := _shared(frames, model.training_images or ())):
        return
    groups = {frame.group for frame in shared}
    remedy = "Take those groups out"
    if isinstance(frames, DatasetFrames):
        stated = frames.as_stated(groups)
        if len(stated) <= _MOST_LEFT_OUT and len(stated) < len({*frames.dataset.groups}):
            remedy = "Add " + shlex.join(f"--leave-out={group}" for group in stated)
    raise LineguardError(
        f"The model was trained on images, or copies of images, of {len(groups):,} of these "
        f"groups ({some(sorted(groups))}), so its risk would look lower than it is. It has seen "
        f"{some(frame.name for frame in shared)}. Roboflow's exports of one file count as copies, "
        f"and so may a second photograph of one part. {remedy} or use parts that it has never "
        "seen (`lineguard data split` sets some aside)."
    )


def spread(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` items, evenly spaced."""
    count = min(most, len(items))
    return [items[place * len(items) // count] for place in range(count)]
