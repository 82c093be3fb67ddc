"""The network that a run starts from: a new one on a backbone, or a checkpoint."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calibration_tool.labels import Dataset, LabelOptions, for_record
from edge_app.model.bundle import class_names
from edge_app.model.preprocessing import Preprocessing
from edge_app.system.errors import LineguardError
from export.camera import Camera
from export.training.checkpoint import Checkpoint, load_checkpoint
from export.training.examples import Surveyed, survey
from export.training.framing import preprocessing_for
from export.training.network import (
    add_dense_head,
    build_network,
    count_classes,
    has_dense_head,
    set_class_count,
)
from export.training.recipe import Recipe
from export.training.scout import add_scout, has_scout
from export.training.sets import read_sets
from export.two_stage import gains_from_scout


@dataclass(frozen=True)
class FineTuning:
    checkpoint: Path
    factory: str | None = None
    frozen: bool = False  # train only the dense head
    classes: tuple[str, ...] = ()  # the names of a brought checkpoint's classes


@dataclass(frozen=True, eq=False)
class Start:
    """`model` already describes the finished checkpoint; only its weights are still to come."""

    model: Checkpoint
    preprocessing: Preprocessing
    sets: list[Dataset]
    frames: list[Surveyed]
    earlier: Checkpoint | None  # the checkpoint that is fine-tuned, as it was

    @property
    def new_classes(self) -> tuple[str, ...]:
        known = self.earlier and self.earlier.classes
        return self.model.classes[len(known) :] if known else ()

    @property
    def history(self) -> tuple[set[str], set[str]]:
        """The images that the checkpoint is known to have trained on, and to have held out."""
        if self.earlier is None or self.earlier.validation_images is None:
            return set(), set()
        validated = set(self.earlier.validation_images)
        return set(self.earlier.training_images or ()) - validated, validated

    def may_have_learned(self, frames: Sequence[Surveyed]) -> bool:
        """A brought checkpoint lists no images, and format 1 does not say which it held out."""
        if self.earlier is None or not frames:
            return False
        doubtful = set(self.earlier.training_images or ()) - self.history[1]
        return not self.earlier.training_images_complete or any(f.hash in doubtful for f in frames)

    def never_learned(
        self, training: Sequence[Surveyed], held_out: Sequence[Surveyed]
    ) -> tuple[str, ...] | None:
        """The finished checkpoint's `validation_images`."""
        if self.may_have_learned(held_out):
            return None
        validated = self.history[1] | {frame.hash for frame in held_out}
        return tuple(sorted(validated - {frame.hash for frame in training}))


def start_run(
    data: Sequence[Path],
    label_options: LabelOptions,
    recipe: Recipe,
    camera: Camera,
    tuning: FineTuning | None,
) -> Start:
    earlier = _open(tuning) if tuning else None
    sets = read_sets(data, label_options, earlier.classes if earlier else ())
    classes = sets[0].classes
    region = camera.over(earlier.preprocessing if earlier else None, 1).settings.region
    frames = [frame for dataset in sets for frame in survey(dataset, region)]
    if not any(frame.defective for frame in frames):
        raise LineguardError(
            f"No image in {' or '.join(map(str, data))} shows a defect"
            f"{' in the region that is inspected' if region else ''}, so there is nothing to learn."
            f"{' Check --region.' if region else ''}"
            f"{' Name the original set too.' if tuning else ''}"
        )
    if earlier is None:
        channels = 1 if all(frame.grey for frame in frames) and not camera.bayer else 3
        network = build_network(recipe.backbone, channels, len(classes), recipe.weights)
        model = Checkpoint(network.eval(), recipe.backbone, training_images_complete=True)
    elif tuning and tuning.frozen and classes != earlier.classes:
        raise LineguardError(
            f"The checkpoint's classes are {', '.join(earlier.classes)}, and the labels also have "
            f"{', '.join(classes[len(earlier.classes) :])}. Name the checkpoint's classes "
            "in its own order with --classes, or leave out --freeze to learn new ones."
        )
    else:
        model = copy.deepcopy(earlier)
    set_class_count(model.network, len(classes))
    if not has_dense_head(model.network) and (recipe.dense_head or (tuning and tuning.frozen)):
        add_dense_head(model.network)
    sizes = [frame.size for frame in frames]
    preprocessing = preprocessing_for(model.network, sizes, camera, model.preprocessing)
    if recipe.two_stage and gains_from_scout(model.network, preprocessing.input_size):
        # Only sound frames can show whether a scout saves time.
        if not has_scout(model.network) and not all(frame.defective for frame in frames):
            add_scout(model.network)
    elif has_scout(model.network):  # it would not learn what the model now does
        del model.network.scout
    # Validation images are listed too: a model is chosen on them.
    seen = {frame.hash for frame in frames} | {*for_record([f.fingerprint for f in frames])}
    model = replace(
        model,
        classes=classes,
        preprocessing=preprocessing,
        training_images=tuple(sorted(seen.union(model.training_images or ()))),
    )
    return Start(model, preprocessing, sets, frames, earlier)


def _open(tuning: FineTuning) -> Checkpoint:
    model = load_checkpoint(tuning.checkpoint, tuning.factory)
    if not (tuning.classes or tuning.frozen):
        return model
    names = class_names(tuning.classes or model.classes, count_classes(model.network))
    return replace(model, classes=names)
