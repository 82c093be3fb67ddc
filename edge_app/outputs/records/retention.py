"""Removing the oldest records, by age and by size, and flushing the rest to the disk."""

import json
import logging
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Callable

from edge_app.outputs.records.ageing import Ageing
from edge_app.outputs.records.coils.rows import remove_oldest_coil
from edge_app.outputs.records.database import NEWEST
from edge_app.outputs.records.open_file import OpenFile
from edge_app.outputs.records.recorder import ADD_EVENT
from edge_app.outputs.records.settings import RecordSettings
from edge_app.outputs.records.tallies import progress, tally_older
from edge_app.system.clock import Clock
from edge_app.system.writer import Writer

log = logging.getLogger(__name__)

REVIEWED_TIMES = 4  # as long as other records, that reviewed outcomes and the tallies are kept
_DAY = 86_400
_SPELL_SECONDS = 1.0
_ROWS, _PICTURES = 500, 8  # that are removed at once, for which their writer has to wait
_NOTE_SECONDS = 3600.0  # for which one event goes on counting what is removed
_REVIEWED = """SELECT sequence FROM (
    SELECT sequence, decision, max(id) FROM reviews WHERE sequence BETWEEN ? AND ? GROUP BY sequence
) WHERE decision != 'undone'"""
_AMONG = "sequence IN (SELECT value FROM json_each(?))"


