"""The GPU backends on a real GPU. TensorRT's engine is a stand-in where TensorRT is missing."""

import hashlib
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from importlib.machinery import ModuleSpec
from importlib.util import find_spec

import numpy as np
import pytest

from calibration_tool.calibration.parity import difference
from edge_app.backends import gpu as queueing
from edge_app.backends import tensorrt
from edge_app.backends.nvidia import driver_installed
from edge_app.backends.onnxruntime import OnnxRuntime
from edge_app.backends.tensorrt import TensorRT
from edge_app.backends.tensorrt_builder import build_engine
from edge_app.backends.torch_cuda import TorchCuda
from edge_app.inspector import Inspector
from edge_app.model.bundle import Budgets, Bundle, Graph
from edge_app.system.errors import NotInspected, Reason
from edge_app.system.images import read_image
from tests.edge_app.backends.test_gpu_queue import SIZE, check_any_order, summarised
from tests.stand_ins import contrast_bundle, contrast_graph

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not driver_installed(), reason="no NVIDIA GPU")]


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    pytest.importorskip("pycuda.driver")
    from tests.edge_app.backends import stand_in_tensorrt

    monkeypatch.setattr(stand_in_tensorrt, "__spec__", ModuleSpec("tensorrt", None))
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in_tensorrt)
    monkeypatch.setenv("LINEGUARD_CACHE", str(tmp_path / "cache"))
    return stand_in_tensorrt


@pytest.fixture(params=[TorchCuda, TensorRT], ids=lambda backend: backend.name)
def backend(request):
    if request.param is TensorRT and not find_spec("tensorrt"):
        request.getfixturevalue("stand_in")
    return request.param


@pytest.fixture(scope="module")
def stock(stock_bundle):
    return Bundle.open(stock_bundle)


@pytest.fixture(scope="module")
def tiles(shared):
    paths = sorted((shared / "data/steel/train/images").iterdir())[::44]
    return [np.broadcast_to(np.atleast_3d(read_image(p)), (1, 200, 200, 3)).copy() for p in paths]


def prepare(backend, graph):
    if backend is TensorRT:
        build_engine(graph, graph.name)
    return graph


def load(backend, graph):
    return closing(backend(prepare(backend, graph), graph.name))


def digest(results):
    parts = [outputs[name].tobytes() for outputs in results for name in sorted(outputs)]
    return hashlib.sha256(b"".join(parts)).hexdigest()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.02)])
def test_scores_match_onnx_runtime(backend, stock, tiles, precision, tolerance):
    expected = OnnxRuntime(stock.graph("fp32"), "fp32").run(tiles)
    with load(backend, replace(stock.graph(precision), tiles=4)) as loaded:
        actual = loaded.run(tiles)
    pairs = list(zip(actual, expected, strict=True))
    assert all(a.keys() == e.keys() and a["scores"].dtype == np.float32 for a, e in pairs)
    assert np.median([difference(a["scores"], e["scores"]) for a, e in pairs]) < tolerance


def test_torch_runs_every_backbone():
    import torch

    from export.graph import FixedGraph
    from export.parity import relative_error
    from export.precision import to_half
    from export.tracing import trace
    from export.training.backbones import BACKBONES
    from export.training.network import add_dense_head, build_network

    torch.manual_seed(0)
    noise = list(np.random.default_rng(0).integers(0, 256, (2, 1, 64, 96, 3), np.uint8))
    for name in BACKBONES:
        network = build_network(name, channels=3, classes=2)
        add_dense_head(network)
        budgets = Budgets(candidates=64, proposals=16, detections=4)
        full = trace(FixedGraph(network, (96, 64), "fused", budgets))
        graphs = [
            Graph(precision, model.SerializeToString(), "", tiles=2)
            for precision, model in (("fp32", full), ("fp16", to_half(full)))
        ]
        expected = OnnxRuntime(graphs[0], "fp32").run(noise)[1]
        for graph, tolerance in zip(graphs, (1e-3, 0.05), strict=True):
            with load(TorchCuda, graph) as loaded:
                actual = loaded.run(noise)[1]
            # Untrained detections are all near ties, so the dense head stands for the network.
            assert relative_error(actual["classes"], expected["classes"]) < tolerance, name
            assert 0 <= actual["scores"].min() <= actual["scores"].max() <= 1, name


def test_a_tile_scores_the_same_alone_and_among_others(backend, stock, tiles):
    with load(backend, replace(stock.graph("fp16"), tiles=4)) as loaded:
        alone = [loaded.run([tile])[0] for tile in tiles]
        assert len({digest([outputs]) for outputs in alone}) == len(tiles)
        assert {digest(loaded.run(tiles)) for _ in range(20)} == {digest(alone)}


@pytest.mark.parametrize("shelves", [3, 64])
@pytest.mark.parametrize(("tiles", "edit"), [(1, summarised), (5, summarised), (5, bytes)])
def test_frames_in_flight_keep_their_own_outputs(backend, monkeypatch, shelves, tiles, edit):
    monkeypatch.setattr(queueing, "_MOST_SHELVES", shelves)
    content = edit(contrast_graph(SIZE))
    graph = Graph("fp32", content, hashlib.sha256(content).hexdigest(), tiles)
    check_any_order(backend(prepare(backend, graph), "fp32"), graph)


