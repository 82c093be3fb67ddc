from calibration_tool.calibration import commission_bundle
from calibration_tool.commands.outcome import show
from edge_app.bundle import Bundle
from edge_app.commands.options import BackendOption, BundleArgument, PrecisionOption


def commission(
    bundle: BundleArgument, backend: BackendOption = None, precision: PrecisionOption = None
) -> None:
    """On the device: build the engine, check it, repeat the calibrations and time it."""
    show(commission_bundle(Bundle.open(bundle), backend, precision), bundle)
