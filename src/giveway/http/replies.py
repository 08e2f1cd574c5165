"""The shapes of the API's answers, for its OpenAPI document.

The views make the answers, and they are sent as they are: the same as `--json` prints.
"""

import json
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from giveway.common.status import FlowStatus, OnBusy, Role, Status, WaitKind

T = TypeVar("T")


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # As ASCII, since an error may quote text that has no UTF-8 form.
        return json.dumps(content, separators=(",", ":")).encode()


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, in words for a person.")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Health(BaseModel):
    status: Literal["ok", "degraded"]


class Me(BaseModel):
    id: int
    name: str
    role: Role


class Project(BaseModel):
    id: int
    name: str
    slots: int
    default_flow: str | None


class Progress(BaseModel):
    done: float
    total: float | None


class Wait(BaseModel):
    name: str
    kind: WaitKind
    release: bool
    until: datetime | None


class Question(BaseModel):
    name: str
    question: str
    details: str | None
    role: Role
    answer_schema: dict[str, Any] = Field(alias="schema")
    until: datetime | None
    refusal: str | None = Field(None, description="Why the flow refused the last answer.")


class Blocker(BaseModel):
    task_id: int
    title: str
    done: bool
    undispatched: bool
    flow_run: "Run | None"


class Run(BaseModel):
    id: int
    project: str
    flow: str
    queue: str
    key: str | None
    status: Status
    behind: int | None = Field(description="0 while going, n as the n-th queued, null once ended.")
    priority: int
    attempt: int
    version: str | None
    task_id: int | None
    parent_id: int | None
    detached: bool
    lent_by: int | None = Field(description="The paused run on whose slot it began.")
    executing: bool
    released: bool
    worker: str | None
    step: str | None
    progress: Progress | None
    waits: list[Wait]
    question: Question | None
    waits_on: list[int] = Field(description="Ids of tasks.")
    blockers: list[Blocker] = Field(description="Up to 1,000, with open ones preferred.")
    blocker_count: int
    children: dict[str, int] = Field(description="How many have each status.")
    params: dict[str, Any] | None
    jdm_info: dict[str, Any] | None
    result: Any
    omitted: list[str]
    error: str | None
    stop_reason: str | None
    queued_by_user_id: int | None
    queued_by_text: str | None
    not_before: datetime | None
    created_at: datetime
    updated_at: datetime
    began_at: datetime | None
    ended_at: datetime | None


class Queue(BaseModel):
    project: str
    name: str
    slots: int
    going: list[Run]
    going_count: int
    queued: list[Run]
    queued_count: int
    done_today: list[Run]
    done_today_count: int


class Flow(BaseModel):
    id: int
    project: str
    name: str
    status: FlowStatus
    going_count: int
    queued_count: int
    paused: bool
    queue: str
    key: str | None
    priority: int
    on_busy: OnBusy
    version: str | None
    summary: str
    schedules: int
    next_tick: datetime | None
    jdm: dict[str, Any] | None = Field(description="The mapping that a start has kept.")
    import_error: str | None


class QueueEntry(BaseModel):
    flow_id: int
    flow_execution_id: int = Field(description="The id of the run.")
    jdm_info: dict[str, Any] | None
    dispatched: bool = Field(description="Whether it has begun.")
    queued_by_user_id: int | None
    queued_by_text: str | None
    created_at: datetime
    updated_at: datetime


class Delivery(BaseModel):
    id: int = Field(description="The id of the run.")
    status: Status


class Attempt(BaseModel):
    number: int
    kind: Literal["start", "automatic", "retry", "fresh", "from_step"]
    from_step: str | None
    queued_by: str | None
    status: Status
    version: str | None
    result: Any
    error: str | None
    stop_reason: str | None
    queued_at: datetime
    began_at: datetime | None
    ended_at: datetime | None


class Event(BaseModel):
    seq: int
    at: datetime
    run_id: int | None
    kind: str
    data: dict[str, Any]


class Step(BaseModel):
    seq: int
    name: str
    kind: str
    status: str
    attempt: int
    question: str | None = Field(description="What an `ask` asked.")
    result: Any
    error: str | None
    started_at: datetime
    ended_at: datetime


class LogLine(BaseModel):
    cursor: str = Field(description="Reads on from after this line.")
    at: datetime
    step: str | None
    source: str
    text: str


class FailedDelivery(BaseModel):
    event: int = Field(description="The event's `seq`.")
    run_id: int | None
    kind: str
    failed_at: datetime
    error: str
    due: bool = Field(description="Whether it is about to be delivered again.")


class Subscriber(BaseModel):
    project: str
    name: str
    kinds: list[str]
    has_worker: bool = Field(description="Whether a live worker declares it.")
    unheard_count: int
    failed_count: int
    failed: list[FailedDelivery] = Field(description="The latest 50.")


class Redelivered(BaseModel):
    events: int


class Dropped(BaseModel):
    dropped: str = Field(description="Its name, with the kinds of event that it heard.")


class Link(BaseModel):
    text: str
    run_id: int | None
    task_id: int | None


class Why(BaseModel):
    run_id: int
    status: Status
    summary: str
    chain: list[Link]
    cause: str
    advice: str | None


class Task(BaseModel):
    id: int
    project: str
    title: str
    flow: str | None
    params: dict[str, Any]
    queue: str | None
    parent: int | None
    branch: str | None
    done: bool
    blocked_by: list[int]
    blocks: list[int]
    follows: list[int]
    followed_by: list[int]
    flow_run: Run | None = Field(description="Its live run, else its latest.")
    created_at: datetime
    done_at: datetime | None