def test_two_stages_and_spreading_score_as_on_the_cpu(backend, tmp_path):
    from tests.export import dark_spots

    bundle = dark_spots.spreading_bundle(tmp_path / "bundle")
    for precision, tolerance in (("fp32", 1e-5), ("fp16", 0.01)):
        for graph in bundle.graphs(precision):
            prepare(backend, graph)
        dark_spots.check_frames_in_flight(bundle, backend.runtime(precision), tolerance)


def test_torch_scores_the_same_in_another_process(stock, tiles, tmp_path):
    np.savez(tmp_path / "tiles", *tiles)
    script = f"""
import numpy as np, torch
from edge_app.backends.torch_cuda import TorchCuda
from edge_app.model.bundle import Budgets, Bundle, Graph
torch.backends.cudnn.benchmark = True
tiles = list(np.load("tiles.npz").values())
for name in ("fp16", "fp32"):
    results = TorchCuda(Bundle.open("{stock.path}").graph(name), name).run(tiles)
    np.save(name, [outputs["scores"] for outputs in results])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name in ("fp16", "fp32"):
        with load(TorchCuda, stock.graph(name)) as loaded:
            ours = [outputs["scores"] for outputs in loaded.run(tiles)]
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), ours)


def test_swaps_on_other_threads_leave_a_running_backend_exact(backend, stock, tiles):
    graph, stop = replace(stock.graph("fp16"), tiles=len(tiles)), threading.Event()
    with load(backend, graph) as first:
        expected = digest(first.run(tiles))

    def serve():
        seen = set()
        with load(backend, graph) as loaded:
            while not (stop.is_set() and seen):
                seen.add(digest(loaded.run(tiles)))
        return seen

    def swap():
        with load(backend, graph) as loaded:
            return digest(loaded.run(tiles))

    with ThreadPoolExecutor(3) as pool:
        serving = pool.submit(serve)
        try:
            swapped = {future.result() for future in [pool.submit(swap) for _ in range(10)]}
        finally:
            stop.set()
        assert swapped == serving.result() == {expected}


def test_closing_frees_the_memory(backend, tmp_path):
    import torch

    graph = contrast_bundle(tmp_path / "bundle", (4096, 2048)).graph("fp32")
    free = []
    for _ in range(40):  # more than torch has streams, each with a workspace that it keeps
        with load(backend, graph):
            pass
        torch.cuda.empty_cache()
        free.append(torch.cuda.mem_get_info()[0])
    assert free[-6] - free[-1] < 16 << 20  # one backend's buffers are 40 MB


def test_a_nan_is_not_inspected(backend, tmp_path):
    bundle = contrast_bundle(tmp_path / "bundle", (64, 64), gain=np.nan)
    noise = np.random.default_rng(0).integers(0, 250, (64, 64), np.uint8)
    with (
        load(backend, bundle.graph("fp32")),
        Inspector(bundle, backend.runtime("fp32")) as inspector,
        pytest.raises(NotInspected) as refusal,
    ):
        inspector.score(noise)
    assert refusal.value.reason is Reason.INVALID_SCORE


def test_calibrate_commission_and_inspect(backend, stock, shared, lineguard, tmp_path):
    bundle, steel = shutil.copytree(stock.path, tmp_path / "bundle"), shared / "data/steel"
    lineguard(
        "calibrate",
        bundle,
        steel / "calibration",
        "--risk",
        "fnr",
        "--alpha",
        0.1,
        "--precision",
        "fp32",
    )
    lineguard("commission", bundle, "--backend", backend.name)
    lines = lineguard("inspect", bundle, steel / "test/images", "--profile", "fnr-0.1").out
    results = [json.loads(line) for line in lines.splitlines()]
    assert {(r["backend"], r["precision"]) for r in results} == {(backend.name, "fp16")}
    assert sum(r["verdict"] == "REJECT" for r in results) > 0.95 * len(results)


def test_an_engine_is_built_once_and_again_when_it_no_longer_loads(stand_in, stock):
    graph = stock.graph("fp16")
    assert [build_engine(graph, "fp16") for _ in range(2)] == [True, False]
    path = tensorrt.engine_path(graph, TensorRT.runtime("fp16"))
    tensorrt.write_checked(path, b"from another build")
    assert [build_engine(graph, "fp16") for _ in range(2)] == [True, False]


@pytest.mark.parametrize("capturable", [True, False])
def test_an_engine_is_replayed_if_it_can_be_captured(
    stand_in, stock, tiles, monkeypatch, caplog, capturable
):
    from cuda.bindings import driver

    with load(TensorRT, stock.graph("fp16")) as reference:
        expected = digest(reference.run(tiles))
    execute, calls = stand_in.IExecutionContext.execute_async_v3, []

    def counted(context, stream):
        calls.append(stream)
        # Waiting for the stream spoils a capture, as a layer of unknown output size would.
        spoilt = not capturable and driver.cuStreamSynchronize(stream)[0]
        return not spoilt and execute(context, stream)

    monkeypatch.setattr(stand_in.IExecutionContext, "execute_async_v3", counted)
    with load(TensorRT, stock.graph("fp16")) as loaded:
        calls.clear()
        assert digest(loaded.run(tiles)) == expected
    assert len(calls) == (0 if capturable else len(tiles))
    assert ("cannot be replayed" in caplog.text) != capturable
