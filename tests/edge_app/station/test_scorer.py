"""The scorer on a backend that takes several frames at once."""

import itertools
import math
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from edge_app.inspection.frame import Frame
from edge_app.inspector import Inspector
from edge_app.station.coils.seam import Seam
from edge_app.station.product import CameraSetup
from edge_app.station.scorer import Job, Scorer
from edge_app.station.settings import CameraSettings
from edge_app.system.clock import Clock
from edge_app.system.errors import NotInspected, Reason
from tests.edge_app.station.rig import running_station, stand_in, wait_until
from tests.edge_app.station.scenes import said, save, scratched, sound

DEPTH = 3


@pytest.fixture(autouse=True)
def _deep(monkeypatch):
    monkeypatch.setattr(Inspector, "depth", DEPTH)


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    bundle = stand_in(tmp_path_factory.mktemp("scorer") / "bundle")
    return CameraSetup.read(CameraSettings(source="simulator"), bundle)


class Bench:
    """Stands in for the coordinator. Each frame's scores take one second of its clock."""

    joins_seams = False

    def __init__(self, setup, monkeypatch):
        self.now, self.steps, self.said, self.done = 0.0, [], [], 0
        self._profile, self._numbers = setup.profiles["fnr-0.1"], itertools.count()
        self._open = threading.Event()
        self.scorer = Scorer(setup, self, Clock(lambda: self.now, lambda: 0))
        self.scorer.wait_until_loaded()
        start, finish = Inspector.start, Inspector.finish

        def started(inspector, frame, profile):
            self.steps.append(f"+{frame.sequence}")
            return start(inspector, frame, profile)

        def finished(inspector, started):
            self.steps.append(f"-{started.frame.sequence}")
            self.now += 1
            if started.frame.name == "stall":
                self.now += 1000
            if started.frame.name == "surprise":
                raise KeyError("scores")
            return finish(inspector, started)

        monkeypatch.setattr(Inspector, "start", started)
        monkeypatch.setattr(Inspector, "finish", finished)

    def waits_for(self, ticket, camera):
        return self._open.wait(60)

    def add_result(self, ticket, result):
        self.said.append((result.fault.reason if result.fault else result.verdict).value)

    def add_fault(self, ticket, camera):
        self.said.append("late")

    def job(self, pixels, allowed=math.inf, waited=0, frozen=None, name=None):
        taken = self.now - waited
        product = SimpleNamespace(profile=lambda camera: self._profile)
        ticket = SimpleNamespace(
            product=product, opened=taken, deadline=taken + allowed, line_stopped=False
        )
        frame = Frame(pixels, sequence=next(self._numbers), captured_clock=taken, name=name)
        return Job(ticket, frame, frozen, lambda: setattr(self, "done", self.done + 1))

    def run(self, *jobs):
        """All are waiting before the first starts."""
        self.steps, self.said, self.done = [], [], 0
        self._open.clear()
        for job in jobs:
            self.scorer.submit(job)
        self._open.set()
        wait_until(lambda: self.done == len(jobs) and self.scorer.busy_since == math.inf)
        return " ".join(self.steps)

    def learn_pace(self):
        for _ in range(DEPTH + 2):
            self.run(self.job(sound(0)))


@pytest.fixture
def bench(setup, monkeypatch):
    bench = Bench(setup, monkeypatch)
    yield bench
    bench.scorer.close(60)


def test_waiting_frames_overlap_and_a_lone_one_waits_for_none(bench):
    assert bench.run(bench.job(sound(0))) == "+0 -0"
    jobs = [bench.job(make(0)) for make in (sound, scratched, sound, sound, scratched)]
    assert bench.run(*jobs) == "+1 +2 +3 -1 +4 -2 +5 -3 -4 -5"
    assert bench.said == ["PASS", "REJECT", "PASS", "PASS", "REJECT"]


def test_a_fault_keeps_its_place_and_harms_no_other_frame(bench):
    frozen = NotInspected(Reason.FROZEN, "again")
    bench.run(
        bench.job(sound(0), name="surprise"),
        bench.job(scratched(1)),
        bench.job(scratched(1), frozen=frozen),
        bench.job(sound(2)[:50]),
        bench.job(sound(3)),
    )
    assert bench.said == ["backend-fault", "REJECT", "frozen", "wrong-size", "PASS"]


def test_a_fault_at_a_seam_costs_one_frame(bench, monkeypatch):
    def join(seam, result, line_stopped):
        if result.frame.sequence == 0:
            raise RuntimeError("the device is lost")
        return result

    bench.joins_seams = True
    monkeypatch.setattr(Seam, "join", join)
    bench.run(bench.job(sound(0)), bench.job(sound(1)))
    assert bench.said == ["backend-fault", "PASS"]


def test_frames_do_not_overlap_where_that_would_use_up_their_deadline(bench):
    bench.learn_pace()
    assert bench.run(*(bench.job(sound(0), allowed=5) for _ in range(2))) == "+5 -5 +6 -6"
    assert bench.run(*(bench.job(sound(0), allowed=7) for _ in range(3))) == "+7 +8 -7 +9 -8 -9"


def test_a_queued_frame_is_given_up_only_if_its_company_would_make_it_late(bench):
    bench.learn_pace()
    bench.run(bench.job(sound(0), allowed=100, waited=98))
    assert bench.said == ["PASS"]
    bench.run(*(bench.job(sound(0), allowed=100, waited=waited) for waited in (98, 50, 0)))
    assert bench.said == ["late", "PASS", "PASS"]


def test_one_stall_does_not_pass_for_the_pace(bench):
    """Or a camera whose frames all come a little stale would have none scored again."""
    bench.learn_pace()
    bench.run(*(bench.job(sound(0), name=name) for name in ("stall", None, None)))
    bench.run(bench.job(sound(0), allowed=100, waited=20))
    assert bench.said == ["PASS"]


def test_very_large_frames_go_one_at_a_time(bench):
    sides = (256, 4096), (2048, 4096), (4096, 8192)
    jobs = (bench.job(np.broadcast_to(np.uint8(0), shape)) for shape in sides)
    assert list(map(bench.scorer.depth_for, jobs)) == [DEPTH, 2, 1]


def test_a_station_overlaps_its_frames_and_keeps_their_order(tmp_path, brake, monkeypatch):
    in_flight, submit, collect = [0], Inspector._submit, Inspector._collect

    def counted(step, call):
        return lambda *given: (in_flight.append(in_flight[-1] + step), call(*given))[1]

    monkeypatch.setattr(Inspector, "_submit", counted(1, submit))
    monkeypatch.setattr(Inspector, "_collect", counted(-1, collect))
    brake.seconds = 0.01
    pictures = [(scratched if number % 3 else sound)(number) for number in range(30)]
    with running_station(tmp_path, source=save(tmp_path / "in", pictures)) as rig:
        assert said(rig.finish()) == ["PASS", "REJECT", "REJECT"] * 10
    assert max(in_flight) == DEPTH


def test_frames_in_flight_on_a_hung_backend_are_each_late_once(tmp_path, brake):
    with running_station(tmp_path, deadline_ms=500) as rig:
        brake.released.clear()
        assert brake.entered.wait(60)
        worker = rig.station._workers["camera"]
        wait_until(lambda: worker._handed_over == worker._room and rig.station._coordinator.idle)
        assert said(rig.catch_up())[-worker._room :] == ["late"] * worker._room
        brake.released.set()
        wait_until(lambda: rig.outcomes[-1].reason is None)
    assert [outcome.views[0].frame for outcome in rig.outcomes] == list(range(len(rig.outcomes)))
