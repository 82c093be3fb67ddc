"""Arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

BundleArgument = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A bundle's folder.")]
BackendOption = Annotated[
    str | None, typer.Option("--backend", help="tensorrt, torch, openvino or onnxruntime.")
]
PrecisionOption = Annotated[
    str | None, typer.Option("--precision", help="fp32, fp16, bf16 or int8, as the backend allows.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
RegionOption = Annotated[
    str | None,
    typer.Option("--region", metavar="X,Y,W,H", help="Inspect only this part of each frame."),
]
BitDepthOption = Annotated[
    int | None, typer.Option("--bit-depth", help="The camera's bits a pixel: 8, 10, 12 or 16.")
]
BayerOption = Annotated[
    str | None, typer.Option("--bayer", help="The pattern of raw frames: RGGB, BGGR, GRBG or GBRG.")
]
SourceArgument = Annotated[
    str, typer.Argument(metavar="SOURCE", help="An image, a folder, a video or a camera.")
]
ProfileOption = Annotated[
    str | None, typer.Option("--profile", help="As in fnr-0.1. Needed where there are several.")
]
