"""From a checkpoint to a checked bundle."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from timm.utils import reparameterize_model
from torchvision.models.detection import MaskRCNN

from edge_app.model.bundle import Budgets, Bundle, GraphName, Model, class_names, require_vacant
from edge_app.model.preprocessing import Preprocessing
from edge_app.system.errors import LineguardError
from edge_app.system.images import image_hash, read_image
from export.camera import Camera
from export.exported import Exported
from export.graph import FixedGraph, ScoreMapKind
from export.parity import check_against_source, checked_graphs, probe_tiles
from export.reference import dense_logits, source_scores
from export.settings import choose_preprocessing, default_budgets
from export.tracing import trace
from export.training.checkpoint import Checkpoint
from export.training.network import count_classes, has_dense_head
from export.training.scout import has_scout
from export.two_stage import TwoStageGraph, gains_from_scout

_QUANTISATION_IMAGES = 128
# Runtimes' sigmoids are exact to about 1e-7, which is 0.1% of a score this near to 0 or 1.
_FAINT = 1e-4


def export_checkpoint(
    checkpoint: Checkpoint,
    out: Path,
    camera: Camera,
    score_map: ScoreMapKind | None = None,
    budgets: Budgets | None = None,
    classes: Sequence[str] = (),
    fp16: bool = True,
    quantise_on: Sequence[Path] = (),
    two_stage: bool = True,
) -> Exported:
    require_vacant(out)
    network = reparameterize_model(checkpoint.network)  # merges GhostNetV3's training branches
    kind = score_map or ("dense" if has_dense_head(network) else "instance")
    if kind != "instance" and not has_dense_head(network):
        raise LineguardError(
            f"A {kind} score map needs a dense head, which this checkpoint lacks. "
            "`lineguard train DATA --from CHECKPOINT` can add one."
        )
    names = class_names(classes or checkpoint.classes, count_classes(network))
    preprocessing = choose_preprocessing(checkpoint, camera)
    size = preprocessing.input_size
    budgets = None if kind == "dense" else budgets or default_budgets(network, size)

    graph = FixedGraph(network, size, kind, budgets, checkpoint.spreading)
    tiles = probe_tiles(preprocessing)
    seen = set(checkpoint.training_images or ())

    def precisions(graph: FixedGraph) -> tuple[dict[GraphName, bytes], dict[GraphName, float]]:
        full = trace(graph)
        error = check_fp32(checkpoint.network, graph, full, tiles)
        int8 = None
        if quantise_on:
            from export.quantise import to_int8

            step = -(-len(quantise_on) // _QUANTISATION_IMAGES)
            int8 = to_int8(full, _tiles_of(quantise_on[::step], preprocessing, seen))
        graphs, errors = checked_graphs(full, tiles, fp16, int8)
        return graphs, {"fp32": error, **errors}

    graphs, errors = precisions(graph)
    spreading = graph.spreading
    notes = {"scores": f"spread with a slope of {spreading.slope:g}"} if spreading else {}
    staged = None
    if two_stage and kind == "dense" and has_scout(network) and gains_from_scout(network, size):
        windows = TwoStageGraph(network, size, checkpoint.spreading)
        staged, others = precisions(windows)
        errors = {name: max(error, others[name]) for name, error in errors.items()}
        notes["stages"] = f"two: a scout picks {windows.windows} windows in each tile"
    model = Model(
        name=checkpoint.name,
        score_map=kind,
        classes=names,
        preprocessing=preprocessing,
        budgets=budgets,
        training_images=tuple(sorted(seen)) or None,
        training_images_complete=checkpoint.training_images_complete,
    )
    return Exported(Bundle.create(out, model, graphs, staged), errors, notes)


def check_fp32(
    source: MaskRCNN, graph: FixedGraph, full: onnx.ModelProto, tiles: Sequence[np.ndarray]
) -> float:
    """Compare `full`, the traced `graph`, with the source model.

    Maps that are all 0 or all 1 show only rounding: a floor under the error would pass any graph.
    So such a model is checked with its weakest detections kept, and its dense map moved to 0.5.
    """
    expected = source_scores(source, graph, tiles)
    if np.median([np.minimum(scores, 1 - scores).mean() for scores in expected]) < _FAINT:
        graph = copy.copy(graph)
        graph.least_score = 0.0
        if graph.kind != "instance":
            graph.lift = -float(np.median([dense_logits(source, tile) for tile in tiles]))
        full, expected = trace(graph), source_scores(source, graph, tiles)
    return check_against_source(full, tiles, expected)


def _tiles_of(
    paths: Sequence[Path], preprocessing: Preprocessing, seen: set[str]
) -> Iterator[np.ndarray]:
    """Each image's tiles. Its hash joins `seen`, so that it can never be calibrated on."""
    for path in paths:
        pixels = read_image(path)
        seen.add(image_hash(pixels))
        image = preprocessing.convert(pixels)
        yield from preprocessing.layout((pixels.shape[1], pixels.shape[0])).cut(image)
