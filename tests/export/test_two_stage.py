import shutil
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from edge_app.backends import fastest_runtime
from edge_app.backends.torch_graph import TorchGraph
from edge_app.backends.two_stage import TwoStage
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.system.errors import LineguardError, NotInspected
from export.camera import Camera
from export.graph import FixedGraph
from export.pipeline import export_checkpoint
from export.two_stage import TwoStageGraph
from tests import tensorrt_rtx
from tests.edge_app.backends.test_gpu_queue import build, gpu  # noqa: F401
from tests.export import dark_spots
from tests.export.dark_spots import FRAME, TILE, checkpoint
from tests.torch_threads import one_torch_thread  # noqa: F401


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    two = dark_spots.spreading_bundle(folder / "two")
    return Bundle.create(folder / "one", two.model, two.contents()[0]), two


@pytest.mark.parametrize(
    ("size", "channels"), [((1388, 256), 1), ((500, 524), 3), ((2001, 129), 1), ((128, 2000), 1)]
)
@torch.no_grad()
def test_a_defect_anywhere_scores_as_it_does_on_the_whole_tile(size, channels):
    network, random = dark_spots.build(channels), np.random.default_rng(0)
    whole, windows = FixedGraph(network, size, "dense", None), TwoStageGraph(network, size, None)
    last = np.subtract(size, 8)
    spots, compared = [(0, 0), last, *random.integers(last, size=(8, 2))], 0
    for spot in spots:
        tile = torch.from_numpy(dark_spots.frame(size, [spot], channels)[0][None])
        (scores, classes, crowded), (expected, own_classes) = windows(tile), whole(tile)
        if crowded:  # where four windows meet, one defect can be in them all
            continue
        compared, found = compared + 1, expected > 0.1
        assert found.any() and torch.equal(scores > 0.1, found)
        assert torch.allclose(scores[found], expected[found], atol=2e-3)
        assert scores.min() > 0
        row, column = np.minimum(np.add(spot, 4)[::-1] // 8, np.subtract(classes.shape[2:], 1))
        assert torch.allclose(classes[..., row, column], own_classes[..., row, column], atol=1e-4)
    assert compared > len(spots) / 2


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_only_a_crowded_tile_is_scored_whole(bundles, backend):
    many = [(x, 40) for x in range(1100, 2000, 100)]
    pixels, labels = dark_spots.frame(FRAME, [(300, 150), *many])
    maps = []
    for bundle in bundles:
        with Inspector(bundle, fastest_runtime(bundle, backend, "fp32")) as inspector:
            maps.append(inspector.score(pixels).values)
    whole, staged = maps
    assert np.array_equal(whole[:, 1010:], staged[:, 1010:])
    assert np.array_equal(whole > 0.5, staged > 0.5) and (staged[labels > 0] > 0.5).mean() > 0.5
    assert np.median(staged[:, :1000]) < np.median(whole[:, :1000]) / 100


def test_frames_in_flight_on_a_gpu_each_get_their_own_crowded_tiles(bundles, gpu):  # noqa: F811
    bundle = bundles[1]
    for graph in bundle.graphs("fp32"):
        build(graph)
    dark_spots.check_frames_in_flight(bundle, fastest_runtime(bundle, "tensorrt", "fp32"), 1e-5)


@pytest.mark.parametrize(("tiles", "tried"), [("a", ["a"]), ("abc", ["a", "ab"])])
def test_the_first_frame_tries_the_ordinary_graph_though_no_tile_is_crowded(tiles, tried):
    ran = []
    windows = SimpleNamespace(submit=lambda tiles: lambda: [{"crowded": [0]} for _ in tiles])
    backend = TwoStage(windows, SimpleNamespace(run=ran.append))
    for _ in range(2):
        assert backend.submit(tiles)() == [{"crowded": [0]}] * len(tiles)
    assert ran == tried


def test_a_defect_outside_the_windows_is_given_no_class(bundles):
    with Inspector(bundles[1], fastest_runtime(bundles[1], "onnxruntime")) as inspector:
        scores = inspector.score(dark_spots.frame(FRAME, [(300, 150)])[0])
    unseen = np.unravel_index(scores.values.argmin(), scores.values.shape)[::-1]
    inside, outside = scores.classes_at(np.array([(304, 154), unseen]), 2)
    assert inside in (1, 2) and outside == 0


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_nan_in_the_scout_leaves_the_frame_not_inspected(bundles, tmp_path, backend):
    staged, whole = (graph.content for graph in bundles[1].graphs("fp32"))
    model = onnx.load_from_string(staged)
    scout = next(node for node in model.graph.node if node.op_type == "Conv")
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == scout.input[2])
    model.graph.initializer.append(numpy_helper.from_array(np.full(bias.dims, np.nan, "f4"), "nan"))
    scout.input[2] = "nan"
    graphs = {"fp32": whole}, {"fp32": model.SerializeToString()}
    bundle = Bundle.create(tmp_path, bundles[1].model, *graphs)
    inspector = Inspector(bundle, fastest_runtime(bundle, backend, "fp32"))
    with inspector, pytest.raises(NotInspected, match="NaN"):
        inspector.score(dark_spots.frame(FRAME, [])[0])


def test_the_torch_backends_operators_agree_on_a_batch(bundles):
    bundle = bundles[1]
    tiles = np.stack([dark_spots.frame(TILE, [spot])[0][None] for spot in ((300, 150), (730, 40))])
    with Inspector(bundle, fastest_runtime(bundle, "onnxruntime")) as inspector:
        expected = [tile["scores"] for tile in inspector.infer(tiles)]
    outputs = torch.vmap(TorchGraph(bundle.graphs("fp32")[0].content))(torch.tensor(tiles))
    assert np.allclose(outputs["scores"], expected, atol=1e-5)
    assert not outputs["crowded"].any()


def test_tensorrt_builds_it(bundles):
    """In fp16, as a Jetson runs it. The fp32 graph has the same nodes but for the casts."""
    pytest.importorskip("tensorrt_rtx")
    assert not tensorrt_rtx.refusals(bundles[1].graphs("fp32")[0].content)
    assert tensorrt_rtx.build(bundles[1].graphs("fp16")[0].content)


def test_the_two_stage_graph_is_part_of_the_model(bundles, tmp_path):
    assert bundles[0].model_hash != bundles[1].model_hash
    copy = shutil.copytree(bundles[1].path, tmp_path / "copy")
    (copy / "graphs" / "fp16-two-stage.onnx").unlink()
    with pytest.raises(LineguardError, match=r"fp16-two-stage\.onnx is missing"):
        Bundle.open(copy)


@pytest.mark.parametrize(
    ("camera", "wanted"), [(Camera(), False), (Camera(frame_size=(400, 400)), True)]
)
def test_one_stage_is_for_small_frames_and_for_those_who_ask(tmp_path, camera, wanted):
    exported = export_checkpoint(checkpoint(), tmp_path, camera, fp16=False, two_stage=wanted)
    assert len(exported.bundle.graphs("fp32")) == 1
