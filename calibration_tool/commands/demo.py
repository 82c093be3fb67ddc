"""`lineguard demo`."""

from typing import Annotated

import typer


def demo(
    frames: Annotated[
        int | None,
        typer.Option(min=1, help="Inspect this many frames at full speed, with no screen."),
    ] = None,
) -> None:
    """Calibrate the bundled model on a simulated steel strip, and watch a station inspect it."""
    from calibration_tool.demo.show import run_demo

    run_demo(frames)
