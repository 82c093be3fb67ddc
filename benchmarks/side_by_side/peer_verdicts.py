"""What a guarantee costs with each peer's score maps, measured as `benchmarks.verdicts` does ours.

python -m benchmarks.side_by_side.peer_verdicts DATA... --peers PEERS --work FOLDER

PEERS is from `train_peer`, and a peer that it lacks is left out. FOLDER is that of
`benchmarks.verdicts`, so that the peers are measured on the very groups that we are.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import cv2
import torch

from benchmarks.side_by_side.patchcore import PatchCore
from benchmarks.side_by_side.peer import semantic_map
from benchmarks.side_by_side.squares import DEVICE, as_rgb_batch, in_squares
from benchmarks.side_by_side.supersimplenet import SuperSimpleNet
from benchmarks.side_by_side.ultralytics_offline import import_ultralytics
from benchmarks.streams import as_bgr
from benchmarks.verdicts import figures, print_table, unseen
from calibration_tool.labels import IGNORE
from calibration_tool.method.counts import count_frame
from export.training.checkpoint import load_checkpoint


def yolo(weights, side):
    network = import_ultralytics(weights.parents[1]).YOLO(weights).model
    network = network.float().eval().fuse().to(DEVICE)

    @torch.no_grad()
    def maps(pixels):
        logits = network(as_rgb_batch([cv2.resize(as_bgr(pixels), in_squares(pixels, side))]))
        return [semantic_map([logits.cpu().numpy()], pixels.shape[1::-1], -1)]

    return maps


PEERS = {
    "yolo26n-sem": (yolo, ["YOLO26n-sem"]),
    "supersimplenet": (
        lambda weights, side: SuperSimpleNet(side).load(weights).maps,
        ["SuperSimpleNet's map", "its decision head"],
    ),
    "patchcore": (
        lambda weights, side: PatchCore(side).load(weights).maps,
        ["PatchCore's map", "its image score"],
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=400)
    given = parser.parse_args()
    columns = {}
    for data in given.data:
        ours = load_checkpoint(given.work / f"{data.name}-0.safetensors")
        read, seen = unseen(ours, [data / "calibration", data / "test"])
        pool = [(each, f) for each in read for f in each.index.frames if f.group not in seen]
        for name, (load, titles) in PEERS.items():
            weights = given.peers / data.name / f"{name}.pt"
            if not weights.exists():
                continue
            training = json.loads(weights.with_suffix(".json").read_text())
            print(f"{data.name}, {name}: {training}")
            maps = load(weights, training["side"])
            units = {title: defaultdict(list) for title in titles}
            for frames, frame in pool:
                pixels, labels = frames.load(frame)
                for title, scores in zip(titles, maps(pixels), strict=True):
                    units[title][frame.group].append(count_frame(scores, labels, ignore=IGNORE))
            for title in titles:
                columns[f"`{data.name}`, {title}"] = [figures(dict(units[title]), given.splits)]
    print_table(columns)


if __name__ == "__main__":
    main()
