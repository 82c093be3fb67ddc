import pytest

from tests.calibration_tool.strip_folders import strip_bundle, strip_folder


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LINEGUARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def bundle(tmp_path, own_cache):
    """An uncalibrated stand-in."""
    return strip_bundle(tmp_path / "bundle")


@pytest.fixture
def data(tmp_path):
    return strip_folder(tmp_path / "data")


@pytest.fixture
def other_data(tmp_path):
    return strip_folder(tmp_path / "other", seed=1)
