"""A bundle: the folder that is copied to a device, and the manifest that describes it."""

import hashlib
import shutil
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from edge_app.model.image_limits import ImageLimits
from edge_app.model.preprocessing import Preprocessing
from edge_app.system.documents import (
    Document,
    read_document,
    write_atomically,
    write_document,
)
from edge_app.system.errors import LineguardError
from edge_app.system.files import read_whole

MANIFEST = "manifest.yaml"
MAX_TOP_K = 3840  # the largest K that TensorRT allows
_MAX_GRAPH_BYTES = 2 << 30  # the most that one ONNX file can hold
_TWO_STAGE = "-two-stage"
GraphName = Literal["fp32", "fp16", "int8"]


class Budgets(Document):
    """The fixed top-K of each stage of the instance heads, for one tile."""

    candidates: int = Field(gt=0, le=MAX_TOP_K)
    proposals: int = Field(gt=0, le=MAX_TOP_K)
    detections: int = Field(gt=0, le=MAX_TOP_K)


class Model(Document):
    """What a bundle's graphs compute, and from what."""

    name: str
    score_map: Literal["instance", "dense", "fused", "wrapped"]
    classes: tuple[str, ...] = ()  # the names of classes 1, 2, ...
    preprocessing: Preprocessing
    checks: ImageLimits = ImageLimits()
    budgets: Budgets | None = None
    training_images: tuple[str, ...] | None = None  # image hashes; None where none are known
    training_images_complete: bool = False  # False where the model has seen others too


class Manifest(Document):
    format: Literal[2] = 2
    graphs: dict[GraphName, str]  # the SHA-256 of graphs/<name>.onnx
    two_stage: dict[GraphName, str] = Field({})  # and of graphs/<name>-two-stage.onnx
    model: Model

    @model_validator(mode="after")
    def _paired(self) -> "Manifest":
        if self.two_stage and self.two_stage.keys() != self.graphs.keys():
            raise ValueError("two_stage must have the same precisions as graphs")
        return self


@dataclass(frozen=True)
class Graph:
    """One ONNX graph, whose bytes have been checked against the manifest.

    Input `frame`: uint8 (1, height, width, channels). Outputs, all float32:
    - `scores` (1, h, w): probabilities that cover the input, at its resolution or a lower one;
    - `summary` (3,), optional: the lowest, the highest and the sum of `scores`;
    - `classes` (1, classes, h, w), optional: logits of classes 1, 2, ... at any resolution,
      which are all 0 where the model did not look;
    - `detections` (K, 6), optional: x0, y0, x1, y1, score, class; unused rows have score 0;
    - `budget_full` (1,), optional: 1 where a top-K budget may have cut a detection;
    - `crowded` (1,), in a two-stage graph: 1 where the ordinary graph must score the tile instead.
    """

    name: GraphName
    content: bytes
    sha256: str
    tiles: int = 1  # in a frame, where frames have one size: a backend may run them side by side


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path | str) -> "Bundle":
        """Read the manifest and check every graph against it."""
        path = Path(path)
        if not (path / MANIFEST).is_file():
            raise LineguardError(
                f"{path} is not a bundle: it has no {MANIFEST}. `lineguard export` makes one."
            )
        try:
            manifest = read_document(path / MANIFEST, Manifest)
        except LineguardError as error:
            raise LineguardError(f"{error}. Copy the bundle again, or export it anew.") from error
        bundle = cls(path, manifest)
        for name in manifest.graphs:
            bundle.graphs(name)
        return bundle

    @classmethod
    def create(
        cls,
        path: Path,
        model: Model,
        graphs: Mapping[GraphName, bytes],
        two_stage: Mapping[GraphName, bytes] | None = None,
    ) -> "Bundle":
        """Write a new bundle whole or not at all."""
        require_vacant(path)
        two_stage = two_stage or {}
        manifest = Manifest(graphs=_hashes(graphs), two_stage=_hashes(two_stage), model=model)
        draft = path.resolve().with_name(f".{uuid.uuid4().hex}.part")
        try:
            for suffix, contents in (("", graphs), (_TWO_STAGE, two_stage)):
                for name, content in contents.items():
                    write_atomically(draft / "graphs" / f"{name}{suffix}.onnx", content)
            write_document(draft / MANIFEST, manifest)
            draft.replace(path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return cls(path, manifest)

    @property
    def model(self) -> Model:
        return self.manifest.model

    @cached_property
    def model_hash(self) -> str:
        """Identifies all that decides a score map, bar the runtime. Stored profiles hold it."""
        # Defaults are left out so that a new setting keeps old hashes. Never change a default.
        parts = [
            *sorted(self.manifest.graphs.values()),
            *sorted(self.manifest.two_stage.values()),
            self.model.preprocessing.model_dump_json(exclude_defaults=True),
            self.model.checks.model_dump_json(exclude_defaults=True),
        ]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]

    def graph(self, name: GraphName) -> Graph:
        """The ordinary graph, which scores a whole tile."""
        return self._read(name, "", self.manifest.graphs[name])

    def graphs(self, name: GraphName) -> list[Graph]:
        """All that one precision runs: any two-stage graph, and then the ordinary one."""
        sha256 = self.manifest.two_stage.get(name)
        return [*([self._read(name, _TWO_STAGE, sha256)] if sha256 else []), self.graph(name)]

    def contents(self) -> tuple[dict[GraphName, bytes], dict[GraphName, bytes]]:
        """Every graph, as `create` takes them."""
        return (
            {name: self.graph(name).content for name in self.manifest.graphs},
            {name: self.graphs(name)[0].content for name in self.manifest.two_stage},
        )

    def _read(self, name: GraphName, suffix: str, expected: str) -> Graph:
        file = self.path / "graphs" / f"{name}{suffix}.onnx"
        content = read_part(file, _MAX_GRAPH_BYTES)
        sha256 = hashlib.sha256(content).hexdigest()
        if sha256 != expected:
            raise LineguardError(
                f"The bundle is damaged: {file} is missing or differs from the manifest's hash. "
                "Copy the bundle again, or export it anew."
            )
        return Graph(name, content, sha256, self.model.preprocessing.tile_count)


def _hashes(graphs: Mapping[GraphName, bytes]) -> dict[GraphName, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in graphs.items()}


def read_part(file: Path, most_bytes: int) -> bytes:
    """A file of a bundle. A missing one is empty, and so fails the check of its hash."""
    try:
        return read_whole(file, most_bytes) if file.is_file() else b""
    except OSError as error:
        raise LineguardError(
            f"{file} cannot be read: {error.strerror}. Copy the bundle again."
        ) from error


def require_vacant(path: Path) -> None:
    """An old bundle holds a calibration set and profiles, so it is never written over."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise LineguardError(f"{path} already exists. Choose another --out, or remove it first.")


def class_names(given: Sequence[str], count: int) -> tuple[str, ...]:
    """The names of a model's classes: those given, or else their numbers."""
    if given and len(given) != count:
        raise LineguardError(f"The model has {count} classes, but --classes names {len(given)}.")
    return tuple(given) or tuple(str(number + 1) for number in range(count))
