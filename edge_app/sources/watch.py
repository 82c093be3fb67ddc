"""A watched folder: each image once, and only when it is whole.

The kernel says when a local writer closes a file. Scans find those written before the start or by
another machine, and such a file must lie unchanged for a while. Either must also decode.
"""

import math
import os
import time
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from inotify_simple import flags

from edge_app.sources.inotify import WHOLE, Event, Glance, News
from edge_app.sources.replay import natural_order, read_file
from edge_app.sources.settings import SourceSettings
from edge_app.sources.shot import Shot, Stamp, stamp_of
from edge_app.system.errors import LineguardError, NotInspected, Reason
from edge_app.system.images import holds_picture, is_image, may_hold_picture

SETTLE_SECONDS = 1.0  # unchanged for this long, where no close was heard
DAMAGED_SECONDS = 5.0  # unchanged for this long, and still it does not decode
ABANDONED_SECONDS = 60.0  # unchanged for this long, and still open
_TICK_SECONDS = 0.1
_SCAN_SECONDS = 0.5
_FILE_CLOCK = 5  # CLOCK_REALTIME_COARSE, which dates files to a few milliseconds
_SCAN_SHARE = 0.03  # of the time, at most

_Signature = tuple[int, int, int]


def _signature(stat: os.stat_result) -> _Signature:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


@dataclass(slots=True)
class _Arrival:
    began: float  # the file did not exist before this, to within a tick of the file clock
    seen: float  # it existed by then
    changed: float
    signature: _Signature | None = None
    open: bool = False
    undecodable: bool = False
    missing: bool = False
    closed: Glance | None = None  # what its writer left, which may be a whole picture
    rewritten: tuple[float, float] | None = None  # `began` and `seen` of a writing since then

    @property
    def due(self) -> float:
        if self.open:
            return self.changed + ABANDONED_SECONDS
        return self.changed + (DAMAGED_SECONDS if self.undecodable else SETTLE_SECONDS)


def watch_folder(settings: SourceSettings, done: Mapping[str, Stamp]) -> Iterator[Shot | None]:
    """The images that are there and are not `done`, then each new one."""
    latency = (settings.latency or 0.0) if settings.free_running else 0.0
    try:
        yield from _Watcher(settings.path, latency, done).shots()
    except OSError as error:
        raise LineguardError(
            f"Cannot watch {settings.path}: {error.strerror}. Create or mount the folder, "
            "and let this user read it."
        ) from error


