"""An Ultralytics model from a frame to its score map.

The normalisation, the export and the NMS are its own. Its own last step gives hard masks, which
cannot be calibrated finely, so this keeps their probabilities. That step is also made cheaper than
its own: a mask is enlarged only inside its box, and only if it could be flagged.
"""

import json
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from scipy.special import expit

from benchmarks.side_by_side import peer_exports
from benchmarks.side_by_side.peer_exports import EXPORT_SIZE
from benchmarks.side_by_side.squares import STRIDE
from benchmarks.side_by_side.ultralytics_offline import import_ultralytics
from benchmarks.streams import Size, as_bgr
from edge_app.system.images import read_image

Scorer = Callable[[np.ndarray, float], np.ndarray | None]

_PROTOTYPE_STRIDE = 4
_LOWEST_CONFIDENCE = 0.001  # as in its own validation
_QUANTISATION_IMAGES = 120
_UNTRAINED_IMAGES = 4  # its ranges decide nothing but speed


class Peer:
    """What `train_peer` left in `trained` for a labelled set, or else an untrained model."""

    def __init__(self, name: str, labelled: Path, trained: Path | None, work: Path) -> None:
        ultralytics = import_ultralytics(work)
        self.name = name
        self._semantic = name.endswith("-sem")
        images = sorted((labelled / "train/images").iterdir())
        weights = trained / labelled.name / f"{name}.pt" if trained else None
        self.training: dict | None = None
        if weights and weights.exists():
            self.training = json.loads(weights.with_suffix(".json").read_text())
            self._channels, count = 3, _QUANTISATION_IMAGES
            self.exports = work / f"{name}-{labelled.name}-{weights.stat().st_mtime_ns}"
        else:
            self._channels = 1 if read_image(images[0]).ndim == 2 else 3
            self.exports = work / f"{name}-untrained-{self._channels}"
            weights, count = self.exports / f"{name}.pt", _UNTRAINED_IMAGES
        if not peer_exports.is_exported(self.exports):
            prepare = _preparation(EXPORT_SIZE)
            chosen = images[:: -(-len(images) // count)]
            examples = [prepare(self.from_camera(_middle(read_image(path)))) for path in chosen]
            if not self.training:
                peer_exports.save_untrained(name, examples, weights)
            peer_exports.export(ultralytics.YOLO(weights), examples, self.exports)

    def from_camera(self, pixels: np.ndarray) -> np.ndarray:
        """A frame with the channels that it takes. This is not timed."""
        return pixels if self._channels == 1 else as_bgr(pixels)

    def scorer(self, size: Size, runtime: str) -> Scorer:
        """(frame, floor) to a score map that is exact from `floor` up; None if all is below.

        The frame is stretched to `size`, which is whole strides, unless it has that size.
        """
        shape = self._channels, size[1], size[0]
        network, prepare = (
            peer_exports.load_network(self.exports, shape, runtime),
            _preparation(size),
        )
        assemble = semantic_map if self._semantic else _instance_map
        return lambda pixels, floor: assemble(network(prepare(pixels)), pixels.shape[1::-1], floor)

    def whole_map(self, size: Size, runtime: str) -> Callable[[np.ndarray], np.ndarray]:
        """A frame to its score map, with all that calibration might choose to flag."""
        score, floor = self.scorer(size, runtime), 0 if self._semantic else _LOWEST_CONFIDENCE

        def whole(pixels: np.ndarray) -> np.ndarray:
            values = score(self.from_camera(pixels), floor)
            return np.zeros(pixels.shape[:2], np.float32) if values is None else values

        return whole


def _middle(pixels: np.ndarray) -> np.ndarray:
    """A square of a long frame, so that quantisation sees the surface at its own scale."""
    left = max(pixels.shape[1] - pixels.shape[0], 0) // 2
    return pixels[:, left : left + pixels.shape[0]]


def _preparation(size: Size) -> Callable[[np.ndarray], np.ndarray]:
    """Its predictor's own preprocessing, whose letterbox has no borders to add."""
    from ultralytics.engine.predictor import BasePredictor

    predictor = BasePredictor(overrides={"rect": False, "save": False})
    predictor.imgsz = size[::-1]
    predictor.device = torch.device("cpu")
    predictor.model = SimpleNamespace(fp16=False, stride=STRIDE)

    def prepare(pixels: np.ndarray) -> np.ndarray:
        fitted = pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size)
        return predictor.preprocess([np.atleast_3d(fitted)]).numpy()

    return prepare


def semantic_map(outputs: list[np.ndarray], size: Size, floor: float) -> np.ndarray | None:
    first, *classes = outputs[0][0]  # the background is first, unless there is only one map
    logits = np.logaddexp.reduce(classes) - first if classes else first
    if expit(logits.max()) <= floor:
        return None
    return torch.from_numpy(cv2.resize(logits, size)).sigmoid_().numpy()


def _instance_map(outputs: list[np.ndarray], size: Size, floor: float) -> np.ndarray | None:
    """The maximum over detections of confidence × mask probability, as for Mask R-CNN."""
    from ultralytics.utils.nms import non_max_suppression

    predictions, prototypes = outputs[0], outputs[1][0]
    classes = predictions.shape[1] - 4 - len(prototypes)
    found = non_max_suppression(torch.from_numpy(predictions), floor, 0.7, nc=classes)[0].numpy()
    if not len(found):
        return None
    width, height = size
    across, down = prototypes.shape[2] / width, prototypes.shape[1] / height  # cells a pixel
    scores = np.zeros((height, width), np.float32)
    boxes = np.ceil(found[:, :4] / _PROTOTYPE_STRIDE / ([across, down] * 2) - 0.5)
    boxes = boxes.clip(0, [width, height] * 2).astype(int).tolist()
    for (x0, y0, x1, y1), row in zip(boxes, found, strict=True):
        if x1 <= x0 or y1 <= y0:
            continue
        left, top = max(int(x0 * across) - 1, 0), max(int(y0 * down) - 1, 0)
        cells = prototypes[:, top : int(y1 * down) + 2, left : int(x1 * across) + 2]
        to_cells = [
            [across, 0, (x0 + 0.5) * across - 0.5 - left],
            [0, down, (y0 + 0.5) * down - 0.5 - top],
        ]
        logits = cv2.warpAffine(
            np.einsum("c,chw->hw", row[6:], cells),
            np.array(to_cells),
            (x1 - x0, y1 - y0),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        mask = torch.from_numpy(logits).sigmoid_().numpy() * row[4]
        np.maximum(scores[y0:y1, x0:x1], mask, out=scores[y0:y1, x0:x1])
    return scores