class Retention(Writer):
    """Rows leave in the order in which they came, whatever times they bear."""

    job = "remove old records"
    grace = 20.0
    period = 5.0  # and so the most that a power cut loses

    def __init__(
        self,
        records: OpenFile,
        evidence: OpenFile,
        settings: RecordSettings,
        record: Callable[[str, str, str], None],
        clock: Clock,
    ) -> None:
        super().__init__()
        self._records, self._evidence = records, evidence
        self._quota = settings.max_gb * 1e9
        self._keep = settings.keep_days * _DAY
        self._clock = clock
        self._ageing = Ageing(self._keep, record, clock)
        self._excess = 0.0  # bytes over the quota
        self._least_excess = math.inf  # at the end of any spell
        self._at_once = _PICTURES  # that give way to the quota
        self._pictures_passed = 0  # up to this number, only reviewed pictures are left
        self._removed: Counter[tuple[str, str]] = Counter()  # by what and why
        self._newest: dict[str, int] = {}  # the highest sequence number removed, by what
        self._note = 0, 0.0, ""  # the event's id, when it was begun, and what it says

    def write(self) -> None:
        stopping = self._stopping.is_set()
        with self._records.transaction() as records:
            self._ageing.mark(records, stopping)
        until = time.monotonic() + _SPELL_SECONDS
        try:
            while not stopping and time.monotonic() < until and self._step():
                time.sleep(0.005)  # lets a writer that waits for the lock have its turn
        finally:
            self._say_what_was_removed()
        self._keep_pace(unfinished=time.monotonic() >= until)
        self._records.flush()
        self._evidence.flush()

    def _keep_pace(self, unfinished: bool) -> None:
        """An old backlog goes at leisure. One that grows would fill the disk."""
        behind = unfinished and self._excess > self._least_excess
        self._least_excess = min(self._least_excess, self._excess)
        self._at_once = min(2 * self._at_once, _ROWS) if behind else _PICTURES
        self.period = 0 if behind else Retention.period

    def _step(self) -> bool:
        """Over the quota, whichever of results and evidence is larger gives way."""
        with self._evidence.transaction() as evidence:
            evidence_bytes = _bytes_used(evidence)
        with self._records.transaction() as records:
            tallied, results_bytes = tally_older(records), _bytes_used(records)
            old, old_event = self._ageing.older_than(records, self._keep)
            very_old, _ = self._ageing.older_than(records, self._keep * REVIEWED_TIMES)
            self._ageing.forget(records, self._keep * REVIEWED_TIMES)
        steps = [
            self._remove_unreviewed_pictures(old, _PICTURES, "keep_days"),
            self._remove_any_pictures(very_old, _PICTURES, "keep_days"),
            self._remove_results(old, "keep_days"),
            self._remove_the_rest(old_event, very_old, "keep_days"),
        ]
        self._excess = excess = max(results_bytes + evidence_bytes - self._quota, 0)
        if excess > 0 and not any(steps):
            steps.append(
                (
                    evidence_bytes > results_bytes
                    and self._crowd_out_pictures(excess, evidence_bytes)
                )
                or self._remove_results(NEWEST, "max_gb")
                or self._remove_the_rest(0, NEWEST, "max_gb")
            )
        if any(steps):
            self._records.shrink()
            self._evidence.shrink()
        return tallied or any(steps)

    def _crowd_out_pictures(self, excess: float, size: int) -> bool:
        """Reviewed pictures may fill half of the places: new ones need room to be reviewed in."""
        with self._evidence.transaction() as evidence:
            reviewed, total = evidence.execute(
                "SELECT total(sequence <= ?), count(*) FROM evidence", (self._pictures_passed,)
            ).fetchone()
        count = min(math.ceil(excess / size * total), self._at_once)
        if 2 * reviewed > total:
            return self._remove_any_pictures(self._pictures_passed, 1, "max_gb")
        return self._remove_unreviewed_pictures(NEWEST, count, "max_gb")

    def _remove_unreviewed_pictures(self, last: int, count: int, why: str) -> bool:
        with self._evidence.transaction() as evidence:
            passing = _oldest(evidence, "evidence", self._pictures_passed, last, count)
        if passing:
            with self._records.transaction() as records:
                found = _unreviewed(records, passing)
            self._remove_pictures(found, why)
            self._pictures_passed = passing[-1]
        return bool(passing)

    def _remove_any_pictures(self, last: int, count: int, why: str) -> bool:
        with self._evidence.transaction() as evidence:
            found = _oldest(evidence, "evidence", 0, last, count)
        self._remove_pictures(found, why)
        return bool(found)

    def _remove_pictures(self, numbers: list[int], why: str) -> None:
        if numbers:
            rows, among = f"FROM evidence WHERE {_AMONG}", (json.dumps(numbers),)
            with self._evidence.transaction() as evidence:
                evidence.execute(f"REPLACE INTO removed SELECT sequence, camera {rows}", among)
                gone = evidence.execute(f"DELETE {rows}", among).rowcount
            self._count("pictures", why, gone, numbers[-1])

    def _remove_results(self, last: int, why: str) -> bool:
        with self._records.transaction() as records:
            _, removed = progress(records)
            passing = _oldest(records, "results", removed, last, _ROWS)
            if not passing:
                return False
            found = _unreviewed(records, passing)
            records.execute(f"DELETE FROM results WHERE {_AMONG}", (json.dumps(found),))
            records.execute("UPDATE progress SET removed = ?", passing[-1:])
        self._count("results", why, len(found), passing[-1])
        with self._evidence.transaction() as evidence:
            evidence.execute(f"DELETE FROM removed WHERE {_AMONG}", (json.dumps(found),))
        return True

    def _remove_the_rest(self, last_event: int, last: int, why: str) -> bool:
        """Events, and what outlasts the other results: reviewed ones, tallies, gaps and coils."""
        with self._records.transaction() as records:
            last = min(last, progress(records)[1])
            found = _oldest(records, "results", 0, last, _ROWS)
            last = found[-1] if found else last
            for table in ("results", "reviews"):
                records.execute(f"DELETE FROM {table} WHERE sequence <= ?", (last,))
            records.execute("DELETE FROM gaps WHERE last <= ?", (last,))
            coils = remove_oldest_coil(records, last)
            tallies = records.execute(
                "DELETE FROM tallies WHERE last <= (SELECT max(last) FROM "
                "(SELECT last FROM tallies WHERE last <= ? ORDER BY 1 LIMIT ?))",
                (last, _ROWS),
            ).rowcount
            events = records.execute(  # the newest stays, or its id would be given out again
                "DELETE FROM events WHERE id <= ? AND id < (SELECT max(id) FROM events) "
                "AND id < (SELECT min(id) FROM events) + ?",
                (last_event, _ROWS),
            ).rowcount
        self._count("reviewed results", why, len(found), last)
        self._count("events", why, events)
        self._count("coils", why, coils)
        if found:
            with self._evidence.transaction() as evidence:
                evidence.execute("DELETE FROM removed WHERE sequence <= ?", (last,))
        return bool(found or tallies or events or coils)

    def _count(self, what: str, why: str, count: int, last: int = 0) -> None:
        if count:
            if self._clock.steady() - self._note[1] > _NOTE_SECONDS and self._note[0]:
                self._removed.clear()
                self._note = 0, 0.0, ""
            self._removed[what, why] += count
            self._newest[what] = last

    def _say_what_was_removed(self) -> None:
        parts = [
            f"{count:,} {what}"
            + (f" up to number {self._newest[what]}" if self._newest[what] else "")
            + f" by {why}"
            for (what, why), count in self._removed.items()
        ]
        event, begun, said = self._note
        detail = f"Removed {', '.join(parts)}."
        if not parts or detail == said:
            return
        with self._records.transaction() as records:
            update = "UPDATE events SET detail = ? WHERE id = ? AND kind = 'retention'"
            if not records.execute(update, (detail, event)).rowcount:
                row = self._clock.wall(), "retention", "station", detail
                event, begun = records.execute(ADD_EVENT, row).lastrowid or 0, self._clock.steady()
                log.info("retention (station): %s", detail)
        self._note = event, begun, detail


def _oldest(
    connection: sqlite3.Connection, table: str, after: int, last: int, count: int
) -> list[int]:
    query = f"SELECT DISTINCT sequence FROM {table} WHERE sequence > ? AND sequence <= ?"
    return [n for (n,) in connection.execute(f"{query} ORDER BY 1 LIMIT ?", (after, last, count))]


def _unreviewed(records: sqlite3.Connection, numbers: list[int]) -> list[int]:
    reviewed = {n for (n,) in records.execute(_REVIEWED, (numbers[0], numbers[-1]))}
    return [number for number in numbers if number not in reviewed]


def _bytes_used(connection: sqlite3.Connection) -> int:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return connection.execute(query).fetchone()[0]
