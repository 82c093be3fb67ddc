import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch

from calibration_tool.labels import LabelOptions, copies_among, fingerprint
from edge_app.model.bundle import Bundle
from edge_app.sources.simulator import SimulatedStrip
from edge_app.system.documents import read_document, write_atomically
from edge_app.system.images import encode_png, image_hash, read_image
from export.camera import Camera
from export.training.batches import Batches
from export.training.checkpoint import load_checkpoint
from export.training.network import count_classes, has_dense_head
from export.training.recipe import Recipe
from export.training.run import train_model
from export.training.start import start_run
from export.training.trainer import Trainer
from tests.export.training import tiny_factory

QUICK = "--backbone", "mobilenetv3-small", "--weights", "none", "--device", "cpu"
FACTORY = f"{tiny_factory.__file__}:build"
PAPER = Path(__file__).parents[3] / "configs" / "train-paper.yaml"


def weights(path, factory=None):
    return load_checkpoint(path, factory).network.state_dict()


def listed(checkpoint):
    return {entry for entry in checkpoint.training_images if ":" not in entry}


def write_set(folder, frames):
    for index, (pixels, labels) in enumerate(frames):
        write_atomically(folder / "images" / f"{index}.png", encode_png(pixels))
        write_atomically(folder / "masks" / f"{index}.png", encode_png(labels))
    return folder


def defective(size, index=0):
    return SimulatedStrip(frame_size=size, defect_rate=1).frame(index)


@pytest.fixture
def from_a_file(tmp_path):
    """Options that start from given weights, whose first stage is frozen part of the way in."""
    torch.save(timm.create_model("mobilenetv3_small_100").state_dict(), tmp_path / "start.pth")
    return *QUICK, "--weights", tmp_path / "start.pth"


