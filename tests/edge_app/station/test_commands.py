import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from edge_app.commands.remote import data_folder
from edge_app.outputs.records.history import History
from edge_app.station import commissioning
from tests.edge_app.station.rig import running_station, simulator, wait_until, write_config


@pytest.fixture
def notified(tmp_path):
    """Start `lineguard run` as systemd would. Gives the process and the next message's reader."""
    address = str(Path(os.environ["RUNTIME_DIRECTORY"]) / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address)
        listener.settimeout(60)
        command = [sys.executable, "-m", "edge_app", "run", write_config(tmp_path)]
        environment = {**os.environ, "NOTIFY_SOCKET": address, "WATCHDOG_USEC": "300000"}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
            yield process, lambda: listener.recv(4096).decode()
            process.kill()


def test_run_tells_systemd_and_stops_cleanly(tmp_path, lineguard, notified):
    process, hear = notified
    assert [hear(), hear(), hear()] == ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]
    history = History(data_folder())
    wait_until(history.accounted)
    assert "Another station" in lineguard("run", tmp_path / "station.yaml", fails=True).err
    process.send_signal(signal.SIGTERM)
    wait_until(lambda: hear() == "STOPPING=1")
    log = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 0 and "; now on fnr-0.05" in log and "Traceback" not in log
    assert history.events()[0]["kind"] == "stop" and history.gaps() == []
    assert "No station is running" in lineguard("profile", "list", fails=True).err


def test_the_watchdog_is_not_fed_while_the_loop_hangs(tmp_path, lineguard, brake, monkeypatch):
    fed = []

    def feed():
        fed.append(brake.entered.is_set())
        brake.released.clear() if len(fed) == 3 else None

    def report(_):
        if brake.entered.is_set() and not brake.released.is_set():
            reports.append(len(fed))
        if len(reports) == 20:
            brake.released.set()
            os.kill(os.getpid(), signal.SIGTERM)

    reports = []
    monkeypatch.setenv("WATCHDOG_USEC", "30000")
    monkeypatch.setattr("edge_app.system.notify.watchdog", feed)
    monkeypatch.setattr("edge_app.system.notify.status", report)
    monkeypatch.setattr("edge_app.commands.run._STATUS_SECONDS", 0)
    lineguard("run", write_config(tmp_path))
    assert len(reports) >= 20 and reports[10] == reports[19]  # a feed may have been on its way


def test_run_ends_with_its_recording(tmp_path, lineguard):
    config = write_config(tmp_path, source=simulator(None, 12, defect_rate=0))
    assert "12 PASS, 0 REVIEW, 0 NOT_INSPECTED, 0 REJECT" in lineguard("run", config).err


def test_the_station_is_controlled_with_no_config_and_no_screen(tmp_path, lineguard):
    with running_station(tmp_path, mode="parts", source=simulator(defect_rate=0)) as rig:
        rig.station.raise_doubt("the light has dropped")
        lineguard("station", "coil", "C 17")
        lineguard("station", "line", "Stopped")
        shown = lineguard("station", "status").out
        assert all(text in shown for text in ("C 17", "line is stopped", "light has dropped"))
        outcome = json.loads(lineguard("station", "trigger", "P1").out)
        assert (outcome["part_id"], outcome["verdict"], outcome["in_doubt"]) == ("P1", "PASS", True)
        assert "light has dropped" in lineguard("station", "acknowledge").out
        lineguard("station", "coil")
        status = json.loads(lineguard("station", "status", "--json").out)
    assert (status["doubt"], status["coil_id"], status["counts"]["PASS"]) == (None, None, 1)


def test_with_several_stations_the_config_chooses(tmp_path, lineguard):
    with (
        running_station(tmp_path / "a", wait=False) as first,
        running_station(tmp_path / "b", wait=False) as second,
    ):
        assert "Several stations" in lineguard("profile", "use", "fnr-0.2", fails=True).err
        chosen = ("--config", tmp_path / "b/station.yaml")
        lineguard("profile", "use", "fnr-0.2", *chosen)
        assert "mode: parts" in lineguard("station", "trigger", "P", *chosen, fails=True).err
        active = [rig.station.state().active_profile for rig in (first, second)]
    assert active == ["fnr-0.05", "fnr-0.2"]


@pytest.mark.parametrize("request_", [b"hello\n", b'{"do": "profile", "name": 5}\n', b"[" * 70_000])
def test_a_bad_request_is_refused_and_changes_nothing(tmp_path, lineguard, request_):
    with running_station(tmp_path, wait=False), socket.socket(socket.AF_UNIX) as connection:
        (path,) = Path(os.environ["RUNTIME_DIRECTORY"]).glob("*.sock")
        assert path.stat().st_mode & 0o007 == 0
        connection.connect(str(path))
        connection.sendall(request_)
        assert "error" in json.loads(connection.recv(4096))
        assert "* fnr-0.05" in lineguard("profile", "list").out


def test_commission_covers_every_product_once(tmp_path, monkeypatch, lineguard):
    ran = []
    monkeypatch.setattr(commissioning, "commission", lambda *asked: ran.append(asked))
    cameras = [{"source": "simulator", "bundle": "steel", "backend": "OpenVINO"}]
    products = {
        "a": {"number": 1},
        "b": {"number": 2, "bundles": {"camera": "brass"}},
        "c": {"number": 3},
    }
    lineguard("station", "commission", write_config(tmp_path, cameras=cameras, products=products))
    assert ran == [(tmp_path / name, "openvino", None) for name in ("steel", "brass")]
