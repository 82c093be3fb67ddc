"""The two-stage graph of a large tile: the scout picks a few windows, and the model scores those.

Shapes are fixed and nothing branches. Windows are cut and pasted by `Gather`.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection import MaskRCNN

from export.graph import FixedGraph, head_output
from export.spreading import Spreading
from export.training.network import NativeSize, has_dense_head
from export.training.scout import STRIDE

_WINDOW = 128
_MARGIN = 16  # of a window, which only gives context: as between tiles
_PITCH = _WINDOW - 2 * _MARGIN
_LOOKED_AT = 0.2  # the windows' area, as a share of the tile's
_FEWEST_WINDOWS = 3
_SOMETHING = 0.25  # the score from which a window holds something
# No score is below the scout's times this. Outside the windows that is all there is, and it
# spares FNR a floor.
_UNSEEN = 1e-3


def window_count(size: tuple[int, int]) -> int:
    return round(_LOOKED_AT * size[0] * size[1] / _WINDOW**2)


def gains_from_scout(network: MaskRCNN, size: tuple[int, int]) -> bool:
    """Whether a tile of (width, height) is large enough, for a network that can score windows."""
    large = min(size) >= _WINDOW and window_count(size) >= _FEWEST_WINDOWS
    return large and has_dense_head(network) and isinstance(network.transform, NativeSize)


@dataclass(frozen=True)
class _Axis:
    """The windows along one side of the padded tile. The last is moved back to fit inside."""

    length: int

    @property
    def count(self) -> int:
        return math.ceil((self.length - 2 * _MARGIN) / _PITCH)

    def start(self, window: int) -> int:
        return min(window * _PITCH, self.length - _WINDOW)

    def owner(self, pixel: int) -> int:
        return min(max((pixel - _MARGIN) // _PITCH, 0), self.count - 1)

    def owned_cells(self) -> Tensor:
        """The scout's cells that each window owns, in runs of one length: short ones repeat."""
        cells = range(self.length // STRIDE)
        owned = [[c for c in cells if self.owner(c * STRIDE) == w] for w in range(self.count)]
        longest = max(map(len, owned))
        return torch.tensor([own[i % len(own)] for own in owned for i in range(longest)])

    def sources(self, cell: int) -> Tensor:
        """Where each cell of the tile lies in the maps of all windows, laid end to end."""
        pixels = range(0, self.length, cell)
        places = [self.owner(p) * _WINDOW + p - self.start(self.owner(p)) for p in pixels]
        return torch.tensor([place // cell for place in places])


class TwoStageGraph(FixedGraph):
    """The dense graph's outputs, and `crowded`: 1 where every window holds something."""

    def __init__(
        self, network: MaskRCNN, size: tuple[int, int], spreading: Spreading | None
    ) -> None:
        super().__init__(network, size, "dense", None, spreading)
        self.columns, self.rows = map(_Axis, self.padded)
        self.windows = window_count(size)

    @property
    def output_names(self) -> list[str]:
        return ["scores", "classes", "crowded"]

    def forward(self, frame: Tensor) -> tuple[Tensor, ...]:
        image = self._normalise(frame)
        hints = head_output(self.network.scout(image))
        chosen = self._choose(hints)
        scores, classes = self._dense_heads(self.network.backbone(self._cut(image, chosen)))
        slots = self._slots(chosen)
        seen = self._paste(scores, slots)
        unseen = hints.sigmoid() * _UNSEEN
        for axis in (2, 3):  # to the windows' resolution, which runtimes are slow to resize to
            cells = torch.arange(int(seen.shape[axis])) * int(hints.shape[axis])
            unseen = unseen.index_select(axis, cells // int(seen.shape[axis]))
        tile_scores = self._fit(torch.maximum(seen, unseen))
        crowded = (scores.amax((1, 2, 3)) >= _SOMETHING).float().amin(0, keepdim=True)
        return tile_scores[0], self._unpad(self._paste(classes, slots)), crowded

    def _choose(self, hints: Tensor) -> Tensor:
        """The numbers of the windows with the highest hints, counted along rows."""
        cells = hints[0, 0].index_select(0, self.rows.owned_cells())
        cells = cells.index_select(1, self.columns.owned_cells())
        grid = cells.reshape(self.rows.count, int(cells.shape[0]) // self.rows.count, -1).amax(1)
        best = grid.reshape(self.rows.count * self.columns.count, -1).amax(1)
        return torch.topk(best, self.windows).indices

    def _cut(self, image: Tensor, chosen: Tensor) -> Tensor:
        """(windows, channels, side, side). Windows start on cells, so runs of a cell are moved."""
        across = self.padded[0] // STRIDE
        corners = [
            float(self.rows.start(row) * across + self.columns.start(column) // STRIDE)
            for row in range(self.rows.count)
            for column in range(self.columns.count)
        ]
        inside = [float(y * across + x) for y in range(_WINDOW) for x in range(_WINDOW // STRIDE)]
        runs = torch.tensor(corners).index_select(0, chosen)[:, None] + torch.tensor(inside)
        channels = int(image.shape[1])
        cut = image.reshape(channels, -1, STRIDE).index_select(1, runs.reshape(-1).to(torch.int32))
        return cut.reshape(channels, self.windows, _WINDOW, _WINDOW).permute(1, 0, 2, 3)

    def _slots(self, chosen: Tensor) -> Tensor:
        """Each window's place among the chosen, counted from 1, or 0."""
        every = torch.arange(self.rows.count * self.columns.count, dtype=torch.float32)
        places = torch.arange(1, self.windows + 1, dtype=torch.float32)
        return ((every[:, None] == chosen.float()).float() * places).sum(1).to(torch.int32)

    def _paste(self, maps: Tensor, slots: Tensor) -> Tensor:
        """The windows' (windows, C, h, w) maps on the padded tile, with 0 where there is none."""
        _, channels, side, _ = map(int, maps.shape)
        every = functional.pad(maps, (0, 0, 0, 0, 0, 0, 1, 0)).index_select(0, slots)
        grid = every.reshape(self.rows.count, self.columns.count, channels, side, side)
        laid = grid.permute(2, 0, 3, 1, 4).reshape(1, channels, self.rows.count * side, -1)
        cell = _WINDOW // side
        rows, columns = self.rows.sources(cell), self.columns.sources(cell)
        return laid.index_select(2, rows).index_select(3, columns)
