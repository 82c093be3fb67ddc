import argparse
import json
import lzma
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import detection

from edge_app.model.preprocessing import resize
from edge_app.system.errors import LineguardError
from export.training.checkpoint import load_checkpoint
from export.training.recipe import Recipe
from export.training.run import train_model
from export.training.start import FineTuning
from export.training.validation import tile_scores
from tests.export.training import tiny_factory

FACTORY = f"{tiny_factory.__file__}:build"
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def state():
    return tiny_factory.build().state_dict()


def prefixed(state, prefix):
    return {prefix + key: tensor for key, tensor in state.items()}


def same_weights(network, state):
    return all(torch.equal(tensor, state[key]) for key, tensor in network.state_dict().items())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: prefixed(state, "module."),
        lambda state: {"state_dict": prefixed(state, "module._orig_mod."), "best": np.float64(0.7)},
        lambda state: {
            "state_dict": prefixed(state, "net.detector.") | {"loss.weight": torch.ones(2)},
            "pytorch-lightning_version": "2.6.6",
        },
        lambda state: {
            "model": state,
            "optimizer": torch.optim.SGD([torch.zeros(1)]).state_dict(),
            "args": argparse.Namespace(lr=0.02, output_dir=Path("runs")),
            "epoch": 25,
        },
    ],
    ids=["bare", "ddp", "compiled", "lightning", "reference-script"],
)
def test_weights_are_found_however_they_were_wrapped(tmp_path, state, wrap):
    torch.save(wrap(state), tmp_path / "model.pth")
    checkpoint = load_checkpoint(tmp_path / "model.pth", FACTORY)
    assert same_weights(checkpoint.network, state)
    assert not checkpoint.network.training
    assert checkpoint.training_images is checkpoint.preprocessing is None


@pytest.mark.parametrize("name", ["maskrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_v2"])
def test_stock_models_need_no_factory(tmp_path, name):
    state = getattr(detection, name)(weights_backbone=None, num_classes=5).state_dict()
    if not name.endswith("v2"):  # fine-tuned from pretrained weights, it has frozen normalisation
        for key in [key for key in state if key.endswith("num_batches_tracked")]:
            del state[key]
    torch.save({"model": state}, tmp_path / "model.pth")
    checkpoint = load_checkpoint(tmp_path / "model.pth")
    assert checkpoint.name == name
    loaded = checkpoint.network.state_dict()
    assert all(torch.equal(loaded[key], tensor) for key, tensor in state.items())


def test_loading_runs_no_code(tmp_path, state):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": state, "extra": Touch()}, tmp_path / "model.pth")
    with pytest.raises(LineguardError, match="could run code"):
        load_checkpoint(tmp_path / "model.pth", FACTORY)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "factory", "message"),
    [
        ({}, None, "Give --factory"),
        ({}, f"{FACTORY}_for_one_class", "does not fit.*cls_score"),
        ({}, f"{FACTORY}_nothing", "has no function"),
        ({}, "absent.py:build", "names no file"),
        ({"extra.weight": torch.zeros(1)}, FACTORY, "no place for.*extra.weight"),
        ({"rpn.head.cls_logits.bias": None}, FACTORY, "lacks.*cls_logits"),
        ({"rpn.head.cls_logits.bias": torch.full((2,), torch.nan)}, FACTORY, "NaN"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, state, change, factory, message):
    changed = {key: tensor for key, tensor in (state | change).items() if tensor is not None}
    torch.save(changed, tmp_path / "model.pth")
    with pytest.raises(LineguardError, match=message):
        load_checkpoint(tmp_path / "model.pth", factory)


@pytest.mark.parametrize("save", [torch.save, save_file])
@pytest.mark.parametrize("kept", [0, 5, 3000])
def test_a_file_cut_short_is_called_damaged(tmp_path, state, save, kept):
    path = tmp_path / "model"
    save(state, path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(LineguardError, match="damaged"):
        load_checkpoint(path, FACTORY)


def test_a_newer_format_is_refused(tmp_path, state):
    save_file(state, tmp_path / "model", {"lineguard": json.dumps({"format": 3})})
    with pytest.raises(LineguardError, match="newer lineguard"):
        load_checkpoint(tmp_path / "model")


@pytest.fixture
def format_1(tmp_path):
    """Its weights repeat, so that it packs small. Its scores were saved with it."""
    packed = (HERE / "format-1.safetensors.xz").read_bytes()
    (tmp_path / "model").write_bytes(lzma.decompress(packed))
    return tmp_path / "model"


def test_format_1_is_fine_tuned(format_1, strip, tmp_path):
    recipe = Recipe(steps=1, batch_size=2, validation=0)
    train_model(strip, tmp_path / "tuned", recipe, tuning=FineTuning(format_1))
    before, after = load_checkpoint(format_1), load_checkpoint(tmp_path / "tuned")
    assert after.classes == ("pit", "scratch", "3")
    assert set(after.training_images) > set(before.training_images)


def test_format_1_still_opens_and_scores_the_same(format_1):
    checkpoint = load_checkpoint(format_1)
    assert (checkpoint.name, checkpoint.classes) == ("mobilenetv3-large", ("pit", "scratch"))
    tile = (np.arange(32 * 32) * 37 % 251).astype(np.uint8).reshape(1, 32, 32, 1)
    expected = np.load(HERE / "format-1-scores.npy")
    assert expected.std() > 1e-3
    scores = resize(tile_scores(checkpoint.network, tile), (32, 32))
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert checkpoint.spreading is checkpoint.validation_images is None
