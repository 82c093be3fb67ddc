import numpy as np
import pytest

from calibration_tool.labels import read_dataset
from edge_app.model.preprocessing import Preprocessing
from edge_app.system.documents import write_atomically
from edge_app.system.images import encode_png
from export.training import run, slope
from export.training.checkpoint import load_checkpoint
from export.training.examples import survey
from export.training.recipe import Recipe
from export.training.start import FineTuning


@pytest.mark.parametrize(("side", "expected"), [(640, 0.03), (384, 0.06), (192, 0.125), (64, None)])
def test_the_smaller_a_defect_is_beside_its_frame_the_further_scores_spread(
    tmp_path, monkeypatch, side, expected
):
    """The stand-in network's scores are the pixels: faint texture, and a speck."""
    pixels = np.random.default_rng(0).integers(1, 4, (side, side), np.uint8)
    labels, speck = np.zeros_like(pixels), np.s_[side // 2, side // 2]
    pixels[speck], labels[speck] = 250, 1
    write_atomically(tmp_path / "images" / "0.png", encode_png(pixels))
    write_atomically(tmp_path / "masks" / "0.png", encode_png(labels))
    monkeypatch.setattr(slope, "tile_scores", lambda _, tile: tile[0, ..., 0] / np.float32(255))
    whole = Preprocessing(frame_size=(side, side), input_size=(side, side), colour="grey")
    chosen = slope.choose_spreading(None, survey(read_dataset(tmp_path)), whole)
    assert (chosen and chosen.slope) == expected


def test_the_slope_is_stored_and_outlasts_a_run_with_no_validation(strip, tmp_path, monkeypatch):
    def slope_after(name, source=None, **settings):
        recipe = Recipe(
            backbone="mobilenetv3-small", weights="none", steps=1, batch_size=2, **settings
        )
        run.train_model(
            strip, tmp_path / name, recipe, tuning=source and FineTuning(tmp_path / source)
        )
        return load_checkpoint(tmp_path / name).spreading_slope

    monkeypatch.setattr(run, "choose_spreading", lambda *_: slope.Spreading(2.0, 0.5))
    assert slope_after("first") == slope_after("second", "first", validation=0) == 2
    assert slope_after("third", "first", spreading=False) is None
