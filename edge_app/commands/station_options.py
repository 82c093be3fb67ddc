"""Arguments of the subcommands that work on a station."""

from pathlib import Path
from typing import Annotated, Any

import typer

ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="A station's YAML file.")]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="CONFIG",
        help="The station's config or data folder. Not needed while exactly one is running.",
    ),
]
_TIMES = [
    "%Y-%m-%d",
    *(
        f"%Y-%m-%d{between}%H:%M{rest}{zone}"
        for between in "T "
        for rest in ("", ":%S", ":%S.%f")
        for zone in ("", "%z")
    ),
]


def time_option(meaning: str) -> Any:
    return typer.Option(formats=_TIMES, metavar="TIME", help=f"{meaning}, as in 2027-01-31T06:00.")
