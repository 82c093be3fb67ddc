"""Writing PNG files, several times as fast as OpenCV and about as small.

Each row is stored as its difference from the one above, and is compressed by ISA-L.
"""

import struct
import zlib
from collections.abc import Iterator

import cv2
import numpy as np
from isal import isal_zlib

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by channels
_TO_RGB = {3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGBA}
_UP = 2  # the filter
_BAND_BYTES = 1 << 20  # that are filtered at once, so that a large frame is not copied whole


def encode_png(pixels: np.ndarray, compress: bool = True) -> bytes:
    """Grey, BGR or BGRA pixels, uint8 or uint16."""
    if pixels.dtype not in (np.uint8, np.uint16) or not pixels.size:
        raise ValueError(f"a PNG file cannot hold {pixels.dtype} pixels of shape {pixels.shape}")
    height, width, channels = np.atleast_3d(pixels).shape
    return _file(_differences(pixels), (width, height, 8 * pixels.itemsize, channels), compress)


def encode_mask(bits: np.ndarray, width: int) -> bytes:
    """8-bit pixels of 0 and 255, from rows that `np.packbits` has packed."""
    return _file(_unpacked(bits, width), (width, len(bits), 8, 1), compress=True)


def _file(bands: Iterator[np.ndarray], form: tuple[int, int, int, int], compress: bool) -> bytes:
    """Each row of a band begins with its filter."""
    width, height, depth, channels = form
    header = struct.pack(">IIBB3x", width, height, depth, _COLOUR_TYPES[channels])
    parts = [_SIGNATURE, *_chunk(b"IHDR", header)]
    compressor = isal_zlib.compressobj(1) if compress else zlib.compressobj(0)
    for band in bands:
        if compressed := compressor.compress(band.data):
            parts += _chunk(b"IDAT", compressed)
    return b"".join([*parts, *_chunk(b"IDAT", compressor.flush()), *_chunk(b"IEND", b"")])


def _bands(image: np.ndarray, row_bytes: int) -> Iterator[np.ndarray]:
    step = max(_BAND_BYTES // row_bytes, 1)
    return (image[top : top + step] for top in range(0, len(image), step))


def _differences(pixels: np.ndarray) -> Iterator[np.ndarray]:
    above = np.zeros(pixels[0].nbytes, np.uint8)
    for rows in map(_as_stored, _bands(pixels, len(above))):
        lines = np.empty((len(rows), 1 + len(above)), np.uint8)
        lines[:, 0] = _UP
        np.subtract(rows[0], above, out=lines[0, 1:])
        np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
        above = rows[-1]
        yield lines


def _unpacked(bits: np.ndarray, width: int) -> Iterator[np.ndarray]:
    for rows in _bands(bits, width):
        lines = np.zeros((len(rows), 1 + width), np.uint8)  # with no filter
        np.negative(np.unpackbits(rows, axis=1, count=width), out=lines[:, 1:])
        yield lines


def _as_stored(band: np.ndarray) -> np.ndarray:
    """Rows of bytes: red first, and the high byte first."""
    if band.ndim == 3 and band.shape[2] in _TO_RGB:
        band = cv2.cvtColor(band, _TO_RGB[band.shape[2]])
    band = np.ascontiguousarray(band, band.dtype.newbyteorder(">"))
    return band.reshape(len(band), -1).view(np.uint8)


def _chunk(name: bytes, content: bytes) -> tuple[bytes, bytes, bytes]:
    check = isal_zlib.crc32(content, isal_zlib.crc32(name))
    return struct.pack(">I4s", len(content), name), content, struct.pack(">I", check)
