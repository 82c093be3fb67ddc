"""The service that a station starts for its screen and HTTP API."""

import logging
import socket
import ssl
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from edge_app.inspection.verdicts import Verdict
from edge_app.outputs.records.history import History
from edge_app.outputs.web.accounts import Accounts
from edge_app.outputs.web.metrics import Metrics
from edge_app.outputs.web.settings import TlsSettings, WebSettings
from edge_app.outputs.web.watch import Watch
from edge_app.station.sinks import BRIEF_PAUSE, Sink
from edge_app.station.state import Controls
from edge_app.system.errors import LineguardError

if TYPE_CHECKING:
    import uvicorn

MAX_CONNECTIONS = 256

log = logging.getLogger(__name__)


class WebServer:
    """`guest_token` goes to whoever opens the screen. Only the demo sets it: no config can."""

    def __init__(
        self,
        settings: WebSettings,
        controls: Controls,
        history: History,
        folder: Path,
        guest_token: str | None = None,
    ) -> None:
        self._settings = settings
        self._controls = controls
        self._history = history
        self._folder = folder
        self._guest_token = guest_token
        self._stopping = threading.Event()
        self._server: uvicorn.Server | None = None
        self._thread: threading.Thread | None = None
        self.url = ""

    def start(self) -> None:
        """Listen at once. Requests wait in the socket while another thread loads FastAPI."""
        settings = self._settings
        if not Accounts(self._folder).all() and not settings.local_only:
            raise LineguardError(
                "Other machines could reach this station's screen, and no one has a login. Run "
                f"`lineguard operator add NAME --config {self._folder}` first, "
                "or remove web.host and web.names."
            )
        if settings.tls:
            _check_tls(settings.tls)
        elif not settings.local_only:
            log.warning("The screen's PINs and pictures cross the network unencrypted: set web.tls")
        listener = _listen(settings)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        if settings.host in ("0.0.0.0", "::"):
            host = settings.names[0] if settings.names else socket.gethostname()
        self.url = f"http{'s' if settings.tls else ''}://{host}:{listener.getsockname()[1]}/"
        watch, metrics = Watch(), Metrics()
        self._controls.subscribe(metrics.sink)
        self._controls.subscribe(
            Sink("screen", watch.hear, tuple(Verdict), BRIEF_PAUSE, latest_only=True)
        )
        self._thread = threading.Thread(
            target=self._serve, args=(listener, watch, metrics), name="web", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._server:
            self._server.should_exit = True
        if self._thread:
            self._thread.join(5)

    def _serve(self, listener: socket.socket, watch: Watch, metrics: Metrics) -> None:
        with listener:
            try:
                self._server = self._build(watch, metrics)
                if not self._stopping.is_set():
                    self._server.run([listener])
            except Exception as error:
                log.exception("The screen's server failed")
                self._controls.raise_alarm("web", f"The screen's server failed: {error}")

    def _build(self, watch: Watch, metrics: Metrics) -> "uvicorn.Server":
        import uvicorn

        from edge_app.outputs.web.access import Access
        from edge_app.outputs.web.app import build_app
        from edge_app.outputs.web.connection import Connection
        from edge_app.outputs.web.live import Live

        settings, controls, tls = self._settings, self._controls, self._settings.tls
        access = Access(controls, self._folder, settings.local_only, self._guest_token)
        live = Live(controls, watch, self._stopping.is_set)
        config = uvicorn.Config(
            build_app(settings, controls, self._history, access, live, metrics),
            http=Connection,
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=2,
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=str(tls.key) if tls else None,
        )
        return uvicorn.Server(config)


def _listen(settings: WebSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise LineguardError(
            f"The screen cannot listen on {settings.host}, port {settings.port}: "
            f"{str(error.strerror).partition(' (')[0]}. Set another web.port or web.host."
        ) from error
    # Connections inherit these. A viewer that stops reading must give its place up.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 30_000)
    return listener


def _check_tls(tls: TlsSettings) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.certificate, tls.key, "")
    except OSError as error:
        raise LineguardError(
            f"web.tls: cannot use {tls.certificate} with {tls.key}: {error.strerror}. Both must be "
            "PEM files that this user can read, and the key must match and have no passphrase."
        ) from error
