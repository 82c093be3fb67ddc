"""Which decoded frames can be trusted.

FFmpeg hides lost data by copying from earlier frames, which could hide a defect too, and OpenCV
returns such a frame as a good one. The only sign is what the decoder prints.
"""

import os
import re
import sys

import cv2

from edge_app.sources.settings import Kind, SourceSettings
from edge_app.system.errors import LineguardError
from edge_app.system.memory_file import memory_file

_COMPLAINT = re.compile(r"^\[[^]]+ @ 0x[0-9a-f]+\].*", re.MULTILINE)
_ABOUT_METADATA = re.compile(r"\bSEI\b|APP fields|swscaler")
# A complaint may be about a frame that comes out this many later, once such a type has been seen.
_DECODER_LEAD = {"P": 1, "B": 3}
_MOST_BYTES = 1 << 20
_VIDEO_CODEC = re.compile(r"h\.?26[456]|hevc|mpeg[24]|vp[89]|av1|decodebin|decoder", re.IGNORECASE)


class DecoderLog:
    """Takes over the capture process's stderr, to hear what native code prints during a call."""

    def __init__(self) -> None:
        self._memory = memory_file("lineguard-decoder")
        self._stderr = os.dup(2)

    def __enter__(self) -> "DecoderLog":
        os.dup2(self._memory, 2)
        return self

    def __exit__(self, *exception: object) -> None:
        self.take()
        os.dup2(self._stderr, 2)
        os.close(self._stderr)
        os.close(self._memory)

    def take(self) -> str:
        """What was printed since the last call. It is also passed on to the parent's log."""
        size = os.lseek(self._memory, 0, os.SEEK_CUR)
        if not size:
            return ""
        os.lseek(self._memory, 0, os.SEEK_SET)
        text = os.pread(self._memory, min(size, _MOST_BYTES), 0).decode(errors="replace")
        print(text, file=sys.stdout, flush=True)
        return text

    def complained(self) -> bool:
        return any(not _ABOUT_METADATA.search(line) for line in _COMPLAINT.findall(self.take()))


class Damage:
    """Damage spreads from a frame to those predicted from it, up to the next key frame."""

    def __init__(self) -> None:
        self._damaged = False
        self._lead = self._doubtful = 0

    def begin(self) -> None:
        self._damaged = True

    def spoils(self, kind: str, complained: bool) -> bool:
        """Whether the next frame, of type I, P or B, may be damaged."""
        self._lead = max(self._lead, _DECODER_LEAD.get(kind, 0))
        if complained:
            self._damaged, self._doubtful = True, self._lead
        elif self._doubtful:
            self._doubtful -= 1
        elif kind == "I":
            self._damaged = False
        return self._damaged


def has_video_codec(settings: SourceSettings) -> bool:
    """Whether frames may be predicted from one another, which hides a sensor's own noise."""
    if settings.kind is Kind.GSTREAMER:
        return bool(_VIDEO_CODEC.search(settings.address))
    return settings.kind in (Kind.RTSP, Kind.VIDEO)


def frame_type(video: cv2.VideoCapture) -> str:
    return chr(max(0, int(video.get(cv2.CAP_PROP_FRAME_TYPE))))


def open_with_ffmpeg(address: str, *options: int) -> cv2.VideoCapture:
    """One decoding thread, so that a complaint comes with its own frame, and with no delay."""
    if not hasattr(cv2, "CAP_PROP_N_THREADS") or not cv2.videoio_registry.hasBackend(
        cv2.CAP_FFMPEG
    ):
        raise LineguardError(
            f"Videos and rtsp:// URLs need OpenCV 4.8 or later with FFmpeg; {cv2.__version__} here "
            "would hide damaged frames. Upgrade it, or use a GStreamer pipeline."
        )
    return cv2.VideoCapture(address, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1, *options])
