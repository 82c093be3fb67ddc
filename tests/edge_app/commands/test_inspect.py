import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge_app.model.bundle import Bundle
from edge_app.sources.simulator import FRAME_SIZE, SimulatedStrip
from tests.stand_ins import contrast_bundle, set_thresholds

SOUND = SimulatedStrip(defect_rate=0).frame(0)[0]
MARKED = cv2.line(SOUND.copy(), (100, 20), (110, 150), 255, 3)


@pytest.fixture
def bundle(tmp_path):
    return set_thresholds(contrast_bundle(tmp_path / "bundle"), {("fnr", 0.1): 0.75}).path


@pytest.fixture
def images(tmp_path):
    folder = tmp_path / "images"
    folder.mkdir()
    cv2.imwrite(str(folder / "a.png"), SOUND)
    cv2.imwrite(str(folder / "b.BMP"), MARKED)
    whole = cv2.imencode(".jpg", SOUND)[1].tobytes()
    (folder / "c.jpg").write_bytes(whole[: len(whole) // 2])
    (folder / "d.png").touch()
    return folder


def lines(finished):
    return [json.loads(line) for line in finished.out.splitlines()]


def test_a_folder_gives_a_line_and_a_mask_for_each_frame(lineguard, bundle, images, tmp_path):
    for _ in range(2):  # its own masks may be written over
        found = lines(lineguard("inspect", bundle, images, "--masks", tmp_path / "masks"))
    assert [(line["frame"], line["verdict"], line["reason"]) for line in found] == [
        ("a.png", "PASS", None),
        ("b.BMP", "REJECT", None),
        ("c.jpg", "NOT_INSPECTED", "unreadable"),
        ("d.png", "NOT_INSPECTED", "unreadable"),
    ]
    masks = {
        p.name: cv2.imread(str(p), cv2.IMREAD_UNCHANGED) for p in (tmp_path / "masks").iterdir()
    }
    assert set(masks) == {"a.png", "b.png"}
    assert masks["a.png"].shape == SOUND.shape
    assert not masks["a.png"].any()
    assert np.count_nonzero(masks["b.png"] == 255) == found[1]["flagged_pixels"] > 300


def test_overlapping_a_long_folder_changes_no_line(lineguard, bundle, images, monkeypatch):
    def told():
        kept = "frame", "verdict", "reason", "flagged_pixels", "defects"
        return [[line[key] for key in kept] for line in lines(lineguard("inspect", bundle, images))]

    monkeypatch.setattr("edge_app.commands.inspect._OVERLAP_AFTER", float("inf"))
    one_at_a_time = told()
    monkeypatch.setattr("edge_app.commands.inspect._OVERLAP_AFTER", 0)
    assert told() == one_at_a_time


def test_masks_never_replace_photographs(lineguard, bundle, images):
    before = (images / "a.png").read_bytes()
    assert "not a mask" in lineguard("inspect", bundle, images, "--masks", images, fails=True).err
    assert (images / "a.png").read_bytes() == before


def test_a_video_is_numbered_by_frame(lineguard, bundle, tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "v.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 25, FRAME_SIZE, False
    )
    for frame in (SOUND, MARKED, SOUND):
        video.write(frame)
    video.release()
    found = lines(lineguard("inspect", bundle, tmp_path / "v.avi", "--profile", "FNR-0.1"))
    assert [(line["frame"], line["verdict"]) for line in found] == [
        (0, "PASS"),
        (1, "REJECT"),
        (2, "PASS"),
    ]


def test_nan_scores_are_not_inspected(lineguard, images, tmp_path):
    broken = set_thresholds(contrast_bundle(tmp_path / "nan", gain=np.nan), {("fnr", 0.1): 0.75})
    (line,) = lines(lineguard("inspect", broken.path, images / "a.png"))
    assert (line["verdict"], line["reason"]) == ("NOT_INSPECTED", "invalid-score")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("graphs/fp32.onnx", b"contrast", b"contrasT", "bundle is damaged"),
        ("manifest.yaml", b"graphs:", b"graph:", "Copy the bundle again"),
        ("manifest.yaml", b"format: 2", b"format: 99", "newer lineguard"),
        ("manifest.yaml", b"overlap: 32", b"overlap: 16", "another model"),
        ("profiles.yaml", b"device: ", b"device: Another ", "lineguard commission"),
        ("profiles.yaml", b"threshold: 0.75", b"threshold: 0.875", "edited or damaged"),
    ],
)
def test_a_changed_bundle_is_refused(lineguard, bundle, images, file, old, new, message):
    (bundle / file).write_bytes((bundle / file).read_bytes().replace(old, new))
    finished = lineguard("inspect", bundle, images, fails=True)
    assert message in finished.err
    assert not finished.out


def test_a_format_1_bundle_opens_and_keeps_the_hash_that_its_profiles_hold(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "bundle-1", tmp_path / "b")
    bundle = Bundle.open(stored)
    assert bundle.model_hash == "3be566d625dfc40a"
    assert bundle.model.preprocessing.region.width == 400


def test_bench_reports_each_stage(lineguard, bundle, images):
    report = json.loads(lineguard("bench", bundle, images, "--seconds", 0, "--json").out)
    assert list(report["milliseconds"]) == ["read", "preprocess", "inference", "verdict", "total"]
    assert (report["frames"], report["reject_rate"]) == (2, 0.5)
    assert "frames/s" in lineguard("bench", bundle, images, "--seconds", 0).out
    assert "cut short" in lineguard("bench", bundle, images / "c.jpg", fails=True).err
