import sqlite3
from contextlib import closing
from datetime import datetime, timezone

import cv2
import numpy as np

from tests.edge_app.outputs.web.served import OPERATOR, VIEWER, served_station
from tests.edge_app.station.scenes import save, scratched, sound


def test_search_review_and_summary_on_a_running_station(tmp_path):
    source = save(tmp_path / "in", [scratched(0), sound(1), scratched(2), scratched(3)])
    with served_station(tmp_path, mode="parts", source=source) as rig:
        http, outcomes = rig.http, []
        for part, coil in zip("abcd", "XXYY", strict=True):
            rig.station.set_coil(coil, "test")
            outcomes.append(rig.inspect(part))
        rig.wait_until(lambda: rig.history.evidence(4, "camera") and rig.history.outcome(4))

        def found(query):
            answer = http.get(f"/api/rejects?{query}")
            assert answer.status_code == 200, answer.text
            return [outcome["sequence"] for outcome in answer.json()]

        third = datetime.fromtimestamp(outcomes[2].decided_at - 1e-5, timezone.utc).isoformat()
        for query, numbers in {
            "coil=&part=&product=&class=&since=&until=&before=&verdict=": [4, 3, 1],
            "coil=Y&product=default&class=defect": [4, 3],
            "part=b": [],
            "part=b&verdict=any": [2],
            "verdict=pass&verdict=REJECT&before=3": [2, 1],
            "number=3": [3],
            "after=1&order=oldest&limit=1": [3],
            f"since={third}": [4, 3],
            f"until={outcomes[2].decided_at}": [1],
            "coil=' OR 1 --": [],
        }.items():
            assert found(query) == numbers, query
        for bad in ("since=noon", "since=nan", "until=1e300", "verdict=ok", f"after={2**64}"):
            assert http.get(f"/api/rejects?{bad}").status_code == 422, bad
        for number in (0, -(10**30), 10**30):
            assert http.get(f"/api/outcomes/{number}").status_code == 404
            assert http.get(f"/api/outcomes/{number}/evidence?camera=camera").status_code == 404

        def review(number, headers=OPERATOR, **body):
            return http.put(f"/api/outcomes/{number}/review", json=body, headers=headers)

        refused = [
            review(1, {}, decision="good"),
            review(1, VIEWER, decision="good"),
            review(2, decision="good"),
            review(9, decision="good"),
            review(1, decision="good", **{"class": "pit"}),
            review(1, decision="new", **{"class": "a\nb"}),
            http.delete("/api/outcomes/1/review", headers=OPERATOR),
            http.delete("/api/outcomes/1/review"),
        ]
        assert [answer.status_code for answer in refused] == [
            401,
            403,
            409,
            404,
            409,
            422,
            409,
            401,
        ]
        first = review(1, decision="good").json()
        review(3, decision="new", **{"class": "blister"})
        http.delete("/api/outcomes/3/review", headers=OPERATOR)
        record = http.get("/api/outcomes/1").json()
        assert (record["verdict"], record["review"]) == ("REJECT", first)
        assert first["actor"].startswith("mes (web") and first["part_id"] == "a"
        feed = http.get(f"/api/reviews?after={first['id']}").json()
        assert [(one["decision"], one["class"]) for one in feed] == [
            *(("new", "blister"), ("undone", None))
        ]
        queue = http.get("/api/reviews/queue?limit=1").json()
        assert (queue["waiting"], queue["outcomes"][0]["sequence"]) == (2, 3)
        assert (found("unreviewed=true"), found("decision=good")) == ([4, 3], [1])
        summary = http.get("/api/summary?since=&product=default").json()
        assert (summary["yield"], summary["reviews"]["overruled"]) == (0.25, 1)

        png = http.get("/api/outcomes/1/evidence?camera=camera&full=true&overlay=false").content
        assert (cv2.imdecode(np.frombuffer(png, np.uint8), 0) == scratched(0)).all()
        with (
            closing(sqlite3.connect(tmp_path / "data/evidence.sqlite", timeout=60)) as other,
            other,
        ):
            other.execute("DELETE FROM evidence WHERE sequence = 4")
            other.execute("INSERT INTO removed VALUES (4, 'camera')")
        answers = [http.get(f"/api/outcomes/{n}/evidence?camera=camera") for n in (2, 3, 4)]
        assert [answer.status_code for answer in answers] == [404, 200, 410]
        newest, older = http.get("/api/events?kind=coil").json()
        assert http.get(f"/api/events?kind=coil&before={newest['id']}").json() == [older]
        assert http.get(f"/api/events?after={older['id']}&order=oldest").json()[0] == newest
