"""A stand-in network with a scout. Both score darkness, so a test can say what they will find."""

from collections import OrderedDict

import numpy as np
from torch import nn

from edge_app.backends import fastest_runtime
from edge_app.inspector import Inspector
from edge_app.model.preprocessing import Preprocessing
from export.camera import Camera
from export.pipeline import export_checkpoint
from export.spreading import Spreading
from export.training.checkpoint import Checkpoint
from export.training.network import build_network

GREY = 140
FRAME, TILE = (2016, 256), (1024, 256)


def _darkness(channels, side, stride):
    layer = nn.Conv2d(channels, 1, side, stride, (side - stride) // 2)
    nn.init.constant_(layer.weight, -6 / (channels * side * side))
    nn.init.constant_(layer.bias, -4)
    return layer


class _Backbone(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.layer = _darkness(channels, 4, 2)

    def forward(self, images):
        return OrderedDict({"0": self.layer(images)})


class _Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.classes = nn.Conv2d(1, 2, 4, 4)

    def forward(self, levels):
        return levels[0], self.classes(levels[0])


def build(channels=1):
    network = build_network("mobilenetv3-small", channels, 2)
    network.backbone, network.dense_head = _Backbone(channels), _Head()
    network.scout = nn.Sequential(_darkness(channels, 4, 4), nn.MaxPool2d(4))
    return network.eval()


def frame(size, spots, channels=1):
    """Noisy grey, with a dark square of 8 pixels at each x, y. Also gives where those are."""
    pixels = np.random.default_rng(0).integers(GREY - 5, GREY + 5, (*size[::-1], channels), "u1")
    labels = np.zeros(size[::-1], np.uint8)
    for x, y in spots:
        pixels[y : y + 8, x : x + 8], labels[y : y + 8, x : x + 8] = 10, 1
    return pixels, labels


def checkpoint(spreading=None):
    settings = Preprocessing(frame_size=FRAME, input_size=TILE, colour="grey")
    return Checkpoint(build(), "stand-in", ("a", "b"), settings, spreading=spreading)


def spreading_bundle(path):
    """In two stages, with two tiles to a frame."""
    spreading = Spreading(share=0.1, slope=0.03)
    return export_checkpoint(checkpoint(spreading), path, Camera(tile=TILE)).bundle


def check_frames_in_flight(bundle, runtime, tolerance):
    """Each gets its own crowded tiles, and the scores that the CPU gives it."""
    spots = [[(x, 40) for x in range(left, left + 800, 100)] for left in (20, 1100)]
    frames, maps = [frame(FRAME, each)[0] for each in (*spots, [(300, 150)], spots[0])], []
    for each in (runtime, fastest_runtime(bundle, "onnxruntime", "fp32")):
        with Inspector(bundle, each) as inspector:
            scores = list(inspector.score_all(frames))
        maps.append([own.values for own in scores])
        whole = [["crowded" not in tile for tile in own.outputs] for own in scores]
        assert whole == [[True, False], [False, True], [False, False], [True, False]]
    np.testing.assert_allclose(*maps, atol=tolerance)
