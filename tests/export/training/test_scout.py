import pytest
import torch
from torch import nn

from calibration_tool.labels import IGNORE, read_dataset
from edge_app.model.preprocessing import Preprocessing
from export.training import run
from export.training.checkpoint import load_checkpoint
from export.training.examples import survey
from export.training.recipe import Recipe
from export.training.scout import has_scout, scout_loss
from export.training.scouting import Scouting, try_scout
from export.training.start import FineTuning
from tests.export import dark_spots
from tests.export.training.test_train import write_set

SIZE = 1024, 256


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    frames = [dark_spots.frame(SIZE, spots) for spots in ([], [(700, 150)], [(900, 60)])]
    return write_set(tmp_path_factory.mktemp("large"), [(p[..., 0], m) for p, m in frames])


def test_a_scout_holds_only_if_it_finds_the_defects_and_saves_time(large):
    network, frames = dark_spots.build(), survey(read_dataset(large))
    settings = Preprocessing(frame_size=SIZE, input_size=SIZE, colour="grey")
    good = try_scout(network, frames, settings)
    assert good == Scouting(seen=2, lost=0, sound=1, crowded=0) and good.holds

    nn.init.zeros_(network.scout[0].weight)
    blind = try_scout(network, frames, settings)
    assert blind.lost == 2 and not blind.holds

    nn.init.constant_(network.backbone.layer.bias, 4)  # the model now sees something everywhere
    busy = try_scout(network, frames, settings)
    assert (busy.lost, busy.crowded) == (0, 1) and not busy.holds
    assert not Scouting(seen=0, lost=0, sound=1, crowded=0).holds
    assert not Scouting(seen=9, lost=0, sound=0, crowded=0).holds


def test_the_loss_pulls_defects_up_and_the_rest_down_and_leaves_ignored_cells():
    labels = torch.zeros(2, 16, 48, dtype=torch.uint8)
    labels[0, 3, 20], labels[:, :, 32:] = 1, IGNORE
    logits = torch.zeros(2, 1, 1, 3, requires_grad=True)
    scout_loss(logits, labels).backward()
    assert logits.grad.sign().flatten().tolist() == [1, -1, 0, 1, 1, 0]


def test_large_frames_train_a_scout_which_is_kept_if_it_holds(large, tmp_path, monkeypatch, capsys):
    def network(name, source=None, lost=0, **settings):
        monkeypatch.setattr(run, "try_scout", lambda *_: Scouting(10, lost, 1, 0))
        light = {"backbone": "mobilenetv3-small", "weights": "none", "batch_size": 2, "crop": 64}
        tuning = source and FineTuning(tmp_path / source)
        run.train_model(large, tmp_path / name, Recipe(steps=1, **light, **settings), tuning=tuning)
        return load_checkpoint(tmp_path / name).network

    first, second = network("first"), network("second", "first")
    assert "A scout will pick the windows" in capsys.readouterr().err
    moved = (first.scout[0][0].weight - second.scout[0][0].weight).abs().max()
    assert 0 < moved < 1e-3  # it went on learning from where it was
    assert not has_scout(network("poor", "first", lost=1))
    assert "loses the defect in 1 of the 10" in capsys.readouterr().err
    assert not has_scout(network("unwanted", "first", two_stage=False))
