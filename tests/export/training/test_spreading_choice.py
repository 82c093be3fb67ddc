import numpy as np
import pytest

from calibration_tool.labels import read_dataset
from edge_app.model.preprocessing import Preprocessing
from edge_app.system.documents import write_atomically
from edge_app.system.images import encode_png
from export.spreading import Spreading
from export.training import run, spreading_choice
from export.training.checkpoint import load_checkpoint
from export.training.examples import survey
from export.training.recipe import Recipe
from export.training.start import FineTuning


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """The stand-in network's scores are the pixels: one speck."""
    monkeypatch.setattr(
        spreading_choice, "tile_scores", lambda _, t: t[0, ..., 0] / np.float32(255)
    )

    def choose(side, sound_peaks):
        labels = np.zeros((side, side), np.uint8)
        labels[side // 2, side // 2] = 1
        write_atomically(tmp_path / "images" / "0.png", encode_png(labels * 250))
        write_atomically(tmp_path / "masks" / "0.png", encode_png(labels))
        whole = Preprocessing(frame_size=(side, side), input_size=(side, side), colour="grey")
        frames = survey(read_dataset(tmp_path))
        return spreading_choice.choose_spreading(None, frames, np.array(sound_peaks), whole)

    return choose


@pytest.mark.parametrize(("side", "slope"), [(640, 0.03), (384, 0.06), (192, 0.125), (64, None)])
def test_the_smaller_a_defect_is_beside_its_frame_the_further_scores_spread(choose, side, slope):
    assert choose(side, [0.3]) == (slope and Spreading(share=0.1, slope=slope))


def test_what_spreads_stays_under_any_threshold_that_passes_most_sound_frames(choose):
    assert choose(640, [0.001, 0.002, 0.003, 0.004, 0.9]).share == pytest.approx(0.004)


def test_the_choice_is_stored_and_outlasts_a_run_with_no_validation(strip, tmp_path, monkeypatch):
    def after(name, source=None, **settings):
        recipe = Recipe(
            backbone="mobilenetv3-small", weights="none", steps=1, batch_size=2, **settings
        )
        run.train_model(
            strip, tmp_path / name, recipe, tuning=source and FineTuning(tmp_path / source)
        )
        return load_checkpoint(tmp_path / name).spreading

    chosen = Spreading(share=0.05, slope=0.06)
    monkeypatch.setattr(run, "choose_spreading", lambda *_: chosen)
    assert after("first") == after("second", "first", validation=0) == chosen
    assert after("third", "first", spreading=False) is None
