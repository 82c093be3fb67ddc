"""A stand-in network with a scout. Both score darkness, so a test can say what they will find."""

from collections import OrderedDict

import numpy as np
from torch import nn

from export.training.network import build_network

GREY = 140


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
