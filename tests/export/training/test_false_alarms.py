from functools import partial

import numpy as np
import pytest

from calibration_tool.labels import read_dataset
from edge_app.model.preprocessing import Preprocessing
from export.training import false_alarms, run, validation
from export.training.batches import Batches
from export.training.examples import prepare, survey
from export.training.recipe import Recipe
from export.training.trainer import Trainer
from tests.export.training.test_train import write_set

SIZE = 2000, 64


def test_the_worst_spots_of_sound_frames_are_mined_and_then_often_drawn(tmp_path, monkeypatch):
    """The stand-in network's scores are the pixels."""
    pixels, labels = np.zeros((2, 3, *SIZE[::-1]), np.uint8)
    pixels[0, 30, 500], pixels[1, 10, 1500], pixels[1, 50, 100] = 100, 200, 150
    pixels[2, 20, 900], labels[2, 40, 40] = 250, 1  # it may be a defect that was not labelled
    dataset = read_dataset(write_set(tmp_path, zip(pixels, labels, strict=True)))
    settings = Preprocessing(frame_size=SIZE, input_size=SIZE, colour="grey")
    frames, examples = survey(dataset), prepare(dataset.samples, settings)
    monkeypatch.setattr(validation, "tile_scores", lambda _, t: t[0, ..., 0] / np.float32(255))
    mine = partial(false_alarms.mine, None, frames, examples, settings, 0)
    spots = mine(trained_pixels=10**9)
    assert spots == [(1, 10, 1500), (1, 50, 100), (0, 30, 500)]

    batches, shown = Batches(examples, Recipe(augmentation="flip"), (64, 64), 1000, [0]), []
    for batches.mined in ((), spots[:1]):
        peaks = (batches[0].images.amax((1, 2, 3)) * 255).round()
        shown.append(float((peaks == 200).float().mean()))
    assert shown == pytest.approx([0.01, 0.115], abs=0.03)

    assert len({spot[0] for spot in mine(trained_pixels=pixels[0].size)}) == 1
    monkeypatch.setattr(false_alarms, "_MOST_PIXELS", 1)
    assert len({spot[0] for spot in mine(trained_pixels=10**9)}) == 1


@pytest.mark.parametrize(("mining", "counts"), [(True, [0, 1, 1, 2, 2]), (False, [0] * 5)])
def test_a_run_mines_twice(strip, tmp_path, monkeypatch, mining, counts):
    drawn, draw = [], Batches.__getitem__
    monkeypatch.setattr(Batches, "__getitem__", lambda b, i: drawn.append(b.mined) or draw(b, i))
    monkeypatch.setattr(Trainer, "step", lambda t, *_: setattr(t, "steps", t.steps + 1) or 0)
    monkeypatch.setattr(run, "mine", lambda *_: [(0, 1, 1)])
    recipe = Recipe(backbone="mobilenetv3-small", weights="none", steps=4, mining=mining)
    run.train_model(strip, tmp_path / "model", recipe.model_copy(update={"validation": 0}))
    assert list(map(len, drawn)) == counts  # the last batch settles the average
