"""Time and peak memory of calibrating many 1600×256 score maps, which are simulated.

python -m benchmarks.calibration_scale [FRAMES...]

Each frame is its own unit and has all four classes, which is the worst case for memory.
"""

import argparse
import resource
import time
from itertools import cycle, islice

import numpy as np

from calibration_tool.api import Calibrator

_DISTINCT = 16  # frames that are drawn, and then repeated: each repeat is counted afresh
_CLASSES = {1: "a", 2: "b", 3: "c", 4: "d"}


def simulated(count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    random = np.random.default_rng(0)
    scores, masks = [], []
    for _ in range(count):
        mask = np.zeros((256, 1600), np.uint8)
        for label in _CLASSES:
            left, (height, width) = 400 * (label - 1), random.integers(10, 150, 2)
            mask[:height, left : left + width] = label
        logits = random.normal(np.where(mask, 2, -6), 2)
        scores.append((1 / (1 + np.exp(-logits))).astype(np.float32))
        masks.append(mask)
    return scores, masks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=int, nargs="*", default=[1000, 2500, 5000, 10_000])
    scores, masks = simulated(_DISTINCT)
    print("| Frames | Counting | A frame | One α | Per class, with confidence | Peak memory |")
    print("|---|---|---|---|---|---|")
    for count in sorted(parser.parse_args().frames):
        start = time.perf_counter()
        streams = (islice(cycle(each), count) for each in (scores, masks))
        calibrator = Calibrator(*streams, independent_images=True)
        counted = time.perf_counter()
        calibrator.calibrate("fnr", 0.1)
        plain = time.perf_counter()
        calibrator.calibrate("fnr", 0.1, confidence=0.9, per_class=_CLASSES)
        done = time.perf_counter()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(
            f"| {count:,} | {counted - start:.1f} s | {(counted - start) / count * 1000:.2f} ms "
            f"| {plain - counted:.2f} s | {done - plain:.2f} s | {peak:.0f} MB |"
        )
        del calibrator


if __name__ == "__main__":
    main()
