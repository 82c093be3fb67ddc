"""Removing the oldest records, by age and by size, and flushing the rest to the disk."""

import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path

from pydantic import Field

from edge_app.documents import Document
from edge_app.station.records.database import EVIDENCE, RECORDS
from edge_app.station.records.writer import Writer

_DAY = 86_400
_SPELL_SECONDS = 1.0
# Rows are removed in small transactions, so that the writers wait only for a moment.
_DELETE = {
    "results": "DELETE FROM results WHERE sequence IN "
    "(SELECT sequence FROM results WHERE decided_at < ? ORDER BY decided_at LIMIT 500)",
    "evidence": "DELETE FROM evidence WHERE rowid IN "
    "(SELECT rowid FROM evidence WHERE decided_at < ? ORDER BY decided_at LIMIT 8)",
    "events": "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE at < ? LIMIT 500)",
    "gaps": "DELETE FROM gaps WHERE until < ?",
}


class RecordSettings(Document):
    keep_days: float = Field(90, gt=0)
    max_gb: float = Field(10, gt=0)  # results and evidence together
    evidence: bool = True


class Retention(Writer):
    job = "remove old records"
    period = 5.0  # and so the most that a power cut loses

    def __init__(self, folder: Path, settings: RecordSettings) -> None:
        super().__init__()
        self._folder = folder
        self._settings = settings

    def write(self) -> None:
        until = time.monotonic() + _SPELL_SECONDS
        with ExitStack() as stack:
            tables = {
                table: stack.enter_context(closing(database.write(self._folder)))
                for table, database in (("results", RECORDS), ("evidence", EVIDENCE))
                if (self._folder / f"{database.file}-wal").exists()
                or (database is EVIDENCE and (self._folder / database.file).exists())
            }
            while time.monotonic() < until and self._remove_some(tables):
                time.sleep(0.005)  # lets a writer that waits for the lock have its turn
            for connection in tables.values():
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _remove_some(self, tables: dict[str, sqlite3.Connection]) -> bool:
        """Over the quota, whichever of results and evidence is larger gives way."""
        if not tables:
            return False
        sizes = {table: _bytes_used(connection) for table, connection in tables.items()}
        limits = dict.fromkeys(tables, time.time() - self._settings.keep_days * _DAY)
        if "results" in tables:
            limits["events"] = limits["gaps"] = limits["results"]
        if sum(sizes.values()) > self._settings.max_gb * 1e9:
            limits[max(sizes, key=sizes.__getitem__)] = float("inf")
        removed = False
        for table, before in limits.items():
            connection = tables.get(table) or tables["results"]
            with connection:
                count = connection.execute(_DELETE[table], (before,)).rowcount
            if count:
                connection.executescript("PRAGMA incremental_vacuum")
                removed = True
        return removed


def _bytes_used(connection: sqlite3.Connection) -> int:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return connection.execute(query).fetchone()[0]
