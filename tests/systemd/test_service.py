import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.edge_app.station.rig import stand_in

SYSTEMD = Path(__file__).parents[2] / "systemd"
UNIT = (SYSTEMD / "lineguard.service").read_text()
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


def analyse(*arguments):
    done = subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@needs_systemd
def test_the_unit_verifies(tmp_path):
    unit = tmp_path / "lineguard.service"
    unit.write_text(UNIT.replace("/opt/lineguard/bin", str(Path(sys.executable).parent)))
    assert analyse("verify", "--man=no", unit) == (0, "")


@needs_systemd
def test_its_exposure_is_under_3():
    _, report = analyse("security", "--offline=true", SYSTEMD / "lineguard.service")
    assert float(re.search(r"Overall exposure level .*: ([\d.]+)", report)[1]) < 3


def test_its_commands_exist_and_commission_comes_first(lineguard):
    commands = dict(re.findall(r"^(Exec\w+)=/opt/lineguard/bin/lineguard ([a-z ]+)", UNIT, re.M))
    assert commands["ExecStartPre"].split() == ["station", "commission"]
    for command in commands.values():
        lineguard(*command.split(), "--help")


@pytest.fixture
def install(tmp_path):
    """The installer, staged under tmp_path/root, with a stand-in Python whose pip only logs."""
    python = tmp_path / "python"
    python.write_text(
        '#!/bin/sh\n[ "$2" = venv ] || exit 0\nfor venv; do :; done\nmkdir -p "$venv/bin"\n'
        'printf \'#!/bin/sh\\necho "$@"\' > "$venv/bin/pip"\nchmod +x "$venv/bin/pip"\n'
    )
    python.chmod(0o755)
    environment = {**os.environ, "DESTDIR": str(tmp_path / "root"), "PYTHON": str(python)}
    return lambda *arguments: subprocess.run(
        [SYSTEMD / "install.sh", *arguments], env=environment, capture_output=True, text=True
    )


def test_installing_again_loses_no_config_and_no_bundle(install, tmp_path):
    root, config, bundle = tmp_path / "root", tmp_path / "a b.yaml", stand_in(tmp_path / "my v1")
    config.write_text("first")
    done = install("--config", config, "--bundle", bundle, "--extras", "basler")
    assert done.returncode == 0 and done.stdout == f"install {SYSTEMD.parent}[basler]\n", done
    assert (root / "etc/systemd/system/lineguard.service").read_text() == UNIT
    assert (root / "var/lib/lineguard/bundles/my v1/profiles.yaml").exists()
    assert stat.S_IMODE((root / "etc/lineguard/station.yaml").stat().st_mode) == 0o640

    config.write_text("second")
    assert "exists already" in install("--config", config, "--bundle", bundle).stderr
    assert install().returncode == 0
    assert (root / "etc/lineguard/station.yaml").read_text() == "first"
    assert install("--config", config).returncode == 0
    assert {file.read_text() for file in (root / "etc/lineguard").iterdir()} == {"first", "second"}
