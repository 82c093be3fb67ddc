"""The two SQLite files. Evidence has its own, so that a large picture never delays a result."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from edge_app.outputs.records.schema import EVIDENCE_STEPS, RECORD_STEPS
from edge_app.system.errors import LineguardError

NEWEST = 2**63 - 1  # above every sequence number and id
_LOG_BYTES = 16_000_000

Columns = dict[str, str | None]  # each one's default, as SQL


class Unreadable(LineguardError):
    """SQLite could not read a file."""


@dataclass(frozen=True)
class Database:
    file: str
    steps: tuple[str, ...]
    page_bytes: int = 4096  # of a new file. Large pages halve the cost of writing a picture

    @contextmanager
    def reading(self, folder: Path) -> Iterator[sqlite3.Connection]:
        """One moment's view, in the newest format. It changes no file, and needs none to exist."""
        try:
            with closing(self._open_to_read(folder)) as connection:
                connection.execute("BEGIN")
                if self.format(connection, folder) < len(self.steps):
                    self._show_as_newest(connection)
                connection.row_factory = sqlite3.Row
                yield connection
        except sqlite3.Error as error:
            raise Unreadable(
                f"Cannot read {folder / self.file}: {error}. "
                "Check the disk, and that this user may read that folder's files."
            ) from error

    def write(self, folder: Path, patience: float = 1) -> sqlite3.Connection:
        """A commit survives a kill at once, and a power cut from the next flush."""
        connection = sqlite3.connect(folder / self.file, timeout=patience, check_same_thread=False)
        try:
            taken = self.format(connection, folder)
            if not taken:
                connection.executescript(
                    f"PRAGMA page_size = {self.page_bytes};"
                    "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                )
            for number, step in enumerate(self.steps[taken:], taken + 1):
                connection.executescript(f"BEGIN; {step} PRAGMA user_version = {number}; COMMIT;")
            pages = _LOG_BYTES // connection.execute("PRAGMA page_size").fetchone()[0]
            connection.executescript(
                f"PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = {pages};"
                f"PRAGMA journal_size_limit = {_LOG_BYTES}; PRAGMA secure_delete = OFF;"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def format(self, connection: sqlite3.Connection, folder: Path) -> int:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > len(self.steps):
            raise LineguardError(
                f"{folder / self.file} was written by a newer lineguard: upgrade this one."
            )
        return version

    def _open_to_read(self, folder: Path) -> sqlite3.Connection:
        path = (folder / self.file).resolve()
        if not path.exists():
            return sqlite3.connect(":memory:")
        # With no log beside it no station has the file open, and here SQLite could not make one.
        still = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={still:d}", uri=True)

    def _show_as_newest(self, connection: sqlite3.Connection) -> None:
        """Temporary views hide the tables of the same name."""
        found = _tables(connection)
        for table, columns in _tables_after(self.steps).items():
            own = found.get(table, {})
            if own.keys() != columns.keys():
                shown = (c if c in own else f"{d or 'NULL'} AS {c}" for c, d in columns.items())
                source = f"FROM main.{table}" if own else "WHERE 0"
                connection.execute(f"CREATE TEMP VIEW {table} AS SELECT {','.join(shown)} {source}")


def _tables(connection: sqlite3.Connection) -> dict[str, Columns]:
    tables: dict[str, Columns] = {}
    for table, column, default in connection.execute(
        "SELECT t.name, c.name, c.dflt_value FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' ORDER BY c.cid"
    ):
        tables.setdefault(table, {})[column] = default
    return tables


@cache
def _tables_after(steps: tuple[str, ...]) -> dict[str, Columns]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("".join(steps))
        return _tables(connection)


def storable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which SQLite would refuse."""
    return text.encode(errors="backslashreplace").decode()


RECORDS = Database("records.sqlite", RECORD_STEPS)
EVIDENCE = Database("evidence.sqlite", EVIDENCE_STEPS, 16_384)
