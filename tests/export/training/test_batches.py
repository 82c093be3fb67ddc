import numpy as np
import pytest
import torch

from calibration_tool.labels import IGNORE, read_dataset
from edge_app.model.preprocessing import Preprocessing
from export.training.augment import flipped_crop, paste_defects, warped_crop
from export.training.batches import Batches, instance_targets
from export.training.examples import Example, defects_of, labels_of, prepare
from export.training.losses import class_loss, defect_loss, escape_loss, false_alarm_loss
from export.training.recipe import Recipe


def blocks(random, channels=()):
    """An example whose defects are exactly its bright pixels."""
    height, width = random.integers(40, 300, 2)
    marks = np.zeros((height, width), np.uint16)
    for number in range(1, 4):
        y, x = random.integers((height - 20, width - 20))
        marks[y : y + 20, x : x + 12] = number << 8 | number
    image = np.zeros(marks.shape + channels, np.uint8) + 40
    image[marks > 0] = 240
    return Example(image, marks, np.argwhere(marks), int((marks > 0).sum()))


@pytest.mark.parametrize("crop", [warped_crop, flipped_crop])
def test_labels_follow_their_pixels(crop):
    random = np.random.default_rng(0)
    for _ in range(200):
        image, marks = crop(blocks(random), (96, 64), random)
        assert image.shape == marks.shape
        assert marks.shape[0] <= 64 and marks.shape[1] <= 96
        assert image[marks > 0].min(initial=255) > 80
        assert image[marks == 0].max(initial=0) < 200


@pytest.mark.parametrize("channels", [(), (3,)])
def test_pasted_defects_are_labelled_and_visible(channels):
    random = np.random.default_rng(1)
    source = warped_crop(blocks(random, channels), (300, 300), random)
    image, marks = np.full((300, 280, *channels), 20, np.float32), np.zeros((300, 280), np.uint16)
    paste_defects(source, (image, marks), random)
    assert defects_of(marks).any() and set(labels_of(marks).flat) <= {0, 1, 2, 3}
    assert image[marks > 0].mean() > 50
    assert image[marks == 0].mean() == pytest.approx(20, abs=1)


def test_touching_instances_of_one_class_stay_apart():
    marks = np.zeros((20, 30), np.uint16)
    marks[2:10, 3:9], marks[2:5, 9:11], marks[15:] = 1 << 8 | 2, 2 << 8 | 2, IGNORE
    targets = instance_targets(marks)
    assert targets["boxes"].tolist() == [[3, 2, 9, 10], [9, 2, 11, 5]]
    assert targets["labels"].tolist() == [2, 2]
    assert targets["masks"].sum((1, 2)).tolist() == [48, 6]
    assert instance_targets(marks[10:])["boxes"].shape == (0, 4)


def test_prepared_examples_hold_the_sets_own_pixels_and_labels(strip):
    samples = read_dataset(strip).samples
    whole = Preprocessing(frame_size=(96, 64), input_size=(96, 64), colour="grey")
    for sample, example in zip(samples, prepare(samples, whole), strict=True):
        labelled = sample.load()
        assert np.array_equal(example.image, labelled.pixels)
        assert np.array_equal(labels_of(example.marks), labelled.labels)
        assert len(instance_targets(example.marks)["labels"]) == len(labelled.instances())


def test_each_step_and_each_process_has_its_own_repeatable_batch():
    examples = [blocks(np.random.default_rng(0))]
    first, second = (Batches(examples, Recipe(), (64, 64), 2, [0.4], rank) for rank in (0, 1))
    assert torch.equal(first[7].images, first[7].images)
    assert not torch.equal(first[7].images, first[8].images)
    assert not torch.equal(first[7].images, second[7].images)


@pytest.mark.parametrize(
    ("loss", "channels"), [(defect_loss, 1), (escape_loss, 1), (class_loss, 3)]
)
def test_ignored_pixels_teach_nothing(loss, channels):
    labels = torch.zeros(2, 16, 16, dtype=torch.uint8)
    labels[0, :4], labels[:, 8:] = 2, IGNORE
    logits = torch.randn(2, channels, 16, 16, requires_grad=True)
    loss(logits, labels).backward()
    assert logits.grad[0, :, :4].all() and not logits.grad[:, :, 8:].any()
    assert loss(logits, torch.full_like(labels, IGNORE)) == 0


def test_a_crops_peak_is_its_best_defect_pixel_or_else_its_worst_known_one():
    labels = torch.zeros(3, 8, 8, dtype=torch.uint8)
    labels[0, 0, 0], labels[1, 4:], labels[2] = 1, IGNORE, IGNORE
    logits = torch.zeros(3, 1, 8, 8)
    logits[0], logits[1, 0, 2, 2], logits[1, 0, 6, 6] = 9, 2, 9
    logits.requires_grad_()
    (false_alarm_loss(logits, labels) + escape_loss(logits, labels)).backward()
    assert logits.grad.nonzero().tolist() == [[0, 0, 0, 0], [1, 0, 2, 2]]
    assert logits.grad[0, 0, 0, 0] < 0 < logits.grad[1, 0, 2, 2]


def test_a_missed_speck_costs_as_much_as_a_missed_patch():
    labels = torch.zeros(2, 64, 64, dtype=torch.uint8)
    labels[0, 0, 0], labels[1, :16, :16] = 1, 1
    logits = torch.full((2, 1, 64, 64), -20.0, requires_grad=True)
    escape_loss(logits, labels).backward()
    speck, patch = -logits.grad.sum((1, 2, 3))
    assert speck == pytest.approx(patch) and speck > 0


@pytest.mark.parametrize(("areas", "verdicts"), [((0, 4), True), ((4, 4), False)])
def test_only_a_set_with_sound_frames_trains_for_the_verdict(areas, verdicts):
    def example(side):
        marks = np.zeros((8, 8), np.uint16)
        marks[:side, :side] = 1
        return Example(np.zeros((8, 8), np.uint8), marks, np.argwhere(marks), side * side)

    batches = Batches(list(map(example, areas)), Recipe(), (8, 8), 2, [0])
    assert batches[0].verdicts is verdicts
