"""`lineguard train`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from calibration_tool.labels import LabelOptions, with_label_options
from edge_app.commands.options import BayerOption, BitDepthOption, RegionOption
from edge_app.system.allocator import keep_freed_memory
from edge_app.system.documents import read_document
from edge_app.system.errors import LineguardError
from export.camera import Camera
from export.training.recipe import DEFAULT_MINUTES, Recipe


@with_label_options
def train(
    data: Annotated[
        list[Path],
        typer.Argument(help="One or more labelled sets, in any format that `data` reads."),
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The safetensors file to write.")],
    label_options: LabelOptions,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="mobilenetv3-large (the default), mobilenetv3-small, ghostnetv3, "
            "shufflenetv2-x2, squeezenet, resnet18, resnet34 or resnet50.",
        ),
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="imagenet|none|FILE", help="The backbone's starting weights. Default: imagenet."
        ),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help=f"The time budget. Default: {DEFAULT_MINUTES:g}.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="A budget in steps instead.")] = None,
    validation: Annotated[
        float | None, typer.Option(help="The share of groups to hold out. Default: 0.1.")
    ] = None,
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A YAML file of further settings.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a stopped run.")] = False,
    device: Annotated[
        Literal["cpu", "cuda"] | None,
        typer.Option(case_sensitive=False, help="By default a GPU, if there is one."),
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="CHECKPOINT", help="Fine-tune this model.")
    ] = None,
    factory: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:FUNCTION", help="Builds the MaskRCNN of a state dict."),
    ] = None,
    freeze: Annotated[
        bool, typer.Option("--freeze", help="With --from: train only a dense head on it.")
    ] = False,
    classes: Annotated[
        str, typer.Option(metavar="A,B,...", help="With --from: its classes, in its own order.")
    ] = "",
    region: RegionOption = None,
    bit_depth: BitDepthOption = None,
    bayer: BayerOption = None,
    scale: Annotated[
        float | None, typer.Option(help="Resize frames first: 0.5 is four times as fast.")
    ] = None,
    fit: Annotated[
        Literal["tile", "stretch"] | None,
        typer.Option(
            case_sensitive=False, help="By default, small frames of varying size stretch."
        ),
    ] = None,
) -> None:
    """Train a Mask R-CNN with a dense head on labelled images."""
    if source and (backbone or weights):
        raise LineguardError("--from keeps its own network: leave out --backbone and --weights.")
    if not source and (factory or freeze or classes):
        raise LineguardError("--factory, --freeze and --classes need --from CHECKPOINT.")
    given = {
        "backbone": backbone,
        "weights": weights,
        "minutes": minutes,
        "steps": steps,
        "validation": validation,
    }
    written = dict(read_document(recipe, Recipe)) if recipe else {}
    settings = Recipe(**written | {key: value for key, value in given.items() if value is not None})

    # Threads that spin while they wait make training 20 times slower beside other work. torch
    # reads this as it loads.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    if sys.platform == "linux":
        keep_freed_memory()
    from export.training.run import train_model
    from export.training.start import FineTuning

    camera = Camera.parse(region, bit_depth, bayer, scale, fit)
    names = tuple(filter(None, map(str.strip, classes.split(","))))
    tuning = FineTuning(source, factory, freeze, names) if source else None
    train_model(data, out, settings, label_options, camera, tuning, device, resume)
