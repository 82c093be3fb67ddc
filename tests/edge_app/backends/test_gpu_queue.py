"""The GPU backends' queueing, around stand-ins for CUDA. `test_gpu.py` runs it on a GPU."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from edge_app.backends import gpu as queueing
from edge_app.backends import tensorrt, torch_cuda
from edge_app.backends.onnxruntime import OnnxRuntime
from edge_app.backends.tensorrt import TensorRT
from edge_app.inspection.verdicts import Verdict
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle, Graph
from edge_app.sources.simulator import SimulatedStrip
from edge_app.system.errors import Reason
from export.graph_edits import summarise_scores
from tests.edge_app.backends.stand_in_cuda import Gpu
from tests.stand_ins import contrast_bundle, contrast_graph, set_thresholds

SIZE = 48, 8
TILES = np.random.default_rng(0).integers(0, 256, (40, 1, 8, 48, 1), np.uint8)


def summarised(content):
    model = onnx.load_from_string(content)
    summarise_scores(model.graph)
    return model.SerializeToString()


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    gpu = Gpu()
    for name, module in gpu.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(tensorrt, "logger", lambda _: None)
    monkeypatch.setattr(TensorRT, "installed", lambda: True)
    monkeypatch.setenv("LINEGUARD_CACHE", str(tmp_path / "cache"))
    return gpu


def build(graph):
    tensorrt.write_checked(tensorrt.engine_path(graph, TensorRT.runtime("fp32")), graph.content)
    return graph


def check_any_order(backend, graph):
    """With more in flight than there are lanes or shelves, some dropped, and some read last."""
    expected = [tile["scores"] for tile in OnnxRuntime(graph, "fp32").run(TILES)]
    random, read = np.random.default_rng(0), []
    with closing(backend):
        for _ in range(6):
            frames = [random.integers(len(TILES), size=random.integers(1, 12)) for _ in range(4)]
            pending = [backend.submit(TILES[frame]) for frame in frames]
            pending[1] = None
            for index in random.permutation([0, 2, 3]):
                read += zip(frames[index], pending[index](), strict=True)
            with ThreadPoolExecutor(1) as other:
                scores = other.submit(read[-1][1].get, "scores").result()
            np.testing.assert_allclose(scores, expected[read[-1][0]], atol=1e-4)
    for index, outputs in read:
        np.testing.assert_allclose(outputs["scores"], expected[index], atol=1e-4)
        assert "summary" not in outputs or outputs["summary"][1] == outputs["scores"].max()


@pytest.mark.parametrize("shelves", [3, 4, 64])
@pytest.mark.parametrize(("tiles", "edit"), [(1, summarised), (5, summarised), (5, bytes)])
def test_tensorrt_keeps_every_tiles_outputs(gpu, monkeypatch, shelves, tiles, edit):
    monkeypatch.setattr(queueing, "_MOST_SHELVES", shelves)
    graph = build(Graph("fp32", edit(contrast_graph(SIZE)), "hash", tiles))
    check_any_order(TensorRT(graph, "fp32"), graph)


def test_so_does_an_engine_that_cannot_be_captured(gpu, monkeypatch):
    monkeypatch.setattr(TensorRT, "_capture", lambda *_: None)
    graph = build(Graph("fp32", summarised(contrast_graph(SIZE)), "hash", 5))
    check_any_order(TensorRT(graph, "fp32"), graph)


def test_so_does_torch(monkeypatch):
    """On the CPU, where a replay runs the graph again."""
    torch = pytest.importorskip("torch")

    def nothing(*_, **__):
        pass

    def replay():
        for name, values in torch.vmap(backend._graph)(backend._tiles).items():
            backend._results[name].copy_(values)

    stream = SimpleNamespace(wait_stream=nothing, synchronize=nothing)
    capture = SimpleNamespace(capture_begin=nothing, capture_end=nothing, replay=replay)
    event = SimpleNamespace(record=nothing, synchronize=nothing)
    for name, given in {"Stream": stream, "CUDAGraph": capture, "Event": event}.items():
        monkeypatch.setattr(torch.cuda, name, lambda given=given, **_: given)
    monkeypatch.setattr(torch.cuda, "current_stream", nothing)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch_cuda, "_DEVICE", "cpu")
    monkeypatch.setattr(torch_cuda.TorchCuda, "_pinned", lambda _, *array: np.zeros(*array))
    monkeypatch.setattr(queueing, "_MOST_SHELVES", 4)
    graph = Graph("fp32", summarised(contrast_graph(SIZE)), "hash", 5)
    backend = torch_cuda.TorchCuda(graph, "fp32")
    check_any_order(backend, graph)


@pytest.mark.parametrize(
    ("tiles", "tile", "batch"), [(18, (200, 200), 18), (3, (256, 1388), 3), (45, (1024, 1024), 2)]
)
def test_torch_batches_as_it_did_when_stored_thresholds_were_calibrated(tiles, tile, batch):
    assert torch_cuda._batch_size(tiles, (1, *tile, 1)) == batch


def test_a_few_tiles_do_not_cost_a_whole_frame(gpu):
    graph = build(Graph("fp32", contrast_graph(SIZE), "hash", 18))
    with closing(TensorRT(graph, "fp32")) as backend:
        gpu.calls.clear()
        backend.run(TILES[:3])
    assert gpu.calls["tiles"] == 4


@pytest.fixture
def inspector(gpu, tmp_path):
    plain = contrast_bundle(tmp_path / "plain", input_size=(192, 160))
    graphs = {"fp32": summarised(plain.graph("fp32").content)}
    bundle = set_thresholds(Bundle.create(tmp_path / "b", plain.model, graphs), backend="tensorrt")
    build(bundle.graph("fp32"))
    with Inspector.open(bundle.path) as opened:
        gpu.calls.clear()
        yield opened


def test_a_frame_is_one_launch_and_brings_back_only_the_maps_that_are_needed(gpu, inspector):
    sound, profile = SimulatedStrip(defect_rate=0).frame(0)[0], inspector.profile("fnr-0.1")
    passed = inspector.inspect(sound, profile)
    tiles = len(passed.scores.outputs)
    assert passed.to_json()["verdict"] == "PASS" and tiles > 1
    assert (gpu.calls, gpu.bytes_back) == ({"launches": 1, "waits": 1, "tiles": tiles}, 12 * tiles)
    sound[2:12, 50:55] = 20
    assert inspector.inspect(sound, profile).verdict is Verdict.REJECT
    assert gpu.bytes_back == 2 * 12 * tiles + 4 * 192 * 160
    inspector.close()
    assert 0 < passed.scores.values.max() <= passed.scores.peak


def test_a_gpu_that_fails_before_a_map_is_fetched_gives_no_verdict(gpu, inspector):
    marked, profile = SimulatedStrip(defect_rate=0).frame(0)[0], inspector.profile("fnr-0.1")
    marked[2:12, 50:55] = 20
    started = [inspector.start(marked, profile) for _ in range(4)]  # the last settles the first
    gpu.failed = True
    results = [*map(inspector.finish, started), inspector.inspect(marked, profile)]
    assert {result.fault.reason for result in results} == {Reason.BACKEND_FAULT}
    assert "did not give back its scores" in results[0].fault.detail
