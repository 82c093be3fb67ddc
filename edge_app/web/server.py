"""The service that a station starts for its screen and HTTP API."""

from pathlib import Path
from typing import Any

from edge_app.station.state import Controls
from edge_app.web.settings import WebSettings


class WebServer:
    def __init__(
        self, settings: WebSettings, controls: Controls, history: Any, folder: Path
    ) -> None:
        self.settings = settings

    def start(self) -> None: ...

    def stop(self) -> None: ...
