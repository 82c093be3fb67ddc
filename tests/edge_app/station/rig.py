"""A real station, in this process, on the stand-in bundle and the simulator.

    with running_station(tmp_path, mode="parts", modbus={"port": port}) as rig:
        outcome = rig.inspect("part-1")      # trigger, and wait for its outcome
        rig.station.use_profile("fnr-0.1", "test")
        rig.wait_until(lambda: len(rig.outcomes) >= 10)

Keyword arguments are keys of the config. The screen, drift and sampling are off unless given.
Starting again on the same folder is a restart.
"""

import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import yaml

from edge_app.station.config import read_config
from edge_app.station.station import Station
from tests.stand_ins import contrast_bundle, set_thresholds

FRAME_SIZE = (192, 96)
PATIENCE = 60


def wait_until(condition, seconds=PATIENCE):
    """Poll until `condition()` is true, and return what it gave."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)
    return found


def simulator(frame_rate=50, frames=None, frame_size=FRAME_SIZE, **simulated):
    """A source. With `frame_rate=None` it gives frames as fast as they are taken."""
    paced = {"frame_rate": frame_rate, "frames": frames, "frame_size": list(frame_size)}
    return {"address": "simulator", **paced, "simulator": simulated}


def patient_simulator(**settings):
    """For a test in which no frame may be dropped, however busy the machine is."""
    return {**simulator(**settings), "buffer": 4096}


def stand_in(folder, frame_size=FRAME_SIZE):
    """A bundle with the profiles fnr-0.05, fnr-0.1 and fnr-0.2."""
    if not folder.exists():
        set_thresholds(contrast_bundle(folder, frame_size))
    return folder


def write_config(folder, source=None, bundle=None, frame_size=FRAME_SIZE, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    if "cameras" not in settings:
        bundle = bundle or stand_in(folder / "bundle", frame_size)
        source = source or simulator(frame_size=frame_size)
        settings["cameras"] = [{"source": source, "bundle": str(bundle)}]
    defaults = {
        "name": "rig",
        "deadline_ms": 20_000,
        "data_folder": "data",
        "web": {"enabled": False},
        "drift": {"enabled": False},
        "sampling": {"share": 0},
    }
    path = folder / "station.yaml"
    path.write_text(yaml.safe_dump({**defaults, **settings}))
    return path


@dataclass
class Rig:
    station: Station
    outcomes: list = field(default_factory=list)
    wait_until = staticmethod(wait_until)

    def inspect(self, part_id):
        seen = len(self.outcomes)
        self.station.trigger(part_id)
        return wait_until(
            lambda: next((o for o in self.outcomes[seen:] if o.part_id == part_id), None)
        )

    def next_outcomes(self, count=1):
        seen = len(self.outcomes)
        wait_until(lambda: len(self.outcomes) >= seen + count)
        return self.outcomes[seen : seen + count]

    def finish(self):
        """Wait for the end of a recording, and return all its outcomes."""
        wait_until(lambda: self.station.finished)
        return self.outcomes


@contextmanager
def running_station(folder, wait=True, **settings):
    """`source`, `bundle` and `frame_size` describe the one camera, unless `cameras` is given."""
    path = write_config(folder, **settings)
    rig = Rig(Station(read_config(path), path))
    rig.station.subscribe(rig.outcomes.append)
    with rig.station:
        if wait:
            wait_until(lambda: rig.outcomes or (s := rig.station.state()).ready or s.held)
        yield rig
