import numpy as np
import pytest

from edge_app.station.coils.repeats import RepeatFinder
from tests.edge_app.station.coils.mill import ROLLS, false_repeats, names_the_roll


def test_a_roll_is_named_by_its_fifth_repeat():
    assert sum(names_the_roll(seed, per_km=100) for seed in range(100)) >= 95


def test_random_defects_are_no_repeat():
    assert sum(false_repeats(seed, per_km=100, metres=1000) for seed in range(100)) <= 1


def test_a_broken_scratch_is_no_repeat():
    finder = RepeatFinder(ROLLS, 10, [])
    for along in np.random.default_rng(0).exponential(400, 300).cumsum():
        finder.add(along, 500, 1200)
    assert not finder.found


@pytest.mark.parametrize("rolls", [ROLLS, {}])
def test_the_chains_that_are_not_weighed_would_have_been_no_repeat(rolls):
    random, found = np.random.default_rng(0), 0
    for count in (0, 5, 20, 60, 200):
        quick, thorough = RepeatFinder(rolls, 10, []), RepeatFinder(rolls, 10, [])
        thorough._fewest_between = lambda density: 1
        marks = random.uniform((0, 450), (40_000, 550), (count, 2)).tolist()
        marks += [[1885 * turn, 500] for turn in range(20) if random.random() < 0.8]
        for mark in sorted(marks):
            quick.add(*mark, 1200)
            thorough.add(*mark, 1200)
            assert quick.found == thorough.found
        found += len(quick.found)
    assert found >= 3


@pytest.mark.parametrize("turns", [range(12), (0, 2, 4, 6, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17)])
def test_a_pitch_that_fits_no_roll_is_given_once(turns):
    finder = RepeatFinder(ROLLS, 10, [])
    for turn in turns:
        finder.add(2500 * turn, 500, 1200)
    assert [(one.pitch, one.rolls) for one in finder.found] == [(2500, [])]
