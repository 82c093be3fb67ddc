"""The fixed-shape forms of torchvision's operators, against torchvision's own."""

import pytest
import torch
from torchvision.models.detection.roi_heads import paste_masks_in_image
from torchvision.ops import MultiScaleRoIAlign, batched_nms

from export.boxes import suppress
from export.resampling import paste, resize_pixels, roi_align


def random_boxes(count, width, height, seed):
    torch.manual_seed(seed)
    limits = torch.tensor([width, height])
    centres = torch.rand(count, 2) * limits
    halves = torch.rand(count, 2) ** 2 * limits
    return torch.cat([centres - halves, centres + halves], 1).relu().minimum(limits.repeat(2))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(224, 131), (37, 200), (90, 20), (1, 1)])
def test_resizing_is_torchs_bilinear(size, channels):
    image = torch.rand(1, 50, 90, channels, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.interpolate(
        image.permute(0, 3, 1, 2), size[::-1], mode="bilinear"
    )
    torch.testing.assert_close(resize_pixels(image, size).permute(0, 3, 1, 2), expected)


@pytest.mark.parametrize("seed", range(10))
def test_suppression_is_greedy_nms(seed):
    boxes = random_boxes(200, 300, 200, seed)
    groups, valid = torch.randint(3, (200,)), torch.rand(200) > 0.1
    order = torch.where(valid)[0]
    expected = order[batched_nms(boxes[valid], -order.float(), groups[valid], 0.5)]
    kept, real = suppress(boxes, groups.float(), valid.float(), 0.5, 200)
    assert kept[real > 0].tolist() == expected.tolist()


@pytest.mark.parametrize("size", [(608, 320), (288, 640)])
@pytest.mark.parametrize(
    ("levels", "ratio", "bins"), [(4, 2, 7), (1, 2, 14), (2, 1, (5, 7)), (2, 3, 7), (3, -1, (5, 7))]
)
def test_roi_align(size, levels, ratio, bins):
    width, height = size
    boxes = random_boxes(60, width, height, levels)
    boxes[:2] = torch.tensor([[0, 0, width, height], [width - 0.1, 5, width, 5.1]])
    pyramid = {
        str(i): torch.randn(1, 3, height >> (i + 2), width >> (i + 2)) for i in range(levels)
    }
    pool = MultiScaleRoIAlign(list(pyramid), bins, ratio)
    expected = pool(pyramid, [boxes], [(height, width)])
    actual = roi_align(pool, list(pyramid.values()), boxes, height)
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("fault", [torch.nan, torch.inf, -torch.inf])
def test_a_box_that_is_no_number_spoils_only_itself(fault):
    boxes, levels = random_boxes(3, 64, 64, 0), [torch.randn(1, 3, 16, 16)]
    pool = MultiScaleRoIAlign(["0"], 7, 2)
    expected = roi_align(pool, levels, boxes, 64)
    boxes[0] = fault
    torch.testing.assert_close(roi_align(pool, levels, boxes, 64)[1:], expected[1:])


@pytest.mark.parametrize("seed", range(3))
def test_pasting(seed):
    boxes, masks = random_boxes(40, 130, 90, seed), torch.rand(40, 28, 28)
    expected = paste_masks_in_image(masks[:, None], boxes, (90, 130))[:, 0]
    torch.testing.assert_close(paste(masks, boxes, (130, 90)), expected, atol=1e-4, rtol=0)
