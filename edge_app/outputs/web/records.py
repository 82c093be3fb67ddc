"""The routes of the records: search, evidence, events, reviews and the summary."""

import asyncio
import math
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from edge_app.inspection.verdicts import Verdict
from edge_app.outputs.records.database import NEWEST
from edge_app.outputs.records.history import History, Marks, Record
from edge_app.outputs.records.reviews import Decision, Reviews, checked_class
from edge_app.outputs.records.search import UNREVIEWED, Search
from edge_app.outputs.records.summary import summarise
from edge_app.outputs.web.access import Access, signature
from edge_app.outputs.web.picture import encode_jpeg
from edge_app.outputs.web.rate_limit import RateLimit
from edge_app.outputs.web.ration import Ration
from edge_app.outputs.web.sessions import Caller
from edge_app.outputs.web.wire import AsciiJson
from edge_app.system.images import encode_png

_LATEST_TIME = 2.5e11  # the year 9892


def _seconds(given: Any) -> float:
    """An offset's plus sign arrives as a space unless it was escaped."""
    try:
        seconds = float(given)
    except ValueError:
        day, clock = given[:11], given[11:].replace(" ", "+").replace("Z", "+00:00")
        try:
            seconds = datetime.fromisoformat(day + clock).timestamp()
        except (ValueError, OverflowError):
            raise ValueError("give Unix seconds, or a time such as 2027-01-31T06:00") from None
    if not 0 <= seconds < _LATEST_TIME:
        raise ValueError("give a time from 1970 on; a number is Unix seconds, not milliseconds")
    return seconds


def _blank_is_absent(given: Any) -> Any:
    return None if given == "" else given


Blank = BeforeValidator(_blank_is_absent)
Limit = Annotated[int, Query(ge=1, le=200)]
Bound = Annotated[Annotated[int, Field(ge=0, le=NEWEST)] | None, Blank]
Text = Annotated[Annotated[str, Field(max_length=1000)] | None, Blank]
Time = Annotated[Annotated[float, BeforeValidator(_seconds)] | None, Blank]
Order = Literal["newest", "oldest"]
Wanted = Annotated[
    Literal["PASS", "REVIEW", "NOT_INSPECTED", "REJECT", "ANY", ""], BeforeValidator(str.upper)
]


class Judgement(BaseModel):
    model_config = ConfigDict(extra="forbid")

    decision: Decision
    class_name: Annotated[str | None, AfterValidator(checked_class)] = Field(None, alias="class")


def _period(since: float | None, until: float | None) -> tuple[float, float]:
    return -math.inf if since is None else since, math.inf if until is None else until


def _on_record(history: History, sequence: int) -> Record:
    if record := history.record(sequence):
        return record
    raise HTTPException(404, history.why_missing(sequence))


def record_routes(history: History, access: Access) -> APIRouter:
    router = APIRouter(tags=["records"], dependencies=[Depends(access.watcher)])
    router.include_router(_reading_routes(history))
    router.include_router(_review_routes(history, access))
    return router


