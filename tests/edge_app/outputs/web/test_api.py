import base64
import itertools
import json
import os
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

from edge_app.outputs.web import live
from tests.edge_app.outputs.web.served import OPERATOR, events, served_station
from tests.edge_app.station.rig import FRAME_SIZE, simulator, stand_in
from tests.edge_app.station.scenes import save, sound


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    with served_station(folder, mode="parts", source=simulator(defect_rate=1)) as rig:
        yield rig


def inspect(rig, part_id):
    return rig.http.post("api/parts", json={"part_id": part_id}, headers=OPERATOR).json()


def state(rig):
    return rig.http.get("api/state").json()


def reject(rig):
    outcomes = (inspect(rig, f"part {number}") for number in range(100))
    return next(outcome for outcome in outcomes if outcome["views"][0]["flagged_pixels"] > 30)


def decode(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def is_marked(jpeg):
    return np.ptp(decode(jpeg), axis=2).max() > 20


def stream_events(response):
    lines = filter(None, response.iter_lines())
    for kind, data in zip(lines, lines, strict=False):
        yield kind.removeprefix("event: "), json.loads(data.removeprefix("data: "))


def test_a_trigger_is_answered_with_its_own_outcome(parts):
    answer = inspect(parts, "A-17 <b>é</b>")
    outcome = parts.catch_up()[-1]
    assert (answer["part_id"], answer["sequence"]) == ("A-17 <b>é</b>", outcome.sequence)
    assert (answer["verdict"], answer["ok"]) == (outcome.verdict.value, outcome.ok)
    parts.wait_until(lambda: (state(parts)["shown"] or {}).get("sequence") == outcome.sequence)


def test_a_switch_decides_the_very_next_part_and_is_recorded_with_its_author(parts):
    for name in ("fnr-0.2", "fnr-0.05", "fnr-0.1"):
        assert parts.http.put("api/profile", json={"name": name}, headers=OPERATOR).is_success
        assert inspect(parts, "next")["views"][0]["profile"] == name
    listed = parts.http.get("api/profiles").json()
    assert [profile["name"] for profile in listed if profile["active"]] == ["fnr-0.1"]
    assert events(parts, "profile")[0]["actor"] == "mes (web, 127.0.0.1)"


def test_coil_batch_line_and_doubt_can_be_set(parts):
    parts.station.raise_doubt("The light has dimmed.")
    parts.http.put("api/coil", json={"coil_id": "C-9"}, headers=OPERATOR)
    parts.http.put("api/line", json={"stopped": True}, headers=OPERATOR)
    parts.http.put("api/batch", json={"batch_id": "B-4"}, headers=OPERATOR)
    now = state(parts)
    assert (now["coil_id"], now["batch_id"], now["line_stopped"]) == ("C-9", "B-4", True)
    assert now["doubt"] == "The light has dimmed."
    parts.http.put("api/line", json={"stopped": False}, headers=OPERATOR)
    parts.http.post("api/doubt/acknowledge", headers=OPERATOR)
    assert parts.station.state().doubt is None
    assert events(parts, "acknowledge")[0] in parts.http.get("api/events").json()


def test_a_refused_profile_stops_inspection_until_a_valid_one_is_chosen(parts):
    active = parts.station.state().active_profile
    refused = parts.http.put("api/profile", json={"name": "fdr-0.5"}, headers=OPERATOR)
    ready = parts.station.state().ready
    parts.http.put("api/profile", json={"name": active}, headers=OPERATOR)
    assert refused.status_code == 409 and "Choose from fnr-0.05" in refused.json()["detail"]
    assert not ready and parts.station.state().ready


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("api/profile", '{"nmae": "fnr-0.1"}', 422, "did you mean 'name'"),
        ("api/profile", "{", 422, "JSON"),
        ("api/coil", '{"coil_id": "a\\nb"}', 409, "printable"),
        ("api/coil", '{"coil_id": "\\ud800"}', 422, "coil_id"),
        ("api/product", "{}", 422, "name or its number"),
        ("api/product", '{"number": true}', 422, "number"),
        ("api/line", '{"stopped": "perhaps"}', 422, "stopped"),
    ],
)
def test_a_bad_change_names_its_cause(parts, path, body, status, cause):
    headers = {**OPERATOR, "Content-Type": "application/json"}
    response = parts.http.put(path, content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_rejects_are_paged_and_have_evidence(parts):
    _, newer = reject(parts), reject(parts)["sequence"]
    older = max(o.sequence for o in parts.catch_up() if o.verdict.stops and o.sequence < newer)
    path = f"api/outcomes/{newer}"
    parts.wait_until(lambda: parts.http.get(f"{path}/evidence?camera=camera").is_success)
    parts.wait_until(lambda: parts.http.get(path).is_success)
    for query, wanted in (("limit=1", newer), (f"limit=1&before={newer}", older)):
        assert [r["sequence"] for r in parts.http.get(f"api/rejects?{query}").json()] == [wanted]
    assert is_marked(parts.http.get(f"{path}/evidence?camera=camera").content)
    assert not is_marked(parts.http.get(f"{path}/evidence?camera=camera&overlay=false").content)
    for missing in (f"{path}/evidence?camera=other", f"api/outcomes/{10**30}"):
        assert parts.http.get(missing).status_code == 404


def test_a_picture_is_encoded_once_for_all_viewers_and_never_for_none(parts, monkeypatch):
    encoded = []
    encode = live.encode_picture
    monkeypatch.setattr(live, "encode_picture", lambda *a: encoded.append(a[0]) or encode(*a))
    reject(parts)
    beat = parts.station.state().heartbeat
    parts.wait_until(lambda: parts.station.state().heartbeat > beat + 600)  # a few ticks
    assert not encoded
    with ExitStack() as stack:
        viewers = [stack.enter_context(parts.http.stream("GET", "api/live")) for _ in range(3)]
        for viewer in viewers:
            seen = list(itertools.islice(stream_events(viewer), 3))
            assert [kind for kind, _ in seen] == ["pictures", "state", "state"]
            jpeg = base64.b64decode(seen[0][1][0]["jpeg"])
            assert is_marked(jpeg)
            assert decode(jpeg).shape[1::-1] == FRAME_SIZE
    assert parts.http.get("api/picture").content == jpeg
    (picture,), (result,) = encoded, parts.evidence[parts.outcomes[-1].sequence]
    assert picture.pixels is result.frame.pixels
    parts.wait_until(lambda: "lineguard_viewers 0.0" in parts.http.get("metrics").text)


def test_each_camera_of_a_strip_has_its_picture_and_a_lost_one_fails_health(tmp_path):
    bundle = str(stand_in(tmp_path / "bundle"))
    (tmp_path / "inbox").mkdir()
    cameras = [
        {"name": "top", "source": simulator(defect_rate=0), "bundle": bundle},
        {"name": "bottom", "source": "watch:inbox", "bundle": bundle},
    ]
    with served_station(tmp_path, cameras=cameras) as rig:
        rig.wait_until(lambda: rig.http.get("health").status_code == 200)
        rig.wait_until(lambda: rig.http.get("api/picture?camera=top").is_success)
        assert rig.http.get("api/picture?camera=bottom").status_code == 404
        assert rig.http.get("health").json()["status"] != "PASS"
        (tmp_path / "inbox").rmdir()
        rig.wait_until(lambda: rig.http.get("health").status_code == 503)


def test_a_file_name_that_is_not_utf_8_does_not_break_the_state(tmp_path):
    folder = tmp_path / "in"
    save(folder, [sound(0)])
    (folder / "000.png").rename(folder / os.fsdecode(b"Pr\xfcfung.png"))
    with served_station(tmp_path, mode="parts", source=str(folder)) as rig:
        part = rig.http.post("api/parts", json={"part_id": "a"}, headers=OPERATOR)
        assert part.json()["verdict"] == "PASS"
        view = rig.wait_until(lambda: rig.http.get("api/state").json()["cameras"][0]["view"])
        assert view["frame_name"].startswith("Pr")
