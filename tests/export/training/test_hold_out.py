import random
from dataclasses import replace
from pathlib import Path

import pytest

from calibration_tool.labels import Sample, split_groups
from export.training.examples import SOUND, Surveyed
from export.training.hold_out import hold_out


def frames_of(*groups, prefix="g", chosen=False):
    """Each group is a list of its frames' kinds."""
    return [
        Surveyed(
            Sample(f"{prefix}{group}-{index}", Path(), f"{prefix}{group}"),
            f"{prefix}{group}-{index}",
            f"{prefix}{group}-{index}::",
            (8, 8),
            True,
            frozenset([kind]),
            chosen,
        )
        for group, kinds in enumerate(groups)
        for index, kind in enumerate(kinds)
    ]


def groups(frames):
    return {frame.sample.group for frame in frames}


def hashes(frames):
    return {frame.hash for frame in frames}


def test_whole_groups_are_held_out_and_every_kind_still_trains():
    draw = random.Random(0)
    for seed in range(300):
        sizes = [draw.randint(1, 3) for _ in range(draw.randint(1, 14))]
        frames = frames_of(*(draw.choices(range(4), [6, 6, 1, 1], k=size) for size in sizes))
        training, held = hold_out(frames, draw.choice([0.1, 0.5]), seed)
        assert len(training) + len(held) == len(frames) and not groups(training) & groups(held)
        assert {frame.kinds for frame in training} == {frame.kinds for frame in frames}


@pytest.mark.parametrize(
    "kinds",
    [
        [[1]] * 3 + [[SOUND]] * 40,
        [[1]] * 40 + [[SOUND]] * 3,
        [[1]] * 40 + [[1, SOUND]] * 3,
    ],
    ids=["few defective", "few sound", "sound only beside defects"],
)
def test_validation_has_both_kinds_of_frame(kinds):
    for seed in range(20):
        for part in hold_out(frames_of(*kinds), 0.1, seed):
            assert {frame.defective for frame in part} == {True, False}


def test_the_share_is_kept_and_a_tiny_set_all_trains():
    frames = frames_of(*[[1, 1]] * 20, *[[SOUND]] * 40)
    held = hold_out(frames, 0.25, 3)[1]
    assert sum(frame.defective for frame in held) == sum(not f.defective for f in held) == 10
    # As format 1's were dealt, so that fine-tuning one holds out the groups that it held out.
    assert groups(held) > split_groups(groups(frames[:40]), [0.75, 0.25], 3)[1]
    assert hold_out(frames, 0, 0)[1] == hold_out(frames[:8], 0.25, 0)[1] == []


def test_no_group_with_a_frame_chosen_by_score_validates():
    original = frames_of(*[[1], [SOUND]] * 10)
    reviewed = frames_of(*[[SOUND]] * 30, prefix="r", chosen=True)
    held = hold_out(original, 0.2, 0)[1]
    assert hold_out(original + reviewed, 0.2, 0)[1] == held
    again = replace(held[0], sample=reviewed[0].sample, chosen_by_score=True)
    assert hold_out([*original, again], 0.2, 0)[1] == held[1:]


def test_fine_tuning_validates_only_on_what_the_checkpoint_never_learned():
    old, new = frames_of(*[[1], [SOUND]] * 10), frames_of(*[[1]] * 10, prefix="n")
    learned, validated = map(hashes, hold_out(old, 0.2, 0))
    for seed in range(1, 10):
        held = hashes(hold_out(old + new, 0.2, seed, learned, validated)[1])
        assert held - hashes(new) == validated and len(held & hashes(new)) == 2
    assert hold_out(old, 0.2, 0, hashes(old))[1] == []
