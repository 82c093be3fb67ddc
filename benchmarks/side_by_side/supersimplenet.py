"""anomalib's SuperSimpleNet, supervised, with its own loss, optimiser and schedule.

It is trained for a time and not for epochs, on mirrored squares, in the precision that ours gets.
"""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from anomalib.data.utils.generators import generate_perlin_noise
from anomalib.models import Supersimplenet
from anomalib.models.image.supersimplenet import anomaly_generator
from lightning import Trainer

from benchmarks.side_by_side.squares import (
    BACKBONE,
    DEVICE,
    GPU_BATCH,
    Squares,
    as_rgb_batch,
    maps_by_square,
    mixed_precision,
)

_BATCH = 4 if DEVICE.type == "cpu" else GPU_BATCH
_EPOCHS = 10  # to its schedule, each a tenth of the time

# It makes two small noise maps for each square, which on a GPU take longer than the network.
anomaly_generator.generate_perlin_noise = partial(generate_perlin_noise, device=torch.device("cpu"))


class SuperSimpleNet:
    def __init__(self, side: int) -> None:
        self.side = side
        self.module = Supersimplenet(
            backbone=BACKBONE,
            supervised=True,
            pre_processor=Supersimplenet.configure_pre_processor((side, side)),
        ).to(DEVICE, memory_format=torch.channels_last)

    def fit(self, squares: Squares, minutes: float, out: Path) -> int:
        """Gives the number of squares that it saw."""
        module, random, seen = self.module.train(), np.random.default_rng(0), 0
        module.trainer = Trainer(max_epochs=_EPOCHS, accelerator="cpu", logger=False)
        (optimizer,), (schedule,) = module.configure_optimizers()
        began = time.monotonic()
        while (done := (time.monotonic() - began) / 60 / minutes) < 1:
            drawn = [squares.pairs[n] for n in random.integers(len(squares.pairs), size=_BATCH)]
            flips = np.s_[:: random.choice([1, -1]), :: random.choice([1, -1])]
            masks = torch.tensor(np.stack([own[flips] > 0 for _, own in drawn]), device=DEVICE)
            images = [image[flips] for image, _ in drawn]
            outputs = self._forward(images, masks, masks.any((1, 2)))
            optimizer.zero_grad()
            module.loss(*(output.float() for output in outputs)).backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), module.norm_clip_val)
            optimizer.step()
            seen += _BATCH
            if done * _EPOCHS >= schedule.last_epoch + 1:
                schedule.step()
        torch.save(module.model.state_dict(), out)
        return seen

    def load(self, path: Path) -> "SuperSimpleNet":
        self.module.eval().model.load_state_dict(torch.load(path, DEVICE))
        return self

    def maps(self, pixels: np.ndarray) -> list[np.ndarray]:
        return maps_by_square(pixels, self.side, self._forward)

    def _forward(self, images: Sequence[np.ndarray], *truth: torch.Tensor):
        model = self.module.model
        # Its sigmoids are taken in fp32, or scores near 1 would be too coarse to calibrate on.
        with (
            mixed_precision(),
            model.segdec.register_forward_hook(lambda *call: [x.float() for x in call[2]]),
            model.anomaly_map_generator.register_forward_hook(lambda *call: call[2].float()),
        ):
            return model(self.module.pre_processor.transform(as_rgb_batch(images)), *truth)
