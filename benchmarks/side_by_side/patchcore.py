"""anomalib's PatchCore, which learns nothing by gradient and so needs no GPU to be finished.

It remembers a coreset of the sound squares' patches, and scores a patch by its distance from them.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from anomalib.models import Patchcore

from benchmarks.side_by_side.squares import BACKBONE, DEVICE, Squares, as_rgb_batch, maps_by_square

_MOST_PATCHES = 100_000  # that the coreset is chosen from, in a time that grows as their square
_POWER = 3  # of a distance, which spreads those over calibration's grid and keeps their order


class PatchCore:
    def __init__(self, side: int) -> None:
        self.side = side
        self.module = (
            Patchcore(
                backbone=BACKBONE, pre_processor=Patchcore.configure_pre_processor((side, side))
            )
            .to(DEVICE)
            .eval()
        )

    def fit(self, squares: Squares, out: Path) -> int:
        """Gives the number of squares that it saw. Each gives an equal draw of its patches."""
        sound = [image for image, labels in squares.pairs if not labels.any()]
        model = self.module.model.train()
        model.feature_extractor.eval()
        torch.manual_seed(0)
        for image in sound:
            patches = self._forward([image])
            drawn = torch.randperm(len(patches))[: _MOST_PATCHES // len(sound)]
            model.embedding_store[-1] = patches[drawn]
        self.module.fit()
        torch.save(model.state_dict(), out)
        return len(sound)

    def load(self, path: Path) -> "PatchCore":
        self.module.model.load_state_dict(torch.load(path, DEVICE))
        return self

    def maps(self, pixels: np.ndarray) -> list[np.ndarray]:
        odds = [each**_POWER for each in maps_by_square(pixels, self.side, self._forward)]
        return [each / (1 + each) for each in odds]

    def _forward(self, images: Sequence[np.ndarray]):
        return self.module.model(self.module.pre_processor.transform(as_rgb_batch(images)))
