"""The shapes of requests. Whether a value makes sense is for the operations to say."""

from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import BaseModel, ConfigDict, Field, model_validator

from giveway.common.checks import MAX_ID
from giveway.common.errors import InvalidInput, unknown
from giveway.common.status import Relation
from giveway.operations.views.shapes import MAX_PAGE

Id = Annotated[int, Field(gt=0, lt=MAX_ID)]
Ids = Annotated[list[Id], Field(fail_fast=True)]  # Millions of errors would take gigabytes.
Texts = Annotated[list[str], Field(fail_fast=True)]
IdFilter = Annotated[int | None, Query(gt=0, lt=MAX_ID)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
ProjectName = Annotated[str, Path(description="A name or an id.", examples=["default"])]
FlowName = Annotated[str, Path(description="A name or an id.")]


class Body(BaseModel):
    # A misspelt field, or "false" for false, would otherwise do something that was not meant.
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: object) -> object:
        """Refuse the first unknown field, and name the nearest known one."""
        if not isinstance(given, dict):
            raise InvalidInput("The body must be a JSON object.")
        for name in given:
            if name not in cls.model_fields:
                raise InvalidInput(str(unknown("field", name[:80], cls.model_fields)))
        return given

    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set}


class NewProject(Body):
    name: str
    slots: int | None = None
    default_flow: str | None = None


class ProjectChanges(Body):
    name: str | None = Field(None, description="Must be the name that it has.")
    slots: int | None = None
    default_flow: str | None = Field(None, description="Null removes it.")


class Slots(Body):
    slots: int | None = Field(description="Null follows the project's.")


class Start(Body):
    params: dict[str, Any] | None = None
    queue: str | None = None
    priority: int | None = None
    labels: dict[str, Any] | None = Field(None, description="Text or numbers, stored as text.")
    delay: float | None = Field(None, description="Seconds before it may begin.")
    force_removal: bool | None = Field(None, description="Stop the flow's going runs, and be next.")
    jdm: dict[str, Any] | None = Field(None, description="A job dispatcher mapping for this run.")
    keep_jdm: bool | None = Field(None, description="Use the mapping from then on. For admins.")
    idempotency_key: str | None = None
    queued_by_text: str | None = Field(None, description="By default, the user's name.")


class Stop(Body):
    force: bool = Field(False, description="Skip the cleanup, or end it.")


class Bump(Body):
    now: bool = Field(False, description="End its delay too.")


class Retry(Body):
    fresh: bool = False
    from_step: str | None = None
    latest: bool = Field(
        False, description="Move it to its flow's present version. A live run is only moved."
    )


class _ChosenRuns(Body):
    """The filters are those of `GET /api/runs`. One beside `project` is required."""

    project: str | None = None
    flow: str | None = None
    queue: str | None = None
    status: str | Texts | None = None
    parent_id: Id | None = None
    task_id: Id | None = None
    key: str | None = None
    label: dict[str, Any] | Texts | str | None = None
    param: dict[str, Any] | Texts | str | None = None
    since: str | None = None
    until: str | None = None
    search: str | None = None
    dry_run: bool = Field(False, description="Change nothing, and only say which runs.")

    def filters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _ChosenRuns.model_fields if name != "dry_run"}


class StopRuns(_ChosenRuns, Stop):
    pass


class RetryRuns(_ChosenRuns, Retry):
    pass


class Answer(Body):
    value: Any
    question: str | None = Field(
        None, description="The question's `id` or `name`. If another is open, it is refused."
    )


class Redeliver(Body):
    event: Id | None = Field(None, description="An event's `seq`. By default, all that failed.")


class _TaskFields(Body):
    flow: str | None = None
    params: dict[str, Any] | None = None
    queue: str | None = None
    parent: Id | None = None
    branch: str | None = None
    done: bool = False


class NewTask(_TaskFields):
    title: str
    blocks: Ids = Field([])
    blocked_by: Ids = Field([])
    follows: Ids = Field([])
    followed_by: Ids = Field([])


class TaskChanges(_TaskFields):
    """What is left out stays as it is, and null clears."""

    title: str = ""


class TaskRelation(Body):
    """Read as "task blocks other" or "task follows other"."""

    task: Id
    kind: Relation = Field(strict=False)
    other: Id
