"""The JSON response, and the schemas of the replies that are not views."""

import json
from typing import Any, Generic, Literal, TypeVar

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from giveway.common.status import Role, Status

T = TypeVar("T")


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # The output is ASCII, since an error may quote text that has no UTF-8 form.
        return json.dumps(content, separators=(",", ":")).encode()


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, in words for a person.")


# The views' own `Page` cannot be used here, since every page's schema would get the same title.
class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Health(BaseModel):
    status: Literal["ok", "degraded"]


class Me(BaseModel):
    id: int
    name: str
    role: Role


class Delivery(BaseModel):
    id: int = Field(description="The id of the run.")
    status: Status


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
    gate: Literal["queue", "key"] | None = Field(description="Where the run itself lacks room.")
