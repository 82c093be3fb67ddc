import pytest

from edge_app.model.preprocessing import Preprocessing, Region
from export.camera import Camera
from export.settings import choose_preprocessing
from export.training.checkpoint import Checkpoint
from export.training.framing import preprocessing_for
from export.training.network import build_network
from tests.export.training import tiny_factory

TRAINED = Preprocessing(
    frame_size=(80, 80), input_size=(40, 40), bit_depth=12, bayer="RGGB", scale=0.5, overlap=16
)


@pytest.mark.parametrize("options", [{}, {"bayer": "gbrg"}, {"region": "90,0,30,64"}])
def test_training_and_export_lay_options_over_a_checkpoint_alike(options):
    network = tiny_factory.build().eval()
    camera = Camera.parse(**options, frame_size="120x64")
    exported = choose_preprocessing(Checkpoint(network, "custom", preprocessing=TRAINED), camera)
    assert preprocessing_for(network, [(120, 64)], Camera.parse(**options), TRAINED) == exported
    assert (exported.frame_size, exported.bit_depth, exported.scale) == ((120, 64), 12, 0.5)
    assert exported.bayer == options.get("bayer", "rggb").upper()
    assert exported.region == (Region.parse(options["region"]) if "region" in options else None)


@pytest.mark.parametrize(("size", "tiles"), [((4096, 256), 2), ((4096, 1024), 8), ((8192, 256), 4)])
def test_a_line_scan_cameras_frame_takes_tiles_that_cores_share_evenly(size, tiles):
    network = build_network("mobilenetv3-small", 1, 1).eval()
    assert preprocessing_for(network, [size], Camera()).tile_count == tiles


def test_any_frame_size_replaces_the_trained_one():
    assert Camera.parse(frame_size="ANY").over(TRAINED, 3).frame_size is None
    assert Camera().over(TRAINED, 3).frame_size == (80, 80)
