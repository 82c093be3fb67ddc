"""Image files. Pixels are uint8 or uint16, as (height, width) or (height, width, BGR)."""

import hashlib
from pathlib import Path

import numpy as np

from edge_app.system.decoding import SIGNATURE_BYTES, decode, format_of
from edge_app.system.decoding.rules import MAX_BYTES, Refusal
from edge_app.system.decoding.rules import MAX_PIXELS as MAX_PIXELS
from edge_app.system.errors import NotInspected, Reason
from edge_app.system.files import read_start, read_whole
from edge_app.system.png import encode_png as encode_png

IMAGE_SUFFIXES = frozenset(
    {".bmp", ".dib", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm"}
    | {".ppm", ".tif", ".tiff", ".webp"}
)
# Pictures that are not read, and that nothing in their first bytes gives away.
_UNREAD_SUFFIXES = frozenset(
    {".arw", ".bayer", ".cr2", ".cr3", ".dcm", ".dng", ".nef", ".orf", ".pcx", ".raf", ".ras"}
    | {".raw", ".rw2", ".tga", ".yuv"}
)
_SMALL_FILE = 1 << 20  # bytes; a larger one is only read if it begins as an image does
_DRAFT_ENDINGS = (".crdownload", ".filepart", ".part", ".partial", ".temp", ".tmp", "~")


def is_image(path: Path) -> bool:
    """Hidden files are left out: half-written copies and macOS's `._` twins are among them."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def may_hold_picture(name: str) -> bool:
    """False for the names that a file has while it is being copied."""
    return not name.startswith(".") and not name.lower().endswith(_DRAFT_ENDINGS)


def holds_picture(path: Path) -> bool:
    """Whether a file is owed a verdict, by its name or its first bytes. It may not be readable."""
    if not may_hold_picture(path.name):
        return False
    if is_image(path) or path.suffix.lower() in _UNREAD_SUFFIXES:
        return True
    try:
        return format_of(read_start(path, SIGNATURE_BYTES)[0]) is not None
    except OSError:
        return False


def read_image(path: Path) -> np.ndarray:
    """Decode a file at its own bit depth, turned upright as its EXIF tag says."""
    try:
        if path.suffix.lower() in _UNREAD_SUFFIXES:
            raise Refusal("is in a format that is not read. Save it as PNG or TIFF")
        start, size = read_start(path, _SMALL_FILE)
        if not format_of(start):
            raise Refusal("is damaged or is not an image")
        return decode(start if size <= _SMALL_FILE else read_whole(path, MAX_BYTES))
    except OSError as error:
        raise NotInspected(Reason.UNREADABLE, f"{path.name}: {error.strerror}") from error
    except Refusal as refusal:
        raise NotInspected(Reason.UNREADABLE, f"{path.name} {refusal}") from refusal


def image_hash(pixels: np.ndarray) -> str:
    """Identify a picture by its pixels, whatever file holds it and whether grey is kept as BGR."""
    parts = pixels[len(pixels) // 2], pixels  # one row settles it for most colour pictures
    if pixels.ndim == 3 and all((part == part[..., :1]).all() for part in parts):
        pixels = pixels[..., 0]
    digest = hashlib.sha256(str(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]
