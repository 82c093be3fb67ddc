import re
import shutil
from pathlib import Path

import pytest

from calibration_tool.calibration import editions
from calibration_tool.calibration.bundles import commission_bundle
from edge_app.commands.cli import main
from edge_app.model.bundle import Bundle
from edge_app.model.profiles import PROFILES, read_profiles
from edge_app.system.errors import LineguardError
from tests.calibration_tool.strip_folders import CPU, strip_bundle, strip_folder


@pytest.fixture(scope="module")
def thrice_calibrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editions")
    bundle, books = strip_bundle(folder / "bundle"), []
    data, other_data = strip_folder(folder / "data"), strip_folder(folder / "other", seed=1)
    for arguments in ([data, "--alpha", 0.1], ["--alpha", 0.2], [other_data]):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, ("calibrate", bundle.path, *arguments, *CPU))])
        books.append(read_profiles(bundle))
    return bundle, books


@pytest.fixture
def bundle(thrice_calibrated, tmp_path):
    return Bundle.open(shutil.copytree(thrice_calibrated[0].path, tmp_path / "bundle"))


@pytest.fixture
def books(thrice_calibrated):
    """The bundle's profiles after each of three calibrations."""
    return thrice_calibrated[1]


def test_rollbacks_walk_back_and_can_be_undone(lineguard, bundle, books):
    assert books[2].profiles[0].revision in lineguard("rollback", bundle.path).out
    assert read_profiles(bundle) == books[1]
    assert "removed" in lineguard("rollback", bundle.path).out
    assert read_profiles(bundle) == books[0]
    assert "no earlier" in lineguard("rollback", bundle.path, fails=True).err
    assert "1 (current)" in lineguard("rollback", bundle.path, "--list").out
    assert "no edition 9" in lineguard("rollback", bundle.path, "--to", 9, fails=True).err
    lineguard("rollback", bundle.path, "--to", 3)
    assert read_profiles(bundle) == books[2]


def test_repeating_a_calibration_makes_no_new_edition(lineguard, bundle, books, other_data):
    assert "unchanged" in lineguard("calibrate", bundle.path, other_data, *CPU).out
    assert editions.edition_numbers(bundle) == [1, 2, 3]


def test_an_edition_whose_set_is_gone_is_not_restored(lineguard, bundle, books):
    shutil.rmtree(bundle.path / "calibration" / books[1].calibration_set)
    assert "is missing" in lineguard("rollback", bundle.path, fails=True).err
    assert read_profiles(bundle) == books[2]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text[: text.rindex("- goal:")],
        lambda text: text.replace("threshold: 0.", "threshold: 0.1"),
        lambda text: text.replace("    min_area: 1", "    min_area: 50"),
        lambda text: text.replace("min_area: 1", "min_area: 50"),
        lambda text: text.replace("alpha: 0.1", "alpha: 0.01"),
        lambda text: re.sub(r"(threshold|lambda_hat): \S+", r"\1: 0.5", text),
    ],
)
def test_a_damaged_or_edited_file_is_never_used_as_it_is(lineguard, bundle, books, damage):
    file = bundle.path / PROFILES
    file.write_text(damage(file.read_text()))
    try:
        commission_bundle(bundle, "onnxruntime")
    except LineguardError as error:
        assert "lineguard rollback" in str(error)
        lineguard("rollback", bundle.path)
    found = [(p.goal, p.threshold) for p in read_profiles(bundle).profiles]
    assert found == [(p.goal, p.threshold) for p in books[2].profiles]


def test_the_editions_are_listed_while_files_are_damaged(lineguard, bundle, books):
    for file in (PROFILES, "history/2.yaml"):
        (bundle.path / file).write_text("goals: [")
    done = lineguard("rollback", bundle.path, "--list")
    assert [line.split()[0] for line in done.out.splitlines()[2:]] == ["1", "3"]
    assert PROFILES in done.err and "2.yaml" in done.err


def test_a_write_that_fails_leaves_the_old_profiles(lineguard, bundle, books, data, monkeypatch):
    replace = Path.replace

    def full_disk(draft, target):
        if Path(target).name == PROFILES:
            raise OSError("No space left on device")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", full_disk)
    lineguard("calibrate", bundle.path, data, *CPU, fails=True)
    assert read_profiles(bundle) == books[2]


def test_a_bundle_of_format_1_still_commissions(lineguard, tmp_path, own_cache):
    path = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old")
    (old,) = read_profiles(Bundle.open(path)).profiles
    done = commission_bundle(Bundle.open(path), "onnxruntime")
    assert done.scored
    assert done.profiles[old.name].threshold == pytest.approx(old.threshold, rel=0.02)
    file = path / PROFILES
    file.write_text(file.read_text().replace("format: 2", "format: 3"))
    assert "newer lineguard" in lineguard("commission", path, fails=True).err
