"""Short runs of the benchmarks that kill and soak a station."""

from benchmarks import station_kills, station_soak
from tests.edge_app.station.rig import FRAME_SIZE, stand_in
from tests.stand_ins import contrast_bundle, set_thresholds


def test_kills_reuse_no_number_and_leave_recorded_gaps(tmp_path):
    found = station_kills.measure(stand_in(tmp_path / "bundle"), tmp_path, kills=3)
    faults = ("damaged_databases", "reused_numbers", "wrong_records", "missing_outside_a_gap")
    assert {fault: found[fault] for fault in faults} == dict.fromkeys(faults, 0)
    assert found["gaps"] >= 2 and found["outcomes"] > found["missing"]


def test_through_switches_and_swaps_each_result_matches_the_profile_that_it_names(tmp_path):
    other = set_thresholds(contrast_bundle(tmp_path / "other", FRAME_SIZE, gain=0.2))
    bundles = [stand_in(tmp_path / "bundle"), other.path]
    paced = {"source": {"frame_rate": 40, "buffer": 4096}, "deadline_ms": 100_000}
    found = station_soak.measure(bundles, tmp_path, frames=120, switches=30, swaps=2, **paced)
    assert (found["unaccounted"], found["mismatched"], found["gaps"]) == (0, 0, 0)
    assert (found["switches"], found["swaps"]) == (30, 2)
    assert found["frames"] >= 120 and found["revisions_seen"] >= 4
    assert set(found["verdicts"]) == {"PASS", "REJECT"}
