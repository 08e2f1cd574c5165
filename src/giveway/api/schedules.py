"""Checking a schedule when it is declared, so that no tick can fail to start its flow."""

from collections.abc import Mapping
from typing import Any

from giveway.api.flow import Flow
from giveway.common import checks, cron
from giveway.common.catalog import ScheduleSpec
from giveway.common.errors import InvalidInput
from giveway.common.values import digest


def checked(
    flow: Flow[..., Any], line: str, tz: str | None, params: Mapping[str, Any]
) -> ScheduleSpec:
    when = (
        cron.checked_line(checks.text("cron", line)),
        cron.checked_zone(checks.name("tz", "UTC" if tz is None else tz)),
    )
    needs_none = all(p.default is not p.empty for p in flow.parameters.declared.values())
    try:
        stored = "{}" if needs_none and not params else flow.parameters.from_call((), params)
    except InvalidInput as error:
        raise InvalidInput(f"The schedule {line!r} cannot start its flow. {error}") from None
    flow.spec.key_for(stored)
    which = (flow.app.project, flow.name)
    return ScheduleSpec(*which, *when, stored, digest([*which, when, params]))
