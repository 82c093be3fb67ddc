"""The parts of a score map that can reach a threshold, made without making the whole map.

An enlarged pixel lies between its sources. So it stays below the threshold unless one of them, in
the tiles' own small maps, reaches it. Only the rows and columns of such pixels are enlarged.

They must be those of `Layout.stitch` to the last bit. So rows are enlarged across and then
columns down, each over a length that leaves every pixel its weights.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge_app.inspection.score_map import ROUNDING, ScoreMap
from edge_app.model.enlarging import enlarge
from edge_app.model.preprocessing import resize
from edge_app.system.lazy import lazy

_BAND = 256  # rows. About this often, a gap between defects begins a band with columns of its own.
_MOST_SHARE = 0.5  # of the frame. Beyond it, the whole map is made sooner.
_SLACK = 0.01  # pixels, by which float32 may misplace a pixel among its sources


@dataclass(frozen=True, eq=False)
class Crop:
    """Bands of a score map's rows, each with some of its columns, packed into one image.

    Every score at or above the floor is there, and two of them touch only if they do in the frame.
    """

    values: np.ndarray
    floor: float
    shape: tuple[int, ...]  # the frame's
    bands: list[tuple[np.ndarray, np.ndarray]] | None = None  # rows and columns; None for all

    @classmethod
    def whole(cls, values: np.ndarray) -> "Crop":
        return cls(values, -math.inf, values.shape)

    @lazy
    def peak(self) -> float:
        return float(self.values.max())

    @property
    def seam_peak(self) -> float:
        """The highest score in the frame's first and last row."""
        ends = [True, True]
        if self.bands:
            ends = [self.bands[0][0][0] == 0, self.bands[-1][0][-1] == self.shape[0] - 1]
        return float(self.values[[0, -1]][ends].max(initial=0))

    def locate(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where some of its pixels lie in the frame. Their rows must be in order."""
        if self.bands is None:
            return rows, columns
        rows, columns, top, first = rows.copy(), columns.copy(), 0, 0
        for band_rows, band_columns in self.bands:
            here = slice(first, first + int(rows[first:].searchsorted(top + len(band_rows))))
            rows[here], columns[here] = band_rows[rows[here] - top], band_columns[columns[here]]
            top, first = top + len(band_rows), here.stop
        return rows, columns

    def at_or_above(self, threshold: float) -> np.ndarray:
        """A boolean image of the whole frame."""
        mask = self.values >= np.float32(threshold)
        if self.bands is None:
            return mask
        whole, top = np.zeros(self.shape, bool), 0
        for rows, columns in self.bands:
            lines = np.zeros((len(rows), self.shape[1]), bool)
            lines[:, _span(columns)] = mask[top : top + len(rows), : len(columns)]
            whole[rows], top = lines, top + len(rows)
        return whole


def crop_scores(scores: ScoreMap, floor: float) -> Crop:
    """All of the map that is at or above `floor`."""
    layout = scores.layout
    region, (width, height) = layout.region, layout.scaled_size
    # Shrinking is not done an axis at a time. The frame is then smaller than the network's input.
    if np.float32(floor) <= 0 or region.width < width or region.height < height:
        return Crop.whole(scores.values)
    tiles = _Tiles(scores, floor / (1 + ROUNDING))
    bands = [(rows, tiles.hot_columns(rows)) for rows in _bands(tiles.hot_rows())]
    bands = [(rows, columns) for rows, columns in bands if len(columns)]
    shape = sum(len(rows) for rows, _ in bands), max((len(each) for _, each in bands), default=0)
    if math.prod(shape) > _MOST_SHARE * math.prod(layout.frame_size):
        return Crop.whole(scores.values)
    values, top = np.zeros(shape if bands else (1, 1), np.float32), 0
    for rows, columns in bands:
        part, top = values[top : top + len(rows), : len(columns)], top + len(rows)
        tiles.fill(part, rows, columns)
        if layout.strip:
            left, right = layout.strip.bounds[:, rows, None]
            part[(columns < left) | (columns >= right)] = 0
    placed = [(rows + region.y, columns + region.x) for rows, columns in bands]
    return Crop(scores.clipped(values), floor, layout.frame_size[::-1], placed)


class _Tiles:
    """Rows and columns are rising indices in the region, unless they are called scaled or cells."""

    def __init__(self, scores: ScoreMap, least: float) -> None:
        self._scores, self._layout, self._least = scores, scores.layout, least
        self._hot = [index for index, peak in enumerate(scores.peaks) if peak >= self._least]
        self._size = self._layout.region.width, self._layout.region.height
        self._scaled = self._layout.scaled_size

    def hot_rows(self) -> np.ndarray:
        hot = np.zeros(self._scaled[1], bool)
        for index in self._hot:
            self._mark(hot, index, 0, self._map(index).max(axis=1))
        hot = _with_gaps(_reached(hot, self._size[1]))
        # In pairs, since OpenCV numbers regions by blocks of two rows, and that order breaks ties.
        hot[:-1:2] |= hot[1::2]
        hot[1::2] = hot[:-1:2]
        return hot.nonzero()[0]

    def hot_columns(self, rows: np.ndarray) -> np.ndarray:
        hot = np.zeros(self._scaled[0], bool)
        scaled = _needed(rows, self._scaled[1], self._size[1])
        for index, _, own in self._across(self._hot, scaled):
            cells = self._map(index)
            lines = cells[_span(_needed(own, len(cells), self._layout.input_size[1]))]
            self._mark(hot, index, 1, lines.max(axis=0))
        return _with_gaps(_reached(hot, self._size[0])).nonzero()[0]

    def fill(self, part: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        """Write the scores at these rows and columns over zeros."""
        if self._scaled == self._size:
            return self._join(part, self._hot, rows, columns)
        width, height = self._scaled
        down, across = _needed(rows, height, self._size[1]), _needed(columns, width, self._size[0])
        joined = np.zeros((len(down), len(across)), np.float32)
        # Enlarging mixes scores across the seams, so the tiles beside a hot one count too.
        self._join(joined, [*range(len(self._layout.tiles))], down, across)
        lines = np.zeros((len(down), width), np.float32)
        lines[:, _span(across)] = joined
        part[...] = _enlarge_part(lines, down, height, self._size, rows, columns)
        return None

    def _join(
        self, part: np.ndarray, tiles: list[int], rows: np.ndarray, columns: np.ndarray
    ) -> None:
        """The same, at scaled rows and columns."""
        size = self._layout.input_size
        for index, down, own_rows in self._across(tiles, rows):
            across, own_columns = self._owned(index, 1, columns)
            if len(own_columns):
                cells = self._map(index)
                needed = _needed(own_rows, len(cells), size[1])
                lines = cells[_span(needed)]
                part[down, across] = _enlarge_part(
                    lines, needed, len(cells), size, own_rows, own_columns
                )

    def _map(self, index: int) -> np.ndarray:
        cells = self._scores.outputs[index]["scores"][0]
        (width, height), (rows, columns) = self._layout.input_size, cells.shape
        return cells if rows <= height and columns <= width else resize(cells, (width, height))

    def _across(
        self, tiles: list[int], scaled_rows: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Each tile that owns any of the rows, with `_owned` of them."""
        for index in tiles:
            which, own = self._owned(index, 0, scaled_rows)
            if len(own):
                yield index, which, own

    def _owned(self, index: int, axis: int, scaled: np.ndarray) -> tuple[slice, np.ndarray]:
        """Which of some scaled rows or columns a tile owns, and where they lie in it."""
        if len(self._layout.tiles) == 1:
            return slice(None), scaled
        tile = self._layout.tiles[index]
        owned = tile.owned[axis]
        which = slice(*scaled.searchsorted((owned.start, owned.stop)).tolist())
        return which, scaled[which] - tile.source[axis].start

    def _mark(self, hot: np.ndarray, index: int, axis: int, highest: np.ndarray) -> None:
        """Mark the scaled rows or columns that a tile owns, from the `highest` cell of each."""
        tile = self._layout.tiles[index]
        reached = _reached(highest >= self._least, self._layout.input_size[1 - axis])
        hot[tile.owned[axis]] |= reached[tile.owned_in_tile[axis]]


def _bands(rows: np.ndarray) -> list[np.ndarray]:
    if not len(rows) or rows[-1] - rows[0] < _BAND:
        return [rows]
    after_gaps = np.flatnonzero(np.diff(rows) > 1) + 1
    return np.split(rows, after_gaps[np.unique(rows[after_gaps] // _BAND, return_index=True)[1]])


def _with_gaps(hot: np.ndarray) -> np.ndarray:
    """One more after each run, which keeps it from the next when they are packed."""
    wider = hot.copy()
    wider[1:] |= hot[:-1]
    return wider


@lru_cache(maxsize=1024)
def _sources(length: int, enlarged: int) -> np.ndarray:
    """(3, enlarged): the places on an axis that each enlarged place may take from."""
    centres = (np.arange(enlarged) + 0.5) * length / enlarged - 0.5
    places = np.floor(centres + np.array([[-_SLACK], [0.5], [1 + _SLACK]]))
    return places.clip(0, length - 1).astype(np.intp)


def _reached(marked: np.ndarray, length: int) -> np.ndarray:
    """Which places on an enlarged axis take from a marked one."""
    if length == len(marked):
        return marked
    taken = marked.take(_sources(len(marked), length))
    return taken[0] | taken[1] | taken[2]


def _needed(places: np.ndarray, length: int, enlarged: int) -> np.ndarray:
    """The places on an axis that some enlarged places take from."""
    if length == enlarged:
        return places
    needed = np.zeros(length, bool)
    needed[_sources(length, enlarged).take(places, axis=1)] = True
    return needed.nonzero()[0]


def _enlarge_part(
    lines: np.ndarray,
    at: np.ndarray,
    height: int,
    size: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """Some rows and columns of an image at `size`. `lines` are its rows `at`, of `height`."""
    start, stop, first, length = _extent(columns, lines.shape[1], size[0])
    lines = lines[:, start:stop]
    if length != stop - start:
        lines = enlarge(lines, (length, len(lines)))
    lines = lines[:, _span(columns, first)]
    if height == size[1]:
        return lines
    start, stop, first, length = _extent(rows, height, size[1])
    if len(lines) < stop - start:
        sparse, lines = lines, np.zeros((stop - start, len(columns)), np.float32)
        lines[_span(at, start)] = sparse
    return enlarge(lines, (len(columns), length))[_span(rows, first)]


def _extent(places: np.ndarray, length: int, enlarged: int) -> tuple[int, int, int, int]:
    """The start and stop of what to enlarge for some places, and the result's start and length.

    It is all of the axis, unless the weights repeat exactly.
    """
    factor, rest = divmod(enlarged, length)
    if rest or factor.bit_count() > 1:
        return 0, length, 0, enlarged
    sources = _sources(length, enlarged)
    start, stop = int(sources[0, places[0]]), int(sources[-1, places[-1]]) + 1
    return start, stop, start * factor, (stop - start) * factor


def _span(places: np.ndarray, origin: int = 0) -> slice | np.ndarray:
    """Rising places as indices from an origin: a slice, if they have no gap."""
    first, last = places.item(0) - origin, places.item(-1) - origin
    return slice(first, last + 1) if last - first + 1 == len(places) else places - origin