class _Watcher:
    def __init__(self, folder: Path, latency: float, done: Mapping[str, Stamp]) -> None:
        self._folder, self._latency, self._done_before = folder, latency, done
        self._events = News(folder)
        self._identity = folder.stat()
        self._done: dict[str, _Signature] = {}
        self._waiting: dict[str, _Arrival] = {}
        self._ready: OrderedDict[str, _Arrival] = OrderedDict()
        self._news: deque[Shot] = deque()  # of files that were written over or given a new date
        self._scanned = self._next_scan = self._next_tick = -math.inf

    def shots(self) -> Iterator[Shot | None]:
        while True:
            if time.monotonic() >= self._next_scan:
                self._scan()
            if time.monotonic() >= self._next_tick:
                self._promote()
                yield None
            self._hear(0 if self._ready else _TICK_SECONDS)
            while self._news:
                yield self._news.popleft()
            if self._ready and (shot := self._read(*self._ready.popitem(last=False))):
                yield shot

    def _hear(self, seconds: float) -> None:
        for event in self._events.take(seconds):
            self._note(event)

    def _note(self, event: Event) -> None:
        name = event.name
        if not (name and may_hold_picture(name)):
            return
        if event.mask & flags.ATTRIB:  # a copy's dates are set after it is closed
            if name in self._done:
                self._redate(name)
            return
        arrival = self._waiting.pop(name, None) or self._ready.pop(name, None)
        if event.mask & flags.CLOSE_WRITE and name in self._done and not arrival:
            return
        self._done.pop(name, None)
        if event.mask & flags.MOVED_FROM:
            return
        if arrival and not arrival.closed and event.mask & (flags.CREATE | flags.MOVED_TO):
            arrival = None  # a scan was quicker than this news, but knows less of its time
        arrival = arrival or _Arrival(self._began(event), event.clock, event.clock)
        if arrival.closed and not (arrival.rewritten or event.mask & flags.CLOSE_WRITE):
            arrival.rewritten = self._began(event), event.clock
        whole = event.mask & WHOLE and is_image(Path(name))  # any other may yet be renamed
        if whole:
            self._notice_loss(name, arrival, event)
            if arrival.open or event.mask & flags.MOVED_TO:
                arrival.closed = event.glance
        arrival.changed, arrival.undecodable, arrival.signature = event.clock, False, None
        arrival.open = bool(event.mask & flags.MODIFY)
        (self._ready if whole else self._waiting)[name] = arrival

    def _notice_loss(self, name: str, arrival: _Arrival, event: Event) -> None:
        """A file that is written twice has lost a picture, unless the second writing only added."""
        first, again, arrival.rewritten = arrival.closed, arrival.rewritten, None
        if not (first and again):
            return
        # An empty one may have been caught just as the second writing cut it short.
        longer = event.glance and event.glance.size > first.size > 0
        if not (longer and Glance.at(self._folder / name, first.size) == first):
            fault = NotInspected(Reason.DROPPED, f"{name} was written over before it could be read")
            self._news.append(self._timed(Shot(None, name, fault), arrival))
            arrival.began, arrival.seen = again

    def _redate(self, name: str) -> None:
        with suppress(FileNotFoundError):
            stat = (self._folder / name).stat()
            self._waiting.pop(name, None)
            if self._done[name] != _signature(stat):
                self._done[name] = _signature(stat)
                self._news.append(Shot(None, name, count=0, stamp=stamp_of(stat)))

    def _began(self, event: Event) -> float:
        """On a busy machine, the file's own time shows that the news of it came late."""
        try:
            age = time.time() - (self._folder / event.name).stat().st_ctime
        except FileNotFoundError:
            return event.clock
        return min(event.clock, time.monotonic() - age + time.clock_getres(_FILE_CLOCK))

    def _scan(self) -> None:
        began = time.monotonic()
        if not os.path.samestat(self._folder.stat(), self._identity):
            raise LineguardError(f"{self._folder} was replaced or unmounted.")
        present, new = set(), []
        with os.scandir(self._folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    stat = entry.stat()
                    present.add(entry.name)
                    changed = self._done.get(entry.name) != _signature(stat)
                    if changed and may_hold_picture(entry.name) and entry.is_file():
                        new.append((entry.name, stat))
        ended = time.monotonic()
        self._done = {name: known for name, known in self._done.items() if name in present}
        self._hear(0)
        for name, stat in sorted(new, key=lambda f: (f[1].st_ctime_ns, natural_order(f[0]))):
            if name in self._waiting or name in self._ready:
                continue
            if self._done_before.get(name) == stamp_of(stat):
                self._done[name] = _signature(stat)
            else:
                self._waiting[name] = _Arrival(self._scanned, ended, began, _signature(stat))
        self._scanned, self._done_before = began, {}
        self._next_scan = began + max(_SCAN_SECONDS, (time.monotonic() - began) / _SCAN_SHARE)

    def _promote(self) -> None:
        now = time.monotonic()
        self._next_tick = now + _TICK_SECONDS
        for name in [name for name, arrival in self._waiting.items() if now >= arrival.due]:
            self._ready[name] = self._waiting.pop(name)

    def _read(self, name: str, arrival: _Arrival) -> Shot | None:
        path = self._folder / name
        try:
            before = path.stat()
            if path.is_dir() or self._done.get(name) == _signature(before):
                return None
            if not holds_picture(path):
                self._done[name] = _signature(before)
                return None
            shot = read_file(path)
            after = _signature(path.stat())
        except FileNotFoundError:
            if not arrival.missing:  # it may have been renamed, with the news on its way
                arrival.missing, arrival.changed, arrival.open = True, time.monotonic(), False
                self._waiting[name] = arrival
                return None
            fault = NotInspected(Reason.DROPPED, f"{name} was removed before it could be read")
            return self._timed(Shot(None, name, fault), arrival) if is_image(path) else None
        if self._events.has_writing(name):  # which may be what was read, and would be read again
            self._waiting[name] = arrival
            return None
        changed = after != (arrival.signature or _signature(before))
        if arrival.closed and not (changed or arrival.signature):  # the news may be on its way
            changed = Glance.at(path) != arrival.closed
        if changed or (shot.fault and not arrival.undecodable and not arrival.open):
            arrival.changed, arrival.signature = time.monotonic(), after
            arrival.undecodable = not changed
            arrival.closed = arrival.closed if changed else None
            self._waiting[name] = arrival
            return None
        if arrival.open:
            fault = NotInspected(Reason.UNREADABLE, f"{name} was never closed by its writer")
            shot = Shot(None, name, fault)
        self._done[name], shot.stamp = after, stamp_of(before)
        return self._timed(shot, arrival)

    def _timed(self, shot: Shot, arrival: _Arrival) -> Shot:
        shot.earliest, shot.latest = arrival.began - self._latency, arrival.seen
        return shot
