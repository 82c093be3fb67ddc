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
