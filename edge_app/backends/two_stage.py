"""Running a bundle's two-stage graph, and its ordinary one on the tiles that are crowded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from edge_app.backends import Backend, Outputs, Pending


class TwoStage:
    """Two loaded graphs, used as one `Backend` is."""

    def __init__(self, windows: "Backend", whole: "Backend") -> None:
        self._windows = windows
        self._whole = whole
        self._tried = False

    @property
    def depth(self) -> int:
        return self._windows.depth

    def submit(self, tiles: Sequence[np.ndarray]) -> "Pending":
        pending = self._windows.submit(tiles)

        def collect() -> list["Outputs"]:
            outputs = pending()
            if not self._tried:  # so that a trial frame tries both graphs, and warms both up
                self._whole.run(tiles[:1])
                if len(tiles) > 1:  # a backend may run a lone tile in another way
                    self._whole.run(tiles[:2])
                self._tried = True
            crowded = [place for place, tile in enumerate(outputs) if tile["crowded"][0]]
            if crowded:
                again = self._whole.run([tiles[place] for place in crowded])
                for place, tile in zip(crowded, again, strict=True):
                    outputs[place] = tile
            return outputs

        return collect

    def close(self) -> None:
        self._windows.close()
        self._whole.close()
