import numpy as np
import pytest
import torch

from export.spreading import Spreading, spread

SPREADING = Spreading(share=0.1, slope=0.03)


def sparse_scores(seed, shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)).double() ** 400


@pytest.mark.parametrize("cell", [1, 2, 4])
@pytest.mark.parametrize("shape", [(11, 94), (70, 8), (2, 5)])
def test_each_score_is_the_best_of_its_faded_surroundings(cell, shape):
    scores = sparse_scores(cell, shape)
    blocks = np.argwhere(np.ones(shape)) * cell // 8
    apart = np.abs(blocks[:, None] - blocks) * 8
    fades = 0.1 * np.exp(-0.03 * apart.sum(2)) * (apart.max(2) <= 56)
    expected = np.maximum(scores.numpy().ravel(), (fades * scores.numpy().ravel()).max(1))
    np.testing.assert_allclose(spread(scores, SPREADING, shape[1] * cell).ravel(), expected)


@pytest.mark.parametrize("highest", [1, 0.01])
def test_the_peak_and_what_scores_above_a_tenth_stay_as_they_are(highest):
    scores = sparse_scores(0, (64, 64)) * highest
    after = spread(scores, SPREADING, 128)
    assert after.max() == scores.max() and torch.equal(after > 0.1, scores > 0.1)
