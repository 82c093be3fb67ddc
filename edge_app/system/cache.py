"""Where things that can be made again are kept: engines, compiled graphs and scores."""

import hashlib
import io
import logging
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from edge_app.system.documents import write_atomically

logger = logging.getLogger(__name__)


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("LINEGUARD_CACHE") or user_cache_path("lineguard")) / kind


def cached_array(kind: str, key: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """What `make` gives, which is only called if nothing whole is kept under that key."""
    file = cache_folder(kind) / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npy"
    try:
        return np.load(file)
    except (OSError, ValueError, EOFError):
        array = make()
    content = io.BytesIO()
    np.save(content, array)
    try:
        write_atomically(file, content.getvalue())
    except OSError as error:
        logger.warning("%s cannot be cached: %s", file, error.strerror)
    return array
