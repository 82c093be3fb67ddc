"""Checkpoints: ours, which describe themselves, and those that a user brings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from safetensors.torch import save
from torchvision.models.detection import MaskRCNN

from edge_app.model.preprocessing import Preprocessing
from edge_app.system.documents import Document, explain, write_atomically
from edge_app.system.errors import LineguardError
from export.spreading import Spreading
from export.stock_settings import StockSettings
from export.training.backbones import BACKBONES
from export.training.brought import STOCK, build_stock, recognise_stock
from export.training.factory import call_factory
from export.training.network import add_dense_head, build_network, set_class_count
from export.training.scout import add_scout
from export.training.state_dicts import StateDict, read_metadata, read_state_dict

CUSTOM = "custom"  # the name of a network that only the user's factory can build
_HEADER_KEY = "lineguard"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A trained network in eval mode, and what is known of its training.

    `network.dense_head`, where there is one, turns the list of pyramid levels into defect logits
    (N, 1, h, w) and class logits (N, classes, h', w'), which both cover the padded input.
    """

    network: MaskRCNN
    name: str  # a backbone, a stock torchvision model, or "custom"
    classes: tuple[str, ...] = ()  # the names of classes 1, 2, ...
    preprocessing: Preprocessing | None = None
    training_images: tuple[str, ...] | None = None  # hashes and fingerprints, if any are known
    training_images_complete: bool = False  # False where it began as a brought checkpoint
    validation_images: tuple[str, ...] | None = None  # those of them that never trained, if known
    spreading: Spreading | None = None  # of the dense score map


class _Header(Document):
    format: Literal[2] = 2
    name: str
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    training_images: tuple[str, ...]
    training_images_complete: bool
    validation_images: tuple[str, ...] | None = None
    spreading: Spreading | None = None


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    fields = {key: value for key, value in vars(checkpoint).items() if key != "network"}
    tensors = {k: v.cpu().contiguous() for k, v in checkpoint.network.state_dict().items()}
    write_atomically(path, save(tensors, {_HEADER_KEY: _Header(**fields).model_dump_json()}))


def load_checkpoint(
    path: Path | str, factory: str | None = None, stock: StockSettings | None = None
) -> Checkpoint:
    """Read any checkpoint. The only code that runs is `factory`, as `FILE.py:FUNCTION`."""
    path = Path(path)
    header = _read_header(path)
    state = read_state_dict(path)
    name = header.name if header else CUSTOM if factory else recognise_stock(state)
    if header and name in BACKBONES:
        network = build_network(header.name, header.preprocessing.channels, len(header.classes))
    elif name in STOCK:
        network = build_stock(name, state, stock)
    elif factory:
        network = call_factory(factory)
    else:
        raise LineguardError(
            f"{path} does not say which network it belongs to, and is not one of torchvision's "
            f"{' and '.join(STOCK)}. Give --factory FILE.py:FUNCTION, a function that returns "
            "the untrained MaskRCNN."
        )
    if header:
        set_class_count(network, len(header.classes))
        if any(key.startswith("dense_head.") for key in state):
            add_dense_head(network)
        if any(key.startswith("scout.") for key in state):
            add_scout(network)
    _load_weights(network, state, path)
    known = {key: value for key, value in header or () if key not in ("format", "name")}
    return Checkpoint(network.eval(), name or CUSTOM, **known)


def _read_header(path: Path) -> _Header | None:
    text = (read_metadata(path) or {}).get(_HEADER_KEY)
    try:
        return None if text is None else _Header.model_validate_json(text)
    except ValidationError as error:
        raise LineguardError(f"{path}: {explain(error)}") from error


def _load_weights(network: MaskRCNN, state: StateDict, path: Path) -> None:
    remedy = "Give the --factory that builds the network just as it was trained."
    try:
        missing, unexpected = network.load_state_dict(state, strict=False)
    except RuntimeError as error:
        fault = str(error).splitlines()[1].strip()
        raise LineguardError(f"{path} does not fit the network: {fault} {remedy}") from error
    for keys, fault in ((missing, "lacks"), (unexpected, "has no place for")):
        if keys:
            subject = path if keys is missing else "The network"
            raise LineguardError(
                f"{subject} {fault} {len(keys)} tensors, such as {keys[0]}. {remedy}"
            )
    broken = next((key for key, tensor in state.items() if not tensor.isfinite().all()), None)
    if broken:
        raise LineguardError(f"{path} has NaN or infinite weights in {broken}: train it again.")
