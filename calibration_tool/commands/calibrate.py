from pathlib import Path
from typing import Annotated

import typer

from calibration_tool.calibration import calibrate_bundle
from calibration_tool.commands.options import ConfidenceOption, RiskOption, share_option
from calibration_tool.commands.outcome import show
from calibration_tool.labels import LabelOptions, with_label_options
from edge_app.bundle import Bundle
from edge_app.commands.options import BackendOption, BundleArgument, PrecisionOption
from edge_app.errors import LineguardError
from edge_app.profiles import Goal, Grid, Risk, read_profiles

DEFAULT_ALPHAS = [0.05, 0.1, 0.2]


@with_label_options
def calibrate(
    bundle: BundleArgument,
    label_options: LabelOptions,
    data: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DATA]",
            help="Labelled frames that the model has not seen. "
            "Default: the calibration set that the bundle carries.",
        ),
    ] = None,
    risk: RiskOption = Risk.FNR,
    alpha: Annotated[
        list[float] | None,
        share_option(
            "--alpha",
            "The risks to stay within, one profile each. "
            "Default: the bundle's profiles again, or else 0.05 0.1 0.2.",
        ),
    ] = None,
    confidence: ConfidenceOption = None,
    per_class: Annotated[
        bool, typer.Option("--per-class", help="Hold for each class of defect.")
    ] = False,
    min_area: Annotated[
        int, typer.Option(min=1, help="The smallest flagged region that rejects, in pixels.")
    ] = 1,
    grid: Annotated[
        Grid, typer.Option(case_sensitive=False, help="paper: thresholds in steps of 0.01.")
    ] = Grid.LOGIT,
    only: Annotated[
        bool, typer.Option("--only", help="Remove the bundle's other profiles.")
    ] = False,
    backend: BackendOption = None,
    precision: PrecisionOption = None,
) -> None:
    """Find the thresholds that keep a risk within each α, and store them as profiles."""
    if data is None and label_options != LabelOptions():
        raise LineguardError("The label options describe DATA. Give DATA, or leave them out.")
    opened = Bundle.open(bundle)
    goals = [
        Goal(
            risk=risk,
            alpha=value,
            confidence=confidence,
            per_class=per_class,
            min_area=min_area,
            grid=grid,
        )
        for value in alpha or DEFAULT_ALPHAS
    ]
    if not alpha and goals[0] == Goal(risk=Risk.FNR, alpha=DEFAULT_ALPHAS[0]):
        goals = [] if read_profiles(opened).goals else goals
    show(calibrate_bundle(opened, data, goals, label_options, backend, precision, only), bundle)
