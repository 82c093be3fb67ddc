"""Video files."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from edge_app.errors import LineguardError
from edge_app.sources.shot import Shot


def read_video(path: Path) -> Iterator[Shot]:
    video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    if not video.isOpened():
        raise LineguardError(f"{path} is damaged, or is neither an image nor a video.")
    while (pixels := video.read()[1]) is not None:
        yield Shot(pixels)