def _reading_routes(history: History) -> APIRouter:
    router = APIRouter()
    ration = Ration()
    drawing = asyncio.Lock()  # a page of pictures takes one core from inspection, never more

    @router.get("/api/rejects")
    async def rejects(
        coil: Text = None,
        part: Text = None,
        batch: Text = None,
        product: Text = None,
        class_name: Annotated[Text, Query(alias="class")] = None,
        since: Time = None,
        until: Time = None,
        verdict: Annotated[list[Wanted] | None, Query(max_length=5)] = None,
        number: Bound = None,
        unreviewed: bool = False,
        decision: Annotated[Decision | None, Blank] = None,
        before: Bound = None,
        after: Bound = None,
        order: Order = "newest",
        limit: Limit = 20,
    ) -> AsciiJson:
        """The outcomes that meet all that is given: REVIEW and REJECT, unless `verdict` says."""
        wanted = tuple(one for one in Verdict if {one.value, "ANY"} & set(verdict or ()))
        after, before = after or 0, before or NEWEST
        if number is not None:
            after, before = max(after, number - 1), min(before, number + 1)
        standing = UNREVIEWED if unreviewed else decision and decision.value
        search = Search(
            wanted or Search.verdicts,
            coil,
            part,
            batch,
            product,
            class_name,
            standing,
            *_period(since, until),
            after=after,
            before=before,
            oldest_first=order == "oldest",
        )
        return await ration.run(
            lambda: AsciiJson([r.to_json() for r in history.find(search, limit)])
        )

    @router.get("/api/outcomes/{sequence}")
    def outcome(sequence: int) -> dict[str, Any]:
        """The record of one frame of a strip, or of one part."""
        return _on_record(history, sequence).to_json()

    @router.get("/api/outcomes/{sequence}/evidence", response_class=Response)
    async def evidence(
        sequence: int,
        camera: str,
        side: Annotated[int, Query(ge=16, le=4096)] = 1600,
        overlay: bool = True,
        marks: Marks = "defects",
        full: bool = False,
    ) -> Response:
        """A stopped frame: a JPEG of at most `side` pixels, or with `full` a full-size PNG."""

        def draw() -> Response:
            kept = history.evidence(sequence, camera)
            if kept and full:
                return Response(
                    encode_png(kept.picture(NEWEST, overlay, marks)), media_type="image/png"
                )
            if kept:
                jpeg = encode_jpeg(kept.picture(side, overlay, marks), quality=92)
                return Response(jpeg, media_type="image/jpeg")
            record = _on_record(history, sequence)
            removed = record.pictures.get(camera) == "removed"
            raise HTTPException(410 if removed else 404, record.why_no_picture())

        async with drawing:
            return await asyncio.to_thread(draw)

    @router.get("/api/events")
    def events(
        limit: Limit = 50,
        before: Bound = None,
        after: Bound = None,
        order: Order = "newest",
        kind: Annotated[list[str] | None, Query(max_length=50)] = None,
    ) -> list[dict[str, Any]]:
        """Who changed what and when, with alarms, kills and gaps. The bounds are ids."""
        kinds = list(filter(None, kind or ()))
        return history.events(limit, after or 0, before or NEWEST, order == "oldest", kinds)

    @router.get("/api/summary")
    async def summary(since: Time = None, until: Time = None, product: Text = None) -> AsciiJson:
        """Yield, the trend by hour, classes, reasons, reviews, gaps and switches of a period."""
        period = _period(since, until)
        return await ration.run(lambda: AsciiJson(summarise(history, *period, product)))

    return router


def _review_routes(history: History, access: Access) -> APIRouter:
    router = APIRouter()
    reviews, pace = Reviews(history.folder), RateLimit("reviews", 600, 60)

    def reviewer(request: Request, caller: Annotated[Caller, Depends(access.operator)]) -> str:
        pace.take(caller.name)
        return signature(caller.name, request)

    Reviewer = Annotated[str, Depends(reviewer)]

    @router.get("/api/reviews/queue")
    def queue(product: Text = None, after: Bound = None, limit: Limit = 20) -> dict[str, Any]:
        """The REVIEW and REJECT outcomes that no one has decided, oldest first."""
        waiting, records = history.queue(product, after or 0, limit)
        return {"waiting": waiting, "outcomes": [record.to_json() for record in records]}

    @router.get("/api/reviews")
    def feed(after: Bound = None, limit: Limit = 100) -> list[dict[str, Any]]:
        """Decisions and undos with ids above `after`, oldest first."""
        return reviews.feed(after or 0, limit)

    @router.put("/api/outcomes/{sequence}/review")
    def decide(sequence: int, judgement: Judgement, actor: Reviewer) -> dict[str, Any]:
        """Record a decision beside the station's verdict."""
        _on_record(history, sequence)
        return reviews.decide(sequence, judgement.decision, actor, judgement.class_name)

    @router.delete("/api/outcomes/{sequence}/review")
    def undo(sequence: int, actor: Reviewer) -> dict[str, Any]:
        """Take the decision back, which returns the outcome to the queue."""
        _on_record(history, sequence)
        return reviews.undo(sequence, actor)

    return router
