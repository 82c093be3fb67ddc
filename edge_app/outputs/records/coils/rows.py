"""Coils and their defects as rows of the records. Lengths are in mm."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edge_app.station.coils.coil_map import CoilRecord
from edge_app.station.coils.grading import Grade
from edge_app.station.coils.joining import CoilDefect, Numbers, Part
from edge_app.station.coils.settings import Cause
from edge_app.station.coils.side import SideRecord

_MEASURES = "from_mm, to_mm, left_mm, right_mm, area_mm2, score, strip_width_mm, class"


def save_coil(connection: sqlite3.Connection, record: CoilRecord, about: Mapping[str, Any]) -> None:
    """It is ungraded until `save_grade`. `about` is the station, as the certificate names it."""
    kept = {
        "sides": {camera: side.to_json() for camera, side in record.sides.items()},
        "notes": record.notes,
        "profiles": record.profiles,
        "numbers": vars(record.numbers),
        "reading": record.reading,
    }
    row = record.number, record.coil_id, record.began_at, record.length, record.last_sequence
    connection.execute(
        "REPLACE INTO coils VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, NULL)",
        (*row, json.dumps({**kept, **about})),
    )


def save_grade(connection: sqlite3.Connection, grade: Grade, at: float) -> None:
    connection.execute(
        "UPDATE coils SET ended_at = ?, grade = ?, grading = ? WHERE number = ?",
        (at, grade.word, json.dumps(grade.to_json()), grade.number),
    )


def load_coil(connection: sqlite3.Connection, number: int) -> CoilRecord:
    query = "SELECT coil_id, began_at, last_sequence, map FROM coils WHERE number = ?"
    coil_id, began_at, last_sequence, text = connection.execute(query, (number,)).fetchone()
    kept = json.loads(text)
    return CoilRecord(
        number,
        coil_id,
        began_at,
        {camera: SideRecord.from_json(side) for camera, side in kept["sides"].items()},
        {note: Cause(cause) for note, cause in kept["notes"].items()},
        kept["profiles"],
        Numbers(**kept["numbers"]),
        last_sequence,
        kept["reading"] and tuple(kept["reading"]),
    )


def save_defects(
    connection: sqlite3.Connection, coil: int, camera: str, changed: Mapping[int, CoilDefect | None]
) -> None:
    connection.executemany(
        "DELETE FROM coil_defects WHERE coil = ? AND number = ?",
        ((coil, number) for number, defect in changed.items() if defect is None),
    )
    connection.executemany(
        f"REPLACE INTO coil_defects VALUES ({', '.join('?' * 13)})",
        (_row(coil, camera, defect) for defect in changed.values() if defect),
    )


def _row(coil: int, camera: str, one: CoilDefect) -> tuple[object, ...]:
    measures = one.start, one.end, one.left, one.right, one.area, one.score, one.strip_width
    stopped = next((part for part in one.parts if not part.patch), one.parts[0])
    parts = json.dumps(one.parts, separators=(",", ":"))
    return coil, one.number, camera, *measures, one.class_name, stopped.sequence, parts


def load_defects(
    connection: sqlite3.Connection, coil: int, camera: str, low: float, high: float
) -> Iterator[CoilDefect]:
    for number, parts, *measures in connection.execute(
        f"SELECT number, parts, {_MEASURES} FROM coil_defects "
        "WHERE coil = ? AND camera = ? AND to_mm >= ? AND from_mm <= ?",
        (coil, camera, low, high),
    ):
        found = _defect(measures, parts_of(parts))
        found.number, found.settled = number, True
        yield found


def _defect(measures: Sequence[Any], parts: list[Part]) -> CoilDefect:
    start, end, left, right, area, score, width, name = measures
    classes = {name: area} if name else {}
    return CoilDefect(start, end, left, right, area, score, width, classes, parts)


def parts_of(text: str) -> list[Part]:
    return [Part(sequence, tuple(box), *rest) for sequence, box, *rest in json.loads(text)]


def count_defects(connection: sqlite3.Connection, coil: int) -> int:
    query = "SELECT count(*) FROM coil_defects WHERE coil = ?"
    return connection.execute(query, (coil,)).fetchone()[0]


def defects_to_grade(connection: sqlite3.Connection, coil: int) -> Iterator[CoilDefect]:
    """By their starts, and without their parts."""
    query = f"SELECT {_MEASURES} FROM coil_defects WHERE coil = ? ORDER BY from_mm"
    return (_defect(measures, []) for measures in connection.execute(query, (coil,)))


def remove_oldest_coil(connection: sqlite3.Connection, last_sequence: int) -> int:
    """If it is as old as this outcome. The newest stays, to keep its number."""
    oldest = connection.execute(
        "SELECT number FROM coils WHERE number = (SELECT min(number) FROM coils) "
        "AND number < (SELECT max(number) FROM coils) "
        "AND last_sequence <= ?1 AND ?1 > 0",
        (last_sequence,),
    ).fetchall()
    connection.executemany("DELETE FROM coil_defects WHERE coil = ?", oldest)
    connection.executemany("DELETE FROM coils WHERE number = ?", oldest)
    return len(oldest)
