"""The real writers round made-up outcomes and a clock that the test moves. No thread runs."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from edge_app.inspection.frame import Frame
from edge_app.inspection.verdicts import Defect, Verdict
from edge_app.outputs.records.database import EVIDENCE, RECORDS
from edge_app.outputs.records.evidence import EvidenceWriter
from edge_app.outputs.records.history import History
from edge_app.outputs.records.open_file import OpenFile
from edge_app.outputs.records.recorder import Recorder
from edge_app.outputs.records.retention import Retention
from edge_app.outputs.records.reviews import Reviews
from edge_app.outputs.records.settings import RecordSettings
from edge_app.station.outcome import Outcome, View
from edge_app.station.sinks import Delivery
from edge_app.system.clock import Clock
from edge_app.system.errors import Reason

DAY = 86_400
START = 1_800_000_000.0  # on the hour, in UTC
FORMAT_1 = Path(__file__).parent / "format_1"
BOX = 8, 4, 6, 10


def noise(seed, shape=(32, 48)):
    return np.random.default_rng(seed).normal(120, 3, shape).astype(np.uint8)


def format_1(folder):
    folder.mkdir(exist_ok=True)
    for dump in FORMAT_1.glob("*.sql"):
        with closing(sqlite3.connect(folder / f"{dump.stem}.sqlite")) as connection:
            connection.executescript(dump.read_text())
    return folder


class Books:
    def __init__(self, folder, wall=START, **settings):
        self.steady, self.wall = 0.0, wall
        clock = Clock(lambda: self.steady, lambda: self.wall)
        self.history, self.reviews = History(folder), Reviews(folder)
        self.sequence = self.history.accounted()
        self.files = [OpenFile(one, folder, self.event, clock) for one in (RECORDS, EVIDENCE)]
        self.recorder = Recorder(self.files[0], self.sequence + 1, clock)
        self.evidence = EvidenceWriter(self.files[1], self.event, clock)
        self.retention = Retention(*self.files, RecordSettings(**settings), self.event, clock)

    def event(self, *event):
        self.recorder.add_event(*event)

    def add(
        self,
        verdict="PASS",
        classes=(None,),
        pixels=None,
        box=BOX,
        cameras=("top",),
        waited=0,
        **fields,
    ):
        """Only an outcome with `pixels` has evidence. Its deadline is 1 s."""
        self.sequence += 1
        verdict = Verdict(verdict)
        reason = Reason.LATE if verdict is Verdict.NOT_INSPECTED else None
        defects = [Defect(box, 60, 0.9, name) for name in classes if verdict.stops]
        about = (
            0,
            None,
            self.wall - waited,
            (48, 32),
            "guard-0.1",
            "r",
            "m",
            "openvino",
            "fp32",
            0,
            False,
        )
        listed = tuple(defect.to_json() for defect in defects)
        views = tuple(View(name, verdict, reason, None, *about, listed) for name in cameras)
        outcome = Outcome(self.sequence, self.wall, verdict, reason, "guard-0.05", views, **fields)
        repeats = None
        if pixels is not None:
            repeats = self.evidence.add(_with_evidence(outcome, pixels, defects))
        self.recorder.add(outcome, repeats)
        return outcome

    def write(self):
        while self.recorder._outcomes or self.recorder._events:
            self.recorder.write()
        self.recorder.write()
        while self.evidence._waiting:
            self.evidence.write()

    def run(self, seconds=0):
        """Let time pass, with retention at work before and after."""
        self.write()
        self.retention.write()
        self.steady += seconds
        self.wall += seconds
        self.retention.write()
        while self.retention._step():
            self.retention.write()
        self.write()

    def numbers(self):
        return sorted({row["sequence"] for row in self.history.results()})

    def details(self, kind):
        return [event["detail"] for event in self.history.events(-1, kinds=[kind])]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.write()
        for file in self.files:
            file.close()


def _with_evidence(outcome, pixels, defects):
    mask, flagged = np.zeros((2, *pixels.shape[:2]), bool)
    for x, y, width, height in (defect.box for defect in defects):
        mask[y : y + height, x : x + width] = flagged[:, x : x + width] = True
    results = tuple(
        SimpleNamespace(
            frame=Frame(pixels, view.camera),
            verdict=view.verdict,
            defects=defects,
            flagged=flagged,
            defect_mask=mask,
        )
        for view in outcome.views
    )
    model = SimpleNamespace(preprocessing=SimpleNamespace(bit_depth=8 * pixels.itemsize))
    setups = {v.camera: SimpleNamespace(bundle=SimpleNamespace(model=model)) for v in outcome.views}
    ticket = SimpleNamespace(product=SimpleNamespace(cameras=setups), opened=0, deadline=1)
    return Delivery(ticket, outcome, 0, results)
