"""A capture process, as its parent sees it."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress

from edge_app.sources.channel import Channel
from edge_app.sources.redaction import redact

log = logging.getLogger(__name__)

_REAP_SECONDS = 2.0
_TUNING = {
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc hands each frame's buffer back, and page faults double the cost of a frame.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class Child:
    """The process dies with the thread that makes this, so make it on one that lasts."""

    def __init__(self, camera: str, address: str) -> None:
        self.channel, descriptors = Channel.pair()
        self.last_words = ""
        environment = {**os.environ, **_TUNING}
        environment.pop("NOTIFY_SOCKET", None)
        # A process group of its own leaves Ctrl-C to the parent; a session of its own would also
        # lose the parent's priority. The address goes by the channel: anyone can read this line.
        start = (
            f"import os, sys; os.setpgid(0, 0); sys.path[:] = {sys.path!r}; "
            f"from {__package__}.worker import main; main()"
        )
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", start, *map(str, (os.getpid(), *descriptors))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                env=environment,
                errors="replace",
            )
        except OSError:
            self.channel.close()
            raise
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        self._relay = threading.Thread(
            target=self._relay_output, args=(camera, address), name=f"{camera}-log", daemon=True
        )
        self._relay.start()

    def _relay_output(self, camera: str, address: str) -> None:
        assert self.process.stdout
        with self.process.stdout as output:
            for line in filter(None, map(str.strip, output)):
                self.last_words = redact(line, address)
                log.debug("%s: %s", camera, self.last_words)

    def stop(self) -> None:
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):  # stuck in the kernel: it is reaped later
            self.process.wait(_REAP_SECONDS)
        self._relay.join(_REAP_SECONDS)
        self.channel.close()
