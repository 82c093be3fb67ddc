"""The spots of sound frames that a network scores highest, which random crops would rarely show."""

from collections.abc import Sequence

import numpy as np
from torchvision.models.detection import MaskRCNN

from edge_app.model.preprocessing import Preprocessing, resize
from export.training.examples import Example, Surveyed
from export.training.validation import frame_scores

Spot = tuple[int, int, int]  # an example's number, and a row and a column of it

_SPOTS = 3  # in one frame
_APART = 64  # pixels
_RIVAL = 0.25  # a lesser spot counts if it scores this share of the worst one
_MINED = 48  # spots, in one round
_MOST_PIXELS = 64 << 20  # that one round scores
_SHARE = 0.5  # and at most this share of those trained on, or a slow network would do little else


def worst_spots(
    network: MaskRCNN, frame: Surveyed, example: Example, preprocessing: Preprocessing
) -> list[tuple[float, int, int]]:
    """The score, row and column of the highest few peaks on the example's sound pixels."""
    layout = preprocessing.layout(frame.size)
    scores = frame_scores(network, example.image, layout)[layout.region.slices]
    scores = resize(scores, layout.scaled_size) * (example.marks == 0)
    spots: list[tuple[float, int, int]] = []
    least = _RIVAL * scores.max()
    while len(spots) < _SPOTS and scores.max() > least:
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        spots.append((float(scores[row, column]), row, column))
        scores[max(row - _APART, 0) : row + _APART, max(column - _APART, 0) : column + _APART] = 0
    return spots


def mine(
    network: MaskRCNN,
    frames: Sequence[Surveyed],
    examples: Sequence[Example],
    preprocessing: Preprocessing,
    seed: int,
    trained_pixels: int,
) -> list[Spot]:
    """The worst spots of all the sound frames, or of a draw of them where there are many."""
    sound = np.flatnonzero([not frame.defective for frame in frames])
    np.random.default_rng(seed).shuffle(sound)
    pixels = np.cumsum([examples[number].marks.size for number in sound.tolist()])
    most = min(_MOST_PIXELS, _SHARE * trained_pixels)
    found = [
        (score, number, row, column)
        for number in sound[: np.searchsorted(pixels, most) + 1].tolist()
        for score, row, column in worst_spots(
            network, frames[number], examples[number], preprocessing
        )
    ]
    return [spot[1:] for spot in sorted(found, reverse=True)[:_MINED]]
