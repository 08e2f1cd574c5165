"""The flows and schedules that have `expect_every`, and how long each has gone without success."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from giveway.store.database import Sql
from giveway.store.queries import insert, select

Subject = tuple[str, str, str]  # These are a project, a flow, and a schedule's name or "".


class Expectation(Struct, gc=False):
    project: str
    flow: str
    schedule: str
    expect_every: float
    since: float  # The time counts from here: the last success, the declaration or a resume.
    last_success: float | None = None
    is_missed: int = 0  # The event has been emitted, and no run has been done since.

    @property
    def subject(self) -> Subject:
        return self.project, self.flow, self.schedule


_SAVE = f"""{insert("giveway_expectations", Expectation.__struct_fields__)}
    ON CONFLICT (project, flow, schedule) DO UPDATE SET expect_every = excluded.expect_every,
    since = excluded.since, last_success = excluded.last_success, is_missed = excluded.is_missed"""


def every(sql: Sql) -> list[Expectation]:
    return select(sql, Expectation, "giveway_expectations")


def missed(sql: Sql, project: str, flow: str) -> list[Expectation]:
    source = "giveway_expectations WHERE project = ? AND flow = ? AND is_missed = 1"
    return select(sql, Expectation, f"{source} ORDER BY schedule", (project, flow))


def save(sql: Sql, expectations: Iterable[Expectation]) -> None:
    sql.run_many(_SAVE, map(astuple, expectations))


def remove(sql: Sql, subject: Subject) -> None:
    statement = "DELETE FROM giveway_expectations WHERE project = ? AND flow = ? AND schedule = ?"
    sql.run(statement, subject)
