from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from torch import nn

from edge_app.sources.simulator import SimulatedStrip
from edge_app.system.errors import LineguardError
from export.camera import Camera
from export.pipeline import export_checkpoint
from export.spreading import Spreading, spread
from export.training.backbones import BACKBONES, build_stages
from export.training.checkpoint import load_checkpoint, save_checkpoint
from export.training.network import add_dense_head, build_network
from export.training.recipe import Recipe
from export.training.run import train_model
from export.training.validation import tile_scores
from tests.tensorrt_rtx import build, refusals


@pytest.mark.parametrize("name", BACKBONES)
def test_each_backbone_trains_exports_matches_torch_and_builds(strip, tmp_path, name):
    recipe = Recipe(backbone=name, weights="none", steps=4, batch_size=4, validation=0)
    train_model(strip, tmp_path / "model", recipe)
    checkpoint = load_checkpoint(tmp_path / "model")
    exported = export_checkpoint(checkpoint, tmp_path / "bundle", Camera())
    assert exported.errors["fp32"] < 1e-3
    assert not refusals(exported.bundle.graph("fp32").content)
    assert build(exported.bundle.graph("fp16").content)


def test_validation_scores_a_tile_as_the_exported_graph_does(strip, tmp_path):
    recipe = Recipe(backbone="mobilenetv3-small", weights="none", steps=10, batch_size=4)
    train_model(strip, tmp_path / "model", recipe)
    checkpoint = load_checkpoint(tmp_path / "model")
    with torch.no_grad():  # scores must be steep for there to be something to spread
        checkpoint.network.dense_head.defects[0].bias[0] += 4
    spreading = Spreading(share=0.5, slope=0.03)
    save_checkpoint(replace(checkpoint, spreading=spreading), tmp_path / "spreading")
    checkpoint, camera = load_checkpoint(tmp_path / "spreading"), Camera(frame_size=(100, 72))
    bundle = export_checkpoint(checkpoint, tmp_path / "b", camera).bundle
    tile = SimulatedStrip(frame_size=(100, 72), defect_rate=1).frame(0)[0][None, ..., None]
    session = onnxruntime.InferenceSession(bundle.graph("fp32").content)
    ((scores,),) = session.run(["scores"], {"frame": tile})
    plain = torch.from_numpy(tile_scores(checkpoint.network, tile))
    np.testing.assert_allclose(scores, spread(plain, spreading, 100), atol=1e-4)
    assert np.abs(scores - plain.numpy()).max() > 0.02
    assert build(bundle.graph("fp16").content)


def test_the_defaults_scores_do_not_depend_on_far_parts_of_the_tile():
    network = build_network(Recipe().backbone, 1, 1)
    add_dense_head(network)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    network.backbone(torch.randn(4, 1, 64, 64))  # sets the statistics, so that scores vary
    tile = np.random.default_rng(0).integers(256, size=(1, 64, 1024, 1), dtype=np.uint8)
    before = tile_scores(network.eval(), tile)
    tile[:, :, 512:] = 0
    after = tile_scores(network, tile)
    np.testing.assert_allclose(after[:, :128], before[:, :128], atol=1e-5)
    assert np.abs(after - before).max() > 0.01


def test_weights_come_from_a_file_and_fold_to_grey(tmp_path):
    classifier = timm.create_model("resnet18").eval()
    torch.save(classifier.state_dict(), tmp_path / "weights.pth")
    stages = nn.Sequential(*build_stages("resnet18", 1, str(tmp_path / "weights.pth"))).eval()
    grey = torch.randn(1, 1, 64, 64)
    expected = classifier.forward_features(grey.expand(1, 3, 64, 64))
    torch.testing.assert_close(stages(grey), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(LineguardError, match="does not hold the weights of squeezenet"):
        build_stages("squeezenet", 1, str(tmp_path / "weights.pth"))


def test_a_failed_download_never_becomes_training_from_scratch(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(LineguardError, match="--weights none"):
        build_stages("ghostnetv3", 1, Recipe().weights)
