"""`lineguard export` and `lineguard wrap`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from edge_app.commands.options import BayerOption, BitDepthOption, RegionOption
from edge_app.model.bundle import Budgets
from edge_app.model.strip import DEFAULT_MARGIN, MAX_MARGIN, Sides
from edge_app.system.errors import LineguardError
from edge_app.system.images import is_image
from export.camera import Camera
from export.stock_settings import StockSettings

Out = Annotated[Path, typer.Option("--out", metavar="BUNDLE", help="The folder to make.")]
Tile = Annotated[
    str | None,
    typer.Option(metavar="WxH", help="What the network sees at once. Larger frames are tiled."),
]
Classes = Annotated[
    str, typer.Option(metavar="A,B,...", help="Names of the defect classes, in the model's order.")
]
Fp16 = Annotated[bool, typer.Option(help="Include the mixed-fp16 graph.")]
_FRAME_SIZE = typer.Option(metavar="WxH", help="The camera's frame, or `any` where sizes vary.")
FitOption = Annotated[
    Literal["tile", "stretch"] | None,
    typer.Option(case_sensitive=False, help="How a frame of another size reaches the input."),
]
EdgesOption = Annotated[
    Sides | None,
    typer.Option(case_sensitive=False, help="Find these edges of a strip, and inspect only it."),
]
EdgeMarginOption = Annotated[
    int | None,
    typer.Option(
        metavar="PIXELS",
        min=0,
        max=MAX_MARGIN,
        help=f"What is left out inside each edge. By default {DEFAULT_MARGIN}.",
    ),
]


def _stock(metavar: str, meaning: str) -> Any:
    panel = "As a stock ResNet-50 model was trained, where that was not with torchvision's default"
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel=panel)


def export(
    model: Annotated[Path, typer.Argument(help="A checkpoint.", exists=True, dir_okay=False)],
    out: Out,
    frame_size: Annotated[str | None, _FRAME_SIZE] = None,
    factory: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:FUNCTION", help="Builds the MaskRCNN of a state dict."),
    ] = None,
    score_map: Annotated[
        Literal["instance", "dense", "fused"] | None,
        typer.Option(case_sensitive=False, help="By default dense, if there is a dense head."),
    ] = None,
    classes: Classes = "",
    tile: Tile = None,
    fit: FitOption = None,
    region: RegionOption = None,
    bit_depth: BitDepthOption = None,
    bayer: BayerOption = None,
    edges: EdgesOption = None,
    edge_margin: EdgeMarginOption = None,
    budgets: Annotated[
        tuple[int, int, int] | None,
        typer.Option(help="Most candidates, proposals and detections in a tile."),
    ] = None,
    two_stage: Annotated[
        bool,
        typer.Option(help="Score only the windows that a scout picks, if there is one."),
    ] = True,
    fp16: Fp16 = True,
    quantise: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            help="Add an int8 graph, with ranges from these training images.",
        ),
    ] = None,
    min_size: Annotated[
        int | None, _stock("N", "A frame's shorter side is resized to this.")
    ] = None,
    max_size: Annotated[int | None, _stock("N", "But its longer side to at most this.")] = None,
    anchor_sizes: Annotated[
        str | None, _stock("A,B,C,D,E", "For each level; A+B for several.")
    ] = None,
    anchor_ratios: Annotated[str | None, _stock("N,...", "Height over width.")] = None,
    image_mean: Annotated[str | None, _stock("R,G,B", "Of pixels from 0 to 1.")] = None,
    image_std: Annotated[str | None, _stock("R,G,B", "Of pixels from 0 to 1.")] = None,
) -> None:
    """Turn a trained Mask R-CNN into a bundle, checked against the source model."""
    from export.pipeline import export_checkpoint
    from export.training.brought import STOCK
    from export.training.checkpoint import load_checkpoint

    camera = Camera.parse(region, bit_depth, bayer, None, fit, frame_size, tile, edges, edge_margin)
    given = min_size, max_size, anchor_sizes, anchor_ratios, image_mean, image_std
    named = zip(StockSettings.model_fields, given, strict=True)
    stock = StockSettings.model_validate(
        {name: value for name, value in named if value is not None}
    )
    checkpoint = load_checkpoint(model, factory, stock)
    bare_stock = checkpoint.name in STOCK and checkpoint.preprocessing is None
    if stock.model_fields_set and not bare_stock:
        raise LineguardError(
            f"Leave out --{min(stock.model_fields_set).replace('_', '-')}: it is for the state "
            "dict of a stock ResNet-50 model, and this checkpoint or its --factory has its own."
        )
    exported = export_checkpoint(
        checkpoint,
        out,
        camera,
        score_map,
        Budgets(**dict(zip(Budgets.model_fields, budgets, strict=True))) if budgets else None,
        _split(classes),
        fp16,
        _images_in(quantise) if quantise else (),
        two_stage,
    )
    if bare_stock and (assumed := stock.assumptions()):
        note = (
            f"{assumed}\nA state dict does not record these, and no check can see a wrong one."
            "\nIf the model was trained with others, export it again with those."
        )
        exported = replace(exported, notes={**exported.notes, "assumed": note})
    print(*exported.lines(), sep="\n")


def wrap(
    model: Annotated[Path, typer.Argument(help="An ONNX file.", exists=True, dir_okay=False)],
    out: Out,
    frame_size: Annotated[str, _FRAME_SIZE],
    layout: Annotated[
        Literal["nchw", "nhwc"], typer.Option(case_sensitive=False, help="Of input and output.")
    ],
    colour: Annotated[
        Literal["grey", "rgb", "bgr"], typer.Option(case_sensitive=False, help="Of the input.")
    ],
    mean: Annotated[
        str, typer.Option(metavar="N,...", help="Taken from 0–255, in --colour order.")
    ],
    std: Annotated[str, typer.Option(metavar="N,...", help="Then divided by: 255 gives 0 to 1.")],
    output: Annotated[
        Literal["logits", "probabilities", "distances"],
        typer.Option(case_sensitive=False, help="What the map holds. An anomaly map: distances."),
    ],
    map_name: Annotated[
        str | None, typer.Option("--map", metavar="NAME", help="Which of several outputs to use.")
    ] = None,
    fit: FitOption = None,
    background: Annotated[
        str | None,
        typer.Option(metavar="N|none", help="The output channel that means sound, if any does."),
    ] = None,
    classes: Classes = "",
    tile: Tile = None,
    region: RegionOption = None,
    bit_depth: BitDepthOption = None,
    bayer: BayerOption = None,
    edges: EdgesOption = None,
    edge_margin: EdgeMarginOption = None,
    fp16: Fp16 = True,
) -> None:
    """Turn any ONNX segmenter into a bundle. Nothing about it is guessed."""
    from export.wrap_pipeline import wrap_segmenter
    from export.wrapping import Conventions

    conventions = Conventions(
        layout == "nhwc",
        colour,
        _numbers(mean, "--mean"),
        _numbers(std, "--std"),
        output,
        int(background)
        if background and background.isdecimal()
        else background and background.lower(),
        map_name,
    )
    camera = Camera.parse(region, bit_depth, bayer, None, fit, frame_size, tile, edges, edge_margin)
    exported = wrap_segmenter(model, out, conventions, camera, _split(classes), fp16)
    print(*exported.lines(), sep="\n")


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in _split(text)]
    except ValueError as error:
        raise LineguardError(
            f"{option} takes numbers separated by commas, not '{text}'."
        ) from error


def _images_in(folder: Path) -> list[Path]:
    folder = folder / "images" if (folder / "images").is_dir() else folder
    images = sorted(filter(is_image, folder.iterdir()))
    if not images:
        raise LineguardError(f"{folder} holds no images to quantise on.")
    return images
