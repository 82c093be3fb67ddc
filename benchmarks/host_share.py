"""What a frame costs the host when the network costs nothing, as it nearly does on a large GPU.

    python -m benchmarks.host_share BUNDLE DATA/fabric

BUNDLE is calibrated on that set, at one frame size: `benchmarks.line_bundle` makes one. Its real
outputs are recorded once, and a stand-in backend hands them back. So no copy to or from a GPU and
no call to its driver is counted. A frame's time runs from `frozen` to its result.
"""

import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import typer

from benchmarks.streams import line_stream
from edge_app.backends import Outputs
from edge_app.inspection.edges import find_strip
from edge_app.inspection.frame import Frame
from edge_app.inspection.frozen import FreezeWatch
from edge_app.inspection.image_checks import check_image
from edge_app.inspection.score_map import ScoreMap
from edge_app.inspection.verdicts import Result
from edge_app.inspector import Inspector
from edge_app.model.profiles import Profile
from edge_app.model.strip import Edges
from edge_app.system.allocator import reuse_frame_buffers
from edge_app.system.errors import NotInspected

_FRAMES, _ROUNDS = 60, 15
_SIZES = (1600, 256), (4096, 1024), (8192, 4096)


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def recorded(inspector: Inspector, pixels: np.ndarray) -> list[Outputs]:
    """With the summary that a GPU's graph gives."""
    tiles = [dict(tile) for tile in inspector.infer(inspector.prepare(pixels)[1])]
    for tile in tiles:
        tile["summary"] = np.array([each(tile["scores"]) for each in (np.min, np.max, np.sum)])
    return [*tiles]


def verdicts(
    inspector: Inspector, profile: Profile, frames: list[np.ndarray], outputs: list[list[Outputs]]
) -> None:
    replayed = cycle(outputs)
    stand_in = SimpleNamespace(submit=lambda _: partial(next, replayed), close=lambda: None)
    inspector.close()
    inspector._backend = stand_in  # type: ignore[assignment]
    times = defaultdict(list)
    for _ in range(_ROUNDS):
        watch = FreezeWatch(live=True, triggered=False)
        for pixels in frames:
            began = time.perf_counter()
            assert not watch.check(pixels, began, False)
            result = inspector.inspect(pixels, profile)
            times[result.verdict.value].append(1000 * (time.perf_counter() - began))
    for verdict, each in times.items():
        median, slow = np.percentile(each, [50, 90])
        print(f"  {verdict}, {len(each) // _ROUNDS} frames: {median:.2f} ms, p90 {slow:.2f}")


def steps(inspector: Inspector, profile: Profile, frames: Sequence[np.ndarray]) -> None:
    model, familiarity = inspector.bundle.model, inspector.familiarity(profile)
    assert familiarity
    times = defaultdict(list)

    def edges(image: np.ndarray) -> None:
        with suppress(NotInspected):
            find_strip(image, Edges(sides="left")).fill(image)

    for _ in range(_ROUNDS):
        watch = FreezeWatch(live=True, triggered=False)
        for pixels in frames:
            image = model.preprocessing.convert(pixels)
            layout = model.preprocessing.layout((pixels.shape[1], pixels.shape[0]))
            times["frozen"].append(timed(partial(watch.check, pixels, 0, False)))
            times["image checks"].append(timed(partial(check_image, image, model.checks)))
            times["tiles"].append(timed(partial(layout.cut, image)))
            times["unfamiliar"].append(timed(partial(familiarity.check, image)))
    for pixels in frames:
        image = model.preprocessing.convert(pixels).copy()
        image[:, : image.shape[1] // 10] = 255  # a backdrop
        times["an edge, where asked for"] += [timed(partial(edges, image)) for _ in range(3)]
    print("  " + "; ".join(f"{name} {np.median(each):.3f}" for name, each in times.items()))


def sizes(inspector: Inspector, profile: Profile, tiles: list[Outputs]) -> None:
    """Judging alone, in frames that are laid out from the recorded tiles."""
    stopping = profile.rule.pass_below
    sound = [tile for tile in tiles if tile["summary"][1] < stopping]
    stopped = [tile for tile in tiles if tile["summary"][1] >= stopping]
    # The most that defects could cover: blotches over half of the tile.
    rows, columns = np.indices(tiles[0]["scores"].shape[1:])
    blotches = (0.5 + 0.5 * np.sin(rows / 9) * np.sin(columns / 13)).astype(np.float32)[None]
    covered: list[Outputs] = [
        {**tiles[0], "scores": blotches, "summary": np.array([0, blotches.max(), 0])}
    ]
    settings = inspector.bundle.model.preprocessing.model_copy(update={"frame_size": None})

    def judge(size: tuple[int, int], first: list[Outputs], rest: list[Outputs], turn: int) -> None:
        layout = settings.layout(size)
        chosen = [rest[(turn + place) % len(rest)] for place in range(1, len(layout.tiles))]
        scores = ScoreMap.from_outputs(layout, [first[turn % len(first)], *chosen])
        Result.of(Frame(None), scores, profile, inspector.bundle.model.classes)

    cases = {
        "one tile stopped": (stopped, sound),
        "every tile stopped": (stopped, stopped),
        "covered": (covered, covered),
    }
    for size in _SIZES:
        figures = []
        for name, case in cases.items():
            turns = range(max(20_000_000 // (size[0] * size[1]), 3))
            median = np.median([timed(partial(judge, size, *case, turn)) for turn in turns])
            tracemalloc.start()
            judge(size, *case, 0)
            most = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            figures.append(f"{name} {median:.2f} ms, {most:.1f} MB")
        print(f"  {size[0]}×{size[1]}: " + "; ".join(figures))


def main(bundle: Path, labelled: Path, profile: str | None = None, large: bool = True) -> None:
    reuse_frame_buffers()
    with Inspector.open(bundle) as inspector:
        chosen, size = inspector.profile(profile), inspector.bundle.model.preprocessing.frame_size
        frames = list(line_stream(labelled, _FRAMES, 0.5, size))
        outputs = [recorded(inspector, pixels) for pixels in frames]
        print(f"The host's share under {chosen.name}, with a stand-in backend")
        verdicts(inspector, chosen, frames, outputs)
        print("Steps, in ms")
        steps(inspector, chosen, frames)
        if large:
            print("From the tiles' outputs to the result")
            sizes(inspector, chosen, [tile for frame in outputs for tile in frame])


if __name__ == "__main__":
    typer.run(main)