@pytest.fixture
def brought(tmp_path):
    torch.save(tiny_factory.build().state_dict(), tmp_path / "brought.pth")
    return tmp_path / "brought.pth"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_model_learns_and_describes_itself(strip, tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    light = {"batch_size": 8, "instance_images": 1, "augmentation": "flip"}
    recipe = Recipe(backbone="mobilenetv3-small", weights="none", steps=80, validation=0.3, **light)
    trained = train_model(strip, tmp_path / "model", recipe, device=device)
    # An untrained model flags nothing.
    assert trained.steps == 80 and trained.validation.iou > 0.25
    assert trained.validation.auroc > 0.7
    checkpoint = load_checkpoint(tmp_path / "model")
    assert (checkpoint.name, checkpoint.classes) == ("mobilenetv3-small", ("1", "2", "3"))
    assert (checkpoint.preprocessing.frame_size, checkpoint.preprocessing.colour) == (
        (96, 64),
        "grey",
    )
    hashes = {image_hash(read_image(path)) for path in (strip / "images").iterdir()}
    assert listed(checkpoint) == hashes and checkpoint.training_images_complete
    mirrored = fingerprint(read_image(strip / "images" / "0000.png")[:, ::-1])
    assert copies_among([mirrored], checkpoint.training_images) == [True]
    assert len(hashes.intersection(checkpoint.validation_images)) == len(
        [*trained.validation.defective, *trained.validation.sound]
    )
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_the_averaged_model_is_normalised_by_its_own_statistics(strip, tmp_path, monkeypatch):
    drawn, draw = [], Batches.__getitem__
    monkeypatch.setattr(
        Batches, "__getitem__", lambda *given: drawn.append(draw(*given)) or drawn[-1]
    )
    recipe = Recipe(backbone="mobilenetv3-small", weights="none", steps=3, batch_size=4)
    train_model(strip, tmp_path / "model", recipe)
    network = load_checkpoint(tmp_path / "model").network
    stem, norm = network.backbone.stages[0][:2]
    images, _ = network.transform(list(drawn[-1].images))
    expected = stem(images.tensors).mean((0, 2, 3)).detach()
    torch.testing.assert_close(norm.running_mean, expected, atol=0.01, rtol=0.02)


def test_the_time_budget_ends_a_run(strip, tmp_path):
    recipe = Recipe(backbone="mobilenetv3-small", weights="none", minutes=0.005, steps=10**6)
    trained = train_model(strip, tmp_path / "model", recipe)
    assert trained.minutes >= 0.005 and 0 < trained.steps < 300


def test_a_stopped_run_resumes_to_the_same_model(
    lineguard, strip, tmp_path, from_a_file, monkeypatch
):
    def train(out, *more, **expected):
        return lineguard(
            "train", strip, "--out", tmp_path / out, *from_a_file, "--steps", 6, *more, **expected
        )

    train("whole")
    step = Trainer.step

    def stop_after_three(trainer, *arguments):
        if trainer.steps == 3:
            raise KeyboardInterrupt
        return step(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", stop_after_three)
        assert "--resume" in train("halves", fails=True).err
    assert "unfinished run" in train("halves", fails=True).err
    assert "other images or settings" in train("halves", "--resume", "--scale", 2, fails=True).err
    assert "step 1 " not in train("halves", "--resume").err
    torch.testing.assert_close(weights(tmp_path / "halves"), weights(tmp_path / "whole"))
    assert "already exists" in train("halves", fails=True).err

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "settle", Mock(side_effect=KeyboardInterrupt))
        train("all-but", fails=True)
    train("all-but", "--resume")
    torch.testing.assert_close(weights(tmp_path / "all-but"), weights(tmp_path / "whole"))


@pytest.mark.slow
def test_torchrun_trains_one_model_in_two_processes(strip, tmp_path, from_a_file):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "edge_app", "train", strip, "--out", tmp_path / "model", "--steps", "6"]
    done = subprocess.run(
        [sys.executable, *launch, *command, *from_a_file],
        capture_output=True,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("on 2 × cpu") == done.stderr.count("Wrote") == 1
    assert load_checkpoint(tmp_path / "model").name == "mobilenetv3-small"


def test_a_dense_head_is_added_with_the_rest_untouched(lineguard, strip, brought, tmp_path):
    out, source = tmp_path / "model", ("--from", brought, "--factory", FACTORY, "--freeze")
    named = "--classes", "inclusion,patch,scratch"
    lineguard("train", strip, "--out", out, *source, *named, "--steps", 3)
    checkpoint = load_checkpoint(out, FACTORY)
    after = checkpoint.network.state_dict()
    assert all(torch.equal(after[key], old) for key, old in weights(brought, FACTORY).items())
    assert after["dense_head.defects.0.1.running_mean"].any()
    assert len(listed(checkpoint)) == 40 and not checkpoint.training_images_complete
    assert "--factory" in lineguard("export", out, "--out", tmp_path / "b", fails=True).err
    lineguard("export", out, "--out", tmp_path / "b", "--factory", FACTORY, "--no-fp16")
    model = Bundle.open(tmp_path / "b").model
    assert (model.score_map, model.classes) == ("dense", ("inclusion", "patch", "scratch"))


def test_fine_tuning_keeps_old_classes_and_images_and_adds_new(lineguard, strip, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    lineguard("train", strip, "--out", first, *QUICK, "--steps", 1)
    pixels, labels = defective((96, 64))
    data = write_set(tmp_path / "new", [(pixels, np.where(labels, 4, 0).astype(np.uint8))])
    more = "train", data, "--out", second, "--from", first, "--steps", 2
    assert "also have 4" in lineguard(*more, "--freeze", fails=True).err
    lineguard(*more)
    before, after = load_checkpoint(first), load_checkpoint(second)
    assert after.classes == ("1", "2", "3", "4") and count_classes(after.network) == 4
    assert listed(after) == {*listed(before), image_hash(pixels)}
    assert after.training_images_complete


def test_a_brought_network_is_fine_tuned_whole(lineguard, brought, tmp_path):
    pixels, labels = defective((96, 64))
    data = write_set(tmp_path / "data", [(pixels, (labels > 0).astype(np.uint8))])
    out = tmp_path / "model"
    lineguard("train", data, "--out", out, "--from", brought, "--factory", FACTORY, "--steps", 3)
    before, after = weights(brought, FACTORY), weights(out, FACTORY)
    assert len(after["roi_heads.box_predictor.cls_score.bias"]) == 2
    for key in ("backbone.body.0.0.weight", "rpn.head.cls_logits.weight"):
        assert not torch.equal(before[key], after[key])


def test_a_frame_whose_defect_lies_outside_the_region_is_sound(tmp_path):
    labels = np.zeros((2, 64, 64), np.uint8)
    labels[0, 9, 5] = labels[1, 9, 50] = 1
    data = write_set(tmp_path, zip(labels * 250, labels, strict=True))
    recipe = Recipe(backbone="mobilenetv3-small", weights="none")
    start = start_run([data], LabelOptions(), recipe, Camera.parse(region="0,0,32,64"), None)
    assert [frame.defective for frame in start.frames] == [True, False]


def test_raw_frames_and_a_region_reach_the_checkpoint(lineguard, tmp_path):
    pixels, labels = defective((200, 100))
    data = write_set(tmp_path / "data", [(pixels.astype(np.uint16) << 4, labels)])
    command = "train", data, "--out", tmp_path / "model", *QUICK, "--steps", 2
    assert "--bit-depth" in lineguard(*command, fails=True).err
    lineguard(
        *command, "--bit-depth", 12, "--bayer", "rggb", "--region", "2,0,192,96", "--scale", 0.5
    )
    used = load_checkpoint(tmp_path / "model").preprocessing
    assert (used.bit_depth, used.bayer, used.colour) == (12, "RGGB", "rgb")
    assert (used.frame_size, used.region.x, used.input_size) == ((200, 100), 2, (96, 48))


@pytest.mark.parametrize(
    ("sizes", "fit", "tiles"),
    [
        ([(90, 70), (101, 61), (131, 67)], "stretch", 1),
        ([(90, 70), (96, 72), (400, 72)], "tile", 6),
        ([(2560, 1600)], "tile", None),
    ],
)
def test_frames_are_never_shrunk_far(lineguard, tmp_path, sizes, fit, tiles):
    data = write_set(tmp_path / "data", [defective(size) for size in sizes])
    lineguard("train", data, "--out", tmp_path / "model", *QUICK, "--steps", 1)
    used = load_checkpoint(tmp_path / "model").preprocessing
    layout = used.layout(sizes[-1])
    assert used.fit == fit
    assert len(layout.tiles) == tiles if tiles else layout.scaled_size == sizes[-1]


def test_the_papers_recipe_trains_plain_mask_rcnn(lineguard, tmp_path):
    recipe = read_document(PAPER, Recipe)
    rates = [recipe.learning_rate * recipe.rate_factor(0, epoch) for epoch in (0, 199, 200, 250)]
    assert rates == pytest.approx([2e-3, 2e-3, 2e-4, 2e-5])
    assert recipe.progress(seconds=1e6, steps=0, epochs=150) == 0.5
    data = write_set(tmp_path / "data", [defective((48, 32), index) for index in range(5)])
    lineguard("train", data, "--out", tmp_path / "model", "--recipe", PAPER, *QUICK, "--steps", 1)
    assert not has_dense_head(load_checkpoint(tmp_path / "model").network)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--backbone", "vgg"], "Choose from mobilenetv3-large"),
        (["--weights", "absent.pth"], "no checkpoint file"),
        (["--minutes", 0], "minutes"),
        (["--freeze"], "need --from"),
        (["--resume"], "no run to resume"),
        ([*QUICK, "--region", "0,0,500,500"], "outside"),
    ],
)
def test_mistakes_are_named(lineguard, strip, tmp_path, options, message):
    assert message in lineguard("train", strip, "--out", tmp_path / "m", *options, fails=True).err


def test_a_set_with_no_defect_is_refused(lineguard, tmp_path):
    data = write_set(tmp_path / "data", [SimulatedStrip(defect_rate=0).frame(0)])
    assert "nothing to learn" in lineguard("train", data, "--out", tmp_path / "m", fails=True).err


@pytest.mark.slow
def test_the_stock_checkpoint_gains_a_dense_head_that_exports(lineguard, shared, tmp_path):
    factory = "--factory", f"{shared / 'models' / 'steel_factory.py'}:build"
    source = "--from", shared / "models" / "steel_maskrcnn.pth", *factory, "--freeze"
    model = tmp_path / "model"
    lineguard(
        "train",
        shared / "data/steel/train",
        "--out",
        model,
        *source,
        "--steps",
        8,
        "--validation",
        0,
    )
    lineguard("export", model, "--out", tmp_path / "bundle", *factory)
    assert Bundle.open(tmp_path / "bundle").model.score_map == "dense"
