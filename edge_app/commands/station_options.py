"""Arguments of the subcommands that work on a station."""

from pathlib import Path
from typing import Annotated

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
